"""Evaluating and ranking ask nothing of a target that only classes could give."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import mean_squared_error

from graftwood.trees.evaluation import metrics
from graftwood.trees.evaluation.metrics import Evaluator, Metric
from graftwood.trees.evaluation.overlap import shared_cases
from graftwood.trees.evaluation.proof import Grouping, evaluate
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.search.ranking import rank
from graftwood.trees.targets.target import Target
from graftwood.trees.training import train
from tests.trees.tables import table_from


class Mean(Target):
    """Just enough of a numeric target to be measured. Its sums are a weight and a total."""

    task = "mean"

    def group_sums(self, y, weights, groups, size):
        return np.column_stack([np.bincount(groups, weights * each, size) for each in (1, y)])

    def weight(self, sums):
        return sums[:, 0]

    def values(self, sums):
        return sums[:, 1:] / sums[:, :1]


class MeanEvaluator(Evaluator):
    loss = Metric("mse", "mse", "MSE", lambda graded: graded.mean(squared_errors(graded)))
    metrics = {"mse": loss}  # noqa: RUF012

    def figures(self, graded, tree, cells):
        return {"mse": self.loss.measure(graded)}

    def leaf_figures(self, tree, node, sums, rows):
        return {"mean": sums[1] / sums[0]}

    def group_figures(self, graded, groups):
        return [{"mse": each} for each in groups.of(squared_errors(graded)) / groups.cases]


def squared_errors(graded):
    return np.square(graded.values[:, 0] - graded.actual)


@pytest.fixture
def table(monkeypatch):
    monkeypatch.setitem(metrics.EVALUATORS, "mean", f"{__name__}:MeanEvaluator")
    for partial in (Mean, MeanEvaluator):
        monkeypatch.setattr(partial, "__abstractmethods__", frozenset())
    return table_from({"x": list(range(8))}, ["a"] * 4 + ["b"] * 4)


def test_a_numeric_target_is_measured_overall_by_leaf_and_by_group(table):
    shape, y = train(table, parse_recipe({})).pruned, np.array([1.0, 2, 3, 6, 10, 10, 20, 20])
    sums = np.array([[8.0, 56], [4, 8], [4, 48]])
    tree = replace(shape, target=Mean("y"), sums=sums, label=np.zeros(3, np.int32))
    test, answered = replace(table, target=tree.target, y=y), np.repeat([2, 12], 4)

    report = evaluate(tree, test, {"side": Grouping(("even", "odd"), np.arange(8) % 2)})

    assert report["mse"] == pytest.approx(mean_squared_error(y, answered))
    assert [(leaf["node"], leaf["mean"]) for leaf in report["leaves"]] == [(1, 3), (2, 15)]
    wanted = [mean_squared_error(y[at::2], answered[at::2]) for at in (0, 1)]
    assert [group["mse"] for group in report["groups"][0]["groups"]] == pytest.approx(wanted)
    assert shared_cases(test, [test]).cases.all()
    assert not shared_cases(replace(test, y=y + 0.25), [test]).cases.any()


@pytest.mark.usefixtures("table")
def test_candidates_are_ranked_by_the_targets_own_loss():
    results = [{"score": loss, "mse": loss, "leaves": 4} for loss in (9.0, 5.0)]
    folds = [{"fold": fold, "cases": 10.0, "results": results} for fold in range(2)]
    rows = rank([parse_recipe({})] * 2, folds, "mse", "mean").as_dict()["ranking"]
    assert [(row["candidate"], row["mse"]) for row in rows] == [(1, 5.0), (0, 9.0)]
