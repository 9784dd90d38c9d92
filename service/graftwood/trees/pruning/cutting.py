"""What all pruners share: their input and output, cutting tests, and the budget of leaves."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self, cast

import numpy as np

from graftwood.trees.growing.learners import GrownTree
from graftwood.trees.kernels.constants import ACTIONS, KEEP, PRUNE, TIE
from graftwood.trees.kernels.pruners import (
    add_least_costs,
)
from graftwood.trees.monitor import Monitor
from graftwood.trees.pruning.records import DecisionJson, PruningDetails
from graftwood.trees.table import Flags, Floats, Ints, Table
from graftwood.trees.tree import Tree


@dataclass(frozen=True, eq=False)
class PruningProblem:
    """A grown tree to prune, and how to prune it.

    `options` are all those of the method. `holdout` has cases from another dataset.
    """

    grown: GrownTree
    options: Mapping[str, Any]
    monitor: Monitor
    holdout: Table | None = None

    @property
    def tree(self) -> Tree:
        """The tree to prune. Its sums are multiplied by the class weights."""
        return self.grown.weighted_tree


@dataclass(frozen=True, eq=False)
class PruningSteps:
    """What a pruner did and why: an entry for each test that it judged, in that order.

    pruned_node: where the outcome stands in the pruned tree, or -1 if a later step undid it.
    keep, leaf, graft: the figures compared, in the pruner's own unit; NaN where there is none.
    more: further figures by name.
    for_budget: how many of the last steps are cuts made to keep to `max_leaves`.
    """

    grown_node: Ints
    pruned_node: Ints
    action: Ints
    cases: Floats
    keep: Floats
    leaf: Floats
    graft: Floats
    more: Mapping[str, Floats] = field(default_factory=dict)
    for_budget: int = 0

    def as_rows(self, grown: Tree) -> list[DecisionJson]:
        """The steps as JSON, one object each."""
        names = [feature.name for feature in grown.features]
        figures = {"cases": self.cases, "keep": self.keep, "leaf": self.leaf, "graft": self.graft}
        columns: dict[str, list[Any]] = {
            "feature": [names[index] for index in grown.feature[self.grown_node].tolist()],
            **{
                name: [None if math.isnan(x) else x for x in column.tolist()]
                for name, column in {**figures, **self.more}.items()
            },
            "action": [ACTIONS[action] for action in self.action.tolist()],
            "grown_node": self.grown_node.tolist(),
            "pruned_node": [None if node < 0 else node for node in self.pruned_node.tolist()],
        }
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        for row in rows[len(rows) - self.for_budget :]:
            row["for_budget"] = True
        return cast(list[DecisionJson], rows)


NO_NODES, NO_FIGURES = np.empty(0, np.int32), np.empty(0)
NO_STEPS = PruningSteps(
    NO_NODES, NO_NODES, NO_NODES, NO_FIGURES, NO_FIGURES, NO_FIGURES, NO_FIGURES
)


class NodeCosts(NamedTuple):
    """The node costs by which a pruner scores a subtree.

    The score is the sum of the leaves' `as_leaf` and the tests' `as_test`.

    All are by node. A cost divided by `unit` is a figure as the pruner's steps give it.
    """

    as_leaf: Floats
    as_test: Floats
    unit: Floats

    @classmethod
    def of(cls, as_leaf: Floats, as_test: Floats | None = None) -> Self:
        as_test = np.zeros(len(as_leaf)) if as_test is None else as_test
        return cls(as_leaf, as_test, np.ones(len(as_leaf)))

    def take(self, nodes: Flags) -> "NodeCosts":
        return NodeCosts(self.as_leaf[nodes], self.as_test[nodes], self.unit[nodes])


@dataclass(frozen=True, eq=False)
class Outcome:
    """A pruner's result.

    costs: by node of `tree`, what a budget of leaves goes by in cutting it further.
    steps: what the API calls `decisions`.
    details: what else it has to show.
    """

    tree: Tree
    costs: NodeCosts
    steps: PruningSteps = NO_STEPS
    details: PruningDetails = field(default_factory=PruningDetails)

    def last_steps(self) -> Ints:
        """For each node of the pruned tree, the index of the last step that decided it, or -1."""
        last, stand = np.full(len(self.tree), -1), np.flatnonzero(self.steps.pruned_node >= 0)
        np.maximum.at(last, self.steps.pruned_node[stand], stand)
        return last

    def grown_nodes(self) -> Ints:
        """For each test, the node of the grown tree that it came from."""
        if not len(self.steps.grown_node):
            return np.arange(len(self.tree))
        return self.steps.grown_node[self.last_steps()]


# What the pruners that only turn tests into leaves have in common.


def unit_losses(tree: Tree) -> Floats:
    """Each node's loss as a leaf, in a unit that does not depend on the target's scale."""
    return tree.loss / tree.target.learning.loss_unit(tree)


def cost_if_kept(tree: Tree, as_leaf: Floats, own: Floats | None = None) -> Floats:
    """For each test, the cost of keeping it: its `own`, plus its best-pruned children's."""
    kept = np.zeros(len(tree)) if own is None else own.copy()
    add_least_costs(tree.parent, tree.is_leaf, as_leaf, kept)
    return kept


def bottom_up(tree: Tree) -> Ints:
    """The tests, each after those below it."""
    tests = np.flatnonzero(~tree.is_leaf)[::-1]
    return tests[np.argsort(tree.end[tests], kind="stable")]


def cut(
    tree: Tree,
    judged: Ints,
    pruned: Flags,
    keep: Floats,
    leaf: Floats,
    costs: NodeCosts,
    **more: Floats,
) -> Outcome:
    """Make leaves of the `pruned` tests, and record the figures behind each step.

    `judged` lists the tests in the order in which they were judged. The other arrays are by node.
    """
    smaller, ids = tree.cut(pruned & ~tree.is_leaf)
    steps = PruningSteps(
        grown_node=judged,
        pruned_node=ids[judged],
        action=np.where(pruned[judged], PRUNE, KEEP),
        cases=tree.weight[judged],
        keep=keep[judged],
        leaf=leaf[judged],
        graft=np.full(len(judged), np.nan),
        more={name: figures[judged] for name, figures in more.items()},
    )
    return Outcome(smaller, costs.take(ids >= 0), steps)


# Cutting a pruned tree to `max_leaves`, by finding its best subtree at the pruner's costs.


def keep_to_budget(outcome: Outcome, max_leaves: int | None) -> Outcome:
    """Cut the pruned tree down to the budget. A tree that fits is left as it is."""
    if max_leaves is None or outcome.tree.is_leaf.sum() <= max_leaves:
        return outcome
    return BestSubtrees(outcome, max_leaves).within(max_leaves)


class BestSubtrees:
    """The cheapest subtree of a pruner's tree, for every budget up to `most` leaves.

    A node's table has its least cost with at most 1 leaf, at most 2, and so on.
    """

    def __init__(self, outcome: Outcome, most: int) -> None:
        self._outcome, self._tree, self._costs = outcome, outcome.tree, outcome.costs
        self._tables: dict[int, Floats] = {}
        # By test: the table of its own cost, then of that and its first child, and so on.
        self._sums: dict[int, list[Floats]] = {}
        spare = most - self._leaves_to_keep()
        for node in np.flatnonzero(~self._tree.is_leaf & (spare >= 0))[::-1].tolist():
            self._solve(node, spare[node])

    def within(self, max_leaves: int) -> Outcome:
        """The best subtree of at most this many leaves, and of equally good ones the smallest."""
        if self._tree.is_leaf.sum() <= max_leaves:
            return self._outcome
        table = self._table(0)[:max_leaves]
        return _with_cuts(self._outcome, self._cuts(int(np.argmax(table <= table[-1] + TIE))))

    def _leaves_to_keep(self) -> Ints:
        """For each test, the leaf count of the smallest subtree that contains it."""
        tree = self._tree
        added = np.maximum(np.diff(tree.child_start) - 1, 0)
        steps = np.append(added, 0) - np.bincount(tree.end, added, len(tree) + 1)
        leaves: Ints = 1 + steps.cumsum()[:-1].astype(np.int64)
        return leaves

    def _table(self, node: int) -> Floats:
        return self._tables.get(node, self._costs.as_leaf[node : node + 1])

    def _solve(self, node: int, spare: int) -> None:
        children = self._tree.children(node).tolist()
        sums = self._sums[node] = [self._costs.as_test[node : node + 1]]
        for child in children:
            sums.append(_least_sums(sums[-1], self._table(child), spare + 1))
        table = np.full(len(children) - 1 + len(sums[-1]), self._costs.as_leaf[node])
        table[len(children) - 1 :] = np.minimum(sums[-1], table[0])
        self._tables[node] = table

    def _cuts(self, place: int) -> Flags:
        """Find the tests to prune to get the subtree at this index of the root's table."""
        cuts, waiting = np.zeros(len(self._tree), np.bool_), [(0, place)]
        while waiting:
            node, place = waiting.pop()
            table = self._table(node)
            if table[place] == self._costs.as_leaf[node]:
                cuts[node] = not self._tree.is_leaf[node]
                continue
            children = self._tree.children(node).tolist()
            place -= len(children) - 1
            for child, before in zip(children[::-1], self._sums[node][-2::-1], strict=True):
                own = self._table(child)
                shares = np.arange(max(place - len(before) + 1, 0), min(place + 1, len(own)))
                share = int(shares[np.argmin(own[shares] + before[place - shares])])
                waiting.append((child, share))
                place -= share
        return cuts


def _least_sums(first: Floats, second: Floats, most: int) -> Floats:
    """Min-plus convolution: for each k below `most`, the least `first[i] + second[k - i]`."""
    short, long = (first, second) if len(first) < len(second) else (second, first)
    if len(short) == 1:
        return (long + short)[:most]
    sums = np.full(len(short) + len(long) - 1, np.inf)
    for place, cost in enumerate(short.tolist()):
        reached = sums[place : place + len(long)]
        np.minimum(reached, long + cost, out=reached)
    return sums[:most]


def _with_cuts(outcome: Outcome, cuts: Flags) -> Outcome:
    """The outcome with these tests made leaves, and a step for each after the pruner's own."""
    tree, costs, steps = outcome.tree, outcome.costs, outcome.steps
    smaller, ids = tree.cut(cuts)
    nodes = np.flatnonzero(cuts)
    keep = cost_if_kept(tree, np.where(tree.is_leaf, costs.as_leaf, np.inf), costs.as_test)
    # Steps that were already undone have the node -1, and so look up the -1 at the end.
    new_ids = np.append(np.where(cuts, -1, ids), -1)
    last = outcome.last_steps()[nodes]
    recorded = PruningSteps(
        grown_node=np.append(steps.grown_node, outcome.grown_nodes()[nodes]),
        pruned_node=np.append(new_ids[steps.pruned_node], ids[nodes]),
        action=np.append(steps.action, np.full(len(nodes), PRUNE)),
        cases=np.append(steps.cases, tree.weight[nodes]),
        keep=np.append(steps.keep, (keep / costs.unit)[nodes]),
        leaf=np.append(steps.leaf, (costs.as_leaf / costs.unit)[nodes] + 0.0),  # never -0.0
        graft=np.append(steps.graft, np.full(len(nodes), np.nan)),
        more={name: np.append(figures, figures[last]) for name, figures in steps.more.items()},
        for_budget=len(nodes),
    )
    return replace(outcome, tree=smaller, costs=costs.take(ids >= 0), steps=recorded)
