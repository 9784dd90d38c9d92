"""An Arrow or Parquet request body as columns, which Polars holds."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from graftwood.errors import InputError, LimitError
from graftwood.ingest.formats.parquet import DAMAGE, POLARS_ERRORS, in_known_zones, load_columns
from graftwood.ingest.options import Limits
from graftwood.ingest.requests.batches import check_distinct, list_cells, without_tokens
from graftwood.ingest.requests.bodies.arrow_sizes import FILE_MAGIC, batch_sizes
from graftwood.ingest.types.convert import ambiguous_texts, quick_numbers, unnamed, widened
from graftwood.ingest.types.rules import Rule
from graftwood.trees.reading.dates import DateRule
from graftwood.trees.reading.numbers import NumberRule
from graftwood.trees.reading.times import format_duration
from graftwood.trees.table import Feature, Floats
from graftwood.trees.wording import shown

_UNNAMED_INDEX = "__index_level_"  # what pandas calls the row labels of a filtered frame


class ArrowColumns:
    """Columns that Polars holds. Each type is read as the JSON value that is like it."""

    def __init__(self, columns: Sequence[pl.Series], warnings: Sequence[str] = ()) -> None:
        self.names: Sequence[str] = [column.name for column in columns]
        self.height = len(columns[0]) if columns else 0
        self.warnings = warnings
        self._columns = dict(zip(self.names, columns, strict=True))
        self._values: dict[str, list[Any]] = {}
        check_distinct(self.names)

    def own_rules(self, features: Mapping[str, Feature]) -> Mapping[str, Rule]:
        return {}

    def texts(self, name: str) -> Iterable[object]:
        column = unnamed(self._columns[name])
        if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
            return ()
        with _reading(f"Column {shown(name)} cannot be read"):
            return ambiguous_texts(column.cast(pl.String)).to_list()

    def cells(self, name: str, rule: Rule) -> Floats:
        column = self._columns[name]
        kind = type(column.dtype)
        if isinstance(rule, NumberRule) and kind is pl.Float64:
            return without_tokens(column.to_numpy(), rule)
        with _reading(f"Column {shown(name)} cannot be read"):
            column = unnamed(column)
            if isinstance(rule, NumberRule) and (kind.is_integer() or kind.is_float()):
                return without_tokens(widened(column).to_numpy(), rule)
            if isinstance(rule, NumberRule) and kind in (pl.String, pl.Decimal):
                return _numbers(column.cast(pl.String), rule)
            if isinstance(rule, NumberRule) and kind is pl.Duration:  # as an upload reads it
                return without_tokens(_floats(column.dt.total_microseconds()) / 1e6, rule)
            if isinstance(rule, DateRule) and kind in (pl.Date, pl.Datetime):
                return _floats(column.dt.epoch("ms"))
        return list_cells(self._listed(name), rule)

    def value(self, name: str, index: int) -> Any:
        return self._listed(name)[index] if name in self._columns else None

    def _listed(self, name: str) -> list[Any]:
        if name not in self._values:
            with _reading(f"Column {shown(name)} cannot be read"):
                self._values[name] = _as_list(unnamed(self._columns[name]))
        return self._values[name]


def read_arrow(content: bytes, most_bytes: int) -> ArrowColumns:
    """Either form of Arrow IPC, which may unpack to `most_bytes`."""
    with _reading("The body is not Arrow IPC"):
        _check_size("The body", batch_sizes(content), most_bytes)
        read = pl.read_ipc if content.startswith(FILE_MAGIC) else pl.read_ipc_stream
        return _checked(list(map(in_known_zones, read(content).get_columns())), most_bytes)


def float_names(schema: bytes) -> tuple[str, ...]:
    """The columns' names in a stream of a schema alone, if all are float64, or else none."""
    try:
        types = pl.read_ipc_stream(schema).schema
    except (*POLARS_ERRORS, OSError, ValueError):
        return ()
    return tuple(types) if all(kind == pl.Float64 for kind in types.values()) else ()


def read_parquet(content: bytes, most_bytes: int, most_columns: int) -> ArrowColumns:
    """A whole Parquet file, which may unpack to `most_bytes`."""
    from graftwood.ingest.formats.parquet_footer import page_sizes  # slow to import

    try:
        _check_size("The body", page_sizes(content), most_bytes)
    except DAMAGE:
        detail = "The body is not whole Parquet: it is something else, cut short or damaged."
        raise InputError("malformed_file", detail) from None
    with TemporaryDirectory(prefix="graftwood-parquet-") as folder:
        (path := Path(folder, "body")).write_bytes(content)
        loaded, _ = load_columns(path, Limits(unpacked_bytes=most_bytes, columns=most_columns))
    columns = [_flat(each) for each in loaded if not each.name.startswith(_UNNAMED_INDEX)]
    return _checked(columns, most_bytes)


def _flat(column: pl.Series) -> pl.Series:
    subject = f"Column {shown(column.name)}"
    if column.dtype.is_nested():
        raise InputError("invalid_parquet", f"{subject} holds lists or objects. Leave it out.")
    try:  # some writers do not mark their text as text
        return column.cast(pl.String) if column.dtype == pl.Binary else column
    except POLARS_ERRORS:
        raise InputError("invalid_parquet", f"{subject} holds bytes that are not UTF-8.") from None


def _checked(columns: list[pl.Series], most_bytes: int) -> ArrowColumns:
    """Refuse a column whose text is too large. Many string views may share one long text."""
    for column in columns:
        if column.dtype == pl.String:
            size = unnamed(column).str.len_bytes().cast(pl.Int64).sum()
            _check_size(f"Column {shown(column.name)}", [int(size)], most_bytes)
    return ArrowColumns(columns)


def _check_size(subject: str, sizes: Iterable[int], most_bytes: int) -> None:
    if any(total > most_bytes for total in accumulate(sizes)):
        raise LimitError(
            "body_too_large",
            f"{subject} unpacks to more than {most_bytes:,} bytes, "
            "the limit set by GRAFTWOOD_MAX_PREDICT_BYTES.",
        )


@contextmanager
def _reading(fault: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (*POLARS_ERRORS, OSError, OverflowError, ValueError) as error:
        cause = str(error).partition("\n")[0][:200].rstrip(".")
        raise InputError("invalid_arrow", f"{fault}: {cause}.") from None


def _floats(column: pl.Series) -> Floats:
    return column.cast(pl.Float64).to_numpy()


def _numbers(text: pl.Series, rule: NumberRule) -> Floats:
    """Polars parses what it can, and the rule sees whatever is left."""
    is_plain = not rule.as_in_file and not rule.reading.missing
    parsed = text.cast(pl.Float64, strict=False) if is_plain else quick_numbers(text, rule)
    cells = parsed.to_numpy(writable=True)
    if len(others := np.flatnonzero(~np.isfinite(cells))):
        cells[others] = list_cells(text[others].to_list(), rule)
    return cells


def _as_list(column: pl.Series) -> list[Any]:
    """The column as Python values. Each category's text is made once, however many rows have it."""
    if column.dtype not in (pl.Categorical, pl.Enum):
        return _as_json(column).to_list()
    codes = column.to_physical().to_numpy()
    _, first, index = np.unique(codes, return_index=True, return_inverse=True)
    values: list[Any] = np.array(column.gather(first).to_list(), object)[index].tolist()
    return values


def _as_json(column: pl.Series) -> pl.Series:
    if column.dtype.is_float():
        return widened(column)
    if column.dtype == pl.Duration:
        lengths = column.dt.total_milliseconds()
        return pl.Series([None if ms is None else format_duration(ms) for ms in lengths])
    if column.dtype in (pl.Date, pl.Datetime, pl.Time):
        return column.dt.to_string("iso:strict")
    return column.cast(pl.String) if column.dtype == pl.Decimal else column
