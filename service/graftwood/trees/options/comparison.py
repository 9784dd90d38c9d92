"""Moved to `request`."""

from graftwood.trees.options.declaration import Checker
from graftwood.trees.options.request import Folds, check_metric, default_folds, parse_within

__all__ = ["FOLDS", "check_metric", "default_folds", "parse_within"]
FOLDS = Checker(Folds)
