"""The fast way through a CSV file in which each line is one whole row.

Polars pads short rows, loses its way at a stray quote and reads `007` as 7, all without a word.
So the bytes are surveyed first, and whatever is in doubt is left to the careful reader.
"""

from collections.abc import Collection
from io import BytesIO
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from graftwood.ingest.limits import Limits
from graftwood.trees.reading.categories import EXACT_INTEGERS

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
    """The number of rows, and the columns in which a cell may be a code such as `007`."""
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
