"""Whether another sample would give another tree: refits on resampled rows, set against it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TypedDict

import numpy as np

from graftwood.trees.conditions import ABOVE_ALL, show_threshold
from graftwood.trees.evaluation.metrics import GradedCases, evaluator_for, ratio_of
from graftwood.trees.evaluation.proof import divide_blends
from graftwood.trees.evaluation.report import Bootstrap, FeatureUse, ThresholdSpread
from graftwood.trees.kernels.constants import THRESHOLD
from graftwood.trees.predictor import Predictor
from graftwood.trees.table import Flags, Floats, Ints, Table
from graftwood.trees.tree import Tree

MOST_NODES = 300
LEAST_MET = 0.25
"""A refit's test must meet this share of a node's rows to be taken for its like. Deep in a large
tree there is a threshold near any value, by chance."""
MOST_ROWS = 50_000
"""Answers are compared on at most this many rows, which gives a share to half a point."""


class Refit(TypedDict):
    """How one refit differs from the tree.

    changed: the share of the rows that it answers otherwise. `nodes` has that for each listed node.
    from_previous: the same against the refit before it, if there was one.
    thresholds: its own for each listed node, or None where it has no such test.
    """

    changed: float
    from_previous: float | None
    nodes: list[float | None]
    features: list[str]
    thresholds: list[float | None]


def resample(table: Table, random: np.random.Generator) -> Table:
    """Draw as many cases or groups as the table has, with replacement.

    A case that is drawn twice weighs double. As two rows it could lie on both sides of a fold
    inside pruning, which would then prune too little.
    """
    weights = table.case_weights()
    if table.weights_are_rows and table.group_ids is None:
        weights = random.multinomial(table.row_count(), weights / weights.sum()).astype(float)
    else:
        units = table.groups().of_case
        count = int(units.max()) + 1
        weights = weights * np.bincount(random.integers(count, size=count), minlength=count)[units]
    are_rows = table.weights is None or table.weights_are_rows
    drawn = replace(table, weights=weights, weights_are_rows=are_rows)
    return drawn.take(np.flatnonzero(weights))


def listed_nodes(tree: Tree) -> list[int]:
    """The nodes that a bootstrap reports on: those with the most training cases, in order."""
    return sorted(np.argsort(-tree.weight, kind="stable")[:MOST_NODES].tolist())


class RefitComparer:
    """Sets refits against a tree, one after another, on the rows of `table`."""

    def __init__(self, tree: Tree, table: Table) -> None:
        if len(table) > MOST_ROWS:
            table = table.take(np.random.default_rng(0).choice(len(table), MOST_ROWS, False))
        self._tree, self._table, self._listed = tree, table, listed_nodes(tree)
        self._evaluator, predictor = evaluator_for(tree.target.task), Predictor(tree)
        predictions = predictor.predict(table.cells)
        self._answers = self._evaluator.grade(tree, table, predictions)
        self._previous: GradedCases | None = None
        self._ends = predictions.nodes
        self._blends = list(divide_blends(predictor, table.cells, np.flatnonzero(self._ends < 0)))
        self._cases = self._through_nodes(self._answers.weights)
        self._tested_rows = self._rows_at_thresholds()

    def compare(self, refit: Tree) -> Refit:
        answers, previous = self._evaluator.grade(refit, self._table), self._previous
        self._previous = answers
        differs = self._evaluator.differs(self._answers, answers)
        changed, ends = self._through_nodes(answers.weights * differs), self._single_ends(refit)
        return {
            "changed": answers.mean(differs),
            "from_previous": (
                answers.mean(self._evaluator.differs(previous, answers)) if previous else None
            ),
            "nodes": [ratio_of(changed[node], self._cases[node]) for node in self._listed],
            "features": [feature.name for feature in refit.tested_features],
            "thresholds": [self._counterpart(node, refit, ends) for node in self._listed],
        }

    def _through_nodes(self, weights: Floats) -> Floats:
        """The weight that passes through each node. A blended row is divided as its answer is."""
        whole = self._ends >= 0
        ended = np.bincount(self._ends[whole], weights[whole], len(self._tree)).astype(float)
        for node, rows, shares in self._blends:
            ended[node] += shares @ weights[rows]
        return _subtree_sums(self._tree, ended)

    def _single_ends(self, tree: Tree) -> Ints:
        """A node for each row to end at, with none blended."""
        return Predictor(tree).predict(self._table.cells, "most_common").nodes

    def _rows_at_thresholds(self) -> dict[int, tuple[Ints, Floats]]:
        """By listed test, the rows that meet it with a value, and those values in order."""
        tree, found = self._tree, {}
        ends, has_threshold = self._single_ends(tree), _has_threshold(tree)
        for node in filter(has_threshold.item, self._listed):
            cells = self._table.cells[tree.feature[node]]
            rows = np.flatnonzero((node < ends) & (ends < tree.end[node]) & ~np.isnan(cells))
            if len(rows):
                found[node] = rows, np.sort(cells[rows])
        return found

    def _counterpart(self, node: int, refit: Tree, ends: Ints) -> float | None:
        """The nearest threshold among the refit's tests that part enough of a node's rows."""
        if node not in self._tested_rows:
            return None
        tree, (rows, values) = self._tree, self._tested_rows[node]
        met = _subtree_sums(refit, np.bincount(ends[rows], minlength=len(refit))) / len(rows)
        is_like = _has_threshold(refit) & (refit.feature == tree.feature[node]) & (met >= LEAST_MET)
        own, thresholds = tree.threshold[node], refit.threshold[is_like]
        parts_them = (values[0] <= thresholds) & (thresholds < values[-1])
        if not len(thresholds := thresholds[parts_them | (thresholds == own)]):
            return None
        between = np.searchsorted(values, thresholds, "right") - np.sum(values <= own)
        return float(thresholds[np.abs(between).argmin()])


def _has_threshold(tree: Tree) -> Flags:
    """The tests that cut a range, as against those that only ask whether a value is known."""
    highest = np.array([*(ABOVE_ALL.get(feature.type, 0.0) for feature in tree.features), 0.0])
    flags: Flags = (tree.test == THRESHOLD) & (tree.threshold < highest[tree.feature])
    return flags


def _subtree_sums(tree: Tree, each: Floats | Ints) -> Floats:
    before = np.concatenate(([0.0], np.cumsum(each)))
    return before[tree.end] - before[:-1]


def summarise(tree: Tree, refits: Sequence[Refit]) -> Bootstrap:
    listed, has_threshold = listed_nodes(tree), _has_threshold(tree)
    pairs = [each["from_previous"] for each in refits if each["from_previous"] is not None]
    changed = np.array([each["nodes"] for each in refits], float).mean(axis=0).clip(0, 1)
    thresholds = np.array([each["thresholds"] for each in refits], float).T
    return {
        "refits": len(refits),
        "changed": float(np.mean([each["changed"] for each in refits])),
        "between_refits": float(np.mean(pairs)),
        "features": _feature_uses(tree, refits),
        "thresholds": [
            _spread(tree, node, found)
            for node, found in zip(listed, thresholds, strict=True)
            if has_threshold[node]
        ],
        "nodes": [
            {"node": node, "changed": share}
            for node, share in zip(listed, changed.tolist(), strict=True)
            if not np.isnan(share)
        ],
    }


def _feature_uses(tree: Tree, refits: Sequence[Refit]) -> list[FeatureUse]:
    """Each feature that the tree or any refit tests, the most used first."""
    uses = Counter(name for each in refits for name in each["features"])
    tested = {feature.name for feature in tree.tested_features}
    names = [each.name for each in tree.features if each.name in tested or each.name in uses]
    return [
        {"feature": name, "tested": name in tested, "used": uses[name] / len(refits)}
        for name in sorted(names, key=lambda name: (-uses[name], name not in tested))
    ]


def _spread(tree: Tree, node: int, thresholds: Floats) -> ThresholdSpread:
    feature, found = tree.features[tree.feature[node]], thresholds[~np.isnan(thresholds)]
    low = median = high = None
    if len(found):
        quantiles = np.quantile(found, (0.1, 0.5, 0.9), method="nearest").tolist()
        low, median, high = (show_threshold(feature, each) for each in quantiles)
    return {
        "node": node,
        "feature": feature.name,
        "threshold": show_threshold(feature, float(tree.threshold[node])),
        "found": len(found) / len(thresholds),
        "low": low,
        "median": median,
        "high": high,
    }
