"""Moving each threshold from a bin's edge to the best exact value, or to a round one near it."""

from dataclasses import replace

import numpy as np

from graftwood.trees.conditions import condition_of
from graftwood.trees.growing.compact.bins import MOST_CUTS
from graftwood.trees.growing.compact.nodes import Splitter
from graftwood.trees.growing.compact.objective import Objective
from graftwood.trees.growing.compact.rounding import round_values, shortened
from graftwood.trees.growing.thresholds import place_thresholds
from graftwood.trees.kernels.constants import THRESHOLD, TIE
from graftwood.trees.monotonic import keeps_sides_apart
from graftwood.trees.options.growth import Growth
from graftwood.trees.predictor import Predictor
from graftwood.trees.table import Floats, Ints, Table
from graftwood.trees.tree import Tree

MOST_CELLS = 400_000
"""Of the counts for all the thresholds tried at once. Past this, only some values are tried."""
NEXT_TO_NOTHING = 0.25
"""This share of a leaf's price is too little to refine a threshold for, or to refuse rounding."""
ROUNDING_SHARE = 0.0005
"""On a large table, a round threshold may cost this share of the tree's whole cost."""


class Refiner:
    """A tree, and the leaf that each training row reaches as its thresholds move."""

    def __init__(self, tree: Tree, table: Table, splitter: Splitter, objective: Objective) -> None:
        self.tree, self._table, self._objective = tree, table, objective
        self._bins, self._rules = splitter.bins, splitter.rules
        self._ends = Predictor(tree).predict(table.cells).nodes
        self._leaf_of = np.where(tree.is_leaf, np.cumsum(tree.is_leaf) - 1, -1)
        self._counts: Floats = self._tally(np.arange(len(table)), self._ends, np.zeros(1, int), 1)[
            0
        ]
        tests = np.flatnonzero(tree.test == THRESHOLD).tolist()
        self._tests = [node for node in tests if not condition_of(tree, node + 1).is_any_value]

    @property
    def leaf_counts(self) -> Floats:
        """float64 (leaves, classes): true weights."""
        return self._counts[:, :-1]

    def refine(self) -> None:
        """Try every value between the candidate cuts on either side, from the root down."""
        for node in self._tests:
            cuts, now = self._bins.cuts[self.tree.feature[node]], self.tree.threshold[node]
            if len(cuts) < MOST_CUTS / 2:
                continue  # each value was a candidate already
            edges = np.concatenate(([-np.inf], cuts, [np.inf]))
            place = int(np.searchsorted(edges, now))
            _, cells = self._rows_at(node)
            values = np.unique(cells[(cells > edges[place - 1]) & (cells < edges[place + 1])])
            values = np.union1d(values[:: len(values) * self._counts.size // MOST_CELLS + 1], now)
            costs = self._costs(node, values)
            if (
                costs.min()
                < costs[np.searchsorted(values, now)] - self._objective.price * NEXT_TO_NOTHING
            ):
                self._move(node, values[np.argmax(costs <= costs.min() * (1 + TIE))])

    def place(self, growth: Growth) -> Tree:
        """The tree with each threshold as `growth` would have it written."""
        for node in self._tests:
            now, (_, cells) = self.tree.threshold[node], self._rows_at(node)
            low, high = cells[cells <= now], cells[cells > now]
            if len(low) and len(high):
                sides = low.max(keepdims=True), high.min(keepdims=True)
                feature = int(self.tree.feature[node])
                threshold = float(place_thresholds(self._table, feature, *sides, growth)[0])
                if (
                    growth.thresholds == "midpoint"
                    and self.tree.features[feature].type == "numeric"
                ):
                    threshold = shortened(threshold, low.max(), high.min())
                self._move(node, threshold)
            if growth.round:
                self._round(node)
        return self.tree

    def _round(self, node: int) -> None:
        now = float(self.tree.threshold[node])
        rounder = round_values(self.tree.features[self.tree.feature[node]].type, now)
        values = np.union1d(rounder, now)
        costs = dict(zip(values.tolist(), self._costs(node, values).tolist(), strict=True))
        limit = costs[now] + max(
            self._objective.price * NEXT_TO_NOTHING, ROUNDING_SHARE * costs[now]
        )
        self._move(node, next((value for value in rounder if costs[value] <= limit), now))

    def _costs(self, node: int, thresholds: Floats) -> Floats:
        """The tree's cost with each of these rising thresholds; infinite if it breaks a rule."""
        rows, cells = self._rows_at(node)
        within = (cells > thresholds[0]) & (cells <= thresholds[-1])
        rows, first_left = rows[within], np.searchsorted(thresholds, cells[within])
        size, nowhere = len(thresholds), np.zeros(1, int)
        if_left, if_right = (self._reach(node, side, rows) for side in (np.inf, -np.inf))
        lefts, rights = (self._tally(rows, ends, first_left, size) for ends in (if_left, if_right))
        others = self._counts - self._tally(rows, self._ends[rows], nowhere, 1)[0]
        counts = others + rights.sum(axis=0) + (lefts - rights).cumsum(axis=0)
        # A row that would stop short of a leaf is in no count, and that rules the threshold out.
        allowed = counts[..., -1].sum(axis=1) == len(self._table)
        allowed &= counts[..., -1].min(axis=1) >= self._rules.min_rows
        counts = counts[..., :-1]
        if (label := self._rules.monotonic_label) >= 0:
            rates = counts[..., label] / np.maximum(counts.sum(axis=2), 1e-300)
            allowed &= keeps_sides_apart(self.tree, self._rules.directions, rates)
        return np.where(allowed, self._objective.cost(counts).sum(axis=1), np.inf)

    def _move(self, node: int, threshold: float) -> None:
        now, (rows, cells) = self.tree.threshold[node], self._rows_at(node)
        rows, nowhere = rows[(cells <= now) != (cells <= threshold)], np.zeros(1, int)
        if len(rows):
            ends = self._reach(node, threshold, rows)
            self._counts += self._tally(rows, ends, nowhere, 1)[0]
            self._counts -= self._tally(rows, self._ends[rows], nowhere, 1)[0]
            self._ends[rows] = ends
        self.tree = self._with_threshold(node, threshold)

    def _rows_at(self, node: int) -> tuple[Ints, Floats]:
        rows = np.flatnonzero((self._ends >= node) & (self._ends < self.tree.end[node]))
        return rows, self._table.cells[self.tree.feature[node]][rows]

    def _reach(self, node: int, threshold: float, rows: Ints) -> Ints:
        """Where these rows would end, if the node had this threshold."""
        predictor = Predictor(self._with_threshold(node, threshold))
        return predictor.predict(self._table.cells.take(rows, axis=1)).nodes

    def _with_threshold(self, node: int, threshold: float) -> Tree:
        thresholds = self.tree.threshold.copy()
        thresholds[node] = threshold
        return replace(self.tree, threshold=thresholds)

    def _tally(self, rows: Ints, ends: Ints, groups: Ints, size: int) -> Floats:
        """float64 (groups, leaves, classes + 1): the weight of each class, and then the rows."""
        shape = size, int(self._leaf_of.max()) + 1, len(self._table.classes) + 1
        leaves = self._leaf_of[ends]
        start = ((groups * shape[1] + leaves) * shape[2])[leaves >= 0]
        rows, cells = rows[leaves >= 0], int(np.prod(shape))
        counts = np.bincount(start + self._bins.labels[rows], self._bins.weights[rows], cells)
        return (counts + np.bincount(start + shape[2] - 1, minlength=cells)).reshape(shape) + 0.0
