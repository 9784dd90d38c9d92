"""Parsing a column of numbers, and detecting its decimal mark, its unit and styles such as 5k."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from graftwood.errors import InputError
from graftwood.ingest.options import ReadOptions
from graftwood.ingest.types.attempt import STRAY_SHARE, Attempt, TypedColumn, has_many_values
from graftwood.ingest.types.convert import (
    Place,
    parse_numbers,
    plain_numbers,
    quick_numbers,
    shift,
    unnamed,
)
from graftwood.trees.reading.categories import CODE, EXACT_INTEGERS
from graftwood.trees.reading.numbers import MARKS, NEGATIVE, SCALES, UNITS, NumberRule
from graftwood.trees.reading.record import SPACES, Reading
from graftwood.trees.wording import shown

SAMPLE_ROWS, _SPELLING_ROWS = 100, 10_000
_MARK_SAMPLE_COLUMNS = 100
"""How many columns are examined to find the file's decimal mark."""
_UNIT = rf"\s*(?:{'|'.join(map(re.escape, sorted(UNITS, key=len, reverse=True)))})\s*"


@dataclass(frozen=True)
class NumberReader:
    """Reads one column as numbers. `mark` is the decimal mark of the file's other columns.

    `are_fractions` says that a workbook shows the column as percentages, and so 19% is 0.19.
    """

    options: ReadOptions
    mark: str | None
    place: Place
    are_fractions: bool

    def plain(self, text: pl.Series, asked: bool) -> pl.Series | None:
        """The fast path: the column as numbers if all are plain, and otherwise None."""
        if self.options.missing or self.are_fractions or not self._point_is_decimal:
            return None
        if not plain_numbers(text.head(SAMPLE_ROWS)).count():
            return None
        parsed = plain_numbers(text)
        all_parsed = parsed.null_count() == text.null_count()
        return parsed if all_parsed and (asked or not _code(text, parsed)) else None

    def attempt(self, known: pl.Series, asked: bool, notes: list[str]) -> Attempt | None:
        """Try the column as numbers, if the user asked for that or half of its cells parse."""
        if not asked and not known.str.contains(rf"^\W*(?:{_UNIT})?\W*[0-9]").any():
            return None
        bare, reading = bare_numbers(known)
        points, commas = (parse_numbers(bare, mark) for mark in MARKS)
        best = points.fill_null(commas)
        if not asked and best.count() < known.count() / 2:
            return None
        if not asked and (code := _code(known, best)):
            notes.append(f"it holds codes such as {shown(code)}, and is read as text")
            return None
        named = self.options.decimal if self.options.format == "csv" else None
        otherwise = self.options.decimal or self.mark or likely_mark(self.options, reading.unit)
        mark = named or settle_mark(bare, otherwise, self._point_is_decimal, self.place)
        cells, reading = points if mark == "." else commas, reading._replace(decimal=mark)
        is_sure = asked or best.count() == known.count()
        is_sure |= best.count() >= STRAY_SHARE * known.count() and has_many_values(best)

        def fault(text: object) -> float:
            has_other = best.filter(known == text).count()
            with_mark = f" with the decimal mark {mark!r}" if has_other else ""
            raise ValueError(f"is not a number{with_mark}")

        typed = self._typed(known, bare, cells, reading)
        return Attempt(typed, fault, is_sure, read=cells.is_not_null())

    def _typed(
        self, known: pl.Series, bare: pl.Series, cells: pl.Series, reading: Reading
    ) -> TypedColumn:
        cells = quick_numbers(cells, NumberRule(reading._replace(missing=self.options.tokens)))
        typed = TypedColumn("numeric", cells)
        if reading.unit and not self.are_fractions:
            note = f"the sign {reading.unit} is dropped, and its numbers are kept as written"
            typed.notes.append(note)
        if bare.str.contains("[.,]").any():
            typed.decimal = reading.decimal
        unusual = cells.is_not_null() & plain_numbers(bare).ne_missing(cells)
        styled = cells.is_not_null() & (without_unit(known)[0] != bare) if reading.styles else None
        for at in (unusual if styled is None else styled).arg_true().head(1):
            typed.notes.append(f"numbers such as {shown(known[at])} are read as {cells[at]:.15g}")
        knows_mark = reading.decimal == "," or unusual.any() or (reading.unit and typed.decimal)
        typed.reading = reading if knows_mark else reading._replace(decimal=None)
        if self.are_fractions:
            typed.reading = typed.reading._replace(unit="%").with_styles("fractions")
            written = known.str.contains("%", literal=True).fill_null(False).arg_true()
            cells.scatter(written, shift(cells.gather(written), -2))
            typed.notes.append("its percentages are kept as the workbook has them, so 19% is 0.19")
        return typed

    @property
    def _point_is_decimal(self) -> bool:
        """Whether the point in 1.234 must be a decimal point, and not a thousands separator."""
        options = self.options
        if options.format != "csv":
            return True
        if "," in (options.decimal, self.mark):
            return False
        return options.separator != ";" or bool(self.mark)


def without_unit(text: pl.Series) -> tuple[pl.Series, str | None]:
    """The text less a currency or percent sign, if it has just one kind, and that sign."""
    text = text.str.replace("\u2212", "-", literal=True)
    units = text.str.extract(f"({_UNIT})").str.strip_chars().drop_nulls().unique()
    return (text.str.replace(_UNIT, ""), units[0]) if len(units) == 1 else (text, None)


def bare_numbers(text: pl.Series) -> tuple[pl.Series, Reading]:
    """Strip units, accounting brackets and suffixes such as k, and report which were found."""
    bare, unit = without_unit(text)
    reading = Reading(unit=unit)
    if not bare.str.contains("[^0-9]$").any():
        return bare, reading
    negative = bare.str.contains(NEGATIVE) & bare.str.contains(r"^\(?[0-9 .,']+[kKmMbBn]*[)-]$")
    # Alone, (1) and (2) are labels, and so are 1B and 2B.
    if negative.any() and (unit or not negative.all()):
        bare, reading = bare.str.replace(NEGATIVE, "-${1}${2}"), reading.with_styles("brackets")
    scaled = bare
    for letters, exponent in SCALES.items():
        scaled = scaled.str.replace(f"([0-9]) ?{letters}$", "${1}" + exponent)
    lettered = bare.filter(scaled != bare)
    is_amount = lettered.str.contains(r"[.,][0-9]+ ?[kKMB]").any() or _spans_scales(lettered)
    if len(lettered) and (unit not in (None, "%") or is_amount):
        bare, reading = scaled, reading.with_styles("scaled")
    return bare, reading


def _spans_scales(lettered: pl.Series) -> bool:
    thousands = lettered.filter(lettered.str.contains("[kK]$"))
    return has_many_values(thousands) or bool(len(thousands) and lettered.str.ends_with("M").any())


def _code(text: pl.Series, numbers: pl.Series) -> str | None:
    """A cell that would lose something as a number: the zeros of 007, or a long number's end."""
    # Comparing is far cheaper than matching, and leaves only cells that start with 00 to 09.
    suspect = (text < "0:") & ((text >= "00") | (text < "+"))
    suspects = text.filter(suspect | (numbers >= EXACT_INTEGERS)).str.strip_chars(SPACES)
    codes = suspects.filter(suspects.str.contains(f"{CODE}|^[0-9]{{16,}}$"))
    return str(codes.min()) if len(codes) else None


def own_mark(text: pl.Series) -> str | None:
    """The decimal mark that reads more of these cells than the other does, if there is one."""
    points, commas = (parse_numbers(text, mark).count() for mark in MARKS)
    return None if points == commas else "." if points > commas else ","


def file_mark(columns: Sequence[pl.Series]) -> str | None:
    """The decimal mark of all the columns that are numbers with one mark alone, if they agree."""
    marks = set()
    for cells in [cells for cells in columns if cells.dtype == pl.String][:_MARK_SAMPLE_COLUMNS]:
        text = unnamed(cells.head(SAMPLE_ROWS)).str.strip_chars(SPACES)
        text = text.filter(text.str.contains("[0-9]"))
        if not text.str.contains("[.,]").any():
            continue
        if (mark := own_mark(text)) and parse_numbers(text, mark).count() == text.count():
            marks.add(mark)
    return marks.pop() if len(marks) == 1 else None


def likely_mark(options: ReadOptions, unit: str | None) -> str | None:
    """A point for a comma-separated file or amounts in $ or £, which seldom use a comma."""
    return "." if options.separator == "," or unit in ("$", "£") else None


def two_spellings(text: pl.Series) -> list[str]:
    """Two spellings of one fraction, such as 3.1 and 3.10, if the first rows have any."""
    distinct = text.head(_SPELLING_ROWS).drop_nulls().unique().sort()
    padded = distinct.filter(distinct.str.contains(r"^[0-9]+\.[0-9]*[1-9]0+$"))
    twins = padded.filter(padded.str.strip_chars_end("0").is_in(distinct.implode()))
    return [twins[0].rstrip("0"), twins[0]] if len(twins) else []


def settle_mark(text: pl.Series, otherwise: str | None, plain_wins: bool, place: Place) -> str:
    """Choose a column's decimal mark: its own, else `otherwise`. Raise if it is ambiguous.

    With `plain_wins`, a column that has no comma gets the point.
    """
    if mark := own_mark(text):
        return mark
    points, commas = (parse_numbers(text, mark) for mark in MARKS)
    doubtful = (points != commas).arg_true()
    if doubtful.is_empty():
        return otherwise or "."
    if plain_wins and not text.str.contains(",", literal=True).any():
        return "."
    if otherwise:
        return otherwise
    at = doubtful[0]
    raise InputError(
        "ambiguous_number",
        f"{place.row(at)}, column {shown(place.column)}: {shown(text[at])} may be {points[at]:g} "
        f"or {commas[at]:g}. Set `decimal` to the file's decimal mark, a point or a comma.",
    )
