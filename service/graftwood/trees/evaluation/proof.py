"""The evidence for a model review: gains, calibration, rates by leaf and outcomes by group."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from graftwood.trees.evaluation.metrics import GradedCases, ratio_of, wilson_interval
from graftwood.trees.evaluation.report import (
    Breakdown,
    CalibrationBin,
    Gain,
    GroupClass,
    GroupPerformance,
    LeafPerformance,
)
from graftwood.trees.kernels.constants import THRESHOLD
from graftwood.trees.predictor import Predictor
from graftwood.trees.table import Flags, Floats, Ints, Table
from graftwood.trees.tree import Tree

# Gains and calibration.

BINS = 10
FEW_CLASSES = 6
"""With no more than these, gains go in twentieths rather than tenths."""


def gains(graded: GradedCases, label: int) -> list[Gain] | None:
    """Compute a class's cumulative gains table, or None if it has no case.

    Where a step falls among equal probabilities, it takes the same part of each such case.
    """
    positive = graded.actual == label
    if not positive.any():
        return None
    _, level = np.unique(-graded.probabilities[:, label], return_inverse=True)
    taken, found = (
        np.concatenate(([0.0], np.bincount(level, weights).cumsum()))
        for weights in (graded.weights, graded.weights * positive)
    )
    steps = 20 if graded.probabilities.shape[1] <= FEW_CLASSES else 10
    shares = np.arange(1, steps + 1) / steps
    captured = np.interp(shares, taken / taken[-1], found / found[-1])
    return [
        {"share": share, "captured": part, "lift": part / share}
        for share, part in zip(shares.tolist(), captured.tolist(), strict=True)
    ]


def calibration(graded: GradedCases, label: int) -> list[CalibrationBin]:
    """The class's true rate in each tenth of the probabilities that has a case."""
    given, weights = graded.probabilities[:, label], graded.weights / graded.weights.max()
    bins = np.searchsorted(np.linspace(0, 1, BINS + 1)[1:-1], given)
    parts = (None, weights, weights**2, weights * given, weights * (graded.actual == label))
    sums = (np.bincount(bins, part).tolist() for part in parts)
    return [
        {
            "rows": rows,
            "predicted": expected / cases,
            "observed": found / cases,
            "interval": wilson_interval(found / cases, cases**2 / squares if squares else rows),
        }
        for rows, cases, squares, expected, found in zip(*sums, strict=True)
        if cases
    ]


# How test rows are spread over the leaves, compared with the training rows.

ALL_COUNTS, FEWEST_LEAVES, MOST_LEAVES = 4_000, 20, 300
"""A report lists as many leaves as fit in `ALL_COUNTS` counts, within these bounds."""
NOISE = 1e-6
"""Stored counts are rounded: a test that keeps less than this share of its cases keeps none."""


@dataclass(frozen=True, eq=False)
class Population:
    """How a table's rows are spread over the nodes where they end: leaves, or fallback tests.

    A blended row is divided among its leaves as its answer is, so every row counts once in all.
    rows: float64 (nodes,). counts: float64 (nodes, classes), by weight.
    effective: float64 (nodes,), how many rows of equal weight would tell as much (Kish's size).
    """

    tree: Tree
    rows: Floats
    counts: Floats
    effective: Floats

    @classmethod
    def of(cls, predictor: Predictor, test: Table, nodes: Ints) -> Self:
        """Count a table's rows by node. `nodes` are the `nodes` of the predictions for it."""
        whole, size, classes = np.flatnonzero(nodes >= 0), len(predictor.tree), len(test.classes)
        weights = test.case_weights()
        scaled = weights / weights.max()
        rows, cases, squares = (
            np.bincount(nodes[whole], each[whole], size).astype(float)
            for each in (np.ones(len(nodes)), scaled, scaled**2)
        )
        cells = nodes[whole].astype(np.int64) * classes + test.labels[whole]
        counts = np.bincount(cells, weights[whole], size * classes).astype(float)
        counts = counts.reshape(size, classes)
        for node, at, shares in _divide(predictor, test.cells, np.flatnonzero(nodes < 0)):
            rows[node] += shares.sum()
            cases[node] += (shares * scaled[at]).sum()
            squares[node] += (shares * scaled[at] ** 2).sum()
            counts[node] += np.bincount(test.labels[at], shares * weights[at], classes)
        effective = np.divide(cases**2, squares, out=rows.copy(), where=squares > 0)
        return cls(predictor.tree, rows, counts, effective)

    def stability(self) -> float | None:
        """The population stability index over every leaf, or None if the tree has no counts."""
        training, now = ending_weight(self.tree), self.counts.sum(axis=1)
        if not training.any():
            return None
        used = (training > 0) | (now > 0)
        before, after = training[used] / training.sum(), now[used] / now.sum()
        # An empty leaf would make it infinite, so it counts as half a row, if that is fewer.
        half = 0.5 / self.rows.sum()
        before = np.where(before > 0, before, np.minimum(half, after))
        after = np.where(after > 0, after, np.minimum(half, before))
        return float(((after - before) * np.log(after / before)).sum())

    def leaves(self) -> list[LeafPerformance]:
        """The leaves in order; if they are many, the largest, then one entry for all the rest."""
        tree, now = self.tree, self.counts.sum(axis=1)
        nodes = np.flatnonzero(tree.is_leaf | (self.rows > 0))
        size = now / now.sum() + ending_weight(tree) / (tree.weight[0] or 1.0)
        nodes = nodes[np.argsort(-size[nodes], kind="stable")]
        most = min(max(ALL_COUNTS // self.counts.shape[1], FEWEST_LEAVES), MOST_LEAVES)
        listed = [self._leaf(node) for node in sorted(nodes[:most].tolist())]
        return [*listed, self._sum(nodes[most:])] if len(nodes) > most else listed

    def _sum(self, nodes: Ints) -> LeafPerformance:
        rows = float(self.rows[nodes].sum())
        return {
            "node": None,
            "rows": int(rows) if rows.is_integer() else rows,
            "effective_rows": float(self.effective[nodes].sum()),
            "counts": self.counts[nodes].sum(axis=0).tolist(),
            "class": None,
            "rate": None,
            "interval": None,
            "training_rate": None,
        }

    def _leaf(self, node: int) -> LeafPerformance:
        tree, leaf, label = self.tree, self._sum(np.array([node])), int(self.tree.label[node])
        leaf["node"], leaf["class"] = node, tree.classes[label]
        leaf["rate"], leaf["interval"] = leaf_rate(leaf, label)
        if tree.weight[node] > 0:
            leaf["training_rate"] = float(tree.probabilities[node, label])
        return leaf


def leaf_rate(leaf: LeafPerformance, label: int) -> tuple[float | None, list[float] | None]:
    """A class's rate in a leaf and its interval, if any row came there."""
    if not (cases := sum(leaf["counts"])):
        return None, None
    rate = leaf["counts"][label] / cases
    return rate, wilson_interval(rate, max(leaf["effective_rows"], NOISE))


def ending_weight(tree: Tree) -> Floats:
    """float64 (nodes,): the training cases that went no further than each node."""
    kept = tree.weight - np.bincount(tree.parent[1:], tree.weight[1:], len(tree))
    return np.where(kept > NOISE * tree.weight, kept, 0.0)


def _divide(predictor: Predictor, cells: Floats, rows: Ints) -> Iterator[tuple[int, Ints, Floats]]:
    """Divide blended rows among the nodes where they end. Yields a node, its rows and shares."""
    tree, routes = predictor.tree, predictor.routes
    pending = [(0, rows, np.ones(len(rows)))] if len(rows) else []
    while pending:
        node, rows, shares = pending.pop()
        if tree.is_leaf[node]:
            yield node, rows, shares
            continue
        values = cells[tree.feature[node], rows]
        missing, branch = np.isnan(values), _branches(predictor, node, values)
        if routes.routed[node]:
            branch[missing], missing = routes.common[node], np.zeros_like(missing)
        if (stopped := (branch < 0) & ~missing).any():
            yield node, rows[stopped], shares[stopped]
        for child in tree.children(node).tolist():
            if (going := missing | (branch == child)).any():
                parts = np.where(missing, shares * routes.share[child], shares)
                pending.append((child, rows[going], parts[going]))


def _branches(predictor: Predictor, node: int, values: Floats) -> Ints:
    """The child that each value leads to from a test, or -1."""
    tree, routes = predictor.tree, predictor.routes
    if tree.test[node] == THRESHOLD:
        sides = np.where(values <= tree.threshold[node], node + 1, tree.end[node + 1])
        return np.where(np.isnan(values), -1, sides)
    own = slice(routes.start[node], routes.start[node + 1])
    known, children = routes.values[own], routes.children[own]
    at = np.minimum(np.searchsorted(known, values), len(known) - 1)
    return np.where(known[at] == values, children[at], -1)


# Outcomes broken down by a column, which the tree need not use.

SMALL = 30
"""A group of fewer rows is marked, and no other is compared with it."""
ALL_CELLS, MOST_GROUPS = 400, 60
"""A column lists `ALL_CELLS` pairs of a group and a class, in at most `MOST_GROUPS` groups."""


class Grouping(NamedTuple):
    """A column's groups. `codes` has an index into `names` for each case."""

    names: tuple[str, ...]
    codes: Ints


def break_down(
    graded: GradedCases, classes: Sequence[str], groups: Mapping[str, Grouping]
) -> list[Breakdown]:
    return [
        {"column": column, "groups": _Groups(graded, grouping).describe(classes)}
        for column, grouping in groups.items()
    ]


class _Groups:
    """The groups of one column. Every array of sums has one for each group, listed or not."""

    def __init__(self, graded: GradedCases, grouping: Grouping) -> None:
        self._graded, self._grouping = graded, grouping
        self._labels = graded.commonest_classes()
        self._rows = np.bincount(grouping.codes, minlength=len(grouping.names))
        self._cases = self._sums(np.ones(len(grouping.codes), np.bool_))
        most = min(ALL_CELLS // len(self._labels), MOST_GROUPS)
        largest = np.argsort(-self._rows, kind="stable")[: np.count_nonzero(self._rows)]
        self._listed, self._others = np.sort(largest[:most]), largest[most:]

    def describe(self, classes: Sequence[str]) -> list[GroupPerformance]:
        names = [*(self._grouping.names[code] for code in self._listed.tolist()), None]
        errors = self._sums(self._graded.actual != self._graded.answered)
        sums = (self._shown(each) for each in (self._rows, self._cases, errors))
        by_class = [self._of_class(label, classes[label]) for label in self._labels]
        return [
            {
                "group": names[at],
                "rows": int(rows),
                "cases": cases,
                "small": rows < SMALL,
                "error_rate": wrong / cases,
                "per_class": [each[at] for each in by_class],
            }
            for at, (rows, cases, wrong) in enumerate(zip(*sums, strict=True))
        ]

    def _of_class(self, label: int, name: str) -> list[GroupClass]:
        chosen, positive = self._graded.answered == label, self._graded.actual == label
        answered, large = self._sums(chosen), self._rows >= SMALL
        highest = float((answered[large] / self._cases[large]).max(initial=0.0))
        kinds = chosen & ~positive, ~positive, ~chosen & positive, positive
        sums = map(self._shown, (self._cases, answered, *map(self._sums, kinds)))
        return [
            {
                "class": name,
                "share": taken / cases,
                "ratio": ratio_of(taken / cases, highest),
                "false_positive_rate": ratio_of(false, negatives),
                "false_negative_rate": ratio_of(missed, positives),
            }
            for cases, taken, false, negatives, missed, positives in zip(*sums, strict=True)
        ]

    def _sums(self, among: Flags) -> Floats:
        weights = self._graded.weights * among
        return np.bincount(self._grouping.codes, weights, len(self._rows)).astype(float)

    def _shown(self, sums: Floats | Ints) -> list[float]:
        """The sums of the listed groups, then one for all the others if there are any."""
        others = [float(sums[self._others].sum())] if len(self._others) else []
        return [*sums[self._listed].tolist(), *others]
