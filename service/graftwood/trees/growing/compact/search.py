"""The compact learner's search for the best tree of every size.

It recurses, but no deeper than the budget of leaves.
"""

import heapq
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from graftwood.trees.growing.compact.bins import Bins
from graftwood.trees.kernels.compact import Rules, Scratch, best_tests, partition, tally
from graftwood.trees.kernels.constants import TIE
from graftwood.trees.monitor import Monitor
from graftwood.trees.monotonic import directions_of
from graftwood.trees.options.recipe import Growth
from graftwood.trees.table import Flags, Floats, Ints, Table
from graftwood.trees.targets.learning import Objective


class Test(NamedTuple):
    """A binary test. `goes_left` and `seen` are by bin of the feature; an empty bin has no side."""

    feature: int
    goes_left: Flags
    seen: Flags
    loss: float

    def sides(self) -> tuple[Flags, Flags]:
        return self.seen & self.goes_left, self.seen & ~self.goes_left

    @property
    def parts_values(self) -> bool:
        """False if the test only separates known values from missing ones."""
        return bool(self.sides()[1][:-1].any())


@dataclass(eq=False)
class Node:
    """A node during the search.

    `totals` are as `Bins.totals` gives them, and `sums` the part that the search fits. `bounds`
    limit the value under `monotonic`.
    """

    rows: Ints
    histogram: Floats
    totals: Floats
    sums: Floats
    depth: int = 0
    bounds: tuple[float, float] = (-math.inf, math.inf)


class Splitter:
    """Finds and applies tests on one table. It has scratch space, so threads cannot share it."""

    def __init__(self, bins: Bins, table: Table, growth: Growth, objective: Objective) -> None:
        place, directions = directions_of(growth.monotonic, table.features, table.target)
        is_category = np.array([each.type == "categorical" for each in table.features], np.bool_)
        self.bins, self.objective, self._columns = (
            bins,
            objective,
            bins.sum_count + 1,
        )
        self.rules = Rules(
            bins.starts,
            is_category,
            directions,
            objective.kernel_loss,
            objective.scale,
            objective.curve,
            bins.first_fitted,
            place,
            float(growth.min_rows),
        )
        widest = int(np.diff(bins.starts).max(initial=1))
        order, keys = np.empty(widest, np.int32), np.empty(widest)
        self._scratch = Scratch(order, keys, np.empty(self._columns))

    def root(self) -> Node:
        rows = np.arange(len(self.bins.places), dtype=np.int32)
        totals = self.bins.totals(rows, np.zeros_like(rows), 1)[0]
        return Node(rows, self._histogram(rows), totals, self.bins.fitted_sums(totals))

    def best_tests(self, node: Node, most: int) -> list[Test]:
        """The best test of each of the `most` best features, the best first."""
        starts = self.bins.starts
        losses, goes_left = np.empty(len(starts) - 1), np.zeros(starts[-1], np.bool_)
        orderings = self.objective.orderings(node.sums)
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
        return Node(
            rows, histogram, totals, self.bins.fitted_sums(totals), parent.depth + 1, parent.bounds
        )

    def _rate(self, node: Node) -> float:
        values = self.objective.values(self.bins.true_sums(node.totals)[None])
        return float(values[0, self.rules.monotonic_place])

    def _histogram(self, rows: Ints) -> Floats:
        bins = self.bins
        histogram = np.zeros((bins.starts[-1], self._columns))
        tally(bins.codes, bins.starts, bins.places, bins.weights, bins.dense, rows, histogram)
        if bins.weights_are_rows:
            histogram[:, -1] = self.objective.weight(bins.true_sums(histogram))
        return histogram


class Plan(NamedTuple):
    """A subtree and its cost. A leaf has no test, and its `totals` instead."""

    cost: float
    test: Test | None = None
    children: tuple["Plan", ...] = ()
    totals: Floats | None = None

    def leaves(self) -> list[Floats]:
        if self.totals is not None:
            return [self.totals]
        return [leaf for child in self.children for leaf in child.leaves()]


class Search:
    """One search of one table.

    `is_supported` says, from the totals of a test's two sides, whether both may be leaves. A size
    at which no tree is allowed has a plan of infinite cost.
    """

    def __init__(
        self,
        splitter: Splitter,
        max_depth: int | None,
        is_supported: Callable[[Floats], bool] | None = None,
    ) -> None:
        self.splitter, self.objective = splitter, splitter.objective
        self.max_depth = math.inf if max_depth is None else max_depth
        self._is_supported, self._least_gain = is_supported, 0.0

    def run(self, budget: int, monitor: Monitor) -> list[Plan]:
        """The best tree found with one leaf, two, and so on, for as many sizes as there are."""
        root = self.splitter.root()
        least, leaves = self.grow_greedily(root, budget)
        self.objective.calibrate(self.splitter.bins.true_sums(np.array(leaves)))
        self._least_gain = max(least, self.objective.noise) / 2
        return self._solve(root, budget, monitor)

    def tests_to_try(self, node: Node) -> list[Test]:
        loss, widths = float(self.objective.loss(node.sums)), self.objective.effort.widths
        if loss <= self._least_gain:
            return []
        if node.depth < len(widths):  # whatever they gain: a test may pay only by those below
            return self.splitter.best_tests(node, widths[node.depth])
        return [t for t in self.splitter.best_tests(node, 1) if loss - t.loss > self._least_gain]

    def _solve(self, node: Node, budget: int, monitor: Monitor) -> list[Plan]:
        best = [Plan(float(self.objective.cost(node.sums)), totals=node.totals)]
        tests = self.tests_to_try(node) if budget > 1 and node.depth < self.max_depth else []
        for place, test in enumerate(tests):
            part = monitor.part(place / len(tests), (place + 1) / len(tests))
            part.report(0)
            left, right = self.splitter.divide(node, test)
            lefts = self._solve(left, budget - 1, part.part(0, 0.5))
            rights = self._solve(right, budget - 1, part.part(0.5, 1))
            may_end = not self._is_supported or self._is_supported(
                np.array([left.totals, right.totals])
            )
            pairs = _pairs(test, lefts, rights, budget, may_end)
            for leaves, plan in pairs if node.depth else map(self._as_a_whole, pairs):
                if leaves > len(best):
                    best.append(plan)
                elif plan.cost < best[leaves - 1].cost - TIE * abs(plan.cost):
                    best[leaves - 1] = plan
        return best

    def _as_a_whole(self, sized: tuple[int, Plan]) -> tuple[int, Plan]:
        """A whole tree's plan, with a cost that need not be a sum over its leaves."""
        (leaves, plan), bins = sized, self.splitter.bins
        if not self.objective.is_for_ranking or plan.cost == math.inf:
            return sized
        totals = np.array(plan.leaves())
        cost = self.objective.ranking_cost(bins.true_sums(totals), bins.fitted_sums(totals))
        return leaves, plan._replace(cost=cost)

    def grow_greedily(self, root: Node, budget: int) -> tuple[float, list[Floats]]:
        """The least gain in a best-first greedy tree, and its leaves' totals.

        A far smaller gain is not worth a leaf.
        """
        leaves = {id(root.totals): root.totals}
        waiting: list[tuple[float, int, Node, Test]] = []
        nodes, turns, least = [root], itertools.count(), float("inf")
        for _ in range(budget - 1):
            for node in nodes:
                if node.depth >= self.max_depth:
                    continue
                for test in self.splitter.best_tests(node, 1):
                    gain = float(self.objective.loss(node.sums)) - test.loss
                    heapq.heappush(waiting, (-gain, next(turns), node, test))
            if not waiting:
                return 0.0, list(leaves.values())
            negated_gain, _, node, test = heapq.heappop(waiting)
            nodes, least = list(self.splitter.divide(node, test)), min(least, -negated_gain)
            del leaves[id(node.totals)]
            leaves |= {id(each.totals): each.totals for each in nodes}
        return least, list(leaves.values())


def _pairs(
    test: Test, lefts: list[Plan], rights: list[Plan], most: int, may_end: bool
) -> Iterator[tuple[int, Plan]]:
    """The test with each pair of subtrees, and its number of leaves. Lists are by size, from one.

    Unless it `may_end`, the test may not have two leaves.
    """
    for left_leaves, left in enumerate(lefts, 1):
        for leaves, right in enumerate(rights[: most - left_leaves], left_leaves + 1):
            cost = left.cost + right.cost if leaves > 2 or may_end else math.inf
            yield leaves, Plan(cost, test, (left, right))
