"""Writing a table as a CSV, xlsx or Parquet file, and copying such a file less some rows.

A spreadsheet takes no text in them for a formula, and a job can be cancelled in mid-write.
"""

import io
import re
import shutil
import traceback
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, cast

import polars as pl

from graftwood.errors import LimitError
from graftwood.trees.monitor import Monitor, StoppedError
from graftwood.trees.wording import shown

SHEET_ROWS, SHEET_COLUMNS, CELL_CHARACTERS = 1_048_575, 16_384, 32_767
_CELLS_AT_ONCE = 1_000_000
_ROWS_SHARE = 0.9  # of a workbook's progress; the rest is for packing it
# Excel has no day before 1900, and programs disagree about its first two months.
_FIRST_DAY = date(1900, 3, 1).toordinal()
_FORMULA = r"^(?:\s*[=+\-@＝＋－＠]|[\t\r\n])"  # noqa: RUF001 - spreadsheets take wide signs too
_NUMBER = r"^[+-](?:[0-9][0-9.,]*|\.[0-9]+)?(?:[eE][+-]?[0-9]+)?$"
_SHEET, _ROW_END = "xl/worksheets/sheet1.xml", b"</row>"
_ROW_NUMBER = re.compile(rb'(<(?:row|c) r="[A-Z]*)[0-9]+')
_LAST_ROW = re.compile(rb'(<dimension ref="A1:[A-Z]+)([0-9]+)')


class _File:
    """A file wrapper that calls `check` before each write.

    It is not a real file, or Polars would write straight to its descriptor and bypass `write`.
    """

    def __init__(self, file: io.BufferedWriter, check: Callable[[], None]) -> None:
        self._file, self.check = file, check
        self.seek, self.tell, self.flush = file.seek, file.tell, file.flush

    def write(self, data: Any) -> int:
        self.check()
        return self._file.write(data)


@contextmanager
def stoppable_file(path: Path, monitor: Monitor) -> Iterator[IO[bytes]]:
    """Open a file whose next write raises StoppedError once the monitor is stopped."""
    with path.open("wb") as file:
        watched = _File(file, lambda: monitor.report(0))
        try:
            yield cast(IO[bytes], watched)
        except Exception as error:
            if not monitor.stop_flag[0]:
                raise
            # An abandoned ZipFile writes its end when it is freed, so free it while that can work.
            watched.check = lambda: None
            cause: BaseException | None = error
            while cause is not None:
                traceback.clear_frames(cause.__traceback__)
                cause = cause.__context__
            raise StoppedError from None  # Polars wraps it in an error of its own


def without_formulas(frame: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before each CSV cell that looks like a formula. -1 needs none."""
    text = pl.col(pl.String)
    is_formula = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
    return frame.with_columns(pl.when(is_formula).then("'" + text).otherwise(text).name.keep())


def write_csv(
    names: list[str], frame: pl.DataFrame, path: Path, separator: str, monitor: Monitor
) -> None:
    def parts(rows_at_once: int) -> Iterator[pl.DataFrame]:
        for start in range(0, frame.height, rows_at_once):
            monitor.report(start / frame.height)
            yield frame.slice(start, rows_at_once)

    write_csv_parts(names, parts(max(1, _CELLS_AT_ONCE // frame.width)), path, separator)


def write_csv_parts(
    names: list[str], parts: Iterable[pl.DataFrame], path: Path, separator: str
) -> None:
    """Write a CSV file, with a byte order mark to tell Excel that it is UTF-8."""
    header = pl.DataFrame([names], orient="row")
    with path.open("wb") as file:
        without_formulas(header).write_csv(
            file, separator=separator, include_header=False, include_bom=True
        )
        for part in parts:
            without_formulas(part).write_csv(file, separator=separator, include_header=False)


def write_parquet(names: list[str], frame: pl.DataFrame, path: Path, monitor: Monitor) -> None:
    frame = frame.clone()
    frame.columns = names
    with stoppable_file(path, monitor) as file:
        frame.write_parquet(file)


def check_fits_sheet(rows: int, columns: int) -> None:
    if rows > SHEET_ROWS or columns > SHEET_COLUMNS:
        raise LimitError(
            "limit_exceeded",
            f"A sheet holds {SHEET_ROWS:,} rows and {SHEET_COLUMNS:,} columns, and this needs "
            f"{rows:,} and {columns:,}. Choose the `format` csv or parquet.",
        )


def write_xlsx(
    names: list[str], frame: pl.DataFrame, path: Path, monitor: Monitor | None = None
) -> None:
    import xlsxwriter

    check_fits_sheet(frame.height, frame.width)  # XlsxWriter would drop the rest without a word
    monitor = monitor or Monitor()
    options = {"constant_memory": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
    # A folder of its own, since XlsxWriter leaves the rows in temporary files unless it finishes.
    with (
        TemporaryDirectory(prefix="graftwood-sheet-") as folder,
        stoppable_file(path, monitor) as file,
    ):
        # Not in a `with`, which would pack all the rows even after a stop or an error.
        book = xlsxwriter.Workbook(file, options | {"tmpdir": folder})
        book.use_zip64()
        sheet = book.add_worksheet("Scores")
        with sheet.row_data_fh:
            _write_row(sheet, 0, names, names)
            for row, cells in enumerate(frame.iter_rows(), 1):
                monitor.report(_ROWS_SHARE * row / frame.height)
                _write_row(sheet, row, cells, names)
            book.close()


def _write_row(sheet: Any, row: int, cells: Sequence[Any], names: list[str]) -> None:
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


def copy_scores_without(source: IO[bytes], form: str, rows: Collection[int], path: Path) -> int:
    """Copy a file less these rows, with the others as written. Returns how many rows it had."""
    if form == "xlsx":
        return _copy_workbook(source, rows, path)
    if form == "parquet":
        frame = pl.read_parquet(source.read())
        frame.filter(~pl.int_range(pl.len()).is_in(list(rows))).write_parquet(path)
        return frame.height
    row, is_quoted = -1, False
    with path.open("wb") as copy:
        for line in source:
            if row not in rows:
                copy.write(line)
            is_quoted ^= line.count(b'"') % 2 == 1  # a quoted cell may hold line breaks
            row += not is_quoted
    return row


def _copy_workbook(source: IO[bytes], rows: Collection[int], path: Path) -> int:
    """Copy a workbook less some rows. Only the sheet changes, since its texts are inline."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            if name != _SHEET:
                with old.open(name) as part, new.open(name, "w") as copy:
                    shutil.copyfileobj(part, copy)
        is_large = old.getinfo(_SHEET).file_size > zipfile.ZIP64_LIMIT
        with old.open(_SHEET) as sheet, new.open(_SHEET, "w", force_zip64=is_large) as copy:
            pieces, row, gone = _through_row_ends(sheet), -1, 0
            copy.write(
                _LAST_ROW.sub(lambda m: b"%b%d" % (m[1], int(m[2]) - len(rows)), next(pieces))
            )
            for row, piece in enumerate(pieces):
                if row in rows:
                    gone += 1
                else:
                    copy.write(_ROW_NUMBER.sub(rb"\g<1>%d" % (row + 2 - gone), piece))
    return row  # the last piece is what follows the rows


def _through_row_ends(sheet: IO[bytes]) -> Iterator[bytes]:
    rest = b""
    while chunk := sheet.read(2**20):
        *whole, rest = (rest + chunk).split(_ROW_END)
        yield from (piece + _ROW_END for piece in whole)
    yield rest
