"""Joining the threads' subtrees into one tree."""

from concurrent.futures import Executor

import numpy as np

from graftwood.trees.growing.greedy.subtree import Subtree
from graftwood.trees.growing.thresholds import place_thresholds
from graftwood.trees.kernels.constants import LEAF, THRESHOLD
from graftwood.trees.kernels.growing.arrange import arrange
from graftwood.trees.kernels.growing.state import NODES, VALUES, Nodes
from graftwood.trees.options.growth import Growth
from graftwood.trees.table import Table
from graftwood.trees.tree import Tree, gather_runs, starts

TEST_FIELDS = ("test", "feature", "gain", "low", "high", "first_child", "child_count", "common")


def assemble(subtrees: list[Subtree], table: Table, growth: Growth, pool: Executor) -> Tree:
    """Make one tree in pre-order, with its thresholds placed and, for C4.5, collapsed."""
    nodes = _join(subtrees)
    stack, label, parent, order = np.empty((4, len(nodes.test)), np.int32)
    links = nodes.first_child, nodes.child_count
    scratch = np.empty(len(order)), stack
    size = arrange(growth.algorithm == "c45", nodes.counts, *links, *scratch, label, parent, order)
    order = order[:size]
    is_test = nodes.child_count[order] > 0
    test = np.where(is_test, nodes.test[order], LEAF)
    feature = np.where(is_test, nodes.feature[order], -1)

    threshold, cuts = np.full(size, np.nan), np.flatnonzero(test == THRESHOLD)

    def place(position: int) -> None:
        own = cuts[feature[cuts] == position]
        low, high = nodes.low[order[own]], nodes.high[order[own]]
        threshold[own] = place_thresholds(table, position, low, high, growth)

    list(pool.map(place, np.unique(feature[cuts]).tolist()))
    common = np.zeros(len(nodes.test), np.bool_)
    recording = order[is_test & (nodes.common[order] >= 0)]
    common[nodes.first_child[recording] + nodes.common[recording]] = True
    groups = gather_runs(nodes.values, nodes.group_start[order], nodes.group_size[order])
    return Tree(
        features=table.features,
        target=table.target,
        classes=table.classes,
        parent=parent[order],
        test=test,
        feature=feature,
        threshold=threshold,
        gain=np.where(is_test, nodes.gain[order], np.nan),
        label=label[order],
        counts=nodes.counts[order],
        grafted=np.zeros(size, np.bool_),
        common=common[order],
        group_start=groups[0],
        group_values=groups[1],
        missing="most_common" if growth.missing == "most_common" else "blend",
    )


def _join(subtrees: list[Subtree]) -> Nodes:
    """All the nodes end to end. A node that was handed over gets its subtree's root's test."""
    used = np.array([subtree.used for subtree in subtrees])
    nodes = Nodes._make(
        np.concatenate([each.release(name) for each in subtrees]) for name in Nodes._fields
    )
    roots = starts(used[:, NODES])[:-1]
    nodes.first_child[:] += np.repeat(roots, used[:, NODES])
    nodes.group_start[:] += np.repeat(starts(used[:, VALUES])[:-1], used[:, NODES])
    root_of = dict(zip(subtrees, roots.tolist(), strict=True))
    handed = [root_of[each.origin[0]] + each.origin[1] for each in subtrees if each.origin]
    for name in TEST_FIELDS:
        array = getattr(nodes, name)
        array[handed] = array[roots[1:]]
    return nodes
