"""Reading a Parquet file as a grid, including the types that Polars refuses or misreads.

The file's footer, which is in Thrift's compact protocol, is parsed here to find those types and the
sizes of its pages. A damaged footer raises LookupError, RecursionError or ValueError.
"""

import base64
import json
import shutil
import struct
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, NamedTuple, cast

import polars as pl

from graftwood.errors import InputError, out_of_room
from graftwood.ingest.formats.arrow_schema import FlatTable, duration_units, time_zones
from graftwood.ingest.formats.clock import duration_text, time_text
from graftwood.ingest.grid import Grid, may_be_numbers
from graftwood.ingest.layout.header import name_columns
from graftwood.ingest.layout.rows import trimmed
from graftwood.ingest.options import Limits, ReadOptions
from graftwood.ingest.types.convert import Place, widened
from graftwood.ingest.wording import counted, shown
from graftwood.trees.reading.categories import EXACT_INTEGERS

# What Arrow and pandas put in the file's metadata.

_CONTINUATION = b"\xff" * 4
_HEADER = 2  # its slot in Arrow's Message.fbs


def index_columns(metadata: dict[str, str]) -> list[str]:
    """The columns in which pandas stored a frame's index."""
    try:
        listed = json.loads(metadata["pandas"])["index_columns"]
        return [name for name in listed if isinstance(name, str)]  # a range is not stored
    except (KeyError, RecursionError, TypeError, ValueError):
        return []


def arrow_schema(encoded: str) -> FlatTable:
    """Arrow's own types for the columns. To Parquet itself a duration is only an integer."""
    message = base64.b64decode(encoded)
    return FlatTable(message, 8 if message.startswith(_CONTINUATION) else 4).table(_HEADER)


# The footer.

ARROW_KEY = "ARROW:schema"
HIDDEN_ARROW_KEY = "ARROW:hidden"
# Thrift's types
_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
# The fields of the footer and of a schema's element
_SCHEMA = 2
_TYPE, _NAME, _CHILDREN, _CONVERTED_TYPE, _SCALE, _PRECISION, _LOGICAL_TYPE = 1, 4, 5, 6, 7, 8, 10
_INT96 = 3
_MOST_DIGITS = 38
_TYPE_LENGTH, _ROW_GROUPS = 2, 4
# The fields that lead from a row group to its pages, and those of a page's header
_COLUMNS, _META_DATA, _CHUNK_BYTES, _DATA_OFFSET, _DICTIONARY_OFFSET = 1, 3, 7, 9, 11
_UNPACKED, _PACKED, _VALUES = 2, 3, 1
_ENCODING_IN = {5: 2, 7: 2, 8: 4}  # by the field that describes a data, dictionary or V2 page
_DELTA_BYTE_ARRAY = 7


class Field(NamedTuple):
    """A Thrift field. `start` and `end` are its offsets in the footer, without its header."""

    type: int
    value: Any
    start: int
    end: int


Struct = dict[int, Field]


class Footer:
    """A Parquet file's footer, read to find the columns that Polars would get wrong.

    Those hold, at any depth, INT96 timestamps (`int96`) or over 38 digits (`decimal_scales`).
    """

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            end = file.seek(-8, 2)
            length = int.from_bytes(file.read(4), "little")
            self._path, self._start = path, file.seek(end - length)
            self._content = file.read(length)
        self._schema = _Thrift(self._content).struct(last=_SCHEMA)[_SCHEMA]
        self.int96: set[str] = set()
        self.decimal_scales: dict[str, int] = {}
        name, below = "", 0
        for element in self._schema.value[1:]:
            if not below:
                name, below = element[_NAME].value.decode(), 1
            below += _number(element, _CHILDREN) - 1
            if _number(element, _TYPE) == _INT96:
                self.int96.add(name)
            if _number(element, _PRECISION) > _MOST_DIGITS:
                self.decimal_scales[name] = _number(element, _SCALE)

    def write_plain_copy(self, path: Path) -> None:
        """Copy the file with a footer that gives wide decimals as bytes, and no Arrow types."""
        elements = b"".join(map(self._plain_element, self._schema.value))
        count = bytes([0xF0 | _STRUCT]) + _varint(len(self._schema.value))
        rest = self._content[self._schema.end :]
        rest = rest.replace(ARROW_KEY.encode(), HIDDEN_ARROW_KEY.encode())
        footer = self._content[: self._schema.start] + count + elements + rest
        shutil.copyfile(self._path, path)
        with path.open("r+b") as file:
            file.seek(self._start)
            file.write(footer + len(footer).to_bytes(4, "little") + b"PAR1")
            file.truncate()

    def _plain_element(self, element: Struct) -> bytes:
        is_wide = _number(element, _PRECISION) > _MOST_DIGITS
        dropped = (_CONVERTED_TYPE, _SCALE, _PRECISION, _LOGICAL_TYPE) if is_wide else ()
        fields = (
            bytes([field.type]) + _varint(2 * number) + self._content[field.start : field.end]
            for number, field in element.items()
            if number not in dropped
        )
        return b"".join(fields) + b"\0"


def page_sizes(content: bytes) -> Iterator[int]:
    """The most bytes that each page of a whole file may take once read, without reading any."""
    length = int.from_bytes(content[-8:-4], "little")
    footer = _Thrift(content, len(content) - 8 - length).struct(last=_ROW_GROUPS)
    value_bytes = max(8, *(_number(each, _TYPE_LENGTH) for each in footer[_SCHEMA].value))
    for group in footer[_ROW_GROUPS].value:
        for column in group[_COLUMNS].value:
            chunk = column[_META_DATA].value
            at = _number(chunk, _DICTIONARY_OFFSET) or _number(chunk, _DATA_OFFSET)
            end = at + _number(chunk, _CHUNK_BYTES)
            while at < end:
                header = _Thrift(content, at).struct()
                [kind] = header.keys() & _ENCODING_IN.keys()
                page = header[kind].value
                size, values = _number(header, _UNPACKED), _number(page, _VALUES)
                if min(size, values, _number(header, _PACKED)) < 0:
                    raise ValueError("no page has a negative size")
                if _number(page, _ENCODING_IN[kind]) == _DELTA_BYTE_ARRAY:
                    size *= values  # each text may repeat all of the one before
                header_end = max(field.end for field in header.values()) + 1
                yield header_end - at + max(size, values * value_bytes)
                at = header_end + _number(header, _PACKED)


def _number(element: Struct, field: int) -> int:
    return int(element[field].value) if field in element else 0


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


class _Thrift:
    def __init__(self, content: bytes, start: int = 0) -> None:
        self._content, self._at = content, start

    def struct(self, last: int | None = None) -> Struct:
        """Stops after the field `last`, if there is one."""
        fields, number = {}, 0
        while number != last and (header := self._byte()):
            step, kind = divmod(header, 16)
            number = number + step if step else self._integer()
            start = self._at
            value = kind == _TRUE if kind in (_TRUE, _FALSE) else self._value(kind)
            fields[number] = Field(kind, value, start, self._at)
        return fields

    def _value(self, kind: int) -> object:
        if kind in (_TRUE, _FALSE, _BYTE):
            return self._byte()
        if kind in (_I16, _I32, _I64):
            return self._integer()
        if kind in (_DOUBLE, _BINARY):
            length = 8 if kind == _DOUBLE else self._varint()
            self._at += length
            return self._content[self._at - length : self._at]
        if kind in (_LIST, _SET):
            count, kind = divmod(self._byte(), 16)
            if kind == _DOUBLE:
                raise ValueError("no schema has a list of doubles")
            return [self._value(kind) for _ in range(self._varint() if count == 15 else count)]
        if kind == _STRUCT:
            return self.struct()
        raise ValueError(f"no schema has the type {kind}")

    def _integer(self) -> int:
        zigzag = self._varint()
        return zigzag >> 1 ^ -(zigzag & 1)

    def _varint(self) -> int:
        byte = self._byte()
        return byte if byte < 128 else byte & 127 | self._varint() << 7

    def _byte(self) -> int:
        self._at += 1
        return self._content[self._at - 1]


# Loading the columns with Polars.

# Damaged bytes can make Polars panic, which is not an Exception.
POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
_DAMAGE = (AttributeError, LookupError, RecursionError, TypeError, ValueError, struct.error)
_BYTES_PER_CELL = 8
_LARGEST_SCALE = 1000

Loaded = tuple[list[pl.Series], dict[str, str]]
"""The columns, and the file's metadata."""


def load_columns(path: Path, limits: Limits) -> Loaded:
    try:
        footer = Footer(path)
        if footer.int96 or footer.decimal_scales or not _opens(path):
            return _load_plain_copy(footer, limits)
        return _collect(_scan(path), limits), pl.read_parquet_metadata(path)
    except InputError:
        raise
    except (*POLARS_ERRORS, *_DAMAGE, OSError) as error:
        if isinstance(error, OSError) and out_of_room(error):
            raise
        detail = "The file is not whole Parquet: it is cut short or damaged."
        raise InputError("malformed_file", detail) from None


def _scan(path: Path, schema: dict[str, Any] | None = None) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False, schema=schema)


def _opens(path: Path) -> bool:
    """Whether Polars can open the file. It refuses some Arrow types, such as the zone +05:30."""
    try:
        # A zone is tried by itself first, since in a file it makes Polars print a panic.
        if encoded := pl.read_parquet_metadata(path).get(ARROW_KEY):
            schema = arrow_schema(encoded)
            for zone in time_zones(schema, len(schema.content)):
                pl.Series(dtype=pl.Datetime("ms")).dt.replace_time_zone(zone)
        _scan(path).collect_schema()
    except POLARS_ERRORS:
        return False
    return True


def _collect(scan: pl.LazyFrame, limits: Limits) -> list[pl.Series]:
    width, height = len(scan.collect_schema()), scan.select(pl.len()).collect().item()
    limits.check("columns", width)
    limits.check("rows", height)
    limits.check("unpacked_bytes", height * width * _BYTES_PER_CELL)
    return scan.collect().get_columns()


def _load_plain_copy(footer: Footer, limits: Limits) -> Loaded:
    with TemporaryDirectory(prefix="graftwood-parquet-") as folder:
        path = Path(folder, "plain")
        footer.write_plain_copy(path)
        schema = {
            name: _in_milliseconds(kind) if name in footer.int96 else kind
            for name, kind in _scan(path).collect_schema().items()
        }
        columns = _collect(_scan(path, schema), limits)
        metadata = pl.read_parquet_metadata(path)
    encoded = metadata.get(HIDDEN_ARROW_KEY)
    units = duration_units(arrow_schema(encoded)) if encoded else {}
    for at, cells in enumerate(columns):
        if cells.name in footer.decimal_scales:
            columns[at] = _decimals(cells, footer.decimal_scales[cells.name])
        elif cells.name in units:
            columns[at] = _durations(cells.alias("cells"), units[cells.name]).alias(cells.name)
    return columns, metadata


def _in_milliseconds(kind: Any) -> Any:
    """Polars reads INT96 as nanoseconds unless told, and those end in the years 1677 and 2262."""
    if isinstance(kind, pl.List):
        return pl.List(_in_milliseconds(kind.inner))
    if isinstance(kind, pl.Struct):
        return pl.Struct({field.name: _in_milliseconds(field.dtype) for field in kind.fields})
    return pl.Datetime("ms") if kind == pl.Datetime("ns") else kind


def _durations(ticks: pl.Series, unit: str) -> pl.Series:
    if unit == "s":
        ticks, unit = ticks * 1000, "ms"
    return ticks.cast(pl.Duration(cast("Literal['ms', 'us', 'ns']", unit)))


def _decimals(cells: pl.Series, scale: int) -> pl.Series:
    """As exact text, from big-endian integers."""
    if cells.dtype != pl.Binary or abs(scale) > _LARGEST_SCALE:
        raise InputError(
            "unreadable_file",
            f"Column {shown(cells.name)} has decimals of more than 38 digits inside lists or "
            "objects, which cannot be read. Save the file without it.",
        )

    def spell(cell: bytes) -> str:
        text = f"{Decimal(f'{int.from_bytes(cell, signed=True)}e{-scale}'):f}"
        return text.rstrip("0").removesuffix(".") if "." in text else text

    return pl.Series(cells.name, [spell(cell) if cell else None for cell in cells], pl.String)


# From columns to a grid.

# The first and last milliseconds of the years 1 to 9999
_CALENDAR = (-62_135_596_800_000, 253_402_300_799_999)


def read_parquet(path: Path, options: ReadOptions, limits: Limits) -> Grid:
    loaded, metadata = load_columns(path, limits)
    given = [cells.name for cells in loaded]
    names, warnings = name_columns(trimmed(given), range(len(given)))
    index = set(index_columns(metadata))
    columns = []
    # pandas puts its index last, where it would be the default target.
    for name, cells in sorted(
        zip(names, loaded, strict=True), key=lambda c: c[1].name not in index
    ):
        if cells.name in index and name not in options.types:
            warnings.append(
                f"Left out as a pandas index: column {shown(name)}. To keep it, set its type "
                "in `types`; as ignored, it is only copied to scored files."
            )
        elif (column := _column(cells.alias("cells"), name, options, warnings)) is not None:
            columns.append(column.alias(name))
    return Grid(columns, warnings=warnings)


def _column(
    cells: pl.Series, name: str, options: ReadOptions, warnings: list[str]
) -> pl.Series | None:
    if cells.dtype == pl.Time:
        return time_text(cells.to_physical() // 1_000_000)
    if cells.dtype == pl.Duration and options.types.get(name) == "duration":
        return duration_text(cells.dt.total_milliseconds())
    try:
        plain = _plain(cells, may_be_numbers(name, options))
    except POLARS_ERRORS:
        warnings.append(f"Left out for its type, {cells.dtype}: column {shown(name)}.")
        return None
    if cells.dtype.is_nested():
        warnings.append(f"Column {shown(name)} holds lists or objects, read as JSON text.")
    if plain.dtype == pl.Datetime:
        return _within_calendar(plain, name, options, warnings)
    return plain


def _within_calendar(
    dates: pl.Series, name: str, options: ReadOptions, warnings: list[str]
) -> pl.Series:
    """Refuse or blank dates outside the years 1 to 9999, as databases write `infinity`."""
    rows = (~dates.to_physical().is_between(*_CALENDAR)).arg_true()
    if not len(rows):
        return dates
    reason = "outside the years 1 to 9999"
    if options.unreadable in (None, "refuse") and options.types.get(name) != "ignored":
        day = dates.gather(rows[0]).to_numpy().astype("datetime64[D]")[0]
        remedy = "Set `unreadable` to missing to read such dates as missing"
        raise Place(name).bad_cell(rows[0], str(day), f"is {reason}. {remedy}")
    warnings.append(
        f"Column {shown(name)}: read as missing, {counted(len(rows), 'date')} {reason}, "
        f"the first in row {rows[0] + 1}."
    )
    return dates.scatter(rows, None)


def _plain(cells: pl.Series, as_numbers: bool) -> pl.Series:
    """The cells as one of the types that a grid may hold."""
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
