"""Columns that only name their rows, which a tree could do nothing with but learn by heart."""

import re

import polars as pl

from graftwood.ingest.types.attempt import Typed

FEWEST_ROWS = 10
"""In fewer rows, any column may be all distinct."""
_NEARLY_ALL, _MOST = 0.9, 0.75
_BY_NAME = "by its name and its distinct values it is an identifier, so it is ignored"
_MANY_VALUES, _FEWEST_ROWS_A_VALUE = 20, 2
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|#")
_LAST_WORDS = frozenset(("id", "index", "row", "number", "num", "no", "nr", "key", "code", "#"))
_RUN_TOGETHER = re.compile(
    r"(?:account|acct|case|client|cust|customer|emp|employee|loan|member|order|patient|record|row"
    r"|student|user)(?:id|no|num|number)"
)
"""As in CUSTID. The ending alone is no sign: it would take `unpaid` and `casino` too."""
_ROW_LABELS = re.compile(r"(?i)|row[ ._]?names?|unnamed: 0|\.\.\.1|_n_|obs")
"""What R, pandas and SAS call the labels of their rows, if they call them anything."""
_SAMPLE_ROWS = 100


def ignored(text: pl.Series, why: str, notes: list[str]) -> Typed:
    return Typed("ignored", text, [*notes, f"{why}. To use it, set its type in `types`"])


def text_identifier(distinct: int, known: int, name: str) -> str | None:
    """Why a column of text is left out, if it is."""
    if known >= FEWEST_ROWS and distinct >= _NEARLY_ALL * known:
        return "nearly every value differs, so it is ignored as an identifier"
    if _is_named_identifier(distinct, known, name):
        return _BY_NAME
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
    known = numbers.drop_nulls()
    if not (_is_whole(known.head(_SAMPLE_ROWS)) and _is_whole(known)):
        return None
    if len(known) >= _NEARLY_ALL * len(numbers) and _counts_rows(known):
        return "it numbers the rows, so it is ignored as an identifier"
    if _share_needed(name) and _is_named_identifier(known.n_unique(), len(known), name):
        return _BY_NAME
    return None


def _is_named_identifier(distinct: int, known: int, name: str) -> bool:
    share = _share_needed(name)
    return share is not None and known >= FEWEST_ROWS and distinct > share * known


def _share_needed(name: str) -> float | None:
    """The share of distinct values past which a column of this name is an identifier.

    An id may repeat, as a customer does. A code or a number may also be a kind or a count.
    """
    words = [word.lower() for word in _WORD.findall(name)] or [""]
    if "id" in (words[0], words[-1]) or _RUN_TOGETHER.fullmatch("".join(words[-2:])):
        return 1 / _FEWEST_ROWS_A_VALUE
    is_likely = words[-1] in _LAST_WORDS or _RUN_TOGETHER.fullmatch(words[-1])
    return _NEARLY_ALL if is_likely or _ROW_LABELS.fullmatch(name) else None


def _is_whole(numbers: pl.Series) -> bool:
    return (numbers == numbers.floor()).all()


def _counts_rows(numbers: pl.Series) -> bool:
    """Whether the numbers count up from 0 or 1, but for a few rows that were taken out."""
    is_dense = numbers[0] in (0, 1) and len(numbers) >= _MOST * numbers[-1]
    return is_dense and (numbers.diff().drop_nulls() > 0).all()
