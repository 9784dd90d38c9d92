"""The round numbers, dates and times on either side of a threshold."""

import math
from datetime import timedelta

from graftwood.trees.reading.iso_dates import EPOCH, MILLISECOND
from graftwood.trees.reading.times import DAY, HOUR, MINUTE, SECOND

MOST_DIGITS = 5


def round_values(kind: str, value: float) -> list[float]:
    """The roundest come first and, of two that are equally round, the nearer."""
    if kind == "numeric":
        pairs = _numbers(value)
    elif kind == "date":
        pairs = [*_calendar(value), _multiples(value, DAY)]
    else:
        steps = (HOUR, 30 * MINUTE, 15 * MINUTE, 5 * MINUTE, MINUTE, SECOND)
        pairs = [_multiples(value, step) for step in steps]
    values = (each for pair in pairs for each in sorted(pair, key=lambda x: abs(x - value)))
    return [each for each in dict.fromkeys(values) if math.isfinite(each)]


def shortened(value: float, low: float, high: float) -> float:
    """The value in six digits, or as few more as keep it at least `low` and below `high`."""
    shorter = (float(f"{value:.{digits}g}") for digits in range(6, 17))
    return next((each for each in shorter if low <= each < high), value)


def _numbers(value: float) -> list[list[float]]:
    if abs(value) < 1e-290:
        return [[0.0]]
    top, pairs = math.floor(math.log10(abs(value))), [[0.0]]
    for power in range(top, top - MOST_DIGITS, -1):
        for step in (5, 1):
            below = step * math.floor(value / 10.0**power / step)
            pairs.append([float(f"{units}e{power}") for units in (below, below + step)])
    return pairs


def _multiples(value: float, step: int) -> list[float]:
    return [value - value % step, value - value % step + step]


def _calendar(value: float) -> list[list[float]]:
    """The last days of years, and of months: "up to 31 March" takes in whole months."""
    moment = EPOCH + math.floor(value / DAY) * timedelta(days=1)
    if not 1 < moment.year < 9999:
        return []
    year, month = moment.replace(month=1, day=1), moment.replace(day=1)
    following = (month + timedelta(days=31)).replace(day=1)
    firsts = [(year, year.replace(year=year.year + 1)), (month, following)]
    return [[float((first - EPOCH) // MILLISECOND - DAY) for first in pair] for pair in firsts]
