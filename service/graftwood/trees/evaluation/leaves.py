"""Each leaf's cases, errors and pessimistic error rate."""

from typing import Any

import numpy as np

from graftwood.trees.table import Floats
from graftwood.trees.tree import Tree


def leaf_error_bounds(tree: Tree) -> Floats:
    """float64 (leaves,): each leaf's upper error rate. Leaves that are alike share the work."""
    pairs = tree.weight[tree.is_leaf] + 1j * tree.errors[tree.is_leaf]
    distinct, which = np.unique(pairs, return_inverse=True)
    rates = [tree.estimate.upper_error_rate(pair.real, pair.imag) for pair in distinct.tolist()]
    return np.array(rates)[which]


def leaf_records(tree: Tree, bounds: Floats) -> list[dict[str, Any]]:
    """The `leaves` of a pruning record. `bounds` are the tree's `leaf_error_bounds`."""
    nodes = np.flatnonzero(tree.is_leaf)
    columns = nodes, tree.weight[nodes], tree.errors[nodes], bounds
    return [
        {"node": node, "cases": cases, "errors": errors, "upper_error_rate": rate}
        for node, cases, errors, rate in zip(*(c.tolist() for c in columns), strict=True)
    ]
