"""Matching a value to one of a category's."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Hashable, Sequence

from graftwood.trees.reading.numbers import PLAIN_NUMBER
from graftwood.trees.reading.record import MISSING_TEXT, PLAIN, SPACES, Reading
from graftwood.trees.table import UNSEEN

CODE = r"^0[0-9]+$"
EXACT_INTEGERS = 2**53
"""Past this, different whole numbers round to one float."""


def format_number(number: float) -> str:
    """The one spelling of a number that serves as a class or a category."""
    whole = number.is_integer() and abs(number) <= EXACT_INTEGERS
    return str(int(number)) if whole else repr(number)


def likeness(text: str) -> Hashable:
    """A key that spellings of one value share: 3 and 3.0, true and TRUE, but not 7 and 007."""
    text = text.strip(SPACES)
    if PLAIN_NUMBER.fullmatch(text) and not re.match(CODE, text):
        number = float(text)
        if abs(number) < EXACT_INTEGERS:
            return number
    return (text if text.isascii() else unicodedata.normalize("NFKC", text)).casefold()


class CategoryRule:
    """Finds a value's index: by its exact spelling, or else by the only value that is like it."""

    def __init__(self, values: Sequence[str], reading: Reading = PLAIN) -> None:
        self.exact = {value: float(index) for index, value in enumerate(values)}
        self.exact.update(dict.fromkeys(reading.missing, math.nan))
        self._alike: dict[Hashable, float] = {}
        for value in values:
            key = likeness(value)
            self._alike[key] = UNSEEN if key in self._alike else self.exact[value]
        for key in map(likeness, reading.missing):
            if isinstance(key, float):  # -999.0 is the token -999
                self._alike.setdefault(key, math.nan)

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
