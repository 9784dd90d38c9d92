"""One column's type and cells, where its file declares nothing."""

from dataclasses import dataclass

import polars as pl

from graftwood.ingest.options import ColumnType, ReadOptions, names_a_code
from graftwood.ingest.types.attempt import Typed, settle_strays
from graftwood.ingest.types.categories import are_codes, categories
from graftwood.ingest.types.convert import (
    Place,
    as_text,
)
from graftwood.ingest.types.dates import may_be_serials, try_dates
from graftwood.ingest.types.identifiers import ignored, number_identifier, text_identifier
from graftwood.ingest.types.numbers import NumberReader, two_spellings
from graftwood.ingest.types.times import try_times
from graftwood.ingest.wording import counted, shown
from graftwood.trees.reading.record import (
    MISSING_NUMBER,
    MISSING_TEXT,
    MISSING_WORDS,
    PLAIN,
    SPACES,
)

_FIGURE = "[0-9]"
_DOUBTFUL = MISSING_NUMBER | {"none"}


@dataclass(frozen=True)
class Guesser:
    """Gives one column its type. `mark` is the decimal mark of the file's other columns.

    `may_ignore` is false where a column beside the target is all that there is to learn from.
    `are_fractions` and `day_offset` are what a workbook says of the column, as in `Grid`.
    `name` is the column's own, which is empty for row labels that have none.
    """

    options: ReadOptions
    mark: str | None
    place: Place
    may_ignore: bool
    name: str
    are_fractions: bool
    day_offset: int

    def read(self, cells: pl.Series, asked: ColumnType | None) -> Typed:
        typed = self._by_cells(cells, asked)
        if typed.type != "numeric" or asked:
            return typed
        if why := self._why_identifier(typed.cells):
            return ignored(as_text(typed.cells), why, typed.notes)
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

    def _why_identifier(self, numbers: pl.Series) -> str | None:
        return number_identifier(numbers, self.name) if self.may_ignore else None

    def _by_cells(self, cells: pl.Series, asked: ColumnType | None) -> Typed:
        own: ColumnType = "numeric" if cells.dtype == pl.Float64 else "date"
        is_typed = cells.dtype in (pl.Float64, pl.Datetime)
        if is_typed and (asked == own or (not asked and cells.count())):
            return Typed(own, cells)
        text = as_text(cells)
        if (
            asked in (None, "numeric")
            and (plain := self._numbers.plain(text, bool(asked))) is not None
        ):
            return Typed("numeric", plain)
        distinct = text.unique().drop_nulls()
        if not self.tidy(distinct).equals(distinct):
            text, distinct = self.tidy(text), self.tidy(distinct).unique().drop_nulls()
        if asked == "ignored":
            return Typed(asked, text)
        if distinct.is_empty() and not asked:
            return Typed("ignored", text, ["it is empty, and is ignored"])
        notes: list[str] = []
        if asked != "categorical" and (ordered := self._ordered(text, distinct, asked, notes)):
            return ordered
        if (
            not asked
            and self.may_ignore
            and (why := text_identifier(len(distinct), text.count(), self.name))
        ):
            return ignored(text, why, notes)
        return self.categorical(text, notes)

    def categorical(self, text: pl.Series, notes: list[str]) -> Typed:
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
        return Typed("categorical", cells, [*notes, merged] if merged else notes, reading=reading)

    def tidy(self, text: pl.Series) -> pl.Series:
        text = text.str.strip_chars(SPACES)
        tokens = [*MISSING_TEXT, *self.options.tokens]
        return text.set(text.is_in(tokens).fill_null(False), None)

    def _ordered(
        self, text: pl.Series, distinct: pl.Series, asked: ColumnType | None, notes: list[str]
    ) -> Typed | None:
        """The column as numbers, dates, times or durations, if it is asked to be or mostly is."""
        if not asked and not distinct.str.contains(_FIGURE).any():
            return None
        lower = distinct.str.to_lowercase()
        tokens = distinct.filter(lower.is_in(MISSING_NUMBER | MISSING_WORDS)).sort()
        known = text.set(text.is_in(tokens.to_list()).fill_null(False), None)
        attempt = (
            try_dates(known, asked, self.options.date_order, self.place, self.day_offset)
            or try_times(known, asked)
            or self._numbers.attempt(known, asked is not None, notes)
        )
        has_numbers = attempt and attempt.typed.type == "numeric" and not asked
        if attempt and has_numbers and (why := self._why_identifier(attempt.typed.cells)):
            return ignored(text, why, notes)  # whatever words it has among its numbers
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
