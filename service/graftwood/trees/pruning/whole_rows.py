"""Grafting in a compact tree, where a row takes one branch whole and a test has two branches.

A graft sends rows to tests that never saw their values. So each test is first given a branch for
every value, and afterwards keeps only the routes that it had, or that a training row now takes.
"""

from dataclasses import replace

import numpy as np

from graftwood.trees.counting import cases_at
from graftwood.trees.kernels.constants import SUBSET
from graftwood.trees.pruning.outcome import Outcome
from graftwood.trees.table import Ints, Table
from graftwood.trees.tree import Tree, starts


def with_every_route(tree: Tree) -> Tree:
    """The tree with each value that has no branch, and a missing one, sent to the heavier."""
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
    """Take back what `with_every_route` gave to `grown`, where no row of the table needs it."""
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
