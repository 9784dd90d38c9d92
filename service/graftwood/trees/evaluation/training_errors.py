"""A tree's errors on the cases that grew it: in all, and each leaf's with its pessimistic rate."""

from functools import cache

import numpy as np

from graftwood.trees.evaluation.report import LeafErrors
from graftwood.trees.predictor import Predictor
from graftwood.trees.resources.blocks import blocks
from graftwood.trees.table import Floats, Table
from graftwood.trees.tree import Tree


def training_errors(tree: Tree, table: Table) -> float:
    """The weight of the cases given another class. Only a block's probabilities are ever held."""
    predictor, parts = Predictor(tree), blocks(len(table), len(tree.classes))
    labels = np.concatenate([predictor.predict(table.cells[:, rows]).labels for rows in parts])
    return float(table.case_weights()[labels != table.labels].sum())


def leaf_error_bounds(tree: Tree) -> Floats:
    """Each leaf's upper error rate: float64 (leaves,)."""
    upper_error_rate = cache(tree.estimate.upper_error_rate)  # many leaves have the same counts
    weights, errors = tree.weight[tree.is_leaf].tolist(), tree.errors[tree.is_leaf].tolist()
    return np.array(list(map(upper_error_rate, weights, errors)))


def leaf_records(tree: Tree, bounds: Floats) -> list[LeafErrors]:
    """The `leaves` of a pruning record. `bounds` are the tree's `leaf_error_bounds`."""
    nodes = np.flatnonzero(tree.is_leaf)
    columns = nodes, tree.weight[nodes], tree.errors[nodes], bounds
    return [
        {"node": node, "cases": cases, "errors": errors, "upper_error_rate": rate}
        for node, cases, errors, rate in zip(*(c.tolist() for c in columns), strict=True)
    ]
