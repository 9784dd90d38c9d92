"""Moved."""

from graftwood.trees.targets.classes.metrics import class_of_interest, detailed_classes

__all__ = ["class_of_interest", "detailed_classes"]
