"""A column of dates, and whether the day or the month comes first in it."""

import re

import polars as pl

from graftwood.errors import InputError
from graftwood.ingest.types.attempt import (
    STRAY_SHARE,
    Attempt,
    Typed,
    any_of,
    count_like,
    has_many_values,
    may_hold,
)
from graftwood.ingest.types.convert import DATE, Place, try_rule
from graftwood.ingest.wording import shown
from graftwood.trees.reading.dates import DATE_FORMS, EITHER_ORDER, MONTH_FORMS, SERIAL, DateRule
from graftwood.trees.reading.iso_dates import format_date
from graftwood.trees.reading.record import Reading

_ISO = r"\d{4}-\d\d-\d\d(?:[T ]\d.*)?"
_DAY = f"{_ISO}|{any_of(DATE_FORMS)}"
_MONTH = any_of(MONTH_FORMS)
_ISO_MONTH = r"^\d{4}[/-]\d\d$"
_FEWEST_AMONG_SERIALS = 0.05
"""With a smaller share of dates, five-digit numbers are likelier to be amounts."""


def try_dates(
    known: pl.Series, asked: str | None, order: str | None, place: Place
) -> Attempt | None:
    """The column as dates, if it is asked to be or mostly is."""
    if asked not in (None, "date") or not (asked or may_hold(known, _DAY, _MONTH)):
        return None
    days, months, serials = (count_like(known, form) for form in (_DAY, _MONTH, SERIAL.pattern))
    if known.str.contains(_ISO_MONTH).sum() > months:
        months = 0  # 2011-12 beside 2012-13 is a season
    serials = serials if asked or days >= _FEWEST_AMONG_SERIALS * known.count() else 0
    if not asked and days + months + serials < STRAY_SHARE * known.count():
        return None
    order = _settle_order(known, order, place)
    styles = [style for style, count in (("months", months), ("serials", serials)) if count]
    rule = DateRule(Reading(date_order=order).with_styles(*styles))
    cells = try_rule(known, rule).cast(pl.Int64).cast(DATE)
    typed = Typed("date", cells, date_order=order, reading=rule.reading)
    for form, count in ((_MONTH, months), (SERIAL.pattern, serials)):
        if count:
            text = known.filter(known.str.contains(f"(?i)^(?:{form})$"))[0]
            typed.notes.append(f"cells such as {shown(text)} are read as {format_date(rule(text))}")
    return Attempt(typed, rule, is_sure=bool(asked or days) or has_many_values(cells))


def may_be_serials(numbers: pl.Series, name: str) -> bool:
    """Whether a column is named for dates, and holds day numbers from the years 1954 to 2064."""
    is_named = re.search(r"(?i)date|day|ed$|(?:^|[\W_])(?:on|at|dob)$", name)
    return bool(is_named and numbers.count() and numbers.is_between(20_000, 60_000).all())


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
