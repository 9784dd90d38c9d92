"""Columns that only name their rows, which a tree could do nothing with but learn by heart."""

import re

import polars as pl

from graftwood.ingest.types.attempt import Typed

FEWEST_ROWS = 10
"""In fewer rows, any column may be all distinct."""
_NEARLY_ALL = 0.9
_MANY_VALUES, _FEWEST_ROWS_A_VALUE = 20, 2
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|#")
_LAST_WORDS = frozenset(("id", "index", "row", "number", "num", "no", "nr", "key", "code", "#"))
_RUN_TOGETHER = re.compile(
    r"(?:account|acct|case|client|cust|customer|emp|employee|loan|member|order|patient|record|row"
    r"|student|user)(?:id|no|num|number)"
)
"""As in CUSTID. The ending alone is no sign: it would take `unpaid` and `casino` too."""
_SAMPLE_ROWS = 100


def ignored(text: pl.Series, why: str, notes: list[str]) -> Typed:
    return Typed("ignored", text, [*notes, f"{why}. To use it, set its type in `types`"])


def text_identifier(distinct: int, known: int) -> str | None:
    """Why a column of text is left out, if it is."""
    if known >= FEWEST_ROWS and distinct >= _NEARLY_ALL * known:
        return "nearly every value differs, so it is ignored as an identifier"
    if distinct >= _MANY_VALUES and known < _FEWEST_ROWS_A_VALUE * distinct:
        return (
            f"it has {distinct:,} values in {known:,} rows, too rare for a tree to do more than "
            "memorise them, so it is ignored"
        )
    return None


def number_identifier(numbers: pl.Series, name: str) -> str | None:
    """Why a column of numbers is left out, if it is."""
    if numbers.count() < FEWEST_ROWS:
        return None
    if _counts_rows(numbers.head(_SAMPLE_ROWS)) and _counts_rows(numbers):
        return "it numbers the rows, so it is ignored as an identifier"
    if _names_an_identifier(name):
        known = numbers.drop_nulls()
        if (known == known.floor()).all() and known.n_unique() >= _NEARLY_ALL * len(known):
            return "by its name and its distinct values it is an identifier, so it is ignored"
    return None


def _names_an_identifier(name: str) -> bool:
    words = [word.lower() for word in _WORD.findall(name)]
    if not words:
        return False
    return words[0] == "id" or words[-1] in _LAST_WORDS or bool(_RUN_TOGETHER.fullmatch(words[-1]))


def _counts_rows(numbers: pl.Series) -> bool:
    """Whether each number is its row's, from 0 or from 1, but for a few gaps."""
    start = (numbers - pl.int_range(len(numbers), eager=True)).drop_nulls()
    return len(start) >= _NEARLY_ALL * len(numbers) and start.min() == start.max() in (0, 1)
