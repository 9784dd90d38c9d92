"""A tree as a list of nodes in pre-order, for editing: replacing a branch replaces a slice."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from graftwood.trees.counting import cases_at, count_rows
from graftwood.trees.decision import decide, disagrees
from graftwood.trees.kernels.constants import LEAF
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.recipe import Recipe
from graftwood.trees.resources import blocks
from graftwood.trees.table import Flags, Floats, Table
from graftwood.trees.targets.classes.target import with_target
from graftwood.trees.tree import Tree, starts
from graftwood.trees.weighting import true_counts


class Node(NamedTuple):
    """One node, with the fields of `Tree`'s arrays. It has no `counts` until it is counted.

    `group` and `common` belong to the branch that leads to it. `own_class` keeps its `label`.
    """

    depth: int
    group: tuple[int, ...] = ()
    common: bool = False
    test: int = LEAF
    feature: int = -1
    threshold: float = math.nan
    gain: float = math.nan
    label: int = 0
    counts: Floats | tuple[()] = ()
    grafted: bool = False
    own_class: bool = False
    edited: bool = False
    name: str | None = None

    def as_leaf(self) -> "Node":
        return self._replace(test=LEAF, feature=-1, threshold=math.nan, gain=math.nan)


def own_classes(tree: Tree) -> Flags:
    """The nodes whose class a person has set, even if only to settle a tie."""
    own, edited = tree.has_own_class.copy(), sorted(tree.edited)
    differs = tree.label[edited] != decide(tree.probabilities[edited], tree.decision)
    own[edited] |= differs & tree.is_leaf[edited]
    own[sorted(tree.class_set)] = True
    return own


def nodes_of(tree: Tree) -> list[Node]:
    values, start = tree.group_values.tolist(), tree.group_start.tolist()
    ids = range(len(tree))
    arrays = tree.common, tree.test, tree.feature, tree.threshold, tree.gain, tree.label
    columns = (
        tree.depth.tolist(),
        [tuple(values[start[node] : start[node + 1]]) for node in ids],
        *(array.tolist() for array in arrays),
        tree.counts,
        tree.grafted.tolist(),
        own_classes(tree).tolist(),
        [node in tree.edited for node in ids],
        [tree.names.get(node) for node in ids],
    )
    return list(map(Node._make, zip(*columns, strict=True)))


def tree_of(nodes: Sequence[Node], like: Tree) -> Tree:
    """Build a tree from nodes, which may be one branch. Its other fields come from `like`."""
    parent: list[int] = []
    last_at = {nodes[0].depth - 1: -1}
    for index, node in enumerate(nodes):
        parent.append(last_at[node.depth - 1])
        last_at[node.depth] = index
    nothing = np.zeros(len(like.classes))
    groups = [(), *(node.group for node in nodes[1:])]
    return replace(
        like,
        parent=np.array(parent, np.int32),
        test=np.array([node.test for node in nodes], np.int8),
        feature=np.array([node.feature for node in nodes], np.int32),
        threshold=np.array([node.threshold for node in nodes], np.float64),
        gain=np.array([node.gain for node in nodes], np.float64),
        label=np.array([node.label for node in nodes], np.int32),
        sums=np.array([node.counts if len(node.counts) else nothing for node in nodes], np.float64),
        grafted=np.array([node.grafted for node in nodes], np.bool_),
        common=np.array([False, *(node.common for node in nodes[1:])], np.bool_),
        group_start=starts(np.array([len(group) for group in groups])),
        group_values=np.array([value for group in groups for value in group], np.int32),
        names={index: node.name for index, node in enumerate(nodes) if node.name},
        edited=frozenset(index for index, node in enumerate(nodes) if node.edited),
        class_set=frozenset(index for index, node in enumerate(nodes) if node.own_class),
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


# Recounting a changed branch, and updating the classes and gains that follow from the counts.


def recount(branch: list[Node], like: Tree, cases: Table, criterion: str) -> list[Node]:
    """Recount a branch from the `cases` that reach it, whose weights include class weights."""
    weighted = count_rows(with_target(tree_of(branch, like), weights=None), cases)
    tree = replace(weighted, sums=true_counts(weighted.counts, like.class_weights))
    decided, gains = decide(tree.probabilities, tree.decision), _gains(weighted, criterion)
    is_wrong = disagrees(tree.probabilities, tree.decision, tree.label)
    nodes = []
    for index, (node, counts) in enumerate(zip(branch, tree.counts, strict=True)):
        follows = not node.own_class and (is_wrong[index] or not len(node.counts))
        label = int(decided[index]) if follows else node.label
        nodes.append(node._replace(counts=counts, label=label, gain=float(gains[index])))
    return nodes


def _gains(tree: Tree, criterion: str) -> Floats:
    """The impurity that each test removes, for each unit of its weight. NaN at a leaf."""
    passed_on = np.zeros_like(tree.counts)
    np.add.at(passed_on, tree.parent[1:], tree.counts[1:])
    after = np.bincount(tree.parent[1:], _impurity(tree.counts, criterion)[1:], len(tree))
    removed = np.maximum(_impurity(passed_on, criterion) - after, 0.0)
    return np.where(tree.is_leaf, np.nan, removed / np.where(tree.weight > 0, tree.weight, 1.0))


def _impurity(counts: Floats, criterion: str) -> Floats:
    """Each node's impurity, times its weight."""
    return np.concatenate([_of_block(counts[rows], criterion) for rows in blocks(*counts.shape)])


def _of_block(counts: Floats, criterion: str) -> Floats:
    totals = counts.sum(axis=1, keepdims=True)
    shares = np.divide(counts, totals, out=np.ones_like(counts), where=counts > 0)
    impurity: Floats = (counts * (1 - shares if criterion == "gini" else -np.log2(shares))).sum(1)
    return impurity
