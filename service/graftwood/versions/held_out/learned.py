"""Moved."""

from graftwood.versions.held_out import learned_cases

__all__ = ["learned_cases"]
