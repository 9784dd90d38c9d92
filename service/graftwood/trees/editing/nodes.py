"""A tree as a list of records in pre-order, where replacing a branch is replacing a slice."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from graftwood.trees.decision import decide
from graftwood.trees.kernels.constants import LEAF
from graftwood.trees.table import Flags, Floats
from graftwood.trees.tree import Tree, starts


class Node(NamedTuple):
    """One entry of each of a `Tree`'s arrays. A node not yet counted has no `counts`.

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
    """These nodes, a whole tree or one branch, with all else as `like` has it."""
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
        counts=np.array(
            [node.counts if len(node.counts) else nothing for node in nodes], np.float64
        ),
        grafted=np.array([node.grafted for node in nodes], np.bool_),
        common=np.array([False, *(node.common for node in nodes[1:])], np.bool_),
        group_start=starts(np.array([len(group) for group in groups])),
        group_values=np.array([value for group in groups for value in group], np.int32),
        names={index: node.name for index, node in enumerate(nodes) if node.name},
        edited=frozenset(index for index, node in enumerate(nodes) if node.edited),
        class_set=frozenset(index for index, node in enumerate(nodes) if node.own_class),
    )


def in_place_of(old: Node, branch: Sequence[Node]) -> list[Node]:
    """A branch moved to where `old` stands, so that the same rows lead to it."""
    shift = old.depth - branch[0].depth
    top, *below = (node._replace(depth=node.depth + shift) for node in branch)
    return [top._replace(group=old.group, common=old.common, name=old.name or top.name), *below]
