"""Moved."""

from graftwood.trees.evaluation.overlap import Hashes, case_hashes, shared_cases, shared_hashes

__all__ = ["Hashes", "case_hashes", "shared_cases", "shared_hashes"]
