"""Making a changed branch true again: its counts, and the classes and gains that follow."""

from dataclasses import replace

import numpy as np

from graftwood.trees.counting import count_rows
from graftwood.trees.decision import decide, disagrees
from graftwood.trees.editing.nodes import Node, tree_of
from graftwood.trees.resources.blocks import blocks
from graftwood.trees.table import Floats, Table
from graftwood.trees.tree import Tree
from graftwood.trees.weighting import true_counts


def recount(branch: list[Node], like: Tree, cases: Table, criterion: str) -> list[Node]:
    """The branch with the counts of the `cases` that reach it, whose class weights are in them."""
    weighted = count_rows(replace(tree_of(branch, like), class_weights=None), cases)
    tree = replace(weighted, counts=true_counts(weighted.counts, like.class_weights))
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
