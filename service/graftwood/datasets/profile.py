"""What a dataset holds, at a glance: a profile of each column, and some of its rows."""

from typing import Any

import numpy as np
import polars as pl

from graftwood.ingest.options import ColumnType
from graftwood.ingest.typed import Column
from graftwood.ingest.types.convert import unnamed
from graftwood.trees.reading.iso_dates import format_date
from graftwood.trees.reading.times import format_duration, format_time

COMMONEST = 10


def profile(column: Column, cells: pl.Series) -> dict[str, Any]:
    known = unnamed(cells).drop_nulls()
    figures: dict[str, Any] = {"name": column.name, "type": column.type, "missing": column.missing}
    figures |= {"distinct": known.n_unique(), "min": None, "max": None, "commonest": None}
    if column.type in ("categorical", "ignored"):
        counts = known.cast(pl.String).value_counts()
        top = counts.sort(["count", "cells"], descending=[True, False]).head(COMMONEST)
        figures["commonest"] = [{"value": value, "count": count} for value, count in top.rows()]
    elif len(known):
        figures["min"], figures["max"] = as_json(
            known.gather([known.arg_min() or 0, known.arg_max() or 0]), column.type
        )
    return figures


def as_json(cells: pl.Series, kind: ColumnType | None = None) -> list[Any]:
    """Each cell as a row to predict would give it."""
    cells = unnamed(cells)
    if cells.dtype == pl.Datetime:
        spell = _format_any_date
    elif kind in ("time", "duration"):
        spell = format_time if kind == "time" else format_duration
    else:
        return cells.to_list()
    return [None if cell is None else spell(cell) for cell in cells.to_physical()]


def _format_any_date(milliseconds: float) -> str:
    """Release 0.1.0 stored dates outside the years 1 to 9999."""
    try:
        return format_date(milliseconds)
    except OverflowError:
        return str(np.datetime_as_string(np.datetime64(int(milliseconds), "ms"), unit="auto"))
