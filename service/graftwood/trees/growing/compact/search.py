"""The search over whole trees: for a node and a budget, the best subtree of every size.

It recurses, but no deeper than the budget of leaves.
"""

import heapq
import itertools
import math
from typing import NamedTuple

from graftwood.trees.growing.compact.nodes import Node, Splitter, Test
from graftwood.trees.growing.compact.objective import Objective
from graftwood.trees.kernels.constants import TIE
from graftwood.trees.resources.monitor import Monitor

WIDTHS = (5, 3, 2)
"""How many features are tried at each depth. Further down, only the best is."""


class Plan(NamedTuple):
    """A subtree and its cost. A leaf has no test."""

    cost: float
    test: Test | None = None
    children: tuple["Plan", ...] = ()


class Search:
    """One search of one table."""

    def __init__(self, splitter: Splitter, objective: Objective, max_depth: int | None) -> None:
        self.splitter, self.objective = splitter, objective
        self.max_depth = math.inf if max_depth is None else max_depth
        self._least_gain = 0.0

    def run(self, budget: int, monitor: Monitor) -> list[Plan]:
        """The best tree found with one leaf, two, and so on, for as many sizes as there are."""
        root = self.splitter.root()
        self._least_gain = max(self._least_greedy_gain(root, budget), self.objective.noise) / 2
        return self._solve(root, budget, monitor)

    def tests_to_try(self, node: Node) -> list[Test]:
        loss = float(self.objective.log_loss(node.counts))
        if loss <= self._least_gain:
            return []
        if node.depth < len(WIDTHS):  # whatever they gain: a test may pay only by those below
            return self.splitter.best_tests(node, WIDTHS[node.depth])
        return [t for t in self.splitter.best_tests(node, 1) if loss - t.loss > self._least_gain]

    def _solve(self, node: Node, budget: int, monitor: Monitor) -> list[Plan]:
        best = [Plan(float(self.objective.cost(node.counts)))]
        tests = self.tests_to_try(node) if budget > 1 and node.depth < self.max_depth else []
        for place, test in enumerate(tests):
            part = monitor.part(place / len(tests), (place + 1) / len(tests))
            part.report(0)
            left, right = self.splitter.divide(node, test)
            lefts = self._solve(left, budget - 1, part.part(0, 0.5))
            rights = self._solve(right, budget - 1, part.part(0.5, 1))
            _combine(best, test, lefts, rights, budget)
        return best

    def _least_greedy_gain(self, root: Node, budget: int) -> float:
        """The least gain in a tree grown best test first. A far smaller one is not worth a leaf."""
        waiting: list[tuple[float, int, Node, Test]] = []
        nodes, turns, least = [root], itertools.count(), float("inf")
        for _ in range(budget - 1):
            for node in nodes:
                if node.depth >= self.max_depth:
                    continue
                for test in self.splitter.best_tests(node, 1):
                    gain = float(self.objective.log_loss(node.counts)) - test.loss
                    heapq.heappush(waiting, (-gain, next(turns), node, test))
            if not waiting:
                return 0.0
            negated_gain, _, node, test = heapq.heappop(waiting)
            nodes, least = list(self.splitter.divide(node, test)), min(least, -negated_gain)
        return least


def _combine(
    best: list[Plan], test: Test, lefts: list[Plan], rights: list[Plan], most: int
) -> None:
    """Improve `best` with each pair of subtrees. Lists are by size, from one leaf."""
    for left_leaves, left in enumerate(lefts, 1):
        for leaves, right in enumerate(rights[: most - left_leaves], left_leaves + 1):
            cost = left.cost + right.cost
            if leaves > len(best):
                best.append(Plan(cost, test, (left, right)))
            elif cost < best[leaves - 1].cost - TIE * abs(cost):
                best[leaves - 1] = Plan(cost, test, (left, right))
