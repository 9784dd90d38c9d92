"""An uploaded CSV or TSV file, with whatever a person or a spreadsheet put around its table."""

import re
from array import array
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import polars as pl

from graftwood.errors import InputError
from graftwood.ingest.formats.csv_fast import read_regular
from graftwood.ingest.formats.csv_records import records
from graftwood.ingest.grid import Grid, may_be_numbers, place, places, wrong_width
from graftwood.ingest.layout.body import MOST_FOOTNOTES, lay_out
from graftwood.ingest.layout.header import (
    SAMPLE_ROWS,
    Header,
    Row,
    find_header,
    name_columns,
    trimmed,
)
from graftwood.ingest.limits import Limits
from graftwood.ingest.options import ReadOptions

# Small files are given to the typing rules as they are written.
LARGE_BYTES = 1 << 20
SEPARATORS = "\t;,|"
_SEP_LINE = re.compile(r'"?sep=([^\w\r\n"])"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")
_MAYBE_THOUSANDS = re.compile(r"-?[0-9]{1,3}\.[0-9]{3}")
_DECIMAL_COMMA = re.compile(r"[0-9],[0-9]")
_BATCH_CELLS = 500_000


class _Start(NamedTuple):
    """What the first rows say. `rows` are those of them that are data."""

    options: ReadOptions
    separator: str
    header: Header
    rows: list[Row]


def read_clean_csv(
    path: Path, head: str, options: ReadOptions, limits: Limits
) -> tuple[Grid, ReadOptions] | None:
    """Straight from a large UTF-8 file that starts with `head`, if it proves to be regular."""
    try:
        start = _read_start(head, options, limits)
    except InputError:
        return None  # The fault may lie in where the head was cut.
    grid = _read_fast(path, start, True, limits)
    return (grid, start.options) if grid else None


def read_csv(text: str, options: ReadOptions, limits: Limits) -> tuple[Grid, ReadOptions]:
    start = _read_start(text, options, limits)
    grid = _read_fast(text.encode(), start, len(text) >= LARGE_BYTES, limits)
    return grid or _read_carefully(text, start, limits), start.options


def _read_start(text: str, options: ReadOptions, limits: Limits) -> _Start:
    named = _SEP_LINE.match(text)
    if named:
        text = "\n" + text[named.end() :]
    separator = options.separator or (named[1] if named else guess_separator(text))
    above = options.header if isinstance(options.header, int) else 0
    rows = list(islice(_filled_rows(text, separator), SAMPLE_ROWS + min(above, limits.rows)))
    limits.check("columns", max((row.extent for row in rows), default=0))
    header = find_header(rows, options.header, "line")
    limits.check("columns", len(header.cells) - 1)  # one may be a trailing separator's
    if named:
        header.dropped.insert(0, 1)
        header.warnings.insert(0, "Left out as naming the separator: line 1.")
    options = replace(options, separator=separator, header=header.line or "none")
    return _Start(options, separator, header, rows[header.skipped :])


def _filled_rows(text: str, separator: str) -> Iterator[Row]:
    rows = (Row(line, trimmed(cells)) for line, cells in records(text, separator))
    return (row for row in rows if any(row.cells))


def guess_separator(text: str) -> str:
    """The separator that gives the most rows of one width."""

    def fit(separator: str) -> tuple[int, bool, int]:
        rows: list[Row] = []
        with suppress(InputError):  # If it wins all the same, reading the file reports the fault.
            rows.extend(islice(_filled_rows(text, separator), SAMPLE_ROWS))
        widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
        width, count = max(widths.items(), key=lambda pair: pair[::-1], default=(0, 0))
        if not count or (len(rows[0].cells) == 1 and 2 * count < len(rows)):
            return 0, separator == ",", 0
        # In `1,5;2,5` the comma fits as well as the semicolon, but only ever parts digits.
        pairs = (pair for row in rows for pair in zip(row.cells, row.cells[1:], strict=False))
        decimal = separator == "," and all(a[-1:].isdigit() and b[:1].isdigit() for a, b in pairs)
        return count, not decimal, width

    return max(SEPARATORS, key=fit)


def _read_fast(source: Path | bytes, start: _Start, typed: bool, limits: Limits) -> Grid | None:
    width = len(start.header.cells)
    if not start.rows or len(start.rows[0].cells) != width:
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
    short: dict[int, InputError] = {}
    empty = 0
    while batch := list(islice(body, _BATCH_CELLS // width + 1)):
        for line, cells in batch:
            if (found := len(cells)) != width:
                if not any(trimmed(cells)):
                    empty += 1
                elif found < needed or any(trimmed(cells[width:])):
                    fault = wrong_width(place(len(lines) - empty, line), found, width)
                    # A short row is forgiven only if it proves to be a note or a total.
                    short[line] = fault
                    if found > width or len(short) > MOST_FOOTNOTES:
                        raise next(iter(short.values()))
                elif found > width:
                    trailing.append(line)
                cells[:] = (cells + [""] * width)[:width]
            lines.append(line)
        limits.check("rows", len(lines) - max(100, limits.rows // 100))
        frames.append(pl.DataFrame([cells for _, cells in batch], schema, orient="row"))
    grid = lay_out(pl.concat(frames).get_columns(), pl.Series(lines), start.header, "line")
    for line in sorted(short.keys() - set(grid.dropped)):
        raise short[line]
    if trailing:
        grid.warnings.append(f"Separators after the last column are ignored: {places(trailing)}.")
    return grid
