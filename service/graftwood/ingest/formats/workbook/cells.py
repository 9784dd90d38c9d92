"""A sheet's cells as text."""

from collections.abc import Iterator
from contextlib import contextmanager

import fastexcel
import polars as pl

from graftwood.errors import InputError
from graftwood.ingest.formats.clock import DAY, duration_text, time_text
from graftwood.ingest.formats.workbook.sheet import Sheet

Columns = dict[int, pl.Series]
"""By their place in the sheet. Each starts at the sheet's first row."""

_MOMENT = r"^\d{4}-\d\d-\d\d \d\d:"
# Excel's calendar is wrong before March 1900, so such a "date" beside times is one of them.
_EARLY = 61 * DAY


@contextmanager
def opened(content: bytes) -> Iterator[fastexcel.ExcelReader]:
    """The workbook, which is refused as damaged if fastexcel fails to read from it."""
    try:
        yield fastexcel.read_excel(content)
    # Damaged bytes can make it panic, with an error that has no class to import.
    except BaseException as error:
        is_panic = type(error).__name__ == "PanicException"
        if not (is_panic or isinstance(error, fastexcel.FastExcelError)):
            raise
        cause = str(error).partition("\n")[0][:200]
        raise InputError("malformed_file", f"The workbook is damaged: {cause}.") from None


def load_cells(content: bytes, sheet: Sheet) -> Columns:
    with opened(content) as book:
        texts, numbers = _load(book, sheet, "string"), _load(book, sheet, "float")
        has_moments = any(text.str.contains(_MOMENT).any() for text in texts.values())
        serials = _load(book, sheet, "duration") if has_moments else {}
    columns = {}
    for at, text in texts.items():
        text = _with_exact_numbers(text, numbers[at])
        text = text.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1")
        if overrides := sheet.overrides.get(at):
            text = _with_overrides(text, overrides)
        elif serials:
            text = _with_times(text, serials[at].dt.total_milliseconds(), sheet.elapsed.get(at, []))
        columns[at] = text
    return columns


def _load(book: fastexcel.ExcelReader, sheet: Sheet, kind: fastexcel.DType) -> Columns:
    loaded = book.load_sheet(sheet.name, header_row=None, skip_rows=0, dtypes=kind)
    places = (column.absolute_index for column in loaded.selected_columns)
    return dict(zip(places, loaded.to_polars(), strict=True))


def _with_exact_numbers(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """As text, fastexcel rounds numbers to nine places."""
    rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(rounded, text).alias(text.name)


def _with_times(text: pl.Series, serials: pl.Series, elapsed_rows: list[int]) -> pl.Series:
    """fastexcel gives times and durations as dates. `serials` are their milliseconds from day 0."""
    if not serials.count():
        return text
    elapsed = pl.int_range(len(text), eager=True).is_in(elapsed_rows) & serials.is_not_null()
    is_time = elapsed | serials.is_between(1, DAY - 1)
    is_early = serials.abs() < _EARLY
    # Day 0 is midnight among times, but a placeholder among dates.
    if (is_time | (serials == 0)).sum() > (~is_time & ~is_early).sum():
        is_time |= is_early
    rows = is_time.arg_true()
    return text.scatter(rows, _spell(serials.gather(rows), elapsed.any()))


def _with_overrides(text: pl.Series, overrides: dict[int, int | None]) -> pl.Series:
    inside = {row: value for row, value in overrides.items() if row < len(text)}
    return text.scatter(list(inside), _spell(pl.Series(inside.values(), dtype=pl.Int64), False))


def _spell(milliseconds: pl.Series, are_durations: bool) -> pl.Series:
    are_times = not are_durations and milliseconds.is_between(0, DAY - 1).all()
    return time_text(milliseconds) if are_times else duration_text(milliseconds)
