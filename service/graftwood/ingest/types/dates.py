"""Dates as files spell them. Whether the day or the month comes first is never guessed."""

import re
from datetime import UTC, datetime

import polars as pl

from graftwood.errors import InputError
from graftwood.ingest.types.convert import DATE, Place, by_rule
from graftwood.ingest.types.rules import to_date
from graftwood.ingest.wording import shown
from graftwood.trees.dates import parse_date

_NAMES = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_MONTH = rf"(?P<name>{'|'.join(_NAMES)})[a-z]{{0,6}}\.?"
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?", r"(?P<year>\d{4}|\d\d)"
_CLOCK = r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?"
_TIME = rf"(?:[T ,]+{_CLOCK} ?(?P<half>[ap]m)?)?"
_ISO = r"\d{4}-\d\d-\d\d(?:[T ]\d.*)?"
_EITHER = r"(?P<one>\d\d?)[/.-](?P<two>\d\d?)(?:[/.-](?P<year>\d{4})|/(?P<short>\d\d))"
_FORMS = [
    re.compile(form + _TIME, re.IGNORECASE | re.ASCII)
    for form in (
        _EITHER,
        r"(?P<year>\d{4})[/.-](?P<month>\d\d?)[/.-](?P<day>\d\d?)",
        rf"{_DAY}[ /-]{_MONTH},?[ /-]{_YEAR}",
        rf"{_MONTH} {_DAY},? {_YEAR}",
    )
]
_ANY = "|".join([_ISO, *(re.sub(r"\?P<\w+>", "?:", form.pattern) for form in _FORMS)])
_PIVOT = 69  # as POSIX reads a year of two digits


def looks_like_date(text: pl.Series) -> pl.Series:
    return text.str.contains(f"(?i)^(?:{_ANY})$")


def parse_dates(text: pl.Series, order: str | None, place: Place) -> tuple[pl.Series, str | None]:
    """Datetime cells, and the order if the column needed one."""
    order = _settle_order(text, order, place)
    cells = by_rule(text, lambda cell: _to_date(str(cell), order), place)
    return cells.cast(pl.Int64).cast(DATE), order


def _settle_order(text: pl.Series, asked: str | None, place: Place) -> str | None:
    one, two = (
        text.str.extract(f"^{_EITHER}", group).cast(pl.Int8, strict=False) for group in (1, 2)
    )
    if not (one != two).any():
        return None
    if asked:
        return asked
    day_first, month_first = (one > 12).arg_true(), (two > 12).arg_true()
    if len(day_first) or len(month_first):  # A cell of the other order is then refused by row.
        return "day_first" if len(day_first) >= len(month_first) else "month_first"
    at = (one != two).arg_true()[0]
    raise InputError(
        "ambiguous_date",
        f"{place.row(at)}, column {shown(place.column)}: nothing in the column says whether "
        f"{shown(text[at])} starts with the day or the month. "
        "Set `date_order` to day_first or month_first.",
    )


def _to_date(text: str, order: str | None) -> float:
    try:
        return to_date(text)
    except ValueError:
        match = next(filter(None, (form.fullmatch(text) for form in _FORMS)), None)
    if match is None:
        raise ValueError("is not a date")
    parts = {name: part for name, part in match.groupdict().items() if part}
    if "one" in parts:
        pair = parts["one"], parts["two"]
        parts["day"], parts["month"] = pair[::-1] if order == "month_first" else pair
    month = _NAMES.index(parts["name"].lower()) + 1 if "name" in parts else int(parts["month"])
    year = int(written := parts.get("year") or parts["short"])
    year += 0 if len(written) == 4 else 1900 if year >= _PIVOT else 2000
    hour = int(parts.get("hour", 0))
    if "half" in parts:
        hour = hour % 12 + 12 * (parts["half"].lower() == "pm")
    try:
        moment = datetime(
            year, month, int(parts["day"]), hour, int(parts.get("minute", 0)), tzinfo=UTC
        )
    except ValueError:
        how = f", read {order.replace('_', ' ')}" if order and "one" in parts else ""
        raise ValueError(f"is not a date that exists{how}") from None
    return parse_date(moment.isoformat()) + round(1000 * float(parts.get("second", 0)))
