"""Guessing a column's type from its cells, for files that declare no types.

This includes merging the spellings of a category, and ignoring identifiers, which a tree could only
memorise.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, replace

import polars as pl

from graftwood.ingest.grid import names_a_code
from graftwood.ingest.options import ColumnType, ReadOptions
from graftwood.ingest.types.attempt import TypedColumn, settle_strays
from graftwood.ingest.types.convert import Place, as_text, blanked
from graftwood.ingest.types.dates import may_be_serials, try_dates, try_times
from graftwood.ingest.types.identifiers import (
    SAMPLE_ROWS,
    is_repeated_id,
    may_be_id,
    number_identifier,
    text_identifier,
)
from graftwood.ingest.types.numbers import NumberReader, two_spellings
from graftwood.ingest.types.rules import in_order
from graftwood.trees.reading.categories import likeness
from graftwood.trees.reading.numbers import plain_number
from graftwood.trees.reading.record import (
    MISSING_NUMBER,
    MISSING_TEXT,
    MISSING_WORDS,
    PLAIN,
    SPACES,
)
from graftwood.trees.wording import counted, shown

# Categories.

_LETTERED_CODE = re.compile(r"[A-Za-z]{1,3}-?[0-9][0-9.]*")


def are_codes(values: list[str]) -> bool:
    """Whether number-like values are codes, whose trailing zeros matter.

    The signs are 3.10 beside 3.1, or 410.10 beside V58.6.
    """
    numbers = {value: number for value in values if (number := plain_number(value)) is not None}
    fractions = [number for number in numbers.values() if not number.is_integer()]
    if len(set(fractions)) < len(fractions):
        return True
    # Beside a code with a point, even 250.0 is not 250.
    lettered = any("." in value and _LETTERED_CODE.fullmatch(value) for value in values)
    return bool(numbers) and (
        lettered or (bool(fractions) and any(map(_LETTERED_CODE.fullmatch, values)))
    )


def categories(text: pl.Series, merge: bool) -> tuple[pl.Series, str | None]:
    """The text as an Enum, and a note of any spellings that were merged into the commonest."""
    values, note = text.drop_nulls().unique().to_list(), None
    alike = defaultdict(list)
    has_codes = merge and are_codes(values)
    for value in values if merge else ():
        key = likeness(value)
        alike[value if has_codes and isinstance(key, float) else key].append(value)
    if len(alike) < len(values) and merge:
        counts = dict(text.drop_nulls().value_counts().iter_rows())
        chosen = {
            value: min(group, key=lambda spelling: (-counts[spelling], spelling))
            for group in alike.values()
            for value in group
        }
        others = sorted(value for value in values if chosen[value] != value)
        text, values = text.replace(chosen), list(set(chosen.values()))
        note = (
            f"merged {counted(len(others), 'spelling')}, such as {shown(others[0])} into "
            f"{shown(chosen[others[0]])}. Set `keep_spellings` to keep them apart"
        )
    return text.cast(pl.Enum(in_order(values))), note


# Choosing the type.

_FIGURE = "[0-9]"
_DOUBTFUL = MISSING_NUMBER | {"none"}


def _ignored(text: pl.Series, why: str, notes: list[str]) -> TypedColumn:
    return TypedColumn("ignored", text, [*notes, f"{why}. To use it, set its type in `types`"])


@dataclass(frozen=True)
class Guesser:
    """Chooses one column's type and converts its cells.

    mark: the decimal mark of the file's other columns.
    may_ignore: false if this may be the only feature, which must be kept even if all distinct.
    name: the column's name, or "" for row labels that have none.
    are_fractions, day_offset: what a workbook says of the column; see `Grid`.
    """

    options: ReadOptions
    mark: str | None
    place: Place
    may_ignore: bool
    name: str
    are_fractions: bool
    day_offset: int

    def read(self, cells: pl.Series, asked: ColumnType | None) -> TypedColumn:
        if (
            asked in (None, "ignored")
            and self.may_ignore
            and (ids := self._repeated_ids(cells, asked))
        ):
            return ids
        typed = self._by_cells(cells, asked)
        if typed.type != "numeric" or asked:
            return typed
        if why := self._why_identifier(typed.cells):
            return _ignored(as_text(typed.cells), why, typed.notes)
        if cells.dtype == pl.String and (twins := two_spellings(cells)):
            both = " and ".join(map(shown, twins))
            if names_a_code(self.name):
                note = f"it holds codes such as {both}, and is read as text"
                return self.categorical(self.tidy(cells), [note])
            note = f"{both} are one number. If they are codes, set it to categorical in `types`"
            typed.notes.append(note)
        if may_be_serials(typed.cells, self.name):
            note = "its numbers may be a spreadsheet's dates. If so, set it to date in `types`"
            typed.notes.append(note)
        return typed

    def _repeated_ids(self, cells: pl.Series, asked: ColumnType | None) -> TypedColumn | None:
        if cells.dtype not in (pl.String, pl.Float64):
            return None
        sample = self.tidy(as_text(cells.head(SAMPLE_ROWS))).drop_nulls().unique().to_list()
        if not may_be_id(self.name, sample):
            return None
        text = self.tidy(as_text(cells))
        if not is_repeated_id(
            self.name, sample, distinct := text.drop_nulls().n_unique(), text.count()
        ):
            return None
        why = (
            f"it has {distinct:,} values in {text.count():,} rows, and is ignored as an identifier"
        )
        typed = TypedColumn("ignored", text) if asked else _ignored(text, why, [])
        return replace(typed, repeated_id=True)

    def _why_identifier(self, numbers: pl.Series) -> str | None:
        return number_identifier(numbers, self.name) if self.may_ignore else None

    def _by_cells(self, cells: pl.Series, asked: ColumnType | None) -> TypedColumn:
        own: ColumnType = "numeric" if cells.dtype == pl.Float64 else "date"
        is_typed = cells.dtype in (pl.Float64, pl.Datetime)
        if is_typed and (asked == own or (not asked and cells.count())):
            return TypedColumn(own, cells)
        text = as_text(cells)
        if (
            asked in (None, "numeric")
            and (plain := self._numbers.plain(text, bool(asked))) is not None
        ):
            return TypedColumn("numeric", plain)
        distinct = text.unique().drop_nulls()
        if not self.tidy(distinct).equals(distinct):
            text, distinct = self.tidy(text), self.tidy(distinct).unique().drop_nulls()
        if asked == "ignored":
            return TypedColumn(asked, text)
        if distinct.is_empty() and not asked:
            return TypedColumn("ignored", text, ["it is empty, and is ignored"])
        notes: list[str] = []
        if asked != "categorical" and (ordered := self._ordered(text, distinct, asked, notes)):
            return ordered
        if (
            not asked
            and self.may_ignore
            and (why := text_identifier(len(distinct), text.count(), self.name))
        ):
            return _ignored(text, why, notes)
        return self.categorical(text, notes)

    def categorical(self, text: pl.Series, notes: list[str]) -> TypedColumn:
        cells, merged = categories(text, merge=not self.options.keep_spellings)
        assert isinstance(cells.dtype, pl.Enum)
        values = cells.dtype.categories
        for value in values.filter(values.str.to_lowercase().is_in(_DOUBTFUL)).head(1):
            notes.append(
                f"{shown(value)} is kept as a value, since in text only a blank and ? are "
                "missing. If it is not a value, list it in `missing`"
            )
        for value in values.filter((values + ".").is_in(values.implode())).head(1):
            notes.append(f"{shown(value)} and {shown(value + '.')} are kept as different values")
        reading = PLAIN.with_styles("codes") if are_codes(values.to_list()) else PLAIN
        return TypedColumn(
            "categorical", cells, [*notes, merged] if merged else notes, reading=reading
        )

    def tidy(self, text: pl.Series) -> pl.Series:
        return blanked(text.str.strip_chars(SPACES), [*MISSING_TEXT, *self.options.tokens])

    def _ordered(
        self, text: pl.Series, distinct: pl.Series, asked: ColumnType | None, notes: list[str]
    ) -> TypedColumn | None:
        """The column as numbers, dates, times or durations, if it is asked to be or mostly is."""
        if not asked and not distinct.str.contains(_FIGURE).any():
            return None
        lower = distinct.str.to_lowercase()
        tokens = distinct.filter(lower.is_in(MISSING_NUMBER | MISSING_WORDS)).sort()
        known = blanked(text, tokens.to_list())
        attempt = (
            try_dates(known, asked, self.options.date_order, self.place, self.day_offset)
            or try_times(known, asked)
            or self._numbers.attempt(known, asked is not None, notes)
        )
        has_numbers = attempt and attempt.typed.type == "numeric" and not asked
        if attempt and has_numbers and (why := self._why_identifier(attempt.typed.cells)):
            return _ignored(text, why, notes)  # whatever words it has among its numbers
        typed = attempt and settle_strays(attempt, known, self.options, self.place, notes)
        if typed and (lost := text.count() - known.count()):
            typed.notes.append(
                f"{counted(lost, 'cell')} such as {shown(tokens[0])} read as missing"
            )
            typed.tokens = tokens.to_list()
            if lower.is_in(MISSING_WORDS).any():
                typed.reading = typed.reading.with_styles("missing_words")
        return typed

    @property
    def _numbers(self) -> NumberReader:
        return NumberReader(self.options, self.mark, self.place, self.are_fractions)
