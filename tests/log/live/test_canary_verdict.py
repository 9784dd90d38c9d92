"""A canary is held to production over the same time."""

import itertools
from datetime import UTC, datetime

import pytest
from sqlalchemy import select

from graftwood.jobs.runner import run_job
from graftwood.log.live.performance import measure_canary
from graftwood.log.store import entries, logs, outcomes
from graftwood.registry import aliases
from graftwood.registry.records import Event
from tests.log.logged import DAY, START


class Trial:
    """Two identical versions, whose history is written at chosen times, in days."""

    def __init__(self, do):
        self.do, self.ids = do, map(str, itertools.count())

    def set_share(self, day, share):
        def change(session):
            aliases.set_canary(session, "sizes", "production", share and aliases.Canary(2, share))
            event = session.scalar(select(Event).order_by(Event.id.desc()).limit(1))
            event.created_at = datetime.fromtimestamp(START + day * DAY, UTC)

        self.do(change)

    def answer(self, day, version, right, wrong, unknown=0):
        ids, time = [next(self.ids) for _ in range(right + wrong + unknown)], START + day * DAY
        new = [entries.NewEntry(id, time, version, None, b"{}", 0, (1, 0), 1, None) for id in ids]
        self.do(entries.add_entries, "sizes", new)
        [entry] = self.do(entries.find_entries, "sizes", ids[0]).items
        first, second = entry.target.classes
        known = zip(ids, [first] * right + [second] * wrong, strict=False)
        self.do(outcomes.add_outcomes, "sizes", known)

    def verdict(self):
        return self.do(measure_canary, "sizes")


@pytest.fixture
def trial(backend, do, queue):
    for _ in range(2):
        run_job(backend, queue().id)
    do(logs.turn_on, "sizes", "id", 90)
    return Trial(do)


def test_it_counts_from_the_moment_that_the_canary_last_began(trial):
    assert trial.verdict() is None
    trial.set_share(0.1, 0.5)
    trial.answer(0.2, 2, right=0, wrong=300)
    trial.set_share(0.3, None)
    trial.answer(0.49999, 1, right=900, wrong=0)
    trial.set_share(0.5, 0.5)
    assert trial.verdict()["accuracy"] is None
    for day, version in itertools.product((0.5, 1, 3.2), (1, 2)):
        trial.answer(day, version, right=70, wrong=30, unknown=5)
    found = trial.verdict()
    assert (found["accuracy"], found["against_accuracy"], found["standing"]) == (0.7, 0.7, None)
    [span] = found["spans"]
    assert span["canary"] == span["production"]
    assert (span["canary"]["rows"], span["canary"]["rows_with_outcome"]) == (315, 300)


def test_a_share_that_rises_as_rows_get_harder_is_not_held_against_it(trial):
    trial.set_share(0.5, 0.1)
    for day in (0.6, 1.5, 2.4):
        trial.answer(day, 1, right=171, wrong=9)
        trial.answer(day, 2, right=19, wrong=1)
    trial.set_share(2.5, 0.9)
    trial.answer(2.5, 1, right=30, wrong=20)
    trial.answer(2.5, 2, right=270, wrong=180)
    trial.set_share(2.7, 1)
    trial.answer(2.8, 2, right=0, wrong=200)
    found = trial.verdict()
    rows = [(span["canary"]["rows"], span["production"]["rows"]) for span in found["spans"]]
    assert rows == [(200, 0), (450, 50), (60, 540)]
    assert (found["accuracy"], found["standing"]) == (
        pytest.approx(found["against_accuracy"]),
        None,
    )

    trial.answer(2.6, 1, right=400, wrong=0)
    assert trial.verdict()["standing"] == "below"
