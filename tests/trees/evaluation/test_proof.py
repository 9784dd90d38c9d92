import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.calibration import calibration_curve

from graftwood.trees.decision import Cutoff
from graftwood.trees.evaluation.metrics import GradedCases
from graftwood.trees.evaluation.proof import Grouping, break_down, evaluate
from graftwood.trees.evaluation.validation import cross_validate
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.predictor import Predictor
from graftwood.trees.targets.classes.cutoffs import gains
from graftwood.trees.targets.classes.metrics import ClassEvaluator, error_rate, overall_figures
from graftwood.trees.targets.classes.target import Classes
from graftwood.trees.training import train
from tests.trees.tables import random_table, table_from

UNPRUNED = {"pruning": {"method": "none"}}
SEEDS = pytest.mark.parametrize("seed", range(6))


def grow(table, **options):
    return train(table, parse_recipe(UNPRUNED | options, None)).pruned


def halves(seed):
    """A tree and other rows, with gaps. Odd seeds have whole weights, which stand for repeats."""
    table = random_table(seed, rows=400, missing=0.15, weighted=False)
    test = table.take(np.arange(200, 400))
    if seed % 2:
        test = replace(test, weights=np.random.default_rng(seed).integers(1, 5, 200).astype(float))
    return grow(table.take(np.arange(200))), test


@SEEDS
def test_scores_equal_scipy_and_scikit_learn(seed):
    tree, test = halves(seed)
    report, graded = evaluate(tree, test), ClassEvaluator().grade(tree, test)
    assert json.loads(json.dumps(report, allow_nan=False)) == report
    given, labels = graded.values.clip(0, 1), np.arange(len(test.target.classes))
    brier = metrics.brier_score_loss(test.y, given, sample_weight=graded.weights, labels=labels)
    assert report["brier"] == pytest.approx(brier)
    repeats = graded.weights.astype(int)
    for label, each in enumerate(report["per_class"]):
        actual = np.repeat(test.y == label, repeats)
        scores = np.repeat(graded.values[:, label], repeats)
        ks = stats.ks_2samp(scores[actual], scores[~actual], method="asymp").statistic
        assert each["ks"] == pytest.approx(ks)
        observed, predicted = calibration_curve(actual, scores.clip(0, 1), n_bins=10)
        assert [row["observed"] for row in each["calibration"]] == pytest.approx(observed)
        assert [row["predicted"] for row in each["calibration"]] == pytest.approx(predicted)
        row = each["cutoffs"][len(each["cutoffs"]) // 2]
        chosen = scores >= row["cutoff"] - 1e-10
        assert row["precision"] == pytest.approx(metrics.precision_score(actual, chosen))
        assert row["recall"] == pytest.approx(metrics.recall_score(actual, chosen))


def test_gains_share_out_equal_probabilities_whatever_the_order_of_the_rows():
    risk, actual = np.array([0.9] * 2 + [0.2] * 8), np.array([1, 1, 1, 1, 0, 0, 0, 0, 0, 0])
    for step in (1, -1):
        probabilities = np.column_stack([1 - risk, risk])[::step]
        found = gains(
            GradedCases(
                Classes("y", ("n", "y")), actual[::step], actual, probabilities, np.ones(10)
            ),
            1,
        )
        by_share = {row["share"]: (row["captured"], row["lift"]) for row in found}
        assert by_share[0.1] == pytest.approx((0.25, 2.5))
        assert by_share[0.6] == pytest.approx((0.75, 1.25))
        assert by_share[1] == (1, 1)


@SEEDS
@pytest.mark.parametrize("by_hand", [False, True])
def test_a_listed_cutoff_does_what_its_row_says(seed, by_hand):
    tree, test = halves(seed)
    if by_hand:
        labels, leaf = tree.label.copy(), np.argmax(tree.weight * tree.is_leaf)
        labels[leaf] = tree.sums[leaf].argmin()
        tree = replace(tree, label=labels)
    for label, each in enumerate(evaluate(tree, test)["per_class"]):
        for row in each["cutoffs"]:
            decision = Cutoff(tree.target.classes, label, row["cutoff"])
            graded = ClassEvaluator().grade(tree.deciding_by(decision.as_dict()), test)
            confusion = np.array(overall_figures(graded)["confusion"])
            right, answered = confusion[label, label], confusion[:, label].sum()
            assert row["volume"] == pytest.approx(answered / confusion.sum())
            assert row["false_positives"] == pytest.approx(answered - right)
            assert row["false_negatives"] == pytest.approx(confusion[label].sum() - right)
            assert row["cost"] == pytest.approx(error_rate(graded))


def test_cutoffs_are_priced_by_the_trees_own_costs():
    table = table_from({"x": [0] * 10 + [1] * 10}, list("aaaaaaaabb" + "abbbbbbbbb"))
    tree = grow(table, decision={"costs": {"b": 5}})
    rows = evaluate(tree, table)["per_class"][1]["cutoffs"]
    assert [(row["cutoff"], row["cost"]) for row in rows] == [(0.9, 11 / 20), (0.2, 9 / 20)]


@SEEDS
def test_leaves_hold_every_row_as_its_answer_was_divided(seed):
    tree, test = halves(seed)
    rows, counts = np.zeros(len(tree)), np.zeros_like(tree.sums)
    predictor = Predictor(tree)
    for cells, label, weight in zip(test.cells.T, test.y, test.case_weights(), strict=True):
        for node, share in predictor.predict_row(cells.tolist()).shares:
            rows[node] += share
            counts[node, label] += share * weight
    leaves = evaluate(tree, test)["leaves"]
    nodes = [leaf["node"] for leaf in leaves]
    assert nodes == np.flatnonzero(tree.is_leaf | (rows > 0)).tolist()
    assert [leaf["rows"] for leaf in leaves] == pytest.approx(rows[nodes])
    assert np.allclose([leaf["counts"] for leaf in leaves], counts[nodes])


def test_a_leafs_interval_and_the_stability_index_equal_scipy():
    tree = grow(table_from({"x": [0] * 10 + [1] * 10}, list("aaaaaaaabb" + "abbbbbbbbb")))
    columns, labels = {"x": [0] * 5 + [1] * 15}, list("aaabb" + "b" * 15)
    for weights, now in ((None, [5, 15]), (np.repeat([7.0, 1.0], [5, 15]), [35, 15])):
        report = evaluate(tree, table_from(columns, labels, weights))
        leaf = report["leaves"][0]
        assert (leaf["rows"], leaf["class"], leaf["training_rate"]) == (5, "a", 0.8)
        assert leaf["rate"] == pytest.approx(0.6)
        interval = stats.binomtest(3, 5).proportion_ci(method="wilson")
        assert leaf["interval"] == pytest.approx(list(interval))
        index = stats.entropy(now, [1, 1]) + stats.entropy([1, 1], now)
        assert report["stability"] == pytest.approx(index)
    emptied = evaluate(tree, table_from({"x": [0] * 10}, list("aaaaabbbbb")))
    assert emptied["leaves"][1]["rate"] is None
    assert emptied["stability"] == pytest.approx(0.5 * np.log(2) + 0.45 * np.log(10))


@SEEDS
def test_a_tree_is_stable_on_its_own_rows(seed):
    table = random_table(seed, rows=200, missing=0.15)
    assert evaluate(grow(table), table)["stability"] == pytest.approx(0, abs=1e-6)


def test_groups_equal_scikit_learn_and_a_small_one_is_never_the_highest():
    rng = np.random.default_rng(0)
    codes, weights = np.repeat([0, 1, 3], [100, 100, 5]), rng.uniform(0.5, 3, 205)
    actual = rng.integers(0, 2, 205)
    answered = (rng.random(205) < np.array([0.2, 0.6, 0, 1])[codes]).astype(int)
    graded = GradedCases(Classes("y", ("n", "y")), actual, answered, np.eye(2)[answered], weights)
    [found] = break_down(graded, {"region": Grouping(tuple("abcd"), codes)})
    marks = [(group["group"], group["rows"], group["small"]) for group in found["groups"]]
    assert marks == [("a", 100, False), ("b", 100, False), ("d", 5, True)]
    highest = np.average(answered[codes == 1], weights=weights[codes == 1])
    for group, code in zip(found["groups"], (0, 1, 3), strict=True):
        own, each = codes == code, group["per_class"][1]
        cells = metrics.confusion_matrix(actual[own], answered[own], sample_weight=weights[own])
        assert each["share"] == pytest.approx(cells[:, 1].sum() / cells.sum())
        assert each["ratio"] == pytest.approx(each["share"] / highest)
        assert each["false_positive_rate"] == pytest.approx(cells[0, 1] / cells[0].sum())
        assert each["false_negative_rate"] == pytest.approx(cells[1, 0] / cells[1].sum())
        assert group["error_rate"] == pytest.approx(1 - cells.trace() / cells.sum())


def test_cross_validation_has_groups_but_no_leaves():
    table = random_table(0, rows=100)
    groups = {"half": Grouping(("even", "odd"), np.arange(100) % 2)}
    report = cross_validate(table, parse_recipe({}, None), 3, groups=groups)
    assert (report["leaves"], report["stability"]) == (None, None)
    assert [group["rows"] for group in report["groups"][0]["groups"]] == [50, 50]
    assert report["per_class"][0]["cutoffs"]


def test_many_classes_leaves_and_groups_are_summed_up_and_no_row_is_lost():
    rng = np.random.default_rng(0)
    labels = [f"class {n}" for n in rng.integers(0, 50, 3000)]
    table = table_from({"x": rng.random(3000).tolist()}, labels)
    tree = grow(table, growth={"algorithm": "cart"})
    report = evaluate(tree, table, {"id": Grouping(tuple(map(str, range(3000))), np.arange(3000))})
    assert tree.is_leaf.sum() > 1000
    for entries, key in ((report["leaves"], "node"), (report["groups"][0]["groups"], "group")):
        assert entries[-1][key] is None
        assert sum(each["rows"] for each in entries) == 3000
    assert len(json.dumps(report)) < 400_000
