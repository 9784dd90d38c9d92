"""Where some rows end up in a tree, beside where its training rows did."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from graftwood.trees.evaluation.performance import wilson_interval
from graftwood.trees.evaluation.report import LeafPerformance
from graftwood.trees.kernels.constants import THRESHOLD
from graftwood.trees.predictor import Predictor
from graftwood.trees.table import Floats, Ints, Table
from graftwood.trees.tree import Tree

ALL_COUNTS, FEWEST_LEAVES, MOST_LEAVES = 4_000, 20, 300
"""A report lists `ALL_COUNTS` counts, within these bounds on its leaves."""
NOISE = 1e-6
"""Stored counts are rounded: a test that keeps less than this share of its cases keeps none."""


@dataclass(frozen=True, eq=False)
class Population:
    """The rows that end at each node: at a leaf, or at a test that they fall back on.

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
        """`nodes` are those of the predictor's answers to the table."""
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
    """Send blended rows down the tree: each node where some end, with them and their shares."""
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
