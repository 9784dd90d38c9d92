"""A column of dates, and whether the day or the month comes first in it."""

import re

import polars as pl

from graftwood.errors import InputError
from graftwood.ingest.types.convert import DATE, Place, by_rule
from graftwood.ingest.wording import shown
from graftwood.trees.reading.dates import DATE_FORMS, EITHER_ORDER, DateRule
from graftwood.trees.reading.record import Reading

_ISO = r"\d{4}-\d\d-\d\d(?:[T ]\d.*)?"
_ANY = "|".join([_ISO, *(re.sub(r"\?P<\w+>", "?:", form.pattern) for form in DATE_FORMS)])


def looks_like_date(text: pl.Series) -> pl.Series:
    return text.str.contains(f"(?i)^(?:{_ANY})$")


def parse_dates(text: pl.Series, order: str | None, place: Place) -> tuple[pl.Series, str | None]:
    """Datetime cells, and the order if the column needed one."""
    order = _settle_order(text, order, place)
    cells = by_rule(text, DateRule(Reading(date_order=order)), place)
    return cells.cast(pl.Int64).cast(DATE), order


def own_order(text: pl.Series) -> str | None:
    """The order that most of the numbers above 12 show. A cell of the other is refused by row."""
    day_first, month_first = ((part > 12).sum() for part in _first_two(text))
    if not day_first and not month_first:
        return None
    return "day_first" if day_first >= month_first else "month_first"


def _settle_order(text: pl.Series, asked: str | None, place: Place) -> str | None:
    one, two = _first_two(text)
    if not (one != two).any():
        return None
    if order := asked or own_order(text):
        return order
    at = (one != two).arg_true()[0]
    raise InputError(
        "ambiguous_date",
        f"{place.row(at)}, column {shown(place.column)}: nothing in the column says whether "
        f"{shown(text[at])} starts with the day or the month. "
        "Set `date_order` to day_first or month_first.",
    )


def _first_two(text: pl.Series) -> list[pl.Series]:
    """The two numbers that may each be the day or the month."""
    parts = (text.str.extract(f"^{EITHER_ORDER}", group) for group in (1, 2))
    return [part.cast(pl.Int8, strict=False) for part in parts]
