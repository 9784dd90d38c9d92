"""An uploaded Parquet file."""

from pathlib import Path

import polars as pl

from graftwood.errors import InputError
from graftwood.ingest.grid import Grid, may_be_numbers
from graftwood.ingest.layout.header import name_columns, trimmed
from graftwood.ingest.limits import Limits
from graftwood.ingest.options import ReadOptions
from graftwood.ingest.types.convert import widened
from graftwood.ingest.wording import shown
from graftwood.trees.reading.categories import EXACT_INTEGERS

_BYTES_PER_CELL = 8


def read_parquet(path: Path, options: ReadOptions, limits: Limits) -> Grid:
    try:
        scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        width, height = len(scan.collect_schema()), scan.select(pl.len()).collect().item()
        limits.check("columns", width)
        limits.check("rows", height)
        limits.check("unpacked_bytes", height * width * _BYTES_PER_CELL)
        frame = scan.collect()
    # Damaged bytes can make Polars panic, which is not an Exception.
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        detail = "The file is not whole Parquet: it is cut short or damaged."
        raise InputError("malformed_file", detail) from None
    names, warnings = name_columns(trimmed(frame.columns), range(width))
    columns = []
    for name, cells in zip(names, frame, strict=True):
        try:
            columns.append(_plain(cells.alias("cells"), may_be_numbers(name, options)).alias(name))
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
            warnings.append(f"Left out for its type, {cells.dtype}: column {shown(name)}.")
        else:
            if cells.dtype.is_nested():
                warnings.append(f"Column {shown(name)} holds lists or objects, read as JSON text.")
    return Grid(columns, warnings=warnings)


def _plain(cells: pl.Series, as_numbers: bool) -> pl.Series:
    """One of the types that a grid may hold."""
    kind = cells.dtype
    if kind == pl.Boolean:
        return cells
    if kind in (pl.Date, pl.Datetime):
        return cells.dt.epoch("ms").cast(pl.Datetime("ms"))
    if kind.is_nested():
        text = cells.to_frame().to_struct().struct.json_encode()
        return text.str.slice(len('{"cells":')).str.head(-1).set(cells.is_null(), None)
    if kind == pl.Duration:
        cells = cells.dt.total_microseconds() / 1e6
    elif not kind.is_numeric():
        return cells.cast(pl.String)
    if kind.is_float():
        cells = cells.fill_nan(None)
    numbers = widened(cells)
    exact = numbers.is_finite() if kind.is_float() else numbers.abs() < EXACT_INTEGERS
    if as_numbers and exact.all():
        return numbers
    text = cells.cast(pl.String)
    return text.str.strip_suffix(".0") if kind.is_float() else text
