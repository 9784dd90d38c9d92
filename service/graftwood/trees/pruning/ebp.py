"""Error-based pruning with grafting (subtree raising), as C4.5 does it.

In a compact tree, a graft sends rows to tests that never saw their values. So each test is first
given a branch for every value, and afterwards keeps only the routes that it had, or that a training
row takes.
"""

from dataclasses import replace
from itertools import count

import numpy as np

from graftwood.trees.counting import cases_at
from graftwood.trees.estimate import Estimate
from graftwood.trees.kernels.compiler import Array
from graftwood.trees.kernels.constants import LEAF, SUBSET, THRESHOLD, TIE
from graftwood.trees.kernels.ebp.prune import MARGIN, list_nodes, prune_subtree
from graftwood.trees.kernels.ebp.state import (
    FULL,
    LOGGED,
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
from graftwood.trees.table import Ints, Table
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
    grown: Tree, table: Table, estimate: Estimate, grafting: bool, monitor: Monitor
) -> Outcome:
    """Keep, prune or graft each test, by its estimated errors on the cases it was grown on."""
    value_count = np.array([len(feature.values) for feature in table.features], np.int64)
    cells = np.require(table.cells, float, ["C", "W"])
    labels = np.require(table.y, np.int32, ["C", "W"])
    inputs = Inputs(cells, labels, value_count, *estimate.setting, grafting, monitor.stop_flag)
    widest = int(value_count.max(initial=2))
    # Grafts make leaves and steps in numbers that cannot be known before. Memory is cheap
    # until it is touched, so the first try has ample room and a second is rare.
    for room in (4**tries for tries in count(1)):
        nodes = room * (len(grown) + widest) // 2
        links = _link(grown, nodes, room * (len(grown.group_values) + 16 * widest))
        figures, runs = _figures(grown, table, nodes), _runs(table, 2 * room * len(table), nodes)
        log = _step_log(room * len(grown))
        used = np.array([len(grown), len(grown.group_values), 0, 0, False], np.int64)
        prune_subtree(0, inputs, links, figures, runs, _branches(table, widest), log, used)
        monitor.report(0.0 if used[FULL] else 1.0)
        if not used[FULL]:
            break
    log = StepLog._make(column[: used[LOGGED]] for column in log)
    return _read_out(replace(grown, estimate=estimate), links, figures, log)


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


def _runs(table: Table, capacity: int, nodes: int) -> Runs:
    cases, weights, size = np.empty(capacity, np.int32), np.empty(capacity), len(table)
    cases[:size], weights[:size] = np.arange(size), table.case_weights()
    start, end, top, unknown_start, part_start, part_end = np.empty((6, nodes), np.int64)
    start[0], end[0], top[0] = 0, size, size
    share = np.empty(nodes)
    return Runs(cases, weights, start, end, top, unknown_start, part_start, part_end, share)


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
