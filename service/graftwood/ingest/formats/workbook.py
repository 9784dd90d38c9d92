"""One sheet of an xlsx workbook."""

from dataclasses import replace
from pathlib import Path

import fastexcel
import polars as pl

from graftwood.errors import InputError
from graftwood.ingest.formats.workbook_survey import Sheet, choose_sheet
from graftwood.ingest.grid import Grid
from graftwood.ingest.layout.body import lay_out
from graftwood.ingest.layout.header import SAMPLE_ROWS, Row, find_header, trimmed
from graftwood.ingest.limits import Limits
from graftwood.ingest.options import ReadOptions
from graftwood.ingest.wording import counted, shown

_UNIT = "sheet row"
_KINDS: tuple[fastexcel.DType, ...] = ("string", "float")


def read_workbook(path: Path, options: ReadOptions, limits: Limits) -> tuple[Grid, ReadOptions]:
    sheet, warnings = choose_sheet(path, options.sheet, limits)
    frame = _load(path, sheet)
    above = options.header if isinstance(options.header, int) else 0
    filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series().arg_true()
    sample = filled.head(SAMPLE_ROWS + min(above, limits.rows))
    rows = [Row(index + 1, trimmed(frame.row(index))) for index in sample]
    rows = [row for row in rows if any(row.cells)]
    header = find_header(rows, options.header, _UNIT)
    if len(rows) <= header.skipped:
        raise InputError("empty_file", f"Sheet {shown(sheet.name)} has no rows of data.")
    first = rows[header.skipped].line
    lines = pl.int_range(first, frame.height + 1, eager=True)
    grid = lay_out(frame.slice(first - 1).get_columns(), lines, header, _UNIT)
    if sheet.errors:
        warnings.append(
            f"Read as missing: {counted(sheet.errors, 'cell')} with an error such as #DIV/0!, "
            f"the first at {sheet.first_error}."
        )
    grid.warnings[:0] = warnings
    return grid, replace(options, sheet=sheet.name, header=header.line or "none")


def _load(path: Path, sheet: Sheet) -> pl.DataFrame:
    """Every cell as text, from the sheet's first row."""
    try:
        book = fastexcel.read_excel(path.read_bytes())
        texts, numbers = (
            book.load_sheet(sheet.name, header_row=None, skip_rows=0, dtypes=kind).to_polars()
            for kind in _KINDS
        )
    except fastexcel.FastExcelError as error:
        cause = str(error).partition("\n")[0][:200]
        raise InputError("malformed_file", f"The workbook is damaged: {cause}.") from None
    if texts.is_empty():
        raise InputError("empty_file", f"Sheet {shown(sheet.name)} is empty.")
    return pl.DataFrame([_spell(*pair) for pair in zip(texts, numbers, strict=True)])


def _spell(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """As text, fastexcel rounds numbers to nine places and pads out dates and times of day."""
    rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    text = numbers.cast(pl.String).zip_with(rounded, text).alias(text.name)
    return text.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1").str.replace(r"^1899-12-31 ", "")
