"""Moved."""

from graftwood.trees.targets.classes.candidates import default_candidates

__all__ = ["default_candidates"]
