"""Cutting a pruned tree to `max_leaves`, by finding its best subtree at the pruner's costs."""

from dataclasses import replace

import numpy as np

from graftwood.trees.kernels.constants import PRUNE, TIE
from graftwood.trees.pruning.cutting import cost_if_kept
from graftwood.trees.pruning.outcome import Outcome, PruningSteps
from graftwood.trees.table import Flags, Floats, Ints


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
