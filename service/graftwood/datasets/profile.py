"""What a dataset holds, at a glance: a profile of each column, and some of its rows."""

from typing import Any

import polars as pl

from graftwood.ingest.typed import Column
from graftwood.ingest.types.convert import unnamed
from graftwood.trees.dates import format_date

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
            known.gather([known.arg_min() or 0, known.arg_max() or 0])
        )
    return figures


def as_json(cells: pl.Series) -> list[Any]:
    """Each cell as a row to predict would give it."""
    cells = unnamed(cells)
    if cells.dtype == pl.Datetime:
        return [None if cell is None else format_date(cell) for cell in cells.to_physical()]
    return cells.to_list()
