"""Live figures, which come from tallies, against scikit-learn's on the entries themselves."""

from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import accuracy_score, roc_auc_score

from graftwood.log.live import performance
from graftwood.log.live.performance import measure
from graftwood.log.store.entries import add_entries
from graftwood.log.store.outcomes import add_outcomes
from graftwood.registry.sql.database import Database
from graftwood.registry.sql.migration import migrate
from tests.log.helpers import add_version, entry, logged_model
from tests.registry.helpers import run

# The second version has another class, and its classes are in another order.
CLASSES = {1: ["bad", "good"], 2: ["good", "late", "bad"]}
START = datetime(2025, 12, 20, tzinfo=UTC)
STARTS = {
    "day": lambda day: day,
    "week": lambda day: date.fromisocalendar(*day.isocalendar()[:2], 1),
    "month": lambda day: date(day.year, day.month, 1),
}


@pytest.fixture
def do(tmp_path):
    with closing(Database(f"sqlite:///{tmp_path / 'log.db'}")) as database:
        migrate(database)
        run(database, logged_model)
        yield partial(run, database)


@pytest.fixture
def rows(do):
    """Answers over seven weeks from leaves and blends, most of them with an outcome."""
    random, rows, entries = np.random.default_rng(0), [], []
    do(add_version, "loans", CLASSES[2])
    leaves = {n: random.dirichlet(np.ones(len(own)), 5) for n, own in CLASSES.items()}
    for index in range(1500):
        version, node = int(random.integers(1, 3)), int(random.integers(6))
        classes, time = CLASSES[version], START + timedelta(50 * random.random())
        if node == 5:
            node, shares = None, random.multinomial(20, np.ones(len(classes)) / len(classes)) / 20
        else:
            shares = leaves[version][node]
        entries.append(entry(str(index), time.timestamp(), version, node, tuple(shares.tolist())))
        outcome = random.choice(classes, p=shares) if index % 9 else "late"
        rows.append(
            SimpleNamespace(
                version=version,
                day=time.date(),
                node=node,
                label=classes[shares.argmax()],
                given=dict(zip(classes, shares, strict=True)),
                outcome=str(outcome) if index % 4 else None,
            )
        )
    do(add_entries, "loans", entries)
    do(add_outcomes, "loans", [(str(at), r.outcome) for at, r in enumerate(rows) if r.outcome])
    return rows


def check(figures, rows):
    known = [row for row in rows if row.outcome]
    actual, answered = [row.outcome for row in known], [row.label for row in known]
    assert (figures["rows"], figures["rows_with_outcome"]) == (len(rows), len(known))
    assert figures["accuracy"] == pytest.approx(accuracy_score(actual, answered))
    interval = binomtest(figures["correct"], len(known)).proportion_ci(method="wilson")
    assert figures["accuracy_interval"] == pytest.approx(list(interval))
    areas = [
        roc_auc_score([each == name for each in actual], [row.given.get(name, 0) for row in known])
        for name in set(actual)
        if len(set(actual)) > 1
    ]
    assert figures["auc"] == (pytest.approx(np.mean(areas)) if areas else None)


@pytest.mark.parametrize("period", STARTS)
def test_every_figure_is_scikit_learns(do, rows, period):
    report, start_of = do(measure, "loans", period), STARTS[period]
    check(report, rows)
    assert [version["version"] for version in report["versions"]] == [2, 1]
    parts = [
        (each, [row for row in rows if row.version == each["version"]])
        for each in report["versions"]
    ]
    for figures, own in [(report, rows), *parts]:
        check(figures, own)
        assert [each["start"] for each in figures["periods"]] == sorted(
            {start_of(r.day) for r in own}
        )
        for each in figures["periods"][:8]:
            check(each, [row for row in own if start_of(row.day) == each["start"]])


def test_each_leaf_has_its_promised_and_its_real_rate(do, rows):
    for version in do(measure, "loans")["versions"]:
        assert sum(leaf["rows"] for leaf in version["leaves"]) == version["rows"]
        assert [leaf["node"] for leaf in version["leaves"]][:6] == [0, 1, 2, 3, 4, None]
        for leaf in version["leaves"]:
            wanted = (version["version"], leaf["node"], leaf["class"])
            known = [r for r in rows if (r.version, r.node, r.label) == wanted and r.outcome]
            outcomes = [row.outcome for row in known]
            assert leaf["outcomes"] == {name: outcomes.count(name) for name in set(outcomes)}
            assert leaf["rate"] == pytest.approx(outcomes.count(leaf["class"]) / len(known))
            assert leaf["promised"] == pytest.approx(
                np.mean([r.given[leaf["class"]] for r in known])
            )
            assert leaf["interval"][0] <= leaf["rate"] <= leaf["interval"][1]


def test_since_counts_from_the_start_of_its_day(do, rows):
    since = date(2026, 1, 15)
    check(do(measure, "loans", since=since), [row for row in rows if row.day >= since])


def test_figures_wait_for_the_outcomes_that_they_need(do):
    empty = do(measure, "loans")
    assert (empty["rows"], empty["accuracy"], empty["versions"], empty["periods"]) == (
        0,
        None,
        [],
        [],
    )

    do(
        add_entries,
        "loans",
        [entry("a", START.timestamp()), entry("b", START.timestamp(), node=None)],
    )
    [version] = do(measure, "loans")["versions"]
    assert (version["rows"], version["accuracy"], version["auc"]) == (2, None, None)
    assert [(leaf["promised"], leaf["rate"]) for leaf in version["leaves"]] == [
        (0.75, None),
        (None, None),
    ]

    do(add_outcomes, "loans", [("a", "good"), ("b", "good")])
    report = do(measure, "loans")
    assert (report["accuracy"], report["auc"]) == (1, None)


def test_an_outcome_counts_for_a_version_that_spells_it_otherwise(do):
    do(add_entries, "loans", [entry("a", START.timestamp())])
    do(add_outcomes, "loans", [("a", "GOOD")])
    assert do(measure, "loans")["accuracy"] == 1


def test_only_the_busiest_leaves_are_listed(do):
    nodes = [*range(performance.MOST_LEAVES + 5), *range(5, performance.MOST_LEAVES + 5)]
    do(add_entries, "loans", [entry(None, START.timestamp(), node=node) for node in nodes])
    [version] = do(measure, "loans")["versions"]
    assert [leaf["node"] for leaf in version["leaves"]] == list(
        range(5, performance.MOST_LEAVES + 5)
    )
    assert (version["leaves_left_out"], version["rows"]) == (5, len(nodes))
