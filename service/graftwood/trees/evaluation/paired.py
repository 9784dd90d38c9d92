"""Moved."""

from graftwood.trees.evaluation.report import PairedTest
from graftwood.trees.targets.classes.metrics import paired_counts

__all__ = ["PairedTest", "paired_counts"]
