"""Scaffolding, to be deleted."""

import numpy as np

from graftwood.trees.counting import feature_importance
from graftwood.trees.pruning.records import LeafJson
from graftwood.trees.table import Floats
from graftwood.trees.tree import Tree

__all__ = ["feature_importance", "leaf_error_bounds", "leaf_records"]


def leaf_error_bounds(tree: Tree) -> Floats:
    return np.empty(0)


def leaf_records(tree: Tree, bounds: Floats) -> list[LeafJson]:
    return tree.target.learning.leaf_records(tree)
