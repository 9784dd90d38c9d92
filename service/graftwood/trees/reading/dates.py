"""Dates as people write them. Whether the day or the month comes first is never guessed."""

from __future__ import annotations

import math
import re

from graftwood.trees.dates import parse_date
from graftwood.trees.reading.record import PLAIN, SPACES, Reading

DATE_ORDERS = ("day_first", "month_first")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?P<name>{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?"
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?", r"(?P<year>\d{4}|\d\d)"
_CLOCK = r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?"
_TIME = rf"(?:[T ,]+{_CLOCK} ?(?P<half>[ap]m)?)?"
EITHER_ORDER = r"(?P<one>\d\d?)[/.-](?P<two>\d\d?)(?:[/.-](?P<year>\d{4})|/(?P<short>\d\d))"
DATE_FORMS = [
    re.compile(form + _TIME, re.IGNORECASE | re.ASCII)
    for form in (
        EITHER_ORDER,
        r"(?P<year>\d{4})[/.-](?P<month>\d\d?)[/.-](?P<day>\d\d?)",
        rf"{_DAY}[ /-]{_MONTH},?[ /-]{_YEAR}",
        rf"{_MONTH} {_DAY},? {_YEAR}",
    )
]
_PIVOT = 69  # as POSIX reads a year of two digits
_NOT_A_DATE = "is not a date, such as 2024-03-31"


class DateRule:
    """Reads a date feature, as milliseconds since 1970 in UTC."""

    def __init__(self, reading: Reading = PLAIN) -> None:
        self.reading = reading

    def __call__(self, value: object) -> float:
        if value is None or (isinstance(value, float) and math.isnan(value)):
            return math.nan
        if isinstance(value, (int, float)) and f"{value:.15g}" in self.reading.missing:
            return math.nan
        if not isinstance(value, str):
            raise ValueError(_NOT_A_DATE)
        text = value.strip(SPACES)
        if self.reading.is_missing(text):
            return math.nan
        try:
            return parse_date(text)
        except (ValueError, OverflowError):
            return _written_date(text, self.reading.date_order)


def _written_date(text: str, order: str | None) -> float:
    match = next(filter(None, (form.fullmatch(text) for form in DATE_FORMS)), None)
    if match is None:
        raise ValueError(_NOT_A_DATE)
    parts = {name: part for name, part in match.groupdict().items() if part}
    day, month = _day_and_month(parts, order)
    written_year = parts.get("year") or parts["short"]
    year, hour = int(written_year), int(parts.get("hour", 0))
    if len(written_year) == 2:
        year += 1900 if year >= _PIVOT else 2000
    if "half" in parts:
        hour = hour % 12 + (12 if parts["half"].lower() == "pm" else 0)
    try:
        minute = parse_date(f"{year:04}-{month:02}-{day:02}T{hour:02}:{parts.get('minute', '00')}")
    except ValueError:
        how = f", read {order.replace('_', ' ')}" if order and "one" in parts else ""
        raise ValueError(f"is not a date that exists{how}") from None
    return minute + round(1000 * float(parts.get("second", 0)))


def _day_and_month(parts: dict[str, str], order: str | None) -> tuple[int, int]:
    if "name" in parts:
        return int(parts["day"]), _MONTHS.index(parts["name"].lower()) + 1
    if "month" in parts:
        return int(parts["day"]), int(parts["month"])
    one, two = int(parts["one"]), int(parts["two"])
    if order is None and one != two and max(one, two) <= 12:
        raise ValueError("may start with the day or the month. Write it as in 2024-03-31")
    is_month_first = order == "month_first" or (order is None and two > 12)
    return (two, one) if is_month_first else (one, two)
