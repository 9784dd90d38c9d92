"""Trying a column as numbers, dates or times, and handling strays: cells that do not parse."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from graftwood.errors import InputError
from graftwood.ingest.options import ColumnType, ReadOptions
from graftwood.ingest.types.convert import Place
from graftwood.ingest.types.rules import Rule
from graftwood.trees.reading.record import PLAIN, Reading
from graftwood.trees.wording import counted, shown

STRAY_SHARE = 0.8
"""If this share of a column's cells parse, the rest are strays and not a sign of text."""
_FEW_VALUES = 8
_SAMPLE_CELLS = 1000
_MOST_LISTED, _MOST_COLUMNS = 20, 20
_ADVICE = (
    "Set `unreadable` to missing to read them all as missing. Or correct them, list them in "
    "`missing`, or set the column to categorical or ignored in `types`."
)


@dataclass(eq=False)
class TypedColumn:
    """A column whose type has been chosen, with its converted cells.

    notes: repairs and doubts, to be shown as warnings.
    decimal, date_order: set if some cell needed them.
    reading: how to parse new cells of this column, as at prediction.
    tokens: the words, such as NA, that were read as missing although the user did not list them.
    ordered, repeated_id: see `Column`.
    """

    type: ColumnType
    cells: pl.Series
    notes: list[str] = field(default_factory=list)
    decimal: str | None = None
    date_order: str | None = None
    reading: Reading = PLAIN
    tokens: Sequence[str] = ()
    ordered: bool = False
    repeated_id: bool = False


class Attempt(NamedTuple):
    """The result of trying to parse a column as one type.

    rule: raises, for a stray, the error that says why it does not parse.
    is_sure: whether the type holds despite strays. If not, a stray makes the column text.
    read: marks the cells that parsed, if they are not simply those with a value.
    """

    typed: TypedColumn
    rule: Rule
    is_sure: bool
    read: pl.Series | None = None


class StraysError(InputError):
    """A column has cells that do not fit its type."""

    @staticmethod
    def together(faults: Sequence["StraysError"]) -> InputError:
        """One error for all the columns, so that the user can correct them all in one go."""
        details = [fault.detail for fault in faults[:_MOST_COLUMNS]]
        if rest := len(faults) - len(details):
            details.append(f"So it goes in {counted(rest, 'more column')}.")
        return InputError("invalid_cell", " ".join([*details, _ADVICE]))


def settle_strays(
    attempt: Attempt, known: pl.Series, options: ReadOptions, place: Place, notes: list[str]
) -> TypedColumn | None:
    """Decide what an attempt's strays mean, and return the typed column or None for text.

    If the type is sure, strays raise StraysError, unless `options` says to read them as missing.
    """
    typed = attempt.typed
    read = typed.cells.is_not_null() if attempt.read is None else attempt.read
    strays = (known.is_not_null() & ~read).arg_true()
    if strays.is_empty():
        return typed
    first, fault = known[strays[0]], _fault(attempt.rule, known[strays[0]])
    if not attempt.is_sure:
        where = f"{shown(first)} in {place.row(strays[0]).lower()}"
        notes.append(f"{where} {fault.partition(',')[0]}, so the column is read as text")
        return None
    listed = _listed(known.gather(strays))
    if options.unreadable == "missing":
        typed.notes.append(f"{counted(len(strays), 'unreadable cell')} read as missing: {listed}")
        typed.reading = typed.reading._replace(unreadable="missing")
        return typed
    detail = place.bad_cell(strays[0], first, fault).detail
    raise StraysError("invalid_cell", f"{detail} Its unreadable cells, with counts: {listed}.")


def has_many_values(cells: pl.Series) -> bool:
    """Whether there are too many values for categories such as 2, 3, 4, "5more"."""
    return cells.n_unique() > _FEW_VALUES


def any_of(forms: Sequence[re.Pattern[str]]) -> str:
    """One pattern for Polars that matches what any of these do."""
    return "|".join(re.sub(r"\?P<\w+>", "?:", form.pattern) for form in forms)


def count_like(text: pl.Series, pattern: str) -> int:
    return int(text.str.contains(f"(?i)^(?:{pattern})$").sum())


def may_hold(text: pl.Series, *patterns: str) -> bool:
    """Whether a sample of the cells has a match. This spares most columns a full search."""
    known = text.drop_nulls()
    sample = known.gather_every(len(known) // _SAMPLE_CELLS + 1)
    return count_like(sample, "|".join(patterns)) > 0


def _fault(rule: Rule, text: str) -> str:
    try:
        rule(text)
    except ValueError as fault:
        return str(fault)
    return "cannot be read"


def _listed(strays: pl.Series) -> str:
    counts = strays.value_counts().sort(["count", strays.name], descending=[True, False])
    listed = ", ".join(f"{shown(text)} ({n:,})" for text, n in counts.head(_MOST_LISTED).rows())
    rest = counts.height - _MOST_LISTED
    return f"{listed} and {counted(rest, 'other')}" if rest > 0 else listed
