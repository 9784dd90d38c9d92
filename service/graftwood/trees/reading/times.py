"""Times of day and durations as people write them. Both are read as milliseconds."""

from __future__ import annotations

import math
import re

from graftwood.trees.reading.record import PLAIN, SPACES, Reading

SECOND, MINUTE, HOUR, DAY = 1000, 60_000, 3_600_000, 86_400_000
_SECONDS = r"(?P<seconds>[0-5]\d(?:\.\d+)?)"
TIME_OF_DAY = re.compile(
    rf"(?P<hours>\d\d?)(?::(?P<minutes>[0-5]\d)(?::{_SECONDS})?)? ?(?:(?P<half>[ap])\.?m\.?)?",
    re.IGNORECASE | re.ASCII,
)
_AMOUNT = r"\d{1,9}(?:\.\d+)?"
DURATION_FORMS = [
    re.compile(rf"(?P<minus>-)?{form}", re.IGNORECASE | re.ASCII)
    for form in (
        rf"(?:(?P<days>\d{{1,9}}) ?d(?:ays?)?,? )?"
        rf"(?P<hours>\d{{1,9}}):(?P<minutes>[0-5]\d):{_SECONDS}",
        rf"(?P<minutes>\d{{1,9}}):{_SECONDS}",
        rf"P(?:(?P<days>{_AMOUNT})D)?"
        rf"(?:T(?:(?P<hours>{_AMOUNT})H)?(?:(?P<minutes>{_AMOUNT})M)?(?:(?P<seconds>{_AMOUNT})S)?)?",
        rf"(?:(?P<days>{_AMOUNT}) ?d(?:ays?)?,? ?)?(?:(?P<hours>{_AMOUNT}) ?h(?:rs?|ours?)?,? ?)?"
        rf"(?:(?P<minutes>{_AMOUNT}) ?m(?:ins?|inutes?)?,? ?)?"
        rf"(?:(?P<seconds>{_AMOUNT}) ?s(?:ecs?|econds?)?)?",
    )
]
_LENGTHS = {"days": DAY, "hours": HOUR, "minutes": MINUTE, "seconds": SECOND}


def format_duration(milliseconds: float) -> str:
    """Such as 36:00:00, with a fraction only if it has one."""
    seconds, fraction = divmod(abs(round(milliseconds)), SECOND)
    text = f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return ("-" if milliseconds < 0 else "") + text + (f".{fraction:03}" if fraction else "")


def format_time(milliseconds: float) -> str:
    """Such as 09:30:00."""
    return ("0" if milliseconds < 10 * HOUR else "") + format_duration(milliseconds)


def parse_time(text: str) -> float | None:
    match = TIME_OF_DAY.fullmatch(text)
    if match is None or not (match["minutes"] or match["half"]):
        return None
    total = _total(match)
    if match["half"] and int(match["hours"]) <= 12:
        return total % (12 * HOUR) + (12 * HOUR if match["half"] in "pP" else 0)
    return total if total <= DAY and match["half"] not in ("a", "A") else None


def parse_duration(text: str) -> float | None:
    """Two parts, as in 58:12, are minutes and seconds."""
    for form in DURATION_FORMS:
        match = form.fullmatch(text)
        if match and any(match.groupdict().get(name) for name in _LENGTHS):
            return -_total(match) if match["minus"] else _total(match)
    return None


def _total(match: re.Match[str]) -> float:
    parts = match.groupdict()
    return float(round(sum(float(parts.get(name) or 0) * ms for name, ms in _LENGTHS.items())))


class TimeRule:
    """Reads a time of day, as milliseconds since midnight."""

    parse = staticmethod(parse_time)
    fault = "is not a time of day, such as 14:30 or 2:30 PM"

    def __init__(self, reading: Reading = PLAIN) -> None:
        self.reading = reading

    def __call__(self, value: object) -> float:
        if not isinstance(value, str):
            return self.reading.not_text(value, self.fault)
        text = value.strip(SPACES)
        if self.reading.is_missing(text):
            return math.nan
        cell = self.parse(text)
        return self.reading.unreadable_text(self.fault) if cell is None else cell


class DurationRule(TimeRule):
    """Reads a length of time, as milliseconds."""

    parse = staticmethod(parse_duration)
    fault = "is not a duration, such as 36:00:00 or 1h 30m"
