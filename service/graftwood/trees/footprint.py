"""Estimates of the memory that a tree or a table takes in use, by which caches limit their size."""

from collections.abc import Sequence

from graftwood.trees.predictor import KEPT_PROBABILITIES
from graftwood.trees.table import Feature, Table
from graftwood.trees.tree import Tree

NODE_BYTES = 400  # a node's place in each array, and its step in the one-row predictor
VALUE_BYTES = 200  # a category's value or a branch's, with its place in the lookups
FEATURE_BYTES = 1000
CASE_BYTES = 40  # a label, a weight and the row's number, some of them twice
ANSWER_BYTES, NUMBER_BYTES = 800, 70  # a leaf's ready answer, and each number in it


def tree_bytes(tree: Tree) -> int:
    """Estimate a tree's memory. Its sums are counted twice, as the values are about as large."""
    by_node = 2 * tree.sums.nbytes + NODE_BYTES * len(tree)
    return by_node + VALUE_BYTES * len(tree.group_values) + _feature_bytes(tree.features)


def served_bytes(tree: Tree) -> int:
    """Estimate a served tree's memory, with its cached leaf predictions and separate `votes`."""
    votes = 0 if tree.votes is tree.values else tree.votes.nbytes
    width: int = tree.values.shape[1]
    answers = min(int(tree.is_leaf.sum()), KEPT_PROBABILITIES // width)
    each = ANSWER_BYTES + NUMBER_BYTES * width
    return tree_bytes(tree) + votes + answers * each


def table_bytes(table: Table) -> int:
    return table.cells.nbytes + CASE_BYTES * len(table) + _feature_bytes(table.features)


def _feature_bytes(features: Sequence[Feature]) -> int:
    values = sum(VALUE_BYTES * len(each.values) + sum(map(len, each.values)) for each in features)
    return FEATURE_BYTES * len(features) + values
