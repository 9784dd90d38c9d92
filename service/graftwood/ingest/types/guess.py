"""One column's type and cells, where its file declares nothing."""

from dataclasses import dataclass, field

import polars as pl

from graftwood.ingest.options import ColumnType, ReadOptions
from graftwood.ingest.types.categories import categories, is_identifier
from graftwood.ingest.types.convert import (
    Place,
    as_text,
    parse_numbers,
    plain_numbers,
    quick_numbers,
)
from graftwood.ingest.types.dates import looks_like_date, parse_dates
from graftwood.ingest.types.numbers import SAMPLE_ROWS, settle_mark, without_unit
from graftwood.ingest.wording import counted, shown
from graftwood.trees.reading.categories import CODE
from graftwood.trees.reading.numbers import MARKS, NumberRule
from graftwood.trees.reading.record import MISSING_NUMBER, MISSING_TEXT, PLAIN, SPACES, Reading

# Words are strays among this share of numbers, unless the numbers are as few as 2, 3, 4, "5more".
_STRAY_SHARE, _FEW_NUMBERS = 0.8, 7
_FIGURE = r"^\W*[0-9]"
_DOUBTFUL = MISSING_NUMBER | {"none"}
_ADVICE = "Correct it, list it in `missing`, or set the column to categorical or ignored in `types`"


@dataclass(eq=False)
class Typed:
    """A column's type and cells. `notes` are repairs and doubts.

    `decimal` and `date_order` are set if some cell needed them; `reading` is for new cells.
    """

    type: ColumnType
    cells: pl.Series
    notes: list[str] = field(default_factory=list)
    decimal: str | None = None
    date_order: str | None = None
    is_identifier: bool = False
    reading: Reading = PLAIN


@dataclass(frozen=True)
class Guesser:
    """`mark` is the decimal mark of the file's other columns."""

    options: ReadOptions
    mark: str | None
    place: Place

    def read(self, cells: pl.Series, asked: ColumnType | None) -> Typed:
        own: ColumnType = "numeric" if cells.dtype == pl.Float64 else "date"
        is_typed = cells.dtype in (pl.Float64, pl.Datetime)
        if is_typed and (asked == own or (not asked and cells.count())):
            return Typed(own, cells)
        text = as_text(cells)
        if asked in (None, "numeric") and (plain := self._plain(text)) is not None:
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
        if not asked and is_identifier(len(distinct), text.count()):
            return Typed("categorical", text, notes, is_identifier=True)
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
        return Typed("categorical", cells, [*notes, merged] if merged else notes)

    def tidy(self, text: pl.Series) -> pl.Series:
        text = text.str.strip_chars(SPACES)
        tokens = [*MISSING_TEXT, *self.options.tokens]
        return text.set(text.is_in(tokens).fill_null(False), None)

    @property
    def _plain_wins(self) -> bool:
        """Whether 1.234 can only be a little over one."""
        options = self.options
        if options.format != "csv":
            return True
        return "," not in (options.decimal, self.mark) and (
            options.separator != ";" or bool(self.mark)
        )

    def _plain(self, text: pl.Series) -> pl.Series | None:
        """The quick way, for a column of nothing but plain numbers."""
        if self.options.missing or not self._plain_wins:
            return None
        if not plain_numbers(text.head(SAMPLE_ROWS)).count():
            return None
        parsed = plain_numbers(text)
        return parsed if parsed.null_count() == text.null_count() and not _code(text) else None

    def _ordered(
        self, text: pl.Series, distinct: pl.Series, asked: ColumnType | None, notes: list[str]
    ) -> Typed | None:
        """The column as numbers or dates, if it is asked to be or mostly is."""
        if not asked and not (distinct.str.contains(_FIGURE) | looks_like_date(distinct)).any():
            return None
        tokens = distinct.filter(distinct.str.to_lowercase().is_in(MISSING_NUMBER)).sort()
        known = text.set(text.is_in(tokens.to_list()).fill_null(False), None)
        dates = looks_like_date(known).sum()
        if asked == "date" or (not asked and dates >= _STRAY_SHARE * known.count()):
            cells, order = parse_dates(known, self.options.date_order, self.place)
            typed = Typed("date", cells, date_order=order, reading=Reading(date_order=order))
        elif (numbers := self._numbers(known, asked is not None, notes)) is None:
            return None
        else:
            typed = numbers
        if lost := text.count() - known.count():
            typed.notes.append(
                f"{counted(lost, 'cell')} such as {shown(tokens[0])} read as missing"
            )
        return typed

    def _numbers(self, known: pl.Series, asked: bool, notes: list[str]) -> Typed | None:
        text, unit = without_unit(known)
        points, commas = (parse_numbers(text, mark) for mark in MARKS)
        best = points.fill_null(commas)
        if not asked and best.count() < known.count() / 2:
            return None
        if not asked and (code := _code(known)):
            notes.append(f"it holds codes such as {shown(code)}, and is read as text")
            return None
        mark = self.options.decimal if self.options.format == "csv" else None
        mark = mark or settle_mark(
            text, self.options.decimal or self.mark, self._plain_wins, self.place
        )
        cells = parse_numbers(text, mark)
        for at in (cells.is_null() & known.is_not_null()).arg_true().head(1):
            many = (
                best.count() >= _STRAY_SHARE * known.count() and best.n_unique() > _FEW_NUMBERS + 1
            )
            if asked or many or best.count() == known.count():
                reason = f"is not a number with the decimal mark {mark!r}"
                reason = reason if best[at] is not None else "is not a number"
                raise self.place.bad_cell(at, known[at], f"{reason}. {_ADVICE}")
            where = f"{shown(known[at])} in {self.place.row(at).lower()}"
            notes.append(f"{where} is not a number, so the column is read as text")
            return None
        return self._as_numbers(known, text, cells, Reading(decimal=mark, unit=unit))

    def _as_numbers(
        self, written: pl.Series, bare: pl.Series, cells: pl.Series, reading: Reading
    ) -> Typed:
        """`bare` is the text without its unit, and `cells` are its numbers."""
        cells = quick_numbers(cells, NumberRule(reading._replace(missing=self.options.tokens)))
        typed = Typed("numeric", cells)
        if reading.unit:
            note = f"the sign {reading.unit} is dropped, and its numbers are kept as written"
            typed.notes.append(note)
        if bare.str.contains("[.,]").any():
            typed.decimal = reading.decimal
        unusual = (cells.is_not_null() & plain_numbers(bare).ne_missing(cells)).arg_true()
        for at in unusual.head(1):
            typed.notes.append(f"numbers such as {shown(written[at])} are read as {cells[at]:.15g}")
        knows_mark = reading.decimal == "," or len(unusual) or (reading.unit and typed.decimal)
        typed.reading = reading if knows_mark else reading._replace(decimal=None)
        return typed


def _code(text: pl.Series) -> str | None:
    """The least cell like `007`, whose zeros would be lost in a number."""
    # Comparing is far cheaper than matching, and leaves only cells that start with 00 to 09.
    suspects = text.filter((text < "0:") & ((text >= "00") | (text < "+")))
    suspects = suspects.str.strip_chars(SPACES)
    codes = suspects.filter(suspects.str.contains(CODE))
    return str(codes.min()) if len(codes) else None
