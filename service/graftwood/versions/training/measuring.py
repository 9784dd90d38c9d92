"""Moved to `drafts`."""

from graftwood.versions.training.drafts import measure_test

__all__ = ["measure_test"]
