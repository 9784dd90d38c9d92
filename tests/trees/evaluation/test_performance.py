"""Every figure against scikit-learn's or SciPy's."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics

from graftwood.trees.decision import Costs
from graftwood.trees.evaluation.metrics import GradedCases, wilson_interval
from graftwood.trees.targets.classes.metrics import AUC, Roc, overall_figures
from graftwood.trees.targets.classes.target import Classes


def random_answers(seed, classes, weighted):
    """Few distinct rows of probabilities, some with zeros, as the leaves of a tree give."""
    rng = np.random.default_rng(seed)
    counts = rng.integers(0, 5, (12, classes)) + np.eye(12, classes)
    counts[:, 0] += counts.sum(axis=1) == 0
    probabilities = (counts / counts.sum(axis=1, keepdims=True))[rng.integers(0, 12, 300)]
    weights = rng.choice([0.25, 1, 3], 300) if weighted else np.ones(300)
    actual = rng.integers(0, classes, 300)
    target = Classes("y", tuple("abcdef"[:classes]))
    return GradedCases(target, actual, probabilities.argmax(axis=1), probabilities, weights)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("classes", [2, 3, 6])
@pytest.mark.parametrize("seed", range(3))
def test_figures_equal_scikit_learns(seed, classes, weighted):
    graded = random_answers(seed, classes, weighted)
    got = overall_figures(graded)
    pair, weights = (graded.actual, graded.answered), {"sample_weight": graded.weights}
    scores = graded.values[:, 1] if classes == 2 else graded.values

    assert got["accuracy"] == pytest.approx(metrics.accuracy_score(*pair, **weights))
    assert got["kappa"] == pytest.approx(metrics.cohen_kappa_score(*pair, **weights))
    assert got["log_loss"] == pytest.approx(metrics.log_loss(graded.actual, scores, **weights))
    auc = metrics.roc_auc_score(graded.actual, scores, multi_class="ovr", **weights)
    assert (got["auc"], AUC.measure(graded)) == pytest.approx((auc, auc))
    assert np.allclose(got["confusion"], metrics.confusion_matrix(*pair, **weights))
    wanted = metrics.precision_recall_fscore_support(*pair, zero_division=np.nan, **weights)
    tables = metrics.multilabel_confusion_matrix(*pair, **weights)
    wanted = (*wanted, tables[:, 0, 0] / tables[:, 0].sum(axis=1))
    names = ("precision", "recall", "f1", "cases", "specificity")
    for name, values in zip(names, wanted, strict=True):
        column = np.array([each[name] for each in got["per_class"]], float)
        assert np.allclose(column, values, equal_nan=True), name
    false, true, cutoffs = metrics.roc_curve(
        graded.actual == 0, graded.values[:, 0], drop_intermediate=False, **weights
    )
    curve = got["per_class"][0]["roc"]
    assert np.allclose([curve["false_positive_rate"], curve["true_positive_rate"]], [false, true])
    assert curve["cutoff"] == [None, *cutoffs[1:]]


@pytest.mark.parametrize(("right", "cases"), [(0, 1), (9, 14), (50, 50), (8_500, 10_000)])
def test_the_interval_is_wilsons(right, cases):
    wanted = binomtest(right, cases).proportion_ci(method="wilson")
    assert wilson_interval(right / cases, cases) == pytest.approx(list(wanted))


def test_scaling_the_weights_does_not_narrow_the_interval():
    light = random_answers(0, 2, weighted=True)
    heavy = replace(light, weights=light.weights * 1000)
    intervals = [overall_figures(each)["accuracy_interval"] for each in (light, heavy)]
    assert intervals[0] == pytest.approx(intervals[1])


def test_a_customers_repeated_rows_do_not_narrow_the_interval():
    once, customers = random_answers(0, 2, weighted=False), np.repeat(np.arange(300), 6)
    repeated = replace(once.take(customers), group_ids=customers)
    intervals = [overall_figures(each)["accuracy_interval"] for each in (once, repeated)]
    assert intervals[0] == pytest.approx(intervals[1])


def test_a_long_curve_is_thinned_and_keeps_its_shape():
    rng = np.random.default_rng(0)
    scores = rng.random(5_000)
    roc = Roc.of(scores, rng.random(5_000) < scores, np.ones(5_000))
    curve = roc.as_dict()
    false, true = curve["false_positive_rate"], curve["true_positive_rate"]
    assert len(false) == len(curve["cutoff"]) <= 101
    assert (false[0], true[0], false[-1], true[-1]) == (0, 0, 1, 1)
    assert np.trapezoid(true, false) == pytest.approx(roc.area, abs=0.002)


def test_cost_is_the_weighted_mean_and_a_new_class_costs_one():
    actual, answered = np.array([0, 1, 1, 2]), np.array([1, 0, 1, 0])
    target = Classes("y", tuple("abc"), Costs(("a", "b"), {"b": 10}))
    graded = GradedCases(target, actual, answered, np.eye(3)[answered], np.array([1.0, 2, 1, 1]))
    got = overall_figures(graded)
    assert got["cost"] == pytest.approx((1 + 2 * 10 + 0 + 1) / 5)


def test_what_one_class_leaves_undefined_is_null():
    labels = np.zeros(3, int)
    got = overall_figures(
        GradedCases(Classes("y", ("a", "b")), labels, labels, np.eye(2)[labels], np.ones(3))
    )
    assert (got["accuracy"], got["kappa"], got["auc"]) == (1, None, None)
    assert got["per_class"][0]["specificity"] is got["per_class"][1]["recall"] is None
    assert json.loads(json.dumps(got, allow_nan=False)) == got
