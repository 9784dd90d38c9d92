"""Live figures of amounts and rates, which come from sums, against scikit-learn's on the rows."""

import time

import numpy as np
import pytest
from scipy.stats import ttest_rel
from sklearn import metrics
from sqlalchemy import select

from graftwood.log.live.grading import Sample, grader_for
from graftwood.log.live.performance import measure
from graftwood.log.store import logs
from graftwood.log.store.entries import NewEntry, add_entries, erase
from graftwood.log.store.outcomes import add_outcomes
from graftwood.log.store.tallies import outcomes_by_day
from graftwood.registry import versions
from graftwood.registry.records import LogTally
from graftwood.web.dashboard.live.performance import over_time
from graftwood.webhooks.alerts import Baseline, find_worsening

DAY = logs.DAY_SECONDS
START = (time.time() // DAY - 20) * DAY
on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def numeric_model(session, task):
    parts = {"signature": versions.pack({"target": "y", "task": task, "features": []})}
    versions.add_version(session, "m", versions.Draft(None, {"task": task}, {}, [], parts))
    logs.turn_on(session, "m", "id", 90)


def answer(do, values, nodes, days=0, first=0):
    """Log an answer for each row of values, and return their ids."""
    ids = [str(first + at) for at in range(len(values))]
    times = START + DAY * np.broadcast_to(days, len(ids))
    rows = zip(ids, times.tolist(), values.tolist(), nodes, strict=True)
    do(add_entries, "m", [NewEntry(i, t, 1, None, b"{}", 0, v, n, None) for i, t, v, n in rows])
    return ids


def send(do, ids, *columns):
    do(add_outcomes, "m", zip(ids, np.column_stack(columns).tolist(), strict=True))


def stored(do):
    query = select(LogTally.day, LogTally.digest, LogTally.rows, LogTally.sums)
    return sorted(map(tuple, do(lambda session: session.execute(query).all())))


def amounts(rows, base=0.0, seed=0):
    """Four leaves, and blends between them: values, nodes and outcomes."""
    random = np.random.default_rng(seed)
    leaf = random.integers(0, 5, rows)
    value = base + np.where(leaf < 4, 100.0 * leaf, random.uniform(0, 300, rows))
    nodes = [None if each == 4 else each for each in leaf.tolist()]
    values = np.column_stack([value, value - 50, value + 50])
    return values, nodes, value + random.normal(5, 40, rows)


def counts(rows, scale=1.0, seed=0):
    random = np.random.default_rng(seed)
    leaf, exposure = random.integers(0, 4, rows), random.uniform(0.1, 1, rows)
    rate = 0.1 * 2.5**leaf
    return rate[:, None], leaf.tolist(), random.poisson(scale * rate * exposure), exposure


def test_the_figures_of_amounts_are_scikit_learns(do):
    do(numeric_model, "regression")
    values, nodes, y = amounts(900)
    ids = answer(do, values, nodes, np.arange(900) % 3)
    send(do, ids[:700], y[:700])
    found, (value, low, high), y = do(measure, "m", "day"), values[:700].T, y[:700]
    assert (found["rows"], found["rows_with_outcome"], "accuracy" in found) == (900, 700, False)
    assert found["rmse"] == pytest.approx(metrics.root_mean_squared_error(y, value))
    assert found["mae"] == pytest.approx(metrics.mean_absolute_error(y, value))
    assert found["r2"] == pytest.approx(metrics.r2_score(y, value))
    assert (found["predicted"], found["actual"]) == pytest.approx((value.mean(), y.mean()))
    assert found["range_held"] == pytest.approx(((low <= y) & (y <= high)).mean())
    assert found["rmse_interval"][0] < found["rmse"] < found["rmse_interval"][1]
    assert found["periods"][1]["r2"] == pytest.approx(metrics.r2_score(y[1::3], value[1::3]))
    for leaf in found["versions"][0]["leaves"]:
        own = np.array([node == leaf["node"] for node in nodes[:700]])
        expected = value[own].mean(), y[own].mean()
        assert (leaf["predicted"], leaf["actual"]) == pytest.approx(expected)


@on_sqlite
def test_a_large_mean_cancels_no_digits(do):
    do(numeric_model, "regression")
    values, nodes, y = amounts(400, base=1e12)
    own = np.array([node is not None for node in nodes])
    send(do, answer(do, values[own], [n for n in nodes if n is not None]), y[own])
    assert do(measure, "m")["r2"] == pytest.approx(metrics.r2_score(y[own], values[own, 0]))


@on_sqlite
def test_the_figures_of_rates_are_scikit_learns(do):
    do(numeric_model, "poisson")
    rates, nodes, events, exposure = counts(2000, scale=1.2)
    ids = answer(do, rates, nodes)
    assert do(measure, "m")["deviance_explained"] is None
    send(do, ids, events, exposure)
    found, sides = do(measure, "m"), (events / exposure, rates[:, 0])
    deviance = metrics.mean_poisson_deviance(*sides, sample_weight=exposure)
    explained = metrics.d2_tweedie_score(*sides, sample_weight=exposure, power=1)
    assert (found["deviance"], found["deviance_explained"]) == pytest.approx((deviance, explained))
    assert found["actual_to_expected"] == pytest.approx(events.sum() / (rates[:, 0] @ exposure))
    assert found["deviance_interval"][0] < deviance < found["deviance_interval"][1]


@on_sqlite
def test_charts_over_time_have_axes_that_suit_small_figures(do):
    do(numeric_model, "poisson")
    rates, nodes, events, exposure = counts(900)
    send(do, answer(do, rates, nodes, np.arange(900) % 3), events, exposure)
    charts = over_time(do(measure, "m", "day"), grader_for("poisson").metrics)
    assert [each.plot.y.title for each in charts[:3]] == [
        "Deviance",
        "Deviance explained",
        "Actual over expected",
    ]
    assert all(each.plot.y.ticks[1] - each.plot.y.ticks[0] < 0.5 for each in charts[:3])


def test_tallies_do_not_grow_with_outcomes_and_a_mistake_leaves_no_trace(do):
    do(numeric_model, "regression")
    values, _, y = amounts(600)
    values[:] = values[0]
    ids = answer(do, values, [1] * 600)
    send(do, ids, y)
    [before] = stored(do)

    send(do, ids[:1], [1e29])
    assert do(measure, "m")["rmse"] > 1e27
    send(do, ids[:1], y[:1])
    assert stored(do) == [before]

    send(do, ["late"], [1e20])
    do(add_entries, "m", [NewEntry("late", START, 1, None, b"{}", 0, values[0].tolist(), 1, None)])
    assert stored(do)[0][2] == 601
    do(erase, "m", "late")
    assert stored(do) == [before]


def alert(do, task, **promised):
    watched = grader_for(task).watched
    promises = [Baseline(m, Sample(5000, promised[m.key]), "there") for m in watched]
    return find_worsening(do(outcomes_by_day, "m", 1), promises, 1.0)


def test_an_alert_fires_when_errors_grow(do):
    do(numeric_model, "regression")
    values, nodes, y = amounts(400)
    send(do, ids := answer(do, values, nodes), y)
    assert alert(do, "regression", rmse=38) is None
    send(do, ids, y + 60)
    found = alert(do, "regression", rmse=38)
    assert found.value == pytest.approx(metrics.root_mean_squared_error(y + 60, values[:, 0]))
    assert found.detail.startswith("RMSE is")


@on_sqlite
def test_an_alert_fires_when_counts_stray_or_are_no_longer_ranked(do):
    do(numeric_model, "poisson")
    rates, nodes, events, exposure = counts(3000)
    send(do, ids := answer(do, rates, nodes), events, exposure)
    promised = {"actual_to_expected": 1.0, "deviance_explained": 0.25}
    assert alert(do, "poisson", **promised) is None
    for scale in (0.5, 1.6):
        send(do, ids, counts(3000, scale)[2], exposure)
        found = alert(do, "poisson", **promised)
        assert found.detail.startswith("Actual over expected is")
        assert found.value == pytest.approx(scale, rel=0.1)
    order = np.random.default_rng(1).permutation(3000)
    send(do, ids, events[order], exposure[order])
    assert alert(do, "poisson", **promised).detail.startswith("Deviance explained is")


def test_a_replay_is_judged_by_the_paired_t_test():
    random = np.random.default_rng(0)
    y = random.normal(size=300)
    before, after = np.zeros(300), 0.2 * np.sign(y + random.normal(size=300))
    comparison = grader_for("regression").comparison(None)
    for part in (np.s_[:100], np.s_[100:]):
        ids = list(map(str, range(300)))[part]
        comparison.add(before[part].tolist(), after[part].tolist(), y[part, None].tolist(), ids)
    paired, changes = comparison.paired(), comparison.changes()
    assert paired["p_value"] == pytest.approx(ttest_rel(y**2, (y - after) ** 2).pvalue)
    assert paired["to_rmse"] == pytest.approx(metrics.root_mean_squared_error(y, after))
    assert (paired["better"], changes["changed"]) == ("to", 300)
    [up] = [move for move in changes["moves"] if move["to"] > 0]
    assert (up["rows"], up["actual"]) == ((after > 0).sum(), pytest.approx(y[after > 0].mean()))
