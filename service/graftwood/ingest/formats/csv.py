"""An uploaded CSV or TSV file, with whatever a person or a spreadsheet put around its table."""

import re
from array import array
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import polars as pl

from graftwood.errors import InputError
from graftwood.ingest.formats.csv_dialect import filled_rows, tidy, upload_separator
from graftwood.ingest.formats.csv_fast import read_regular
from graftwood.ingest.formats.csv_records import records
from graftwood.ingest.grid import Grid, may_be_numbers, place, places, wrong_width
from graftwood.ingest.layout.body import lay_out
from graftwood.ingest.layout.header import (
    Header,
    find_header,
    is_mostly_figures,
    name_columns,
    no_names_warning,
)
from graftwood.ingest.layout.notes import MOST_NOTES
from graftwood.ingest.layout.rows import SAMPLE_ROWS, Row, trimmed
from graftwood.ingest.limits import Limits
from graftwood.ingest.options import ReadOptions

# Small files are given to the typing rules as they are written.
LARGE_BYTES = 1 << 20
_SEP_LINE = re.compile(r'"?sep=([^\w\r\n"])"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")
_MAYBE_THOUSANDS = re.compile(r"-?[0-9]{1,3}\.[0-9]{3}")
_DECIMAL_COMMA = re.compile(r"[0-9],[0-9]")
_BATCH_CELLS = 500_000


class _Start(NamedTuple):
    """What the first rows say. `rows` are those of them that are data.

    `tidied` is the text to read in place of the file's own, if that needed repair.
    """

    options: ReadOptions
    separator: str
    header: Header
    rows: list[Row]
    tidied: str | None


def read_clean_csv(
    path: Path, head: str, options: ReadOptions, limits: Limits, often_headerless: bool = False
) -> tuple[Grid, ReadOptions] | None:
    """Straight from a large UTF-8 file that starts with `head`, if it proves to be regular."""
    try:
        start = _read_start(head, options, limits, often_headerless)
    except InputError:
        return None  # The fault may lie in where the head was cut.
    grid = None if start.tidied else _read_fast(path, start, True, limits)
    return (grid, start.options) if grid else None


def read_csv(
    text: str, options: ReadOptions, limits: Limits, often_headerless: bool = False
) -> tuple[Grid, ReadOptions]:
    """The table in any text. `often_headerless` says that such files seldom name their columns."""
    start = _read_start(text, options, limits, often_headerless)
    text = start.tidied or text
    grid = _read_fast(text.encode(), start, len(text) >= LARGE_BYTES, limits)
    return grid or _read_carefully(text, start, limits), start.options


def _read_start(text: str, options: ReadOptions, limits: Limits, often_headerless: bool) -> _Start:
    named = _SEP_LINE.match(text)
    if named:
        text = "\n" + text[named.end() :]
    separator = options.separator or (named[1] if named else upload_separator(text))
    tidied, repairs = tidy(text, separator)
    above = options.header if isinstance(options.header, int) else 0
    rows = list(islice(filled_rows(tidied, separator), SAMPLE_ROWS + min(above, limits.rows)))
    limits.check("columns", max((row.extent for row in rows), default=0))
    header = find_header(rows, options.header, "line")
    if (
        often_headerless
        and options.header is None
        and header.rows
        and is_mostly_figures(header.rows[0])
    ):
        header = find_header(rows, "none", "line")
        header.warnings.append(no_names_warning(rows[header.skipped].line, "line"))
    header.warnings[:0] = repairs
    limits.check("columns", len(header.cells) - 1)  # one may be a trailing separator's
    if named:
        header.dropped.insert(0, 1)
        header.warnings.insert(0, "Left out as naming the separator: line 1.")
    options = replace(options, separator=separator, header=header.line or "none")
    return _Start(options, separator, header, rows[header.skipped :], tidied if repairs else None)


def _read_fast(source: Path | bytes, start: _Start, typed: bool, limits: Limits) -> Grid | None:
    width = len(start.header.cells)
    if start.separator == " " or not start.rows or len(start.rows[0].cells) != width:
        return None
    first = start.rows[0].line
    numeric = _numeric_columns(start) if typed else []
    columns = read_regular(source, first - 1, start.separator, width, numeric, limits)
    if columns is None:
        return None
    lines = pl.int_range(first, first + len(columns[0]), eager=True)
    return lay_out(columns, lines, start.header, "line")


def _numeric_columns(start: _Start) -> list[int]:
    """Those that begin with plain numbers, in a file where a point can only be a decimal mark."""
    if start.separator not in ",\t" or start.options.decimal == ",":
        return []
    names, _ = name_columns(start.header.cells, range(len(start.header.cells)))
    # Between commas, only a quoted decimal comma elsewhere casts doubt on 1.200.
    cells = [cell for row in start.rows for cell in row.cells]
    may_use_commas = start.separator != "," or any(map(_DECIMAL_COMMA.search, cells))
    numeric = []
    for at, name in enumerate(names):
        cells = [cell for row in start.rows for cell in row.cells[at : at + 1] if cell]
        doubtful = may_use_commas and any(map(_MAYBE_THOUSANDS.fullmatch, cells))
        doubtful = doubtful and all("." not in c or _MAYBE_THOUSANDS.fullmatch(c) for c in cells)
        plain = cells and all(map(_PLAIN_NUMBER.fullmatch, cells))
        if plain and not doubtful and may_be_numbers(name, start.options):
            numeric.append(at)
    return numeric


def _read_carefully(text: str, start: _Start, limits: Limits) -> Grid:
    if not start.rows:
        raise InputError("empty_file", "The file has no rows of data.")
    width, first = len(start.header.cells), start.rows[0].line
    needed = min(width, max(row.extent for row in [Row(0, start.header.cells), *start.rows]))
    body = records(text.rstrip("\r\n"), start.separator, blank_lines=True)
    body = (record for record in body if record[0] >= first)
    schema = {str(at): pl.String for at in range(width)}
    frames, lines, trailing = [], array("q"), []
    ragged: dict[int, InputError] = {}
    empty = 0
    while batch := list(islice(body, _BATCH_CELLS // width + 1)):
        for line, cells in batch:
            if (found := len(cells)) != width:
                if not any(trimmed(cells)):
                    empty += 1
                elif found < needed or any(trimmed(cells[width:])):
                    fault = wrong_width(place(len(lines) - empty, line), found, width)
                    # Such a row is forgiven only if it proves to be no part of the table.
                    ragged[line] = fault
                    if not any(trimmed(cells[:width])) or len(ragged) > MOST_NOTES:
                        raise next(iter(ragged.values()))
                elif found > width:
                    trailing.append(line)
                cells[:] = (cells + [""] * width)[:width]
            lines.append(line)
        # Some of these rows may yet be left out, so the exact count is checked later.
        limits.check("rows", len(lines) - max(100, limits.rows // 100))
        frames.append(pl.DataFrame([cells for _, cells in batch], schema, orient="row"))
    grid = lay_out(pl.concat(frames).get_columns(), pl.Series(lines), start.header, "line")
    for line in sorted(ragged.keys() - set(grid.dropped)):
        raise ragged[line]
    if trailing:
        grid.warnings.append(f"Separators after the last column are ignored: {places(trailing)}.")
    return grid
