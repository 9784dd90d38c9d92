"""A node as the search sees it: its rows, their histogram, and the tests that it could have."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from graftwood.trees.growing.compact.bins import Bins
from graftwood.trees.kernels.compact.best_tests import Rules, Scratch, best_tests
from graftwood.trees.kernels.compact.histograms import partition, tally
from graftwood.trees.monotonic import directions_of
from graftwood.trees.options.growth import Growth
from graftwood.trees.table import Flags, Floats, Ints, Table

MOST_ORDERINGS = 8
"""With more than two classes, a category is ordered by each of this many, the heaviest."""


class Test(NamedTuple):
    """`goes_left` and `seen` are by bin of the feature. A bin that no row is in has no side."""

    feature: int
    goes_left: Flags
    seen: Flags
    loss: float

    def sides(self) -> tuple[Flags, Flags]:
        return self.seen & self.goes_left, self.seen & ~self.goes_left

    @property
    def parts_values(self) -> bool:
        """False if it only parts known values from missing ones."""
        return bool(self.sides()[1][:-1].any())


@dataclass(eq=False)
class Node:
    """`totals` has each class's true weight, then the rows. `bounds` hold the monotonic rate."""

    rows: Ints
    histogram: Floats
    totals: Floats
    depth: int = 0
    bounds: tuple[float, float] = (0.0, 1.0)

    @property
    def counts(self) -> Floats:
        return self.totals[:-1]


class Splitter:
    """Finds and applies the tests of one table. Its scratch space makes it one thread's alone."""

    def __init__(self, bins: Bins, table: Table, growth: Growth, class_weights: Floats) -> None:
        label, directions = directions_of(growth.monotonic, table.features, table.classes)
        is_category = np.array([each.type == "categorical" for each in table.features], np.bool_)
        self.bins, self._columns = bins, len(table.classes) + 1
        self.rules = Rules(
            bins.starts, is_category, directions, class_weights, label, float(growth.min_rows)
        )
        widest = int(np.diff(bins.starts).max(initial=1))
        order, keys = np.empty(widest, np.int32), np.empty(widest)
        self._scratch = Scratch(order, keys, np.empty(self._columns))

    def root(self) -> Node:
        bins, rows = self.bins, np.arange(len(self.bins.labels), dtype=np.int32)
        counts = np.bincount(bins.labels, bins.weights, self._columns - 1)
        size = counts.sum() if bins.weights_are_rows else len(rows)
        return Node(rows, self._histogram(rows), np.append(counts, size))

    def best_tests(self, node: Node, most: int) -> list[Test]:
        """The best test of each of the `most` best features, the best first."""
        starts = self.bins.starts
        losses, goes_left = np.empty(len(starts) - 1), np.zeros(starts[-1], np.bool_)
        heaviest = np.argsort(-node.counts * self.rules.class_weights, kind="stable")
        present = np.count_nonzero(node.counts)
        orderings = heaviest[: 1 if present <= 2 else min(present, MOST_ORDERINGS)]
        best_tests(
            node.histogram, node.totals, self.rules, orderings, *node.bounds, self._scratch,
            losses, goes_left,
        )  # fmt: skip
        tests = []
        # In single precision, so that features which differ by rounding alone keep their order.
        for feature in np.argsort(losses.astype(np.float32), kind="stable")[:most].tolist():
            if losses[feature] < np.inf:
                own = slice(starts[feature], starts[feature + 1])
                seen = node.histogram[own, -1] > 0
                tests.append(Test(feature, goes_left[own].copy(), seen, float(losses[feature])))
        return tests

    def divide(self, node: Node, test: Test) -> tuple[Node, Node]:
        rows = np.empty_like(node.rows)
        count = partition(self.bins.codes, test.feature, test.goes_left, node.rows, rows)
        sides = rows[:count], rows[count:]
        # Only the smaller side is counted. The other is what remains.
        smaller = int(len(sides[1]) < len(sides[0]))
        counted = self._histogram(sides[smaller])
        rest = node.histogram - counted
        left = self._child(node, sides[0], rest if smaller else counted)
        right = self._child(node, sides[1], counted if smaller else rest)
        if (direction := self.rules.directions[test.feature]) and test.parts_values:
            # A rate between the two sides keeps every leaf of one below every leaf of the other.
            middle = (self._rate(left) + self._rate(right)) / 2
            lower, higher = (left, right) if direction > 0 else (right, left)
            lower.bounds, higher.bounds = (node.bounds[0], middle), (middle, node.bounds[1])
        return left, right

    def _child(self, parent: Node, rows: Ints, histogram: Floats) -> Node:
        totals = histogram[: self.bins.starts[1]].sum(axis=0)  # any feature's bins hold every row
        return Node(rows, histogram, totals, parent.depth + 1, parent.bounds)

    def _rate(self, node: Node) -> float:
        return float(node.counts[self.rules.monotonic_label] / node.counts.sum())

    def _histogram(self, rows: Ints) -> Floats:
        bins = self.bins
        histogram = np.zeros((bins.starts[-1], self._columns))
        tally(bins.codes, bins.starts, bins.labels, bins.weights, rows, histogram)
        if bins.weights_are_rows:
            histogram[:, -1] = histogram[:, :-1].sum(axis=1)
        return histogram
