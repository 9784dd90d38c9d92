"""Moved to `recipe` and `request`."""

from graftwood.trees.options.declaration import Checker
from graftwood.trees.options.recipe import COMPACT_LEAVES, MOST_COMPACT_LEAVES, MaxLeaves
from graftwood.trees.options.request import METRICS

__all__ = ["COMPACT_LEAVES", "MAX_LEAVES", "METRICS", "MOST_COMPACT_LEAVES"]
MAX_LEAVES = Checker(MaxLeaves)
