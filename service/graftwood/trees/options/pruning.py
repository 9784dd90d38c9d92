"""Moved to `recipe`."""

from typing import Literal

from graftwood.trees.options.declaration import Checker
from graftwood.trees.options.recipe import METHODS, Pruning, Share, parse_pruning

__all__ = ["METHODS", "PRUNING_OPTIONS", "Pruning", "parse_pruning"]
PRUNING_OPTIONS = {
    "confidence": Checker(Share),
    "bound": Checker(Literal["c45", "exact", "wilson"]),
}
