"""Dates as people write them. Whether the day or the month comes first is never guessed."""

from __future__ import annotations

import math
import re

from graftwood.trees.reading.iso_dates import parse_date
from graftwood.trees.reading.record import PLAIN, SPACES, Reading

DATE_ORDERS = ("day_first", "month_first", "year_first")
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?P<name>{'|'.join(MONTHS)})[a-z]{{0,6}}\.?"
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?", r"(?P<year>\d{4}|\d\d)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\.?,? )?"
_CLOCK = r"(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d(?:\.\d+)?))?"
_ZONE = r"(?: ?(?:GMT|UTC|Z))?(?: ?(?P<sign>[+-])(?P<east>[01]?\d)(?::?(?P<more>[0-5]\d))?)?"
_TIME = rf"(?:(?:[T ,]+|:| at ){_CLOCK}[ \u202f]?(?P<half>[ap]m)?{_ZONE})?"
_BETWEEN = r"(?:[/-]|\. ?)"
EITHER_ORDER = rf"(?P<one>\d\d?){_BETWEEN}(?P<two>\d\d?){_BETWEEN}{_YEAR}"
DATE_FORMS = [
    re.compile(_WEEKDAY + form + _TIME, re.IGNORECASE | re.ASCII)
    for form in (
        EITHER_ORDER,
        rf"(?P<year>\d{{4}}){_BETWEEN}(?P<month>\d\d?){_BETWEEN}(?P<day>\d\d?)\.?",
        r"(?P<year>\d{4}) ?[年년] ?(?P<month>\d\d?) ?[月월] ?(?P<day>\d\d?) ?[日일]",
        rf"(?P<day>\d\d?)(?P<name>{'|'.join(MONTHS)}){_YEAR}",
        rf"(?P<year>\d{{4}})[ /-]{_MONTH}[ /-]{_DAY}",
        rf"{_DAY}[ /-]{_MONTH},?[ /-]{_YEAR}",
        rf"{_MONTH}[ /-]{_DAY},?[ /-]{_YEAR}",
    )
]
MONTH_FORMS = [
    re.compile(form, re.IGNORECASE | re.ASCII)
    for form in (
        rf"{_MONTH},?[ /-]'?{_YEAR}",
        rf"(?P<year>\d{{4}})[ /-]{_MONTH}",
        r"(?P<year>\d{4}) ?[年년] ?(?P<month>\d\d?) ?[月월]",
        r"(?P<year>[12]\d{3})[/-](?P<month>0[1-9]|1[0-2])",
        r"(?P<month>0?[1-9]|1[0-2])/(?P<year>[12]\d{3})",
    )
]
"""The style `months`: a month stands for its first day."""
SERIAL = re.compile(r"[1-7]\d{4}(?:\.\d+)?", re.ASCII)
"""The style `serials`: a spreadsheet's count of days, from the year 1927 to 2119."""
_SERIAL_OF_1970 = 25_569
FIRST_YEAR = 1969
"""Years of two digits start here, as in POSIX, unless a reading has its own `first_year`."""
_NOT_A_DATE = "is not a date, such as 2024-03-31"


class DateRule:
    """Reads a date feature, as milliseconds since 1970 in UTC."""

    def __init__(self, reading: Reading = PLAIN) -> None:
        self.reading = reading

    def __call__(self, value: object) -> float:
        styles = self.reading.styles
        if "serials" in styles and isinstance(value, (int, float)) and SERIAL.fullmatch(str(value)):
            value = str(value).removesuffix(".0")
        if not isinstance(value, str):
            return self.reading.not_text(value, _NOT_A_DATE)
        text = value.strip(SPACES)
        if self.reading.is_missing(text):
            return math.nan
        if "serials" in styles and SERIAL.fullmatch(text):
            return 1000.0 * round((float(text) - _SERIAL_OF_1970) * 86_400)
        try:
            return parse_date(text)
        except (ValueError, OverflowError):
            forms = DATE_FORMS + MONTH_FORMS if "months" in styles else DATE_FORMS
        try:
            return _written_date(text, forms, self.reading)
        except ValueError as fault:
            return self.reading.unreadable_text(str(fault))


def _written_date(text: str, forms: list[re.Pattern[str]], reading: Reading) -> float:
    match = next(filter(None, (form.fullmatch(text) for form in forms)), None)
    if match is None:
        raise ValueError(_NOT_A_DATE)
    parts = {name: part for name, part in match.groupdict().items() if part}
    order, first_year = reading.date_order, reading.first_year or FIRST_YEAR
    if order == "year_first" and len(parts["year"]) == 4:
        order = None
    elif order == "year_first" and "one" in parts:
        parts.update(year=parts["one"].zfill(2), month=parts["two"], day=parts["year"])
    day, month = _day_and_month(parts, order)
    year, hour = int(parts["year"]), int(parts.get("hour", 0))
    if len(parts["year"]) == 2:
        year = first_year + (year - first_year) % 100
    if "half" in parts:
        hour = hour % 12 + (12 if parts["half"].lower() == "pm" else 0)
    try:
        minute = parse_date(f"{year:04}-{month:02}-{day:02}T{hour:02}:{parts.get('minute', '00')}")
    except ValueError:
        how = f", read {order.replace('_', ' ')}" if order and "one" in parts else ""
        raise ValueError(f"is not a date that exists{how}") from None
    ahead = 60_000 * (60 * int(parts.get("east", 0)) + int(parts.get("more", 0)))
    minute += ahead if parts.get("sign") == "-" else -ahead
    return minute + round(1000 * float(parts.get("second", 0)))


def _day_and_month(parts: dict[str, str], order: str | None) -> tuple[int, int]:
    if "name" in parts:
        return int(parts.get("day", 1)), MONTHS.index(parts["name"].lower()) + 1
    if "month" in parts:
        return int(parts.get("day", 1)), int(parts["month"])
    one, two = int(parts["one"]), int(parts["two"])
    if order is None and one != two and max(one, two) <= 12:
        raise ValueError("may start with the day or the month. Write it as in 2024-03-31")
    is_month_first = order == "month_first" or (order is None and two > 12)
    return (two, one) if is_month_first else (one, two)
