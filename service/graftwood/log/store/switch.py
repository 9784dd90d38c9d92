"""Moved. This goes once nothing imports it."""

from graftwood.log.store.logs import entries_of, state, turn_off, turn_on

__all__ = ["entries_of", "state", "turn_off", "turn_on"]
