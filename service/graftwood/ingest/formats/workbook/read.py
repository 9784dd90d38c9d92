"""Reading one sheet of a workbook as a grid: load its cells as text, and find its table.

The file is first surveyed, for its size and for what fastexcel does not report: percentages,
durations, merged cells, errors and formulas with no result. Then fastexcel reads its cells.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import fastexcel
import numpy as np
import polars as pl

from graftwood.errors import InputError
from graftwood.ingest.formats.workbook.ods import survey_ods
from graftwood.ingest.formats.workbook.sheet import Area, Sheet, reference
from graftwood.ingest.formats.workbook.xls import survey_xls
from graftwood.ingest.formats.workbook.xlsx import survey_xlsx
from graftwood.ingest.grid import LINE_END, Grid, duration_text, time_text
from graftwood.ingest.layout.body import lay_out
from graftwood.ingest.layout.header import Header, find_header, name_columns, starts_with_data
from graftwood.ingest.layout.rows import SAMPLE_ROWS, Row, lowered, trimmed
from graftwood.ingest.options import Limits, ReadOptions
from graftwood.trees.wording import counted, shown

# Loading the cells.

Columns = dict[int, pl.Series]
"""A sheet's columns by their position. Each starts at the sheet's first row."""

_DAY = 86_400_000  # milliseconds
_MOMENT = r"^\d{4}-\d\d-\d\d \d\d:"
# Excel's calendar is wrong before March 1900, so such a "date" beside times is one of them.
_EARLY = 61 * _DAY


@contextmanager
def _opened(content: bytes) -> Iterator[fastexcel.ExcelReader]:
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


def _load_cells(content: bytes, sheet: Sheet) -> Columns:
    with _opened(content) as book:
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
    """Restore the digits that fastexcel loses: as text, it rounds numbers to nine places."""
    rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(rounded, text).alias(text.name)


def _with_times(text: pl.Series, serials: pl.Series, elapsed_rows: list[int]) -> pl.Series:
    """Respell the times and durations that fastexcel gives as dates. `serials` are in ms."""
    if not serials.count():
        return text
    elapsed = pl.int_range(len(text), eager=True).is_in(elapsed_rows) & serials.is_not_null()
    is_time = elapsed | serials.is_between(1, _DAY - 1)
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
    are_times = not are_durations and milliseconds.is_between(0, _DAY - 1).all()
    return time_text(milliseconds) if are_times else duration_text(milliseconds)


# Finding the table.

_UNIT = "sheet row"
_SURVEYS = {"xlsx": survey_xlsx, "xls": survey_xls, "ods": survey_ods}
_ROWS_TO_RECOGNISE = 30
_CALCULATE = "Open the workbook in a spreadsheet program, recalculate it and save it."


def read_workbook(path: Path, options: ReadOptions, limits: Limits) -> tuple[Grid, ReadOptions]:
    sheet, warnings, content = _SURVEYS[options.format or "xlsx"](path, options.sheet, limits)
    columns = _load_cells(content, sheet)
    rows = _first_rows(columns, options, limits)
    if not rows:
        advice = f" Its formulas have no results. {_CALCULATE}" if sheet.uncalculated.count else ""
        raise InputError("empty_file", f"Sheet {shown(sheet.name)} is empty.{advice}")
    header = find_header(rows, options.header, _UNIT)
    if len(rows) <= header.skipped:
        raise InputError("empty_file", f"Sheet {shown(sheet.name)} has no rows of data.")
    top = rows[header.skipped].line - 1
    warnings += _missing_cells(sheet)
    merged = [area for area in sheet.merged if area.top >= top and area.left in columns]
    columns = _fill_down(columns, merged)
    warnings += _merged_cells(merged) + _formula_results(sheet)
    body = [cells.slice(top) for cells in columns.values()]
    lines = pl.int_range(len(body[0]), eager=True) + top + 1
    grid = lay_out(body, lines, header, _UNIT)
    grid.warnings[:0] = warnings
    names, _ = name_columns(header.cells, range(len(columns)))
    percents = [name for at, name in zip(columns, names, strict=True) if at in sheet.percents]
    grid = replace(grid, percents=percents, day_offset=sheet.day_offset)
    options = replace(options, header=header.line or "none")
    if alike := _sheets_alike(content, sheet, header):
        # They may be further months, or a copy of the same rows. So `sheet` stays unsettled.
        unplaced = (
            f"Only sheet {shown(sheet.name)} was read, but there are rows like its own in "
            f"{', '.join(map(shown, alike))}. Choose one with `sheet`, or put all rows in one."
        )
        grid = replace(grid, unplaced=unplaced, warnings=[*grid.warnings, unplaced])
    else:
        options = replace(options, sheet=sheet.name)
    return _with_plain_line_breaks(grid), options


def _sheets_alike(content: bytes, sheet: Sheet, header: Header) -> list[str]:
    """The other sheets that have half of these columns' names, or go on without a header."""
    if not sheet.others:
        return []
    names, alike = set(lowered(header.rows[0].cells if header.rows else [])) - {""}, []
    with _opened(content) as book:
        for name in sheet.others:
            try:
                start = book.load_sheet(
                    name, header_row=None, n_rows=_ROWS_TO_RECOGNISE, dtypes="string"
                )
                rows = [Row(0, trimmed(cells)) for cells in start.to_polars().rows()]
            except fastexcel.FastExcelError:  # Such as at #SPILL!. Nothing rules the sheet out.
                alike.append(name)
                continue
            rows = [row for row in rows if row.filled]
            shared = max((len(names & set(lowered(row.cells))) for row in rows[:-1]), default=0)
            is_as_wide = bool(rows) and rows[0].extent == len(header.cells) > 1
            if 0 < len(names) <= 2 * shared or (is_as_wide and starts_with_data(rows)):
                alike.append(name)
    return alike


def _first_rows(columns: Columns, options: ReadOptions, limits: Limits) -> list[Row]:
    frame = pl.DataFrame(list(columns.values()))
    if frame.is_empty():
        return []
    above = options.header if isinstance(options.header, int) else 0
    filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series().arg_true()
    sample = filled.head(SAMPLE_ROWS + min(above, limits.rows))
    rows = [Row(index + 1, trimmed(frame.row(index))) for index in sample]
    return [row for row in rows if any(row.cells)]


def _with_plain_line_breaks(grid: Grid) -> Grid:
    """Drop carriage returns from the columns' names, since nobody can see or type one."""
    taken, renamed = {cells.name for cells in grid.columns}, {}
    for at, cells in enumerate(grid.columns):
        if (name := LINE_END.sub("\n", cells.name)) not in taken:
            taken.add(name)
            renamed[cells.name] = name
            grid.columns[at] = cells.alias(name)
            grid.warnings.append(f"Column {shown(cells.name)} is called {shown(name)}.")
    return replace(grid, percents=[renamed.get(name, name) for name in grid.percents])


def _fill_down(columns: Columns, merged: list[Area]) -> Columns:
    """Repeat each merged cell's value in every row that it spans, in its first column only."""
    by_column = defaultdict(list)
    for area in merged:
        by_column[area.left].append(area)
    filled = dict(columns)
    for column, areas in by_column.items():
        sources = np.arange(len(columns[column]))
        for area in areas:
            sources[area.top : area.bottom + 1] = min(area.top, len(sources))
        filled[column] = columns[column].gather(sources)
    return filled


def _merged_cells(merged: list[Area]) -> list[str]:
    repairs = {
        "Repeated in each row that it spans": [a for a in merged if a.bottom > a.top],
        "Read in its first column, and missing in the rest": [
            area for area in merged if area.right > area.left
        ],
    }
    return [
        f"{repair}: {counted(len(areas), 'merged cell')}, "
        f"the first at {reference(min(areas).top, min(areas).left)}."
        for repair, areas in repairs.items()
        if areas
    ]


def _missing_cells(sheet: Sheet) -> list[str]:
    if not sheet.errors.count:
        return []
    return [
        f"Read as missing: {counted(sheet.errors.count, 'cell')} with an error such as #DIV/0!, "
        f"the first at {sheet.errors.first}."
    ]


def _formula_results(sheet: Sheet) -> list[str]:
    """Warn of uncalculated formulas. Libraries that write them store no result, or 0."""
    if sheet.uncalculated.count:
        return [
            f"Read as missing: {counted(sheet.uncalculated.count, 'formula')} with no stored "
            f"result, the first at {sheet.uncalculated.first}. {_CALCULATE}"
        ]
    if sheet.zeros.count == sheet.formulas > 0:
        return [
            f"Every formula, from {sheet.zeros.first} on, has the stored result 0, so they may "
            f"never have been calculated. {_CALCULATE}"
        ]
    return []
