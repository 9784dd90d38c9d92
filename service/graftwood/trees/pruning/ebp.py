"""Error-based pruning with grafting (subtree raising), as C4.5 does it.

In a compact tree, a graft sends rows to tests that never saw their values. So each test is first
given a branch for every value, and afterwards keeps only the routes that it had, or that a training
row takes.
"""

from dataclasses import replace
from itertools import chain, count
from queue import LifoQueue

import numpy as np

from graftwood.trees.counting import cases_at
from graftwood.trees.estimate import Estimate
from graftwood.trees.kernels.compiler import Array
from graftwood.trees.kernels.constants import GRAFT, LEAF, SUBSET, THRESHOLD, TIE
from graftwood.trees.kernels.ebp.prune import MARGIN, list_nodes, prune_subtree
from graftwood.trees.kernels.ebp.state import (
    FULL,
    JUDGE,
    LOGGED,
    SEND_DOWN,
    WHOLE,
    Branches,
    Figures,
    Inputs,
    Links,
    Runs,
    StepLog,
)
from graftwood.trees.monitor import Monitor
from graftwood.trees.monotonic import directions_of, keeps_sides_apart
from graftwood.trees.pruning.cutting import (
    NodeCosts,
    Outcome,
    PruningProblem,
    PruningSteps,
    bottom_up,
    cut,
)
from graftwood.trees.resources import thread_count, thread_pool
from graftwood.trees.table import Floats, Ints, Table
from graftwood.trees.tree import Tree, gather_runs, starts

# Grafting in a compact tree, where a row takes one branch whole and a test has two branches.


def with_every_route(tree: Tree) -> Tree:
    """Give every test a route for all values: unrouted and missing ones take the heavier branch."""
    common, groups = tree.common.copy(), [tree.group(node) for node in range(len(tree))]
    for node in np.flatnonzero(~tree.is_leaf).tolist():
        children = sorted(tree.children(node).tolist(), key=lambda child: -tree.weight[child])
        if not common[children].any():
            common[children[0]] = True
        if tree.test[node] == SUBSET:
            taker = next(child for child in children if len(groups[child]))
            values = np.arange(len(tree.features[tree.feature[node]].values))
            unrouted = np.setdiff1d(values, np.concatenate([groups[child] for child in children]))
            groups[taker] = np.union1d(groups[taker], unrouted)
    return _with_groups(replace(tree, common=common), groups)


def with_routes_in_use(outcome: Outcome, grown: Tree, table: Table) -> Outcome:
    """Remove the routes that `with_every_route` added and that no row of the table uses."""
    tree, sources = outcome.tree, outcome.grown_nodes()
    common, groups = tree.common.copy(), [tree.group(node) for node in range(len(tree))]
    for node in np.flatnonzero(~tree.is_leaf).tolist():
        cells = np.empty(0)
        if tree.grafted[node]:  # any other test has the rows that it was grown with
            cells = cases_at(tree, node, table).cells[tree.feature[node]]
        for child, was in zip(tree.children(node), grown.children(sources[node]), strict=True):
            common[child] &= grown.common[was] or np.isnan(cells).any()
            values = groups[child]
            groups[child] = values[np.isin(values, grown.group(was)) | np.isin(values, cells)]
    return replace(outcome, tree=_with_groups(replace(tree, common=common), groups))


def _with_groups(tree: Tree, groups: list[Ints]) -> Tree:
    group_start = starts(np.array([len(group) for group in groups]))
    values = np.concatenate(groups).astype(np.int32)
    return replace(tree, group_start=group_start, group_values=values)


# The pruner itself.


def prune(problem: PruningProblem) -> Outcome:
    estimate = Estimate(problem.options["confidence"], problem.options["bound"])
    tree, table, monitor = problem.tree, problem.grown.weighted_table, problem.monitor
    if not (tree.routes_missing and problem.options["grafting"]):
        return prune_by_errors(tree, table, estimate, problem.options["grafting"], monitor)
    outcome = prune_by_errors(with_every_route(tree), table, estimate, True, monitor)
    outcome = with_routes_in_use(outcome, tree, table)
    if _is_monotonic(outcome.tree, problem):
        return outcome
    outcome = prune_by_errors(tree, table, estimate, False, monitor)
    return replace(outcome, details={"grafts_withheld": "monotonic"})


def _is_monotonic(pruned: Tree, problem: PruningProblem) -> bool:
    """Whether the leaves' true rates keep to any rule that the tree was grown under."""
    rule = problem.grown.recipe.growth.monotonic
    if rule is None:
        return True
    tree = pruned.unweighted(problem.grown.tree.target)
    label, directions = directions_of(rule, tree.features, tree.target)
    rates = tree.values[tree.is_leaf, label]
    return bool(keeps_sides_apart(tree, directions, rates[None])[0])


def prune_by_counts(problem: PruningProblem) -> Outcome:
    """Error-based pruning of an edited tree. The kernel would give its stopped rows branches."""
    estimate = Estimate(problem.options["confidence"], problem.options["bound"])
    tree = replace(problem.tree, estimate=estimate)
    leaf = np.array(list(map(estimate.errors, tree.weight.tolist(), tree.loss.tolist())))
    stopped = tree.sums.copy()
    np.subtract.at(stopped, tree.parent[1:], tree.sums[1:])
    own, tests = np.zeros(len(tree)), bottom_up(tree)
    best, keep = leaf.copy(), leaf.copy()
    for node in tests.tolist():
        if (weight := float(stopped[node].sum())) > TIE * tree.weight[node]:
            own[node] = estimate.errors(weight, max(weight - stopped[node, tree.label[node]], 0.0))
        keep[node] = own[node] + best[tree.children(node)].sum()
        best[node] = leaf[node] if leaf[node] <= keep[node] + MARGIN else keep[node]
    outcome = cut(tree, tests, leaf <= keep + MARGIN, keep, leaf, NodeCosts.of(leaf, own))
    if problem.options["grafting"]:
        return replace(outcome, details={"grafts_withheld": "edited"})
    return outcome


def prune_by_errors(
    grown: Tree,
    table: Table,
    estimate: Estimate,
    grafting: bool,
    monitor: Monitor,
    threads: int | None = None,
) -> Outcome:
    """Keep, prune or graft each test, by its estimated errors on the cases it was grown on."""
    value_count = np.array([len(feature.values) for feature in table.features], np.int64)
    cells = np.require(table.cells, float, ["C", "W"])
    labels = np.require(table.y, np.int32, ["C", "W"])
    inputs = Inputs(cells, labels, value_count, *estimate.setting, grafting, monitor.stop_flag)
    # Grafts make leaves and steps in numbers that cannot be known before. Memory is cheap
    # until it is touched, so the first try has ample room and a second is rare.
    for room in (4**tries for tries in count(1)):
        pruner = _Pruner(
            grown, table, inputs, room, thread_count(len(table) * CELLS_A_CASE, threads)
        )
        cases, weights = np.arange(len(table), dtype=np.int32), table.case_weights().astype(float)
        logs = pruner.prune(0, cases, weights, MOST_LEVELS)
        monitor.report(0.0 if pruner.used[FULL] else 1.0)
        if not pruner.used[FULL]:
            break
    log = StepLog._make(map(np.concatenate, zip(*logs, strict=True)))
    return _read_out(replace(grown, estimate=estimate), pruner.links, pruner.figures, log)


CELLS_A_CASE = 4
"""Pruning a case is about as much work as this many cells are in growing. It sets the threads."""

MOST_LEVELS, MOST_CHILDREN = 8, 32
"""A test shares its children among threads only this near the root, and with no more of them."""


class _Pruner:
    """One try at pruning a tree, with buffers that grow with `room`.

    The children of a large test are pruned side by side, as they have no node in common. Each gets
    its cases in the order that one thread would give them, so every sum comes out the same.
    """

    def __init__(self, grown: Tree, table: Table, inputs: Inputs, room: int, threads: int) -> None:
        widest = int(inputs.value_count.max(initial=2))
        nodes = room * (len(grown) + widest) // 2
        self.links = _link(grown, nodes, room * (len(grown.group_values) + 16 * widest))
        self.figures = _figures(grown, table, nodes)
        self.used = np.array([len(grown), len(grown.group_values), False], np.int64)
        self._grown, self._inputs, self._room, self._threads = grown, inputs, room, threads
        self._least_to_share = len(table) / (2 * threads) if threads > 1 else np.inf
        self._visits = count(0, 2**40)  # each call numbers its visits from one of these
        self._runs = _runs(nodes)
        self._scratch: LifoQueue[tuple[Runs, Branches]] = LifoQueue()
        for _ in range(threads):
            size = 2 * room * len(table)
            runs = self._runs._replace(cases=np.empty(size, np.int32), weights=np.empty(size))
            self._scratch.put((runs, _branches(table, widest)))

    def prune(self, node: int, cases: Ints, weights: Floats, levels: int) -> list[StepLog]:
        """Prune below a node and return the steps. Its `cases` and `weights` are rearranged."""
        self.figures.visit[node] = next(self._visits)
        logs: list[StepLog] = []
        while (
            levels
            and len(cases) >= self._least_to_share
            and 0 < len(self._children(node)) <= MOST_CHILDREN
        ):
            self._call(node, SEND_DOWN, cases, weights)
            if self._is_cut_short:
                return logs
            logs += self._prune_children(node, cases, weights, levels - 1)
            logs.append(self._call(node, JUDGE, cases, weights))
            if self._is_cut_short or logs[-1].action[0] != GRAFT:
                return logs
        return [*logs, self._call(node, WHOLE, cases, weights)]

    @property
    def _is_cut_short(self) -> bool:
        return bool(self.used[FULL] or self._inputs.stop[0])

    def _children(self, node: int) -> list[int]:
        children = [int(self.links.first_child[node])]
        while children[-1] >= 0:
            children.append(int(self.links.next_sibling[children[-1]]))
        return children[:-1]

    def _prune_children(
        self, node: int, cases: Ints, weights: Floats, levels: int
    ) -> list[StepLog]:
        runs, unknown = self._runs, slice(self._runs.unknown_start[node], None)

        def prune_child(child: int) -> list[StepLog]:
            part = slice(runs.part_start[child], runs.part_end[child])
            own = cases[part], weights[part]
            if len(cases[unknown]):
                shared = weights[unknown] * runs.share[child]
                own = np.append(cases[part], cases[unknown]), np.append(weights[part], shared)
            return self.prune(child, *own, levels)

        with thread_pool(self._threads) as pool:
            return list(chain(*pool.map(prune_child, self._children(node))))

    def _call(self, node: int, stage: int, cases: Ints, weights: Floats) -> StepLog:
        """Run the kernel. It waits for scratch, so no more than `threads` run at once."""
        source, size, steps = self.links.source[node], len(cases), 1
        if stage == WHOLE and self.links.test[node] != LEAF:
            steps = self._room * (self._grown.end[source] - source + 64)
        log = _step_log(steps)
        counters = np.array([0, self.figures.visit[node]], np.int64)
        runs, branches = self._scratch.get()
        try:
            runs.cases[:size], runs.weights[:size] = cases, weights
            runs.start[node], runs.end[node], runs.top[node] = 0, size, size
            tree = self.links, self.figures
            prune_subtree(
                node, stage, self._inputs, *tree, runs, branches, log, counters, self.used
            )
            cases[:], weights[:] = runs.cases[:size], runs.weights[:size]
        finally:
            self._scratch.put((runs, branches))
        return StepLog._make(column[: counters[LOGGED]] for column in log)


def _padded(array: Array, size: int) -> Array:
    padded = np.zeros(size, array.dtype)
    padded[: len(array)] = array
    return padded


def _link(grown: Tree, nodes: int, values: int) -> Links:
    """The tree as linked lists, with room for this many nodes and values."""
    ids = np.arange(len(grown), dtype=np.int32)
    has_next = grown.end < grown.end[np.maximum(grown.parent, 0)]
    by_node = {
        "parent": grown.parent,
        "first_child": np.where(grown.is_leaf, -1, ids + 1),
        "next_sibling": np.where(has_next, grown.end, -1).astype(np.int32),
        "source": ids,
        "test": grown.test,
        "feature": grown.feature,
        "threshold": grown.threshold,
        "common": grown.common,
        "group_start": grown.group_start[:-1],
        "group_size": np.diff(grown.group_start).astype(np.int32),
    }
    padded = {name: _padded(array, nodes) for name, array in by_node.items()}
    return Links(**padded, values=_padded(grown.group_values, values))


def _figures(grown: Tree, table: Table, nodes: int) -> Figures:
    counts = np.empty((nodes, table.target.sum_count))
    counts[0] = table.sums()
    estimate, known = np.empty((2, nodes))
    shared, raised = np.zeros((2, nodes), np.bool_)
    visit, judged = np.zeros((2, nodes), np.int64)
    label = _padded(grown.label, nodes)
    return Figures(counts, label, estimate, known, shared, raised, visit, judged)


def _runs(nodes: int) -> Runs:
    """The arrays by node, which threads share. Each thread adds a stack of its own."""
    start, end, top, unknown_start, part_start, part_end = np.empty((6, nodes), np.int64)
    stack = np.empty(0, np.int32), np.empty(0)
    return Runs(*stack, start, end, top, unknown_start, part_start, part_end, np.empty(nodes))


def _branches(table: Table, widest: int) -> Branches:
    route, child, value, order = np.full((4, widest + 1), -1, np.int32)
    start, end = np.empty((2, widest + 1), np.int64)
    share, known, keys = np.empty((3, widest + 1))
    branch_of, cases = np.empty((2, len(table)), np.int32)
    counts, unknown = np.empty((2, table.target.sum_count))
    by_branch = route, child, value, start, end, share, known, order, keys
    return Branches(*by_branch, branch_of, cases, np.empty(len(table)), counts, unknown)


def _step_log(rows: int) -> StepLog:
    types = (np.int32, np.int32, np.int64, np.int8, float, float, float, float)
    return StepLog._make(np.empty(rows, each) for each in types)


def _read_out(grown: Tree, links: Links, figures: Figures, log: StepLog) -> Outcome:
    """The pruned tree in pre-order, and the steps that led to it."""
    order = np.empty(len(links.test), np.int32)
    order = order[: list_nodes(links.first_child, links.next_sibling, links.parent, order)]
    ids = np.full(len(links.test), -1, np.int32)
    ids[order] = np.arange(len(order))
    test = links.test[order]
    groups = gather_runs(links.values, links.group_start[order], links.group_size[order])
    tree = replace(
        grown,
        parent=np.where(order == 0, -1, ids[links.parent[order]]),
        test=test,
        feature=np.where(test == LEAF, -1, links.feature[order]),
        threshold=np.where(test == THRESHOLD, links.threshold[order], np.nan),
        gain=np.where(test == LEAF, np.nan, grown.gain[links.source[order]]),
        label=figures.label[order],
        sums=figures.counts[order],
        common=links.common[order],
        group_start=groups[0],
        group_values=groups[1],
    )
    raised = figures.raised[order]
    tree = replace(tree, grafted=raised | (tree.tests_above(raised) > 0))
    stands = log.visit == figures.judged[log.node]
    steps = PruningSteps(
        grown_node=log.source,
        pruned_node=np.where(stands, ids[log.node], -1),
        action=log.action,
        cases=log.cases,
        keep=log.keep,
        leaf=log.leaf,
        graft=log.graft,
    )
    as_leaf, in_force = figures.estimate[order], steps.pruned_node >= 0
    as_leaf[steps.pruned_node[in_force]] = steps.leaf[in_force]
    return Outcome(tree, NodeCosts.of(as_leaf), steps)
