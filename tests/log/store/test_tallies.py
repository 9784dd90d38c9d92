"""Whatever is done to a log, its tallies equal a plain count of its entries."""

import random
import threading
import time
from collections import Counter
from functools import partial

from graftwood.log.store import expiry, outcomes
from graftwood.log.store.entries import add_entries, erase
from graftwood.log.store.expiry import expire
from graftwood.log.store.logs import DAY_SECONDS
from graftwood.log.store.outcomes import add_outcomes
from graftwood.log.store.tallies import read_tallies
from tests.log.helpers import CLASSES, add_version, entry, found, logged_model
from tests.registry.helpers import race

IDS = [f"c{n}" for n in range(25)]


def random_entry(rng, now):
    """From 40 days ago to 2 days on, and never near the present or the 30 days that are kept."""
    when = now + (rng.randrange(-40, 3) + 0.5) * DAY_SECONDS + rng.randrange(3)
    node = rng.choice([1, 2, None])
    share = rng.choice([0.0123, 0.5001, 0.5004]) if node is None else node / 7
    return entry(rng.choice([*IDS, None]), when, rng.choice([1, 2]), node, (share, 1 - share))


def act(do, rng, now):
    """Do one random thing, and say what."""
    match rng.choices(["add", "outcomes", "erase", "expire"], [5, 4, 1, 1])[0]:
        case "add":
            new = [random_entry(rng, now) for _ in range(rng.randrange(1, 12))]
            do(add_entries, "loans", new)
            return "add", new
        case "outcomes":
            pairs = [(rng.choice(IDS), rng.choice(CLASSES)) for _ in range(rng.randrange(8))]
            do(add_outcomes, "loans", pairs)
            return "outcomes", pairs
        case "erase":
            do(erase, "loans", id := rng.choice(IDS))
            return "erase", id
    expire(do.args[0], threading.Event())
    return "expire", None


class PlainLog:
    """The rules of a log, with lists and no database."""

    def __init__(self, now):
        self.now, self.entries, self.outcomes, self.erased = now, [], {}, set()

    def add(self, new):
        self.entries += [e for e in new if e.id not in self.erased or e.time > self.now]

    def send(self, pairs):
        for id, name in pairs:
            self.outcomes[id] = name, max([self.now, *(e.time for e in self.entries if e.id == id)])

    def erase(self, id):
        self.entries = [e for e in self.entries if e.id != id]
        self.outcomes.pop(id, None)
        self.erased.add(id)

    def expire(self, _):
        old = [e for e in self.entries if e.time < self.now - 30 * DAY_SECONDS]
        for id in [e.id for e in old if self.outcome(e)]:
            del self.outcomes[id]
        self.entries = [e for e in self.entries if e not in old]

    def outcome(self, one):
        if one.id not in self.outcomes:
            return None
        name, sent = self.outcomes[one.id]
        times = [e.time for e in self.entries if e.id == one.id]
        when = max((each for each in times if each <= sent), default=min(times))
        owner = [e for e in self.entries if (e.id, e.time) == (one.id, when)][-1]
        return name if owner is one else None


def check_tallies(do):
    counted = Counter()
    for each in do(found):
        shares = tuple(each.values)
        if each.node is None:
            rounded = (0.012, 0.988) if shares[0] < 0.05 else (0.5, 0.5)
            shares = rounded if each.outcome else ()
        counted[each.version, each.time.date(), each.node, each.label, shares, each.outcome] += 1
    tallies = do(read_tallies, "loans")
    assert len(tallies) == len(counted)
    assert {(*each[:4], each.values, each.outcome): each.rows for each in tallies} == counted


def test_a_log_does_what_a_plain_one_does(do, size, monkeypatch):
    monkeypatch.setattr(expiry, "ROWS_AT_ONCE", 4)
    monkeypatch.setattr(outcomes, "IDS_AT_ONCE", 3)
    do(logged_model)
    do(add_version, "loans")
    rng, plain = random.Random(0), PlainLog(time.time())
    steps = {"add": plain.add, "outcomes": plain.send, "erase": plain.erase, "expire": plain.expire}
    for _ in range(size(70, 1500)):
        action, argument = act(do, rng, plain.now)
        steps[action](argument)
        expected = {each.request_id: plain.outcome(each) for each in plain.entries}
        assert {each.request_id: each.outcome for each in do(found)} == expected
        check_tallies(do)
    assert any(expected.values())


def test_tallies_stay_true_when_writers_race(do, size):
    do(logged_model)
    do(add_version, "loans")

    def work(seed):
        rng = random.Random(seed)
        for _ in range(size(25, 400)):
            act(do, rng, time.time())

    race(*(partial(work, seed) for seed in range(4)))
    assert any(each.outcome for each in do(found))
    check_tallies(do)
