"""Moved to `recipe`."""

from graftwood.trees.options.recipe import (
    ALGORITHMS,
    GROWTH_OPTIONS,
    Growth,
    Monotonic,
    parse_growth,
)

__all__ = ["ALGORITHMS", "GROWTH_OPTIONS", "Growth", "Monotonic", "parse_growth"]
