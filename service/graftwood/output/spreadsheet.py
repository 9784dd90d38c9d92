"""Writing tables that a spreadsheet opens with every text still text."""

from datetime import date
from pathlib import Path
from typing import Any

import polars as pl

from graftwood.errors import LimitError
from graftwood.ingest.wording import shown

SHEET_ROWS, SHEET_COLUMNS, CELL_CHARACTERS = 1_048_575, 16_384, 32_767
# Excel has no day before 1900, and programs disagree about its first two months.
_FIRST_DAY = date(1900, 3, 1).toordinal()
_FORMULA = r"^(?:\s*[=+\-@＝＋－＠]|[\t\r\n])"  # noqa: RUF001 - spreadsheets take wide signs too
_NUMBER = r"^[+-](?:[0-9][0-9.,]*|\.[0-9]+)?(?:[eE][+-]?[0-9]+)?$"


def without_formulas(frame: pl.DataFrame) -> pl.DataFrame:
    """For CSV. A leading apostrophe keeps a cell as text; a number such as -1 needs none."""
    text = pl.col(pl.String)
    is_formula = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
    return frame.with_columns(pl.when(is_formula).then("'" + text).otherwise(text).name.keep())


def write_csv(names: list[str], frame: pl.DataFrame, path: Path, separator: str) -> None:
    """The byte order mark tells Excel that the file is UTF-8."""
    header = pl.DataFrame([names], orient="row")
    with path.open("wb") as file:
        for part in (header, frame):
            without_formulas(part).write_csv(
                file, separator=separator, include_header=False, include_bom=part is header
            )


def write_xlsx(names: list[str], frame: pl.DataFrame, path: Path) -> None:
    import xlsxwriter

    options = {"constant_memory": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
    with xlsxwriter.Workbook(path, options) as book:
        book.use_zip64()
        sheet = book.add_worksheet("Scores")

        def write(row: int, cells: Any) -> None:
            for column, cell in enumerate(cells):
                if isinstance(cell, date) and cell.toordinal() < _FIRST_DAY:
                    sheet.write_string(row, column, cell.isoformat())
                elif not isinstance(cell, str):
                    sheet.write(row, column, cell)
                elif len(cell) <= CELL_CHARACTERS:
                    sheet.write_string(row, column, cell)  # `write` would look for formulas
                else:
                    place = f"Row {row}, column {shown(names[column])}"
                    detail = f"{place} is too long for a sheet's cell. Choose csv or parquet."
                    raise LimitError("limit_exceeded", detail)

        write(0, names)
        for row, cells in enumerate(frame.iter_rows(), 1):
            write(row, cells)
