"""What one cell means. Files and JSON rows both follow these rules."""

import math
import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Sequence

from graftwood.errors import InputError
from graftwood.ingest.wording import shown
from graftwood.trees.dates import parse_date
from graftwood.trees.table import UNSEEN, Feature

SPACES = " \t\r\n\xa0"
MISSING_TEXT = ("", "?")
# Only among numbers and dates: as text, NA may be Namibia.
MISSING_NUMBER = frozenset((*MISSING_TEXT, "na", "n/a", "#n/a", "nan", "null", "-", "#div/0!"))
CODE = r"^0[0-9]+$"

_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_CODE = re.compile(CODE)
_EXACT_INTEGERS = 2**53

Rule = Callable[[object], float]
"""Gives a cell, NaN if it is missing, or raises a ValueError that says what the value is not."""


def bad_cell(place: str, column: str, value: object, reason: object) -> InputError:
    return InputError("invalid_cell", f"{place}, column {shown(column)}: {shown(value)} {reason}.")


def to_number(value: object) -> float:
    if value is None:
        return math.nan
    if isinstance(value, str):
        value = value.strip(SPACES)
        if not _NUMBER.fullmatch(value):
            if value.lower() in MISSING_NUMBER:
                return math.nan
            raise ValueError("is not a number")
    elif isinstance(value, bool) or not isinstance(value, int | float):
        raise ValueError("is not a number")
    try:
        number = float(value)
    except OverflowError:
        number = math.inf
    if math.isinf(number):
        raise ValueError("is not a finite number")
    return number


def to_date(value: object) -> float:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return math.nan
    if isinstance(value, str):
        text = value.strip(SPACES)
        if text.lower() in MISSING_NUMBER:
            return math.nan
        try:
            return parse_date(text)
        except (ValueError, OverflowError):
            pass
    raise ValueError("is not an ISO 8601 date such as 2024-03-31")


def format_number(number: float) -> str:
    """The one spelling of a number that serves as a class or a category."""
    whole = number.is_integer() and abs(number) <= _EXACT_INTEGERS
    return str(int(number)) if whole else repr(number)


def in_order(values: Iterable[str]) -> tuple[str, ...]:
    """Undeclared values: by size if all are numbers, else by code point."""
    ordered = sorted(values)
    if all(map(_NUMBER.fullmatch, ordered)):
        ordered.sort(key=float)
    return tuple(ordered)


def likeness(text: str) -> Hashable:
    """Equal for spellings of one value: `3` and `3.0`, `true` and `TRUE`; not `7` and `007`."""
    text = text.strip(SPACES)
    if _NUMBER.fullmatch(text) and not _CODE.match(text):
        number = float(text)
        # Past this, different identifiers round to one float.
        if abs(number) < _EXACT_INTEGERS:
            return number
    return (text if text.isascii() else unicodedata.normalize("NFKC", text)).casefold()


class Categories:
    """Finds a value's index: by its exact spelling, or else by the only value that is like it."""

    def __init__(self, values: Sequence[str]) -> None:
        self.exact = {value: float(index) for index, value in enumerate(values)}
        self._alike: dict[Hashable, float] = {}
        for value, index in self.exact.items():
            key = likeness(value)
            self._alike[key] = UNSEEN if key in self._alike else index

    def __call__(self, value: object) -> float:
        if value is None:
            return math.nan
        if isinstance(value, float):
            if math.isnan(value):
                return math.nan
            value = format_number(float(value))
        elif isinstance(value, int):
            value = str(value).lower()
        elif not isinstance(value, str):
            raise ValueError("is not text, a number or a boolean")
        # A declared value comes first, for ARFF may declare '?'.
        text = value if value in self.exact else value.strip(SPACES)
        if text in self.exact:
            return self.exact[text]
        return math.nan if text in MISSING_TEXT else self._alike.get(likeness(text), UNSEEN)


def rule_for(feature: Feature) -> Rule:
    if feature.type == "categorical":
        return Categories(feature.values)
    return to_date if feature.type == "date" else to_number
