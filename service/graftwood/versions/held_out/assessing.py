"""Moved."""

from graftwood.versions.held_out import assess

__all__ = ["assess"]
