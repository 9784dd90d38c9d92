"""ISO 8601 for the Python export: before 3.11, Python reads little but what it writes itself."""

from __future__ import annotations

import re
from datetime import date, timedelta

_ISO_DAY = r"(\d{4})(?:-?(\d\d)-?(\d\d)|-?W(\d\d)(?:-?(\d))?)"
_ISO_CLOCK = r"([01]\d|2[0-3])(?::?([0-5]\d)(?::?([0-5]\d))?)?(?:[.,](\d+))?"
_ISO = re.compile(rf"{_ISO_DAY}(?:\D{_ISO_CLOCK} ?(?:Z|([+-]){_ISO_CLOCK})?)?", re.ASCII)


def parse_iso(text: str) -> float:
    """Milliseconds since 1970 in UTC, or a ValueError. A time with no zone is in UTC."""
    match = _ISO.fullmatch(text)
    if match is None:
        raise ValueError("is not in ISO 8601")
    year, month, day, week, weekday = match.groups()[:5]
    if week:
        start = date.fromisocalendar(int(year), int(week), int(weekday or 1))
    else:
        start = date(int(year), int(month), int(day))
    clock, sign, zone = match.groups()[5:9], match[10], match.groups()[10:]
    offset = -_iso_span(*zone) if sign == "-" else _iso_span(*zone)
    since = start - date(1970, 1, 1) + _iso_span(*clock) - offset
    return float(since // timedelta(milliseconds=1))


def _iso_span(hour: str, minute: str, second: str, fraction: str) -> timedelta:
    seconds = 3600 * int(hour or 0) + 60 * int(minute or 0) + int(second or 0)
    return timedelta(seconds=seconds, microseconds=int((fraction or "").ljust(6, "0")[:6]))
