"""Taking rows out of a file of scores, and leaving the others exactly as they were written."""

import re
import shutil
import zipfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import IO

import polars as pl

_SHEET, _ROW_END = "xl/worksheets/sheet1.xml", b"</row>"
_ROW_NUMBER = re.compile(rb'(<(?:row|c) r="[A-Z]*)[0-9]+')
_LAST_ROW = re.compile(rb'(<dimension ref="A1:[A-Z]+)([0-9]+)')


def copy_scores_without(source: IO[bytes], form: str, rows: Collection[int], path: Path) -> int:
    """Copy what `write_scores` wrote, less these rows, and return how many rows it had."""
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
