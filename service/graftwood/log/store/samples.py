"""Moved. This goes once nothing imports it."""

from graftwood.log.store.removal import forget_samples

__all__ = ["forget_samples"]
