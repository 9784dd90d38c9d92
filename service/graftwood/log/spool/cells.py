"""Moved. This goes once nothing imports it."""

from graftwood.log.spool.entries import RowWriter, Sent, json_numbers

__all__ = ["RowWriter", "Sent", "json_numbers"]
