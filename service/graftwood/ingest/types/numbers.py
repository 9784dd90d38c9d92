"""Finding how a column writes its numbers: its decimal mark and its unit."""

from collections.abc import Sequence

import polars as pl

from graftwood.errors import InputError
from graftwood.ingest.types.convert import Place, parse_numbers, unnamed
from graftwood.ingest.wording import shown
from graftwood.trees.reading.numbers import MARKS, UNITS
from graftwood.trees.reading.record import SPACES

SAMPLE_ROWS = 100
_TELLING_COLUMNS = 100
"""How many columns are asked for the file's decimal mark."""
_UNIT = rf"\s*[{UNITS}]\s*"


def without_unit(text: pl.Series) -> tuple[pl.Series, str | None]:
    """The text less a currency or percent sign, if it has just one kind, and that sign."""
    text = text.str.replace("\u2212", "-", literal=True)
    units = text.str.extract(f"({_UNIT})").str.strip_chars().drop_nulls().unique()
    return (text.str.replace(_UNIT, ""), units[0]) if len(units) == 1 else (text, None)


def own_mark(text: pl.Series) -> str | None:
    """The decimal mark that reads more of these cells than the other does, if there is one."""
    points, commas = (parse_numbers(text, mark).count() for mark in MARKS)
    return None if points == commas else "." if points > commas else ","


def file_mark(columns: Sequence[pl.Series]) -> str | None:
    """The decimal mark of all the columns that are numbers with one mark alone, if they agree."""
    marks = set()
    for cells in [cells for cells in columns if cells.dtype == pl.String][:_TELLING_COLUMNS]:
        text = unnamed(cells.head(SAMPLE_ROWS)).str.strip_chars(SPACES)
        text = text.filter(text.str.contains("[0-9]"))
        if not text.str.contains("[.,]").any():
            continue
        if (mark := own_mark(text)) and parse_numbers(text, mark).count() == text.count():
            marks.add(mark)
    return marks.pop() if len(marks) == 1 else None


def settle_mark(text: pl.Series, otherwise: str | None, plain_wins: bool, place: Place) -> str:
    """The column's own mark, else the file's. `plain_wins` lets 1.234 be what it seems."""
    if mark := own_mark(text):
        return mark
    points, commas = (parse_numbers(text, mark) for mark in MARKS)
    doubtful = (points != commas).arg_true()
    if doubtful.is_empty():
        return otherwise or "."
    if plain_wins and not text.str.contains(",", literal=True).any():
        return "."
    if otherwise:
        return otherwise
    at = doubtful[0]
    raise InputError(
        "ambiguous_number",
        f"{place.row(at)}, column {shown(place.column)}: {shown(text[at])} may be {points[at]:g} "
        f"or {commas[at]:g}. Set `decimal` to the file's decimal mark, a point or a comma.",
    )
