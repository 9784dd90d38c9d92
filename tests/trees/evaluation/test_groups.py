"""The figures of groups: their intervals, and the features that stand in for a column."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from graftwood.schemas import load
from graftwood.trees.evaluation.groups import Estimate, Sample, proxies, ratio_interval
from graftwood.trees.evaluation.proof import Grouping, evaluate
from graftwood.trees.evaluation.report import Report
from graftwood.trees.predictor import Predictor
from tests.trees.evaluation.test_proof import grow
from tests.trees.tables import table_from

ROWS, NAMES = 1200, ("most", "few")


def applicants():
    """The smaller group has a middling `band`, and often no `income`. `code` is noise."""
    rng = np.random.default_rng(7)
    few = rng.random(ROWS) < 0.25
    columns = {
        "band": np.where(few, rng.normal(0, 0.2, ROWS), rng.normal(0, 2, ROWS)).tolist(),
        "income": np.where(rng.random(ROWS) < 0.05 + 0.4 * few, None, rng.random(ROWS)).tolist(),
        "code": [f"c{code}" for code in rng.integers(0, 200, ROWS)],
        "untested": [1.0] * ROWS,
    }
    labels = np.where(rng.random(ROWS) < 0.2 + 0.3 * few, "deny", "approve").tolist()
    table = table_from(columns, labels, rng.uniform(0.5, 2, ROWS))
    return grow(table, growth={"algorithm": "cart"}), table, few.astype(np.int32)


def test_a_groups_auc_and_calibration_equal_scikit_learn():
    tree, table, codes = applicants()
    report = evaluate(tree, table, {"race": Grouping(NAMES, codes)})
    load(Report, report)
    given = Predictor(tree).predict(table.cells).values[:, 0]
    for code, group in enumerate(report["groups"][0]["groups"]):
        own, each = codes == code, group["per_class"][0]
        actual, weights = table.y[own] == 0, table.weights[own]
        area = roc_auc_score(actual, given[own], sample_weight=weights)
        assert each["auc"] == pytest.approx(area)
        assert each["predicted"] == pytest.approx(np.average(given[own], weights=weights))
        assert each["observed"] == pytest.approx(np.average(actual, weights=weights))
        assert (each["ratio_interval"] is None) == (each["ratio"] == 1)


def test_proxies_find_bands_and_gaps_and_are_not_fooled_by_many_values():
    tree, table, codes = applicants()
    band, income, code = proxies(tree, table, NAMES, codes)
    assert [each["feature"] for each in (band, income, code)] == ["band", "income", "code"]
    assert (band["group"], band["auc"] > 0.85, income["interval"][0] > 0.6) == ("few", True, True)
    assert code["auc"] < 0.57
    assert proxies(tree, table, NAMES, (np.arange(ROWS) < 5).astype(np.int32)) == []


@pytest.mark.parametrize("repeats", [1, 4])
def test_intervals_hold_the_truth_even_if_each_customer_has_several_rows(repeats):
    rng, held, ids = np.random.default_rng(1), [], np.repeat(np.arange(300), repeats)
    sample, rows = Sample(np.ones(len(ids)), ids if repeats > 1 else None), np.arange(len(ids))
    few = ids < 60
    for _ in range(400):
        chosen = (rng.random(300) < np.where(np.arange(300) < 60, 0.6, 0.8))[ids]
        low, high = ratio_interval(*(sample.share(rows[side], chosen) for side in (few, ~few)))
        least, most = sample.auc(rows, rng.normal(size=300)[ids] + few, few).interval
        held.append((low <= 0.75 <= high, least <= 0.7602 <= most))
    assert np.mean(held, axis=0) == pytest.approx([0.95, 0.95], abs=0.035)


def test_figures_at_the_edges():
    sample, rows = Sample(np.ones(40), None), np.arange(40)
    none, every = sample.share(rows, rows < 0), sample.share(rows, rows >= 0)
    assert ratio_interval(none, every) == pytest.approx([0, 0.088], abs=0.001)
    assert ratio_interval(every, none) is None
    assert sample.share(rows[:0], rows < 0) == sample.auc(rows, rows * 1.0, rows < 0) == Estimate()
    perfect = sample.auc(rows, rows * 1.0, rows >= 20)
    assert [perfect.figure, *perfect.interval] == pytest.approx([1, 0.839, 1], abs=0.001)
