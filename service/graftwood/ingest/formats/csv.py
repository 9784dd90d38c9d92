"""Reading a CSV file or request body as a grid, without the titles and notes around its table.

Polars is fast, but it silently pads short rows, misreads a stray quote and reads `007` as 7. So the
bytes are scanned first, and Polars gets only a regular file, in which each line is one whole row.
Any other goes to Python's `csv` module.
"""

import re
from array import array
from collections.abc import Callable, Collection
from dataclasses import replace
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from graftwood.errors import InputError
from graftwood.ingest.formats.csv_dialect import filled_rows, records, tidy, upload_separator
from graftwood.ingest.grid import LINE_END, Grid, may_be_numbers, place, places, wrong_width
from graftwood.ingest.layout.body import lay_out
from graftwood.ingest.layout.header import (
    Header,
    find_header,
    is_mostly_figures,
    name_columns,
    no_names_warning,
    starts_with_data,
)
from graftwood.ingest.layout.rows import (
    MOST_NOTES,
    SAMPLE_ROWS,
    ColumnPatterns,
    Row,
    is_figure,
    trimmed,
)
from graftwood.ingest.options import Limits, ReadOptions
from graftwood.trees.reading.categories import EXACT_INTEGERS

# The fast path, for regular files.

_BLOCK_BYTES = 1 << 18
_LF, _CR, _QUOTE, _ZERO, _COMMA = b'\n\r"0,'


def read_regular(
    source: Path | bytes,
    skip: int,
    separator: str,
    width: int,
    numeric: Collection[int],
    limits: Limits,
) -> list[pl.Series] | None:
    """The columns below the first `skip` lines of UTF-8, or None if the file is not regular.

    Those at the `numeric` positions are Float64, if nothing is lost by that.
    """
    if width < 2 or not separator.isascii():
        return None
    with source.open("rb") if isinstance(source, Path) else BytesIO(source) as file:
        if any(b"\r" in file.readline().removesuffix(b"\r\n") for _ in range(skip)):
            return None
        survey = _survey(file, ord(separator), width, limits)
    if survey is None:
        return None
    rows, coded = survey

    def parse(typed: Collection[int]) -> list[pl.Series] | None:
        schema = {str(at): pl.Float64 if at in typed else pl.String for at in range(width)}
        try:
            frame = pl.read_csv(
                source,
                has_header=False,
                separator=separator,
                skip_lines=skip,
                schema=schema,
                glob=False,
            )
        except pl.exceptions.PolarsError:
            return parse(()) if typed else None
        columns = frame.head(rows).get_columns()
        if lossy := {at for at in typed if not (columns[at].abs() < EXACT_INTEGERS).all()}:
            del frame, columns
            return parse(set(typed) - lossy)
        return columns if frame.height >= rows else None

    return parse(set(numeric) - coded)


def _survey(
    file: IO[bytes], separator: int, width: int, limits: Limits
) -> tuple[int, set[int]] | None:
    """Count the rows and find columns that may hold codes such as `007`. None if irregular."""
    rows, coded = 0, set[int]()
    block = _next_block(file)
    while block:
        if not (following := _next_block(file)):
            block = block.rstrip(b"\r\n") + b"\n"
        # The line end in front gives every cell a byte before it.
        octets = np.frombuffer(b"\n" + block, np.uint8)
        has_lone_cr = b"\r" in block and ((octets[:-1] == _CR) & (octets[1:] != _LF)).any()
        if has_lone_cr or b"\0" in block:
            return None
        breaks, edges = octets == _LF, octets == separator
        edges |= breaks
        if b'"' in block:
            quoted = _quoted(octets, edges)
            if quoted is None or (breaks & quoted).any():
                return None
            edges &= ~quoted
        lines = int(np.count_nonzero(breaks)) - 1
        places = np.flatnonzero(edges)
        if len(places) - 1 != lines * width or not breaks[places[::width]].all():
            return None
        # A zero and another digit, at the start of a cell.
        starts = (octets[1:-1] == _ZERO) & (octets[2:] - _ZERO < 10)
        starts &= edges[:-2] | (octets[:-2] < _COMMA)  # or a space, a quote or a plus
        if starts.any():
            cells = np.searchsorted(places, np.flatnonzero(starts), "right") - 1
            coded.update(np.unique(cells % width).tolist())
        rows += lines
        # Some of these rows may yet be left out, so the exact count is checked later.
        limits.check("rows", rows - max(100, limits.rows // 100))
        block = following
    return (rows, coded) if rows else None


def _next_block(file: IO[bytes]) -> bytes:
    return file.read(_BLOCK_BYTES) + file.readline()


def _quoted(octets: NDArray[np.uint8], edges: NDArray[np.bool_]) -> NDArray[np.bool_] | None:
    """Which bytes are within quotes, or None unless each pair encloses a whole cell."""
    marks = octets == _QUOTE
    quotes = np.flatnonzero(marks)
    beside = edges | marks | (octets == _CR)
    if len(quotes) % 2 or not (beside[quotes[::2] - 1].all() and beside[quotes[1::2] + 1].all()):
        return None
    spans = np.diff(quotes, prepend=0, append=len(octets))
    return np.repeat(np.arange(len(spans)) % 2 == 1, spans)


# Finding the header, choosing a path, and the careful path.

# Below this size, numbers are left as text, so that types are guessed from their spelling.
LARGE_BYTES = 1 << 20
_SEP_LINE = re.compile(r'"?sep=([^\w\r\n"])"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")
_MAYBE_THOUSANDS = re.compile(r"-?[0-9]{1,3}\.[0-9]{3}")
_DECIMAL_COMMA = re.compile(r"[0-9],[0-9]")
_BATCH_CELLS = 500_000


class _Start(NamedTuple):
    """What a file's first rows show: its separator, its header, and a sample of data (`rows`).

    `tidied` is the text to read in place of the file's own, if that needed repair.
    """

    options: ReadOptions
    separator: str
    header: Header
    rows: list[Row]
    tidied: str | None
    keeps_empty: bool


class ModelHints(NamedTuple):
    """Hints for reading a request's CSV body, taken from the model that it is sent to.

    `count_features` says how many of the model's features a row names. `keeps_quotes` is true if
    single quotes are part of its names or values.
    """

    count_features: Callable[[list[str]], int]
    keeps_quotes: bool

    def is_plain(self, rows: list[Row]) -> bool:
        """Whether the features' names are followed at once by figures, so no search is needed."""
        if len(rows) < 2 or not self.count_features(rows[0].cells):
            return False
        columns = zip(*(row.cells for row in rows[1:]), strict=False)
        is_even = all(len(row.cells) == rows[0].filled for row in rows)
        return is_even and any(all(map(is_figure, cells)) for cells in columns)

    def prefers(self, first: Row, guessed: Header) -> bool:
        """Whether the first row is the header after all, since it names as many features."""
        count = self.count_features
        return guessed.line != first.line and count(first.cells) >= count(_names(guessed))


def read_clean_csv(
    path: Path, head: str, options: ReadOptions, limits: Limits, often_headerless: bool = False
) -> tuple[Grid, ReadOptions] | None:
    """Read a large UTF-8 file straight from disk, or None if irregular. `head` is its start."""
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


def read_body(
    text: str, separator: str | None, limits: Limits, hints: ModelHints
) -> tuple[Grid, str]:
    """The table in a request's body, as text, and its separator. It may have no rows.

    Answers are matched to rows by their order, so a row of empty cells keeps its place.
    """
    start = _read_start(text, ReadOptions(separator=separator), limits, hints=hints)
    text = start.tidied or text
    if len(start.header.cells) == 1 and start.header.line:
        return _read_one_column(text, start), start.separator
    grid = _read_fast(text.encode(), start, False, limits) or _read_carefully(text, start, limits)
    limits.check("columns", len(grid.columns))
    return grid, start.separator


def _read_start(
    text: str,
    options: ReadOptions,
    limits: Limits,
    often_headerless: bool = False,
    hints: ModelHints | None = None,
) -> _Start:
    named = _SEP_LINE.match(text)
    if named:
        text = "\n" + text[named.end() :]
    separator = options.separator or (named[1] if named else upload_separator(text))
    tidied, repairs = tidy(text, separator, bool(hints and hints.keeps_quotes))
    above = options.header if isinstance(options.header, int) else 0
    found = filled_rows(tidied, separator)
    rows = list(islice(found, 3))
    if hints and not (named or repairs) and hints.is_plain(rows):
        limits.check("columns", len(rows[0].cells))
        header = Header(rows[0].line, rows[0].cells, 1, [], [], rows[:1])
        return _Start(options, separator, header, rows[1:], None, True)
    rows += islice(found, SAMPLE_ROWS + min(above, limits.rows) - len(rows))
    limits.check("columns", max((row.extent for row in rows), default=0))
    if options.header != "none" and _have_row_names(rows, tidied, separator):
        rows[0].cells.insert(0, "")
        repairs.append("Each row has a cell more than the header, so its first is its name.")
    header = find_header(rows, options.header, "line")
    if hints and hints.prefers(rows[0], header):
        header = find_header(rows, rows[0].line, "line")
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
    rows = rows[header.skipped :]
    return _Start(options, separator, header, rows, tidied if repairs else None, bool(hints))


def _names(header: Header) -> list[str]:
    return name_columns(header.cells, range(len(header.cells)))[0]


def _have_row_names(rows: list[Row], text: str, separator: str) -> bool:
    """Whether each row starts with a name of its own that the header has no cell for, as in R."""
    if len(rows) < 2 or (width := len(rows[0].cells)) < 2 or rows[1].line > rows[0].line + 1:
        return False
    data = rows[1:]
    if any(len(row.cells) != width + 1 for row in data) or not any(row.cells[-1] for row in data):
        return False
    # Between commas, the cell too many is more often the rest of a number or of a phrase.
    is_quoted = re.match(r'\s*"[^\r\n]*[\r\n]+"', text)
    return (
        bool(is_quoted or (separator != "," and len(data) > 2))
        and len({row.cells[0] for row in data} - {""}) == len(data)
        and (starts_with_data(data) or starts_with_data([Row(0, row.cells[1:]) for row in data]))
    )


def _read_fast(source: Path | bytes, start: _Start, typed: bool, limits: Limits) -> Grid | None:
    width = len(start.header.cells)
    if start.separator == " " or not start.rows or len(start.rows[0].cells) != width:
        return None
    if (first := start.rows[0].line) != _first_line(start):
        return None
    numeric = _numeric_columns(start) if typed else []
    columns = read_regular(source, first - 1, start.separator, width, numeric, limits)
    if columns is None:
        return None
    lines = pl.int_range(first, first + len(columns[0]), eager=True)
    return lay_out(columns, lines, start.header, "line", start.keeps_empty)


def _first_line(start: _Start) -> int:
    """Where the data starts, which for a body may be at a row of empty cells."""
    if start.keeps_empty and start.header.rows:
        last = start.header.rows[-1]
        return last.line + 1 + len(LINE_END.findall(",".join(last.cells)))
    return start.rows[0].line


def _numeric_columns(start: _Start) -> list[int]:
    """The columns that Polars may parse: plain numbers, whose points can only be decimal."""
    if start.separator not in ",\t" or start.options.decimal == ",":
        return []
    # Between commas, only a quoted decimal comma elsewhere casts doubt on 1.200.
    cells = [cell for row in start.rows for cell in row.cells]
    may_use_commas = start.separator != "," or any(map(_DECIMAL_COMMA.search, cells))
    numeric = []
    for at, name in enumerate(_names(start.header)):
        cells = [cell for row in start.rows for cell in row.cells[at : at + 1] if cell]
        doubtful = may_use_commas and any(map(_MAYBE_THOUSANDS.fullmatch, cells))
        doubtful = doubtful and all("." not in c or _MAYBE_THOUSANDS.fullmatch(c) for c in cells)
        plain = cells and all(map(_PLAIN_NUMBER.fullmatch, cells))
        if plain and not doubtful and may_be_numbers(name, start.options):
            numeric.append(at)
    return numeric


def _read_one_column(text: str, start: _Start) -> Grid:
    """In a body of one column, a blank line is a missing value, and any other line is a row."""
    header, cells = start.header.rows[0], list[str]()
    for line, found in records(text, start.separator, blank_lines=True):
        if line > header.line:
            if len(found) > 1:
                raise wrong_width(place(len(cells), line), len(found), 1)
            cells.append("".join(found))
    return Grid([pl.Series(header.cells[0], cells, pl.String)])


def _read_carefully(text: str, start: _Start, limits: Limits) -> Grid:
    if not start.rows and not start.keeps_empty:
        raise InputError("empty_file", "The file has no rows of data.")
    width, first = len(start.header.cells), _first_line(start)
    needed = min(width, max(row.extent for row in [Row(0, start.header.cells), *start.rows]))
    body = records(text.rstrip("\r\n"), start.separator, blank_lines=True)
    body = (record for record in body if record[0] >= first)
    schema = {str(at): pl.String for at in range(width)}
    frames, lines, trailing = [pl.DataFrame(schema=schema)], array("q"), []
    ragged: dict[int, InputError] = {}
    short: dict[int, tuple[int, list[str]]] = {}
    whole: list[Row] = []
    blank: list[int] = []
    while batch := list(islice(body, _BATCH_CELLS // width + 1)):
        for line, cells in batch:
            found = len(cells)
            if found != width and not any(trimmed(cells)):
                blank.append(line)
            elif found < needed:
                short[line] = len(lines) - len(blank), trimmed(cells)
            elif found > width and any(trimmed(cells[width:])):
                # Such a row is forgiven only if it proves to be no part of the table.
                ragged[line] = wrong_width(place(len(lines) - len(blank), line), found, width)
                if not any(trimmed(cells[:width])) or len(ragged) > MOST_NOTES:
                    raise next(iter(ragged.values()))
            elif found > width:
                trailing.append(line)
            if needed <= found <= width and len(whole) < SAMPLE_ROWS:
                whole.append(Row(line, trimmed(cells)))
            if found != width:
                cells[:] = (cells + [""] * width)[:width]
            lines.append(line)
        # Some of these rows may yet be left out, so the exact count is checked later.
        limits.check("rows", len(lines) - max(100, limits.rows // 100))
        frames.append(pl.DataFrame([cells for _, cells in batch], schema, orient="row"))
    columns = pl.concat(frames).get_columns()
    grid = lay_out(
        columns, pl.Series(lines, dtype=pl.Int64), start.header, "line", start.keeps_empty
    )
    dropped = set(grid.dropped)
    if not dropped.issuperset(blank):  # A blank line is no row of empty cells.
        is_row = ~(kept := pl.Series(grid.lines)).is_in(blank)
        columns = [cells.filter(is_row) for cells in grid.columns]
        grid = replace(grid, columns=columns, lines=kept.filter(is_row))
    padded = [line for line in short if line not in dropped]
    if padded:
        # Runs of spaces hide which cell is absent. A lone last row may have been cut off.
        is_cut = padded == [lines[-1]] and not text.endswith(("\n", "\r"))
        shapes = ColumnPatterns([row for row in whole if row.line not in dropped], width)
        for line in padded:
            index, cells = short[line]
            if is_cut or start.separator == " " or not shapes.fit(cells):
                ragged[line] = wrong_width(place(index, line), len(cells), width)
                break
        grid.warnings.append(f"The absent last cells are read as missing: {places(padded)}.")
    for line in sorted(ragged.keys() - dropped):
        raise ragged[line]
    if trailing:
        grid.warnings.append(f"Separators after the last column are ignored: {places(trailing)}.")
    return grid
