"""Putting the values of an ordered category, such as a grade, in their order."""

import re
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from graftwood.errors import InputError
from graftwood.ingest.types.attempt import TypedColumn
from graftwood.ingest.types.convert import Place
from graftwood.trees.reading.categories import CategoryRule
from graftwood.trees.reading.dates import MONTHS
from graftwood.trees.table import UNSEEN
from graftwood.trees.wording import counted, listed, shown

_RATINGS = ("aaa", "aa", "a", "bbb", "bb", "b", "ccc", "cc", "c", "d", "e", "f", "g")
_SCALES = [
    [rating + sign for rating in _RATINGS for sign in ("+", "", "-")],
    ["none", "very low", "low", "medium", "moderate", "mid", "high", "very high"],
    ["none", "mild", "moderate", "severe", "critical"],
    ["very poor", "very bad", "poor", "bad", "fair", "average", "good", "very good", "excellent"],
    ["strongly disagree", "disagree", "neutral", "agree", "strongly agree"],
    ["never", "rarely", "sometimes", "often", "always"],
    ["very small", "small", "medium", "large", "very large"],
    ["xxs", "xs", "s", "m", "l", "xl", "xxl"],
    ["0", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x"],
    [name[:length] for name in MONTHS for length in (3, None)],
]
_NUMBER = re.compile(r"((?:(?<![\w\s])-|^-)?\d+(?:,\d{3})*(?:\.\d+)?)([km]\b)?")
_SIZES = {"k": 1e3, "m": 1e6}
_BELOW = re.compile(r"(?:<=?|≤|under|below|less than|up to)\s*")
_ABOVE = re.compile(r"(?:>=?|≥|over|above|more than)\s*")
_TIME_UNIT = re.compile("minute|hour|day|week|month|year")


def in_given_order(
    typed: TypedColumn, given: Sequence[str], place: Place, unreadable: str | None
) -> TypedColumn:
    """A categorical column with these values or, if there are none, with its own in order."""
    assert isinstance(typed.cells.dtype, pl.Enum)
    found, text = typed.cells.dtype.categories.to_list(), typed.cells.cast(pl.String)
    if not given:
        given = natural_order(found, place.column)
        ends = [*given[:3], "…", *given[-2:]] if len(given) > 8 else given
        typed.notes.append(
            f"its values are put in the order {', '.join(each[:30] for each in ends)}"
        )
    rule = CategoryRule(given, typed.reading)
    spellings = {value: given[int(at)] for value in found if (at := rule(value)) > UNSEEN}
    cells = text.replace(spellings).cast(pl.Enum(given), strict=False)
    if len(strays := (cells.is_null() & text.is_not_null()).arg_true()):
        if unreadable != "missing":
            raise place.bad_cell(strays[0], text[strays[0]], "is not in its order in `types`")
        lost = counted(len(strays), "cell")
        typed.notes.append(f"{lost} such as {shown(text[strays[0]])} read as missing")
    return replace(typed, cells=cells, ordered=True)


def natural_order(values: Sequence[str], column: str) -> list[str]:
    """Sort as people would: A1, A2, A10, B1; or <1, 1-5, 10+; or low, medium, high.

    Other words are refused, since the alphabet is hardly ever their order.
    """
    plain = {value: " ".join(value.lower().replace("_", " ").split()) for value in values}
    # What all begin with, such as "grade ", says nothing of their order.
    firsts = {text.partition(" ")[0] + " " for text in plain.values()}
    start = firsts.pop() if len(firsts) == 1 and re.fullmatch(r"[^\W\d]+ ", min(firsts)) else ""
    plain = {value: text.removeprefix(start) for value, text in plain.items()}
    for scale in _SCALES:
        if set(plain.values()) <= set(scale):
            return sorted(values, key=lambda value: scale.index(plain[value]))
    keys = {value: _key(text) for value, text in plain.items()}
    leads = {key[0] for key in keys.values()}
    units = {unit for text in plain.values() for unit in _TIME_UNIT.findall(text)}
    is_plain = len(units) < 2 and (len(leads) == 1 or all(len(lead) == 1 for lead in leads))
    if len(values) > 2 and not is_plain:
        raise InputError(
            "ambiguous_order",
            f"Column {shown(column)}: nothing says in which order {listed([*map(shown, values)])} "
            "go. List its values in `types`, from first to last.",
        )
    return sorted(values, key=keys.__getitem__)


def _key(text: str) -> tuple[str, list[float], int, str]:
    """The letters before a value's numbers, the numbers, and whether it is below or above them."""
    side = bool(_ABOVE.match(text)) - bool(_BELOW.match(text))
    text = _ABOVE.sub("", text, 1) if side > 0 else _BELOW.sub("", text, 1) if side else text
    numbers = [
        float(figure.replace(",", "")) * _SIZES.get(size, 1)
        for figure, size in _NUMBER.findall(re.sub("[$€£]", "", text))
    ]
    return re.sub(r"\d.*|\W", "", text), numbers, side, text
