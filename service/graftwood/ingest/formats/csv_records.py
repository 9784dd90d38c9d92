"""CSV records, and a table that is taken just as it stands, as a request's body must be.

Python's `csv` module defines what a file means and says where it is broken. Polars is many times
faster, but pads short rows and loses its way at a stray quote, so its answer stands only when
the file is shown to be regular.
"""

import csv
import re
from array import array
from collections.abc import Iterator
from itertools import islice

import numpy as np
import polars as pl

from graftwood.errors import InputError
from graftwood.ingest.grid import Grid, place, wrong_width
from graftwood.ingest.limits import Limits
from graftwood.ingest.types.convert import plain_numbers
from graftwood.ingest.wording import shown
from graftwood.trees.reading.record import SPACES

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_BATCH_CELLS = 20_000
_BLOCK_BYTES = 1 << 18


def read_delimited(text: str, separator: str, limits: Limits) -> Grid:
    rows = records(text, separator)
    line, header = next(rows, (1, []))
    limits.check("columns", len(header))
    names, warnings = _name_columns(header)
    regular = _read_regular(text, separator, len(names), limits) if line == 1 else None
    frame, lines = regular or _read_records(rows, len(names), limits)
    columns = [cells.alias(name) for cells, name in zip(frame, names, strict=True)]
    return Grid(columns, lines, warnings=warnings)


def _name_columns(header: list[str]) -> tuple[list[str], list[str]]:
    names, warnings = [name.strip(SPACES) for name in header], []
    if 2 * plain_numbers(pl.Series(names, dtype=pl.String)).count() > len(names):
        warnings.append("The first row is mostly numbers, but is taken as the columns' names.")
    for index, name in enumerate(names):
        if not name:
            name = f"column_{index + 1}"
            while name in names:
                name += "_"
            names[index] = name
            warnings.append(f"Column {index + 1} has no name and is called {shown(name)}.")
    return names, warnings


def records(
    text: str, separator: str, blank_lines: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """Each record, with the line on which it starts."""
    lines = (match[0] for match in _LINE.finditer(text))
    if separator == " ":  # any run of spaces and tabs
        lines = (line.replace("\t", " ").strip(" \r\n") + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    start = 1
    try:
        for cells in reader:
            if blank_lines or len(cells) > 1 or (cells and cells[0].strip(SPACES)):
                yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            "malformed_file",
            f"The row that starts on line {start} is not valid CSV ({error}). Check its quotes.",
        ) from None


def _read_records(
    rows: Iterator[tuple[int, list[str]]], width: int, limits: Limits
) -> tuple[pl.DataFrame, "array[int]"]:
    schema = {str(index): pl.String for index in range(width)}
    frames, lines = [pl.DataFrame(schema=schema)], array("q")
    while batch := list(islice(rows, _BATCH_CELLS // max(width, 1) + 1)):
        for line, cells in batch:
            if len(cells) != width:
                raise wrong_width(place(len(lines), line), len(cells), width)
            lines.append(line)
        limits.check("rows", len(lines))
        frames.append(pl.DataFrame([cells for _, cells in batch], schema, orient="row"))
    return pl.concat(frames), lines


def _read_regular(
    text: str, separator: str, width: int, limits: Limits
) -> tuple[pl.DataFrame, range | None] | None:
    """None unless every quote encloses a whole cell and every row has `width` cells."""
    quoted = '"' in text
    if (
        width < 2
        or separator == " "
        or ((quoted or "\r" in text) and not _is_well_formed(text, separator))
    ):
        return None
    data = text.encode()
    if data.endswith((b"\n\n", b"\n\r\n")):
        data = data.rstrip(b"\r\n") + b"\n"
    try:
        frame = pl.read_csv(data, has_header=False, separator=separator, infer_schema=False)
    except pl.exceptions.PolarsError:
        return None
    # Polars refuses a long row, so a short one shows as a separator too few.
    separators = _count(data, separator)
    if quoted:
        separators -= sum(int(c.str.count_matches(separator, literal=True).sum()) for c in frame)
    if frame.width != width or separators != frame.height * (width - 1):
        return None
    if not data.endswith(b"\n") and data.endswith(separator.encode()):
        return None  # There alone Polars overlooks one cell too many.
    limits.check("rows", frame.height - 1)
    spans_lines = quoted and _count(data, "\n") + (not data.endswith(b"\n")) != frame.height
    return frame.slice(1), None if spans_lines else range(2, frame.height + 1)


def _is_well_formed(text: str, separator: str) -> bool:
    cell = rf'(?:(?:"[^"]*")+|[^"\r\n{separator}]*)'
    return bool(pl.Series([text]).str.contains(rf"\A{cell}(?:(?:[{separator}]|\r?\n){cell})*\z")[0])


def _count(data: bytes, character: str) -> int:
    """Several times faster than `bytes.count`, in blocks that stay in the processor's cache."""
    octets, wanted = np.frombuffer(data, np.uint8), ord(character)
    return sum(
        int(np.count_nonzero(octets[start : start + _BLOCK_BYTES] == wanted))
        for start in range(0, len(octets), _BLOCK_BYTES)
    )
