"""CSV and Arrow request bodies as columns."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl

from graftwood.errors import InputError
from graftwood.ingest.formats.csv_records import guess_separator, read_delimited
from graftwood.ingest.limits import Limits
from graftwood.ingest.requests.arrow_sizes import FILE_MAGIC, check_sizes
from graftwood.ingest.requests.batches import list_cells
from graftwood.ingest.types.convert import unnamed
from graftwood.ingest.types.rules import Rule, to_date, to_number
from graftwood.ingest.wording import shown
from graftwood.trees.table import Floats


class FrameColumns:
    """Columns that Polars holds. Each type is read as the JSON value that is like it."""

    def __init__(self, columns: Sequence[pl.Series], warnings: Sequence[str] = ()) -> None:
        self.names: Sequence[str] = [column.name for column in columns]
        self.height = len(columns[0]) if columns else 0
        self.warnings = warnings
        self._columns = dict(zip(self.names, columns, strict=True))
        self._values: dict[str, list[Any]] = {}
        if len(self._columns) < len(columns):
            twice = next(name for name in self.names if self.names.count(name) > 1)
            raise InputError("duplicate_column", f"Two columns are called {shown(twice)}.")

    def cells(self, name: str, rule: Rule) -> Floats:
        column = self._columns[name]
        kind = type(column.dtype)
        if rule is to_number and kind is pl.Float64:
            return column.to_numpy()
        with _reading(f"Column {shown(name)} cannot be read"):
            column = unnamed(column)
            if rule is to_number and kind.is_integer():
                return _floats(column)
            if rule is to_number and kind in (pl.String, pl.Float32, pl.Decimal):
                return _numbers(column.cast(pl.String))
            if rule is to_date and kind in (pl.Date, pl.Datetime):
                return _floats(column.dt.epoch("ms"))
        return list_cells(self._listed(name), rule)

    def value(self, name: str, index: int) -> Any:
        return self._listed(name)[index] if name in self._columns else None

    def _listed(self, name: str) -> list[Any]:
        if name not in self._values:
            with _reading(f"Column {shown(name)} cannot be read"):
                self._values[name] = _as_json(unnamed(self._columns[name])).to_list()
        return self._values[name]


def read_csv(content: bytes) -> FrameColumns:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        detail = f"The body is not UTF-8 text, from byte {error.start + 1:,}."
        raise InputError("unreadable_file", detail) from None
    if not text or text.isspace():
        raise InputError("empty_file", "The body is empty. It needs a row of names.")
    separator = guess_separator(text)
    grid = read_delimited(text, separator, Limits())
    if len(grid.columns) == 1:
        # Here a blank line is a missing value. To skip it would shift every later answer.
        records = csv.reader(io.StringIO(text.lstrip(), newline=""), skipinitialspace=True)
        cells = [separator.join(record) for record in records][1:]
        return FrameColumns([pl.Series(grid.columns[0].name, cells, pl.String)], grid.warnings)
    return FrameColumns(grid.columns, grid.warnings)


def read_arrow(content: bytes, most_bytes: int) -> FrameColumns:
    """Either form of Arrow IPC, which may unpack to `most_bytes`."""
    with _reading("The body is not Arrow IPC"):
        check_sizes(content, most_bytes)
        read = pl.read_ipc if content.startswith(FILE_MAGIC) else pl.read_ipc_stream
        columns = read(content).get_columns()
    return FrameColumns(columns)


@contextmanager
def _reading(fault: str) -> Iterator[None]:
    # Damaged bytes can make Polars panic, which is not an Exception.
    try:
        yield
    except (
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        OSError,
        OverflowError,
        ValueError,
    ) as error:
        cause = str(error).partition("\n")[0][:200].rstrip(".")
        raise InputError("invalid_arrow", f"{fault}: {cause}.") from None


def _floats(column: pl.Series) -> Floats:
    return column.cast(pl.Float64).to_numpy()


def _numbers(text: pl.Series) -> Floats:
    """Polars parses the plain numbers, and the rule sees whatever is left."""
    cells = text.cast(pl.Float64, strict=False).to_numpy(writable=True)
    if len(others := np.flatnonzero(~np.isfinite(cells))):
        cells[others] = list_cells(text[others].to_list(), to_number)
    return cells


def _as_json(column: pl.Series) -> pl.Series:
    if column.dtype == pl.Float32:
        # By its shortest spelling: widened, 0.1 would land above a threshold of 0.1.
        return column.cast(pl.String).cast(pl.Float64)
    if column.dtype in (pl.Date, pl.Datetime, pl.Time):
        return column.dt.to_string("iso:strict")
    return column.cast(pl.String) if column.dtype == pl.Decimal else column
