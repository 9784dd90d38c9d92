"""A tree as a list of nodes in pre-order, for editing: replacing a branch replaces a slice."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from graftwood.trees.counting import cases_at, count_rows, gains
from graftwood.trees.kernels.constants import LEAF
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.recipe import Recipe
from graftwood.trees.table import Floats, Table
from graftwood.trees.tree import Tree, starts

LEAST_WEIGHT = 1e-30  # a tree document holds no node that is lighter


class Node(NamedTuple):
    """One node, with the fields of `Tree`'s arrays. It has no `sums` until it is counted.

    `group` and `common` belong to the branch that leads to it. `own_answer` keeps its answer.
    `origin` is its id before any edit, if it was there.
    """

    depth: int
    group: tuple[int, ...] = ()
    common: bool = False
    test: int = LEAF
    feature: int = -1
    threshold: float = math.nan
    gain: float = math.nan
    label: int = 0
    sums: Floats | tuple[()] = ()
    grafted: bool = False
    own_answer: bool = False
    edited: bool = False
    name: str | None = None
    stats: Floats | None = None
    origin: int | None = None

    def is_empty(self, tree: Tree) -> bool:
        """Whether it has been counted, and no row reached it."""
        return bool(len(self.sums) and tree.target.weight(np.array([self.sums])) <= LEAST_WEIGHT)

    def as_leaf(self) -> "Node":
        return self._replace(test=LEAF, feature=-1, threshold=math.nan, gain=math.nan)


def nodes_of(tree: Tree) -> list[Node]:
    values, start = tree.group_values.tolist(), tree.group_start.tolist()
    ids = range(len(tree))
    arrays = tree.common, tree.test, tree.feature, tree.threshold, tree.gain, tree.label
    columns = (
        tree.depth.tolist(),
        [tuple(values[start[node] : start[node + 1]]) for node in ids],
        *(array.tolist() for array in arrays),
        tree.sums,
        tree.grafted.tolist(),
        tree.is_set_by_hand.tolist(),
        [node in tree.edited for node in ids],
        [tree.names.get(node) for node in ids],
        [None] * len(tree) if tree.stats is None else tree.stats,
        ids,
    )
    return list(map(Node._make, zip(*columns, strict=True)))


def tree_of(nodes: Sequence[Node], like: Tree) -> Tree:
    """Build a tree from nodes, which may be one branch. Its other fields come from `like`."""
    parent: list[int] = []
    last_at = {nodes[0].depth - 1: -1}
    for index, node in enumerate(nodes):
        parent.append(last_at[node.depth - 1])
        last_at[node.depth] = index
    nothing = np.zeros(like.target.sum_count)
    stats = None
    if like.stats is not None:
        uncounted = np.zeros(like.stats.shape[1])
        stats = np.array([uncounted if node.stats is None else node.stats for node in nodes])
    groups = [(), *(node.group for node in nodes[1:])]
    return replace(
        like,
        parent=np.array(parent, np.int32),
        test=np.array([node.test for node in nodes], np.int8),
        feature=np.array([node.feature for node in nodes], np.int32),
        threshold=np.array([node.threshold for node in nodes], np.float64),
        gain=np.array([node.gain for node in nodes], np.float64),
        label=np.array([node.label for node in nodes], np.int32),
        sums=np.array([node.sums if len(node.sums) else nothing for node in nodes], np.float64),
        stats=stats,
        grafted=np.array([node.grafted for node in nodes], np.bool_),
        common=np.array([False, *(node.common for node in nodes[1:])], np.bool_),
        group_start=starts(np.array([len(group) for group in groups])),
        group_values=np.array([value for group in groups for value in group], np.int32),
        names={index: node.name for index, node in enumerate(nodes) if node.name},
        edited=frozenset(index for index, node in enumerate(nodes) if node.edited),
        answer_set=frozenset(index for index, node in enumerate(nodes) if node.own_answer),
    )


def in_place_of(old: Node, branch: Sequence[Node]) -> list[Node]:
    """Attach a branch where `old` is, so that the same rows lead to it."""
    shift = old.depth - branch[0].depth
    top, *below = (node._replace(depth=node.depth + shift) for node in branch)
    return [top._replace(group=old.group, common=old.common, name=old.name or top.name), *below]


Recall = Callable[[str, Callable[[], Tree]], Tree]
"""A cache of grown subtrees. It takes a key for the place, and a function to call on a miss."""


def anew(_place: str, learn: Callable[[], Tree]) -> Tree:
    """The `Recall` that caches nothing."""
    return learn()


@dataclass(frozen=True, eq=False)
class EditTarget:
    """The node that an edit applies to, with its tree, the training rows and the recipe.

    `nodes` is `tree` as a list.
    """

    tree: Tree
    nodes: list[Node]
    node: int
    table: Table
    recipe: Recipe
    monitor: Monitor
    recall: Recall = anew

    @property
    def top(self) -> Node:
        return self.nodes[self.node]

    @cached_property
    def children(self) -> list[int]:
        return [int(child) for child in self.tree.children(self.node)]

    @cached_property
    def cases(self) -> Table:
        """The rows that reach the node, with any class weights multiplied in."""
        return cases_at(self.tree, self.node, self.table)

    def branch(self, node: int) -> list[Node]:
        """A node and all below it."""
        return self.nodes[node : self.tree.end[node]]


def recount(branch: list[Node], like: Tree, cases: Table, criterion: str) -> list[Node]:
    """Recount a branch from the `cases` that reach it, whose weights include class weights.

    Its gains follow the new sums, and so do the answers that no person has set.
    """
    target = like.target
    weighted = count_rows(replace(tree_of(branch, like), target=target.plain()), cases)
    sums = target.true_sums(weighted.sums)
    values, gain = target.values(sums), gains(weighted, criterion)
    chosen, is_wrong = target.choose(values), target.disagrees(values, weighted.label)
    nodes = []
    for index, node in enumerate(branch):
        follows = not node.own_answer and (is_wrong[index] or not len(node.sums))
        label = int(chosen[index]) if follows else node.label
        stats = None if weighted.stats is None else weighted.stats[index]
        nodes.append(
            node._replace(sums=sums[index], stats=stats, label=label, gain=float(gain[index]))
        )
    return nodes
