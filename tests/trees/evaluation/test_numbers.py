"""The figures of numbers and rates, against scikit-learn's and SciPy's."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from graftwood.declaration import Invalid
from graftwood.schemas import load
from graftwood.trees.counting import count_rows
from graftwood.trees.evaluation.metrics import evaluator_for
from graftwood.trees.evaluation.overlap import shared_cases
from graftwood.trees.evaluation.proof import Grouping, evaluate
from graftwood.trees.evaluation.report import Report
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.predictor import Predictor
from graftwood.trees.search.ranking import rank
from graftwood.trees.table import Feature, Table
from graftwood.trees.targets.classes.target import Classes
from graftwood.trees.targets.numbers.target import Number, Rate
from graftwood.trees.training import train

FEATURES = (Feature("x", "numeric"),)
SIDES = {"side": Grouping(("even", "odd"), np.arange(400) % 2)}


def amounts(seed, weighted=False, offset=0.0):
    random = np.random.default_rng(seed)
    x, weights = random.random(400), random.uniform(0.5, 3, 400) if weighted else None
    return Table(FEATURES, x[None], Number("y"), offset + 10 * x + random.normal(size=400), weights)


def counts(seed, weighted=False, clumps=1):
    random = np.random.default_rng(seed)
    x, exposure = random.random(400), random.uniform(0.2, 2, 400)
    y = np.column_stack([clumps * random.poisson((0.1 + 2 * x) * exposure), exposure])
    weights = random.uniform(0.5, 3, 400) if weighted else None
    return Table(FEATURES, x[None], Rate("y", "years"), y, weights)


def tree_for(table, leaves=4):
    """A tree that cuts x into equal steps, whatever the target."""
    steps = (leaves * table.cells[0]).astype(np.int32)
    labelled = Table(FEATURES, table.cells, Classes("y", tuple(map(str, range(leaves)))), steps)
    shape = train(labelled, parse_recipe({})).pruned
    target = table.target.fitted_to(table.y, table.weights)
    sums, label = np.zeros((len(shape), target.sum_count)), np.zeros(len(shape), np.int32)
    return count_rows(replace(shape, target=target, sums=sums, label=label), table)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("leaves", [4, 25])
def test_a_regressions_figures_are_scikit_learns(weighted, leaves):
    tree, test = tree_for(amounts(0, weighted), leaves), amounts(1, weighted)
    test.cells[0, :20] = np.nan  # these are blended
    report, weights = evaluate(tree, test, SIDES), {"sample_weight": test.case_weights()}
    value, low, high = Predictor(tree).predict(test.cells).values.T

    assert report["rmse"] == pytest.approx(
        metrics.root_mean_squared_error(test.y, value, **weights)
    )
    assert report["mae"] == pytest.approx(metrics.mean_absolute_error(test.y, value, **weights))
    assert report["r2"] == pytest.approx(metrics.r2_score(test.y, value, **weights))
    held = np.average((low <= test.y) & (test.y <= high), weights=test.case_weights())
    assert report["range_held"] == pytest.approx(held)
    odd = report["groups"][0]["groups"][1]
    assert odd["actual"] == pytest.approx(
        np.average(test.y[1::2], weights=test.case_weights()[1::2])
    )
    assert sum(leaf["rows"] for leaf in report["leaves"]) == pytest.approx(400)
    predicted = [band["predicted"] for band in report["bands"]]
    assert (sum(band["rows"] for band in report["bands"]), predicted) == (400, sorted(predicted))
    assert load(Report, report) == report


@pytest.mark.parametrize("offset", [0.0, 1e9])
def test_a_leafs_interval_is_students_however_large_the_mean(offset):
    tree, test = tree_for(amounts(0, offset=offset)), amounts(1, offset=offset)
    nodes = Predictor(tree).predict(test.cells).nodes
    for leaf in evaluate(tree, test)["leaves"]:
        wanted = stats.ttest_1samp(test.y[nodes == leaf["node"]] - offset, 0).confidence_interval()
        assert np.subtract(leaf["actual_interval"], offset) == pytest.approx(wanted, abs=1e-5)
        assert leaf["predicted"] == tree.values[leaf["node"], 0]


@pytest.mark.parametrize("weighted", [False, True])
def test_a_rates_figures_are_scikit_learns(weighted):
    tree, test = tree_for(counts(0, weighted)), counts(1, weighted)
    report, (events, exposure) = evaluate(tree, test, SIDES), test.y.T
    rate, weights = Predictor(tree).predict(test.cells).values[:, 0], test.case_weights()
    given = {"y_true": events / exposure, "y_pred": rate, "sample_weight": weights * exposure}

    assert report["deviance"] == pytest.approx(metrics.mean_poisson_deviance(**given))
    assert report["deviance_explained"] == pytest.approx(metrics.d2_tweedie_score(**given, power=1))
    assert report["actual_to_expected"] == pytest.approx(
        weights @ events / (weights @ (rate * exposure))
    )
    # The Gini is twice the chance that an event outranks a unit of exposure, less 1.
    sides = np.repeat([1, 0], 400), np.tile(rate, 2)
    area = metrics.roc_auc_score(*sides, sample_weight=np.tile(weights, 2) * test.y.T.ravel())
    assert report["gini"] == pytest.approx(2 * area - 1)
    for leaf in report["leaves"]:
        assert leaf["relativity"] == pytest.approx(leaf["predicted"] / report["base_rate"])
    for parts in (report["leaves"], report["bands"], report["groups"][0]["groups"]):
        assert sum(each["expected"] for each in parts) == pytest.approx(report["expected"])
    assert load(Report, report) == report


@pytest.mark.parametrize("clumps", [1, 6])
def test_a_rates_interval_holds_the_truth_even_if_events_come_in_clumps(clumps):
    tree, held = tree_for(counts(0, clumps=clumps)), []
    for seed in range(1, 101):
        low, high = evaluate(tree, counts(seed, clumps=clumps))["leaves"][0]["actual_interval"]
        held.append(low <= clumps * (0.1 + 2 * 0.125) <= high)
    assert np.mean(held) >= 0.9


def test_with_no_events_the_interval_is_exact_and_the_rest_undefined():
    test = counts(1)
    test.y[:, 0] = 0
    report = evaluate(tree_for(counts(0)), test)
    assert report["actual_interval"] == pytest.approx([0, -np.log(0.025) / test.y[:, 1].sum()])
    assert [report[key] for key in ("deviance_explained", "gini", "lorenz")] == [None] * 3


@pytest.mark.parametrize("make", [amounts, counts])
def test_one_row_is_measured_and_a_report_must_be_whole(make):
    tree = tree_for(make(0))
    report, own = evaluate(tree, make(1).take(np.array([0]))), evaluator_for(tree.target.task)
    assert own.headline.of(report) is None
    assert [leaf["actual"] for leaf in report["leaves"]].count(None) == 3
    own.check_report(load(Report, report), tree)
    del report["leaves"][0]["actual_interval"]
    with pytest.raises(Invalid, match="leaves"):
        own.check_report(report, tree)


@pytest.mark.parametrize("make", [amounts, counts])
def test_the_paired_test_is_scipys(make):
    test, own = make(1), evaluator_for(make(1).target.task)
    before, after = (own.losses(own.grade(tree_for(make(0), n), test)) for n in (2, 4))
    found = own.paired(before, after)
    assert found["p_value"] == pytest.approx(stats.ttest_rel(before, after).pvalue)
    assert (found["better"], found["to_loss"]) == ("to", pytest.approx(after.mean()))
    same = own.paired(before, before)
    assert (same["better"], same["could_be_chance"]) == (None, True)


@pytest.mark.parametrize("make", [amounts, counts])
def test_rows_with_another_target_are_no_overlap(make):
    table = make(0)
    assert shared_cases(table, [table]).cases.all()
    assert not shared_cases(replace(table, y=table.y + 0.25), [table]).cases.any()


def test_candidates_are_ranked_by_the_targets_own_metrics():
    results = [{"score": r2, "rmse": 1 - r2, "leaves": 4} for r2 in (0.5, 0.75)]
    folds = [{"fold": fold, "cases": 10.0, "results": results} for fold in range(2)]
    rows = rank([parse_recipe({})] * 2, folds, "r2", "regression").as_dict()["ranking"]
    assert [(row["candidate"], row["rmse"]) for row in rows] == [(1, 0.25), (0, 0.5)]
