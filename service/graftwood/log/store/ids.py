"""Moved. This goes once nothing imports it."""

from graftwood.log.ids import WHOLE_FLOAT, id_text

__all__ = ["WHOLE_FLOAT", "id_text"]
