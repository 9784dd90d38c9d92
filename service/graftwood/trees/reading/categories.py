"""Matching a value to one of a category's."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Hashable, Mapping, Sequence

from graftwood.trees.reading.numbers import PLAIN_NUMBER
from graftwood.trees.reading.record import MISSING_TEXT, PLAIN, SPACES, Reading
from graftwood.trees.table import UNSEEN

CODE = r"^0[0-9]+$"
EXACT_INTEGERS = 2**53
"""Past this, different whole numbers round to one float."""
_INTEGER = re.compile(r"(0|-?[1-9][0-9]*)(\.0)?")  # pandas writes 1.0 in a column that has gaps
BOOLEANS = (
    ("true", "false"), ("t", "f"), ("yes", "no"), ("y", "n"), (1.0, 0.0), ("on", "off"),
    (".true.", ".false."), ("wahr", "falsch"), ("ja", "nein"), ("j", "n"), ("vrai", "faux"),
    ("oui", "non"), ("verdadero", "falso"), ("verdadeiro", "falso"), ("vero", "falso"),
    ("sí", "no"), ("sì", "no"), ("si", "no"), ("sim", "não"), ("waar", "onwaar"), ("ja", "nee"),
    ("ja", "nej"), ("ja", "nei"), ("tak", "nie"), ("ano", "ne"), ("да", "нет"), ("是", "否"),
)  # fmt: skip
"""The usual pairs for true and false, as `likeness` gives them."""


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


def typed_classes(
    classes: Sequence[str], any_number: bool = False
) -> Mapping[str, str | float | bool]:
    """Each class in the type that all of them share. No two may become one, as 1 and 1.0 would.

    Without `any_number`, only plain integers count as numbers, so that 1.10 keeps its spelling.
    """
    values = {name: likeness(name) for name in classes}
    if len(set(values.values())) == len(classes):
        if set(values.values()) <= {"true", "false"}:
            return {name: value == "true" for name, value in values.items()}
        numbers = {name: value for name, value in values.items() if isinstance(value, float)}
        if len(numbers) == len(classes) and (any_number or all(map(_INTEGER.fullmatch, classes))):
            return {name: int(x) if x.is_integer() else x for name, x in numbers.items()}
    return {name: name for name in classes}


class CategoryRule:
    """Finds a value's index: by its exact spelling, or else by the only value that is like it.

    `alike` has the cell for each `likeness`. In the style `codes`, 410.10 is not like 410.1.
    """

    def __init__(self, values: Sequence[str], reading: Reading = PLAIN) -> None:
        self.exact = {value: float(index) for index, value in enumerate(values)}
        self.exact.update(dict.fromkeys(reading.missing, math.nan))
        self.alike: dict[Hashable, float] = {}
        for value in values:
            key = likeness(value)
            if "codes" not in reading.styles or not isinstance(key, float):
                self.alike[key] = UNSEEN if key in self.alike else self.exact[value]
        self.alike = {**_other_booleans(self.alike), **self.alike}
        for key in map(likeness, reading.missing):
            if isinstance(key, float):  # -999.0 is the token -999
                self.alike.setdefault(key, math.nan)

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
        return math.nan if text in MISSING_TEXT else self.alike.get(likeness(text), UNSEEN)


def _other_booleans(alike: dict[Hashable, float]) -> dict[Hashable, float]:
    """The cells for other ways to say true and false, if a category's values say them.

    Half a pair is no sign beside other values: the F of M and F is not false. And where a pair
    has company, as in yes, no and maybe, only true and false themselves are sure to mean it.
    """
    alone = [pair for pair in BOOLEANS if alike.keys() <= set(pair)]
    among = [pair for pair in BOOLEANS if alike.keys() >= set(pair)]
    if not alone and len(among) != 1:
        return {}
    own = (alone or among)[0]
    return {
        word: alike[value]
        for pair in (BOOLEANS if alone else BOOLEANS[:1])
        for word, value in ((pair[0], own[0]), (pair[1], own[1]))
        if value in alike
    }
