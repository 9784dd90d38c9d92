"""The rules for one cell, applied to a whole column.

Polars parses the plain numbers. Anything else goes through the scalar rule, once for each
distinct value, so the two paths cannot drift apart.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from graftwood.errors import InputError
from graftwood.ingest.types.rules import SPACES, Rule, bad_cell, format_number, rule_for, to_number
from graftwood.trees.dates import format_date
from graftwood.trees.table import Feature, Floats

DATE = pl.Datetime("ms")


def row_number(index: int) -> str:
    return f"Row {index + 1}"


class Place(NamedTuple):
    """Where cells come from: a column's name, and how to name the row that has an index."""

    column: str
    row: Callable[[int], str] = row_number

    def bad_cell(self, index: int, value: object, reason: object) -> InputError:
        return bad_cell(self.row(index), self.column, value, reason)


def unnamed(column: pl.Series) -> pl.Series:
    """Series methods take a name such as `^a$` for a pattern, so none may see a user's name."""
    return column.alias("cells")


def column_cells(column: pl.Series, feature: Feature) -> Floats:
    """float64 (rows,): a column of text, or a dataset's typed column, as the feature's cells."""
    column, place = unnamed(column), Place(feature.name)
    if feature.type == "numeric":
        ready = column.dtype == pl.Float64 and not column.is_infinite().any()
        cells = column if ready else numbers(as_text(column), place)
    elif column.dtype == (DATE if feature.type == "date" else pl.Enum(feature.values)):
        cells = column.to_physical()
    else:
        cells = by_rule(as_text(column), rule_for(feature), place)
    return cells.cast(pl.Float64).to_numpy().astype(np.float64, copy=False)


def as_text(column: pl.Series) -> pl.Series:
    if column.dtype == pl.Float64:
        spell: Callable[[float], str] = format_number
    elif column.dtype == DATE:
        column, spell = column.to_physical(), format_date
    else:
        return column.cast(pl.String)
    distinct = column.drop_nulls().unique()
    return _replace(column, distinct, pl.Series([spell(v) for v in distinct], dtype=pl.String))


def plain_numbers(text: pl.Series) -> pl.Series:
    """Float64, null wherever the text is not a finite number."""
    parsed = text.cast(pl.Float64, strict=False)
    if parsed.null_count() > text.null_count():
        parsed = text.str.strip_chars(SPACES).cast(pl.Float64, strict=False)
    finite = parsed.is_finite()
    return parsed if finite.all() else parsed.set(~finite.fill_null(True), None)


def numbers(text: pl.Series, place: Place) -> pl.Series:
    """Float64, null where missing. Refuses the first cell that is neither."""
    parsed = plain_numbers(text)
    if parsed.null_count() > text.null_count():
        _apply(to_number, text.filter(parsed.is_null()), text, place)
    return parsed


def by_rule(text: pl.Series, rule: Rule, place: Place) -> pl.Series:
    """Float64, null where missing. Refuses the first cell that the rule does."""
    return _replace(text, *_apply(rule, text, text, place))


def _apply(
    rule: Rule, part: pl.Series, text: pl.Series, place: Place
) -> tuple[pl.Series, pl.Series]:
    distinct = part.drop_nulls().unique(maintain_order=True)
    cells = []
    for value in distinct:
        try:
            cells.append(rule(value))
        except ValueError as reason:
            raise place.bad_cell((text == value).arg_true()[0], value, reason) from None
    return distinct, pl.Series(cells, dtype=pl.Float64).fill_nan(None)


def _replace(column: pl.Series, old: pl.Series, new: pl.Series) -> pl.Series:
    if old.is_empty():
        return column.cast(new.dtype)
    return column.replace_strict(old, new, default=None, return_dtype=new.dtype)
