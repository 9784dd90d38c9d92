"""Converting a whole column by the rules that parse single cells.

Polars parses the plain numbers. Anything else goes through the single-cell rule, once for each
distinct value, so the two paths cannot drift apart.
"""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np
import polars as pl

from graftwood.errors import InputError
from graftwood.ingest.types.rules import Rule, bad_cell, rule_for
from graftwood.trees.reading.categories import format_number
from graftwood.trees.reading.iso_dates import format_date
from graftwood.trees.reading.numbers import NumberRule, number_pattern, shifted, thousands_pattern
from graftwood.trees.reading.record import SPACES
from graftwood.trees.table import Feature, Floats

DATE = pl.Datetime("ms")


def row_number(index: int) -> str:
    return f"Row {index + 1}"


class Place(NamedTuple):
    """Locates cells for error messages: a column's name, and a function that names a row."""

    column: str
    row: Callable[[int], str] = row_number

    def bad_cell(self, index: int, value: object, reason: object) -> InputError:
        return bad_cell(self.row(index), self.column, value, reason)


def unnamed(column: pl.Series) -> pl.Series:
    """The column under a fixed name, since Polars takes a name such as `^a$` for a pattern."""
    return column.alias("cells")


def column_cells(column: pl.Series, feature: Feature) -> Floats:
    """float64 (rows,): a column of text, or a dataset's typed column, as the feature's cells."""
    column, place = unnamed(column), Place(feature.name)
    if feature.type == "numeric":
        rule = NumberRule(feature.reading, zero_one=feature.zero_one)
        ready = column.dtype == pl.Float64 and not column.is_infinite().any()
        cells = column if ready else numbers(as_text(column), place, rule)
    elif column.dtype == _stored_type(feature):
        cells = column.to_physical()
    else:
        cells = by_rule(as_text(column), rule_for(feature), place)
    return cells.cast(pl.Float64).to_numpy().astype(np.float64, copy=False)


def _stored_type(feature: Feature) -> pl.DataType:
    if feature.type == "categorical":
        return pl.Enum(feature.values)
    return DATE if feature.type == "date" else pl.Float64()


def as_text(column: pl.Series) -> pl.Series:
    if column.dtype == pl.Float64:
        spell: Callable[[float], str] = format_number
    elif column.dtype == DATE:
        column, spell = column.to_physical(), format_date
    else:
        return column.cast(pl.String)
    distinct = column.drop_nulls().unique()
    return _replace(column, distinct, pl.Series([spell(v) for v in distinct], dtype=pl.String))


def blanked(cells: pl.Series, values: Collection[object]) -> pl.Series:
    """The cells, with null for each that is one of these values."""
    return cells.set(cells.is_in(values).fill_null(False), None) if values else cells


def widened(column: pl.Series) -> pl.Series:
    """Numbers as Float64. A narrower float goes by its shortest spelling, so 0.1 stays 0.1."""
    if column.dtype == pl.Float16:  # Polars would spell it as the Float32 that it widens to
        return pl.Series(column.name, column.to_numpy().astype(str).astype(float), nan_to_null=True)
    return (column.cast(pl.String) if column.dtype == pl.Float32 else column).cast(pl.Float64)


def plain_numbers(text: pl.Series) -> pl.Series:
    """Float64, null wherever the text is not a finite number."""
    parsed = text.cast(pl.Float64, strict=False)
    if parsed.null_count() > text.null_count():
        parsed = text.str.strip_chars(SPACES).cast(pl.Float64, strict=False)
    finite = parsed.is_finite()
    return parsed if finite.all() else parsed.set(~finite.fill_null(True), None)


def parse_numbers(text: pl.Series, decimal: str) -> pl.Series:
    """Float64, null wherever the text is no number with this decimal mark."""
    fits = text.str.contains(f"^{number_pattern(decimal)}$")
    bare = text.str.replace_all(thousands_pattern(decimal), "").str.replace(",", ".", literal=True)
    return plain_numbers(bare.set(~fits.fill_null(False), None))


def quick_numbers(cells: pl.Series, rule: NumberRule) -> pl.Series:
    """Float64 from text or Float64, in bulk: null if missing or if only the rule can read it."""
    reading, parsed = rule.reading, cells
    if cells.dtype == pl.String:
        if reading.missing:
            is_token = cells.str.strip_chars(SPACES).is_in(reading.missing)
            cells = cells.set(is_token.fill_null(False), None)
        if rule.as_in_file and reading.decimal:
            unit = "" if "fractions" in reading.styles else reading.unit
            bare = cells.str.replace(unit or "", "", literal=True)
            parsed = parse_numbers(bare.str.strip_chars(SPACES), reading.decimal)
        else:
            parsed = plain_numbers(cells)
    return blanked(parsed, rule.missing_numbers)


def numbers(cells: pl.Series, place: Place, rule: NumberRule) -> pl.Series:
    """Parse as Float64, null where missing. Raises at the first cell that the rule refuses."""
    parsed = quick_numbers(cells, rule)
    if parsed.null_count() > cells.null_count():
        rest = cells.set(parsed.is_not_null(), None)
        parsed = parsed.fill_null(by_rule(rest, rule, place))
    return parsed


def shift(numbers: pl.Series, places: int) -> pl.Series:
    """The numbers with their decimal points moved right."""
    distinct = numbers.drop_nulls().unique()
    return _replace(
        numbers, distinct, pl.Series([shifted(n, places) for n in distinct], dtype=pl.Float64)
    )


def ambiguous_texts(text: pl.Series) -> pl.Series:
    """The distinct cells whose value may depend on the decimal mark, the unit or the date order."""
    in_doubt = text.str.contains(r"[0-9]\.[0-9]{3}\b") | plain_numbers(text).is_null()
    return text.filter(in_doubt).drop_nulls().unique(maintain_order=True)


def by_rule(text: pl.Series, rule: Rule, place: Place) -> pl.Series:
    """Apply a rule to each distinct text: Float64, null where missing. Raises at a bad cell."""
    distinct = text.drop_nulls().unique(maintain_order=True)
    cells = []
    for value in distinct:
        try:
            cells.append(rule(value))
        except ValueError as reason:
            raise place.bad_cell((text == value).arg_true()[0], value, reason) from None
    return _replace(text, distinct, pl.Series(cells, dtype=pl.Float64).fill_nan(None))


def try_rule(text: pl.Series, rule: Rule) -> pl.Series:
    """Float64, null where missing and where the rule refuses."""

    def cell(value: str) -> float | None:
        try:
            return rule(value)
        except ValueError:
            return None

    distinct = text.drop_nulls().unique()
    cells = pl.Series(list(map(cell, distinct.to_list())), dtype=pl.Float64)
    return _replace(text, distinct, cells.fill_nan(None))


def _replace(column: pl.Series, old: pl.Series, new: pl.Series) -> pl.Series:
    if old.is_empty():
        return column.cast(new.dtype)
    return column.replace_strict(old, new, default=None, return_dtype=new.dtype)
