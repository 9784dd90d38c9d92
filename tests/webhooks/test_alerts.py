"""Alerts fire on enough evidence, once, and clear."""

import json
import time
from collections import Counter
from datetime import date
from functools import partial
from itertools import count

import numpy as np
import pytest

from graftwood.jobs.runner import run_job
from graftwood.log.live.grading import Sample, grader_for
from graftwood.log.store import entries, logs, outcomes
from graftwood.log.store.tallies import Tally
from graftwood.registry import aliases, versions
from graftwood.registry.traffic import add_counts
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.predictor import Predictor
from graftwood.trees.table import Feature, Table
from graftwood.trees.targets.classes.target import Classes
from graftwood.trees.training import train
from graftwood.webhooks import alerts, deliveries, subscriptions
from graftwood.webhooks.alerts import Baseline, Checker, first_recent
from tests.registry.helpers import race
from tests.support.receiver import Receiver

HOUR = int(time.time() // 3600)


@pytest.fixture
def version(backend, do, queue):
    """Production: one test, which sent 20 training rows to each of the nodes 1 and 2."""
    run_job(backend, queue().id)
    return do(versions.get_version, "sizes", 1)


@pytest.fixture
def check(backend, do):
    """Check as three servers would that had just started, and give what is firing."""

    def check():
        race(*[Checker(backend.database).check for _ in range(3)])
        return {alert.kind: alert for alert in do(alerts.list_alerts)}

    return check


@pytest.fixture
def told(do):
    with Receiver() as receiver:
        webhook = do(subscriptions.create_webhook, receiver.url, ["alert.fired", "alert.cleared"])
        listed = partial(do, deliveries.list_deliveries, webhook.id)
        yield lambda: [json.loads(each.body) for each in listed().items[::-1]]


def counts(left=0, right=0, fell_back=0):
    return {
        "totals": Counter(rows=left + right + fell_back),
        "ends": Counter({"0": fell_back, "1": left, "2": right}),
        "fallbacks": +Counter({"0 unseen_value": fell_back}),
        "values": +Counter({"0 unseen_value a private word": fell_back}),
    }


def test_an_alert_fires_once_holds_at_the_edge_clears_and_fires_again(do, version, check, told):
    ask = lambda **rows: do(add_counts, version.id, HOUR, counts(**rows))  # noqa: E731
    ask(left=45, right=45, fell_back=9)
    assert check() == {}  # too few rows
    ask(fell_back=1)
    first = check()["fallbacks"]
    assert (first.value, first.rows) == (0.1, 100)
    ask(left=75, right=75)
    held = check()["fallbacks"]
    assert (held.id, held.value) == (first.id, 0.04)
    ask(left=75, right=75)
    assert check() == {}
    ask(fell_back=10)
    assert check() == {}  # enough to hold, but not to fire
    ask(fell_back=10)
    again = check()["fallbacks"]
    assert [(each["type"], each["data"]["alert"]) for each in told()] == [
        ("alert.fired", first.id),
        ("alert.cleared", first.id),
        ("alert.fired", again.id),
    ]
    assert "private" not in json.dumps(told())


def test_drift_is_watched_until_an_alias_leaves_the_version(backend, do, version, queue, check):
    do(add_counts, version.id, HOUR - 30, counts(left=10, right=190))
    drift = check()["drift"]
    assert (drift.value, drift.expected, drift.rows) == (0.05, 0.5, 200)
    assert "'x'" in drift.detail
    do(add_counts, version.id, HOUR, counts(right=10))
    for _ in range(2):
        run_job(backend, queue().id)
    do(aliases.set_alias, "sizes", "production", 2)
    assert check() == {}
    do(aliases.set_canary, "sizes", "production", aliases.Canary(1, 0.5))
    assert check()["drift"].version == 1
    do(aliases.roll_back, "sizes", "production")
    do(add_counts, do(versions.get_version, "sizes", 3).id, HOUR, counts(left=200))
    assert check()["drift"].version == 3  # it is asked by its number


def test_accuracy_falls_with_outcomes_that_come_late_and_recovers(do, version, check):
    do(logs.turn_on, "sizes", "id", 365)
    ids, classes = map(str, count()), do(versions.read_tree, version.id).target.classes

    def answer(days_ago, right, wrong, spell=str):
        made = time.time() - days_ago * 86400
        pairs = [(next(ids), spell(classes[at >= right])) for at in range(right + wrong)]
        new = [entries.NewEntry(id, made, 1, None, b"{}", 0, (1, 0), 1, None) for id, _ in pairs]
        do(entries.add_entries, "sizes", new)
        do(outcomes.add_outcomes, "sizes", pairs)

    answer(100, right=490, wrong=10)
    assert check() == {}
    answer(90, right=176, wrong=24)
    fall = check()["accuracy"]
    assert (fall.value, fall.expected, fall.rows) == (0.88, 0.98, 200)
    assert "earlier answers" in fall.detail
    answer(80, right=100, wrong=100)
    assert "100.0% on its training rows" in check()["accuracy"].detail
    answer(70, right=196, wrong=4)
    assert check() == {}
    answer(60, right=196, wrong=4, spell=str.upper)  # as a later version may spell its classes
    assert check() == {}


@pytest.mark.parametrize(
    ("live", "held_out", "fires"),
    [
        ((1000, 800), (1000, 900), True),
        ((99, 0), (1000, 900), False),  # too few
        ((100, 83), (100, 90), False),  # could be chance
        ((10**6, 860_000), (10**6, 900_000), False),  # sure, but small
        ((1000, 1000), (1000, 1000), False),
    ],
)
def test_a_fall_must_be_large_and_beyond_chance(live, held_out, fires):
    target, (rows, right) = Classes("y", ("a", "b")), live
    counts = {"a": right, "b": rows - right}
    tallies = [Tally(1, date.min, None, 0, (), name, n, target) for name, n in counts.items()]
    promise = Baseline(
        grader_for(target.task).watched[0], Sample(held_out[0], held_out[1] / held_out[0]), "there"
    )
    assert bool(alerts.find_worsening(tallies, [promise], 1.0)) == fires


def test_recent_rows_reach_back_only_until_there_are_enough():
    rows = {1: 500, 5: 500, 9: 500, 10: 100}
    assert [first_recent(rows, 9, enough) for enough in (50, 600, 601, 9999)] == [9, 9, 5, 1]


def test_a_large_tree_shows_drift_only_when_the_rows_have_moved():
    random = np.random.default_rng(0)
    cells = random.normal(size=(6, 4000))
    labels = (cells.sum(axis=0) + 2 * random.normal(size=4000) > 0).astype(np.int32)
    features = tuple(Feature(f"x{number}", "numeric") for number in range(6))
    table = Table(features, cells, Classes("y", ("a", "b")), labels)
    tree = train(table, parse_recipe({"pruning": {"method": "none"}})).pruned
    assert len(tree) > 100

    def drift(rows, shift):
        nodes = Predictor(tree).predict(random.normal(shift, size=(6, rows))).nodes
        hour = {"totals": Counter(rows=rows), "ends": Counter(map(str, nodes))}
        return alerts.find_drift(tree, {HOUR: hour}, None, 1.0)

    assert not any(drift(rows, 0) for rows in (100, 1000, 20_000) for _ in range(10))
    assert all(drift(1000, 0.5) for _ in range(10))
