"""Formatting lists and numbers for people.

People may type a number back in, so none is rounded to the wrong side of a cutoff.
"""

from collections.abc import Callable, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal

from graftwood.trees.kernels.constants import TIE


def listed(items: Sequence[object], most: int = 8) -> str:
    """List the first few items, and say how many more there are."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more


MOST_PLACES = 15
DIGITS = 4


def shortest(value: float, will_do: Callable[[float], bool]) -> float:
    """Round `value` to the fewest decimal places that `will_do` accepts, or else leave it."""
    for places in range(MOST_PLACES + 1):
        scaled = Decimal(repr(float(value))).scaleb(places)
        sides = (scaled.to_integral_value(way) for way in (ROUND_FLOOR, ROUND_CEILING))
        for side in sorted(sides, key=lambda side: abs(side - scaled)):
            if will_do(candidate := float(side.scaleb(-places))):
                return candidate
    return value


def in_full(value: float, power: int = 0) -> str:
    """Every digit of a number, with no exponent, after multiplying it by ten to a `power`."""
    return f"{Decimal(repr(float(value))).scaleb(power).normalize():f}"


def amount(value: float, digits: int = DIGITS) -> str:
    """A number to so many significant digits, as people write it: 181,200 or 0.0213."""
    text = f"{value + 0.0:.{digits}g}"
    if not 1e-9 <= abs(value) < 1e15:  # also 0
        return text
    return f"{Decimal(text).normalize():,f}"


def whole_percent(share: float) -> str:
    return f"{in_full(share, 2)}%"


def percent_beside(probability: float, cutoff: float, places: int) -> str:
    """A percentage to so many places, or to more if it would seem to cross the cutoff."""
    reaches = probability >= cutoff - TIE
    rounded = (round(probability, more) for more in range(places + 2, MOST_PLACES))
    return whole_percent(next((x for x in rounded if (x >= cutoff) == reaches), cutoff))


def shown(value: object, most: int = 60) -> str:
    """A user's name or cell, quoted and cut short."""
    text = repr(value)
    return text if len(text) <= most else text[:most] + "…"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
