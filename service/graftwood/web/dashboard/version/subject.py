"""Moved."""

from graftwood.web.dashboard.version.viewer import find_version, outline_of

__all__ = ["find_version", "outline_of"]
