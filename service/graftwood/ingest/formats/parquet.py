"""Reading a Parquet file as a grid, including the types that Polars refuses or misreads."""

import base64
import json
import os
import shutil
import struct
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache, partial
from mmap import mmap
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from graftwood.errors import InputError, out_of_room
from graftwood.ingest.grid import Grid, duration_text, may_be_numbers, time_text
from graftwood.ingest.layout.header import name_columns
from graftwood.ingest.layout.rows import trimmed
from graftwood.ingest.options import Limits, ReadOptions
from graftwood.ingest.requests.bodies.arrow_sizes import duration_units, ordered_columns
from graftwood.ingest.types.convert import Place, unnamed, widened
from graftwood.trees.reading.categories import EXACT_INTEGERS
from graftwood.trees.reading.record import MISSING_TEXT, SPACES
from graftwood.trees.wording import counted, shown

# Without this, Polars will not open a file that names a zone such as +05:30. See `in_known_zones`.
# It holds for the whole process, so the estimator must not import this module.
os.environ["POLARS_IGNORE_TIMEZONE_PARSE_ERROR"] = "1"

# Loading the columns with Polars.

# Damaged bytes can make Polars panic, which is not an Exception.
POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
DAMAGE = (AttributeError, LookupError, struct.error, TypeError, ValueError)
_ARROW_KEY = "ARROW:schema"
_BYTES_PER_CELL = 8
_MOST_DIGITS, _LARGEST_SCALE = 38, 1000


def load_columns(path: Path, limits: Limits) -> tuple[list[pl.Series], dict[str, str]]:
    """The columns, and the file's metadata."""
    try:
        metadata = pl.read_parquet_metadata(path)
        encoded = metadata.get(_ARROW_KEY)
        if encoded and not _suits_polars(path):
            return _load_without_arrow_types(path, encoded, limits), metadata
        return _load(path, bool(encoded), limits), metadata
    except InputError:
        raise
    except (*POLARS_ERRORS, *DAMAGE, OSError) as error:
        if isinstance(error, OSError) and out_of_room(error):
            raise
        raise _refusal(path, error) from None


def _refusal(path: Path, error: BaseException) -> InputError:
    from graftwood.ingest.formats.parquet_footer import interval_columns

    if isinstance(error, pl.exceptions.DuplicateError):
        cause = str(error).partition("\n")[0][:200]
        return InputError("duplicate_column", f"In the file, a {cause}. Rename one of them.")
    with suppress(*DAMAGE, OSError):
        for name in interval_columns(path):
            return InputError(
                "unreadable_file",
                f"Column {shown(name)} has the type INTERVAL, which cannot be read. "
                "Save it as a number of days or seconds.",
            )
    return InputError(
        "malformed_file", "The file is not whole Parquet: it is cut short or damaged."
    )


def _suits_polars(path: Path) -> bool:
    """Not if its Arrow types are unknown, as a list view is, or would respell nested INT96."""
    try:
        schema = _scan(path).collect_schema()
    except POLARS_ERRORS:
        return False
    return not _int96_types(path, {name: kind for name, kind in schema.items() if kind.is_nested()})


def _load(path: Path, has_arrow_types: bool, limits: Limits) -> list[pl.Series]:
    scan = _scan(path)
    schema, height = dict(scan.collect_schema()), scan.select(pl.len()).collect().item()
    limits.check("columns", len(schema))
    limits.check("rows", height)
    limits.check("unpacked_bytes", height * len(schema) * _BYTES_PER_CELL)
    wide = _wide_decimals(path, schema)
    # Arrow's types say in which unit to read INT96.
    if not has_arrow_types and (int96 := _int96_types(path, schema)):
        scan = _scan(path, schema | int96 | dict.fromkeys(wide, pl.Null))
    found = _collect(scan, [at for at, name in enumerate(schema) if name not in wide]) | wide
    return [in_known_zones(found[name]) for name in schema]


def _load_without_arrow_types(path: Path, encoded: str, limits: Limits) -> list[pl.Series]:
    """Load a copy in which Arrow's schema has another key, so that Polars does not find it."""
    with TemporaryDirectory(prefix="graftwood-parquet-") as folder:
        shutil.copyfile(path, copy := Path(folder, "plain"))
        with copy.open("r+b") as file, mmap(file.fileno(), 0) as content:
            content[content.rfind(_ARROW_KEY.encode())] = ord("_")
        columns = _load(copy, False, limits)
    for at, unit in duration_units(base64.b64decode(encoded)).items():  # integers, to Parquet
        ticks = unnamed(columns[at]) * (1000 if unit == "s" else 1)
        columns[at] = ticks.cast(pl.Duration("ms" if unit == "s" else unit)).alias(columns[at].name)
    return columns


def in_known_zones(cells: pl.Series) -> pl.Series:
    """The column with UTC for any zone that Polars would panic at. The moments stay the same."""

    def known(kind: Any) -> Any:
        is_odd = isinstance(kind, pl.Datetime) and kind.time_zone and not _knows(kind.time_zone)
        return pl.Datetime(kind.time_unit, "UTC") if is_odd else kind

    if (given := cells.dtype).is_numeric() or (kind := _retyped(given, known)) == given:
        return cells
    return cells.cast(kind)


@lru_cache(64)
def _knows(zone: str) -> bool:
    try:
        pl.Series([0], dtype=pl.Datetime("ms")).dt.replace_time_zone(zone)
    except POLARS_ERRORS:
        return False
    return True


def _retyped(kind: Any, change: Callable[[Any], Any], in_maps: bool = True) -> Any:
    """A type with `change` applied to it or, if it is nested, to each type inside it."""
    inner = partial(_retyped, change=change, in_maps=in_maps)
    if isinstance(kind, pl.Struct):
        return pl.Struct({field.name: inner(field.dtype) for field in kind.fields})
    if isinstance(kind, pl.Map) and in_maps:
        return pl.Map(inner(kind.key), inner(kind.value))
    if isinstance(kind, pl.Array):
        return pl.Array(inner(kind.inner), kind.size)
    return pl.List(inner(kind.inner)) if isinstance(kind, pl.List) else change(kind)


def _scan(path: Path, schema: dict[str, Any] | None = None) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False, schema=schema)


def _int96_types(path: Path, schema: dict[str, Any]) -> dict[str, Any]:
    """Polars reads INT96 as nanoseconds unless told, and those end in the years 1677 and 2262."""

    def in_milliseconds(kind: Any) -> Any:
        return pl.Datetime("ms") if isinstance(kind, pl.Datetime) else kind

    # Polars cannot be told so inside a map.
    changed = {name: _retyped(kind, in_milliseconds, False) for name, kind in schema.items()}
    if changed == schema:
        return {}
    from graftwood.ingest.formats.parquet_footer import int96_columns

    return {name: changed[name] for name in int96_columns(path) & schema.keys()}


def _wide_decimals(path: Path, schema: dict[str, Any]) -> dict[str, pl.Series]:
    """As text, the columns of decimals with more digits than Polars can hold."""

    def as_bytes(kind: Any) -> Any:
        return pl.Binary if isinstance(kind, pl.Decimal) and kind.precision > _MOST_DIGITS else kind

    wide = {name: kind for name, kind in schema.items() if _retyped(kind, as_bytes) != kind}
    if not wide:
        return {}
    for name, kind in wide.items():
        if kind.is_nested() or kind.scale > _LARGEST_SCALE:
            raise InputError(
                "unreadable_file",
                f"Column {shown(name)} has decimals of more than 38 digits inside lists or "
                "objects, which cannot be read. Save the file without it.",
            )
    from graftwood.ingest.formats.parquet_footer import write_untyped_copy

    with TemporaryDirectory(prefix="graftwood-parquet-") as folder:
        write_untyped_copy(path, copy := Path(folder, "untyped"))
        loaded = _collect(_scan(copy), [at for at, name in enumerate(schema) if name in wide])
    return {name: _decimals(loaded[name], kind.scale) for name, kind in wide.items()}


def _collect(scan: pl.LazyFrame, places: list[int]) -> dict[str, pl.Series]:
    return scan.select(pl.nth(places)).collect().to_dict()


def _decimals(cells: pl.Series, scale: int) -> pl.Series:
    """As exact text, from big-endian integers."""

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
    index = _index_columns(metadata)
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
        elif (column := _column(unnamed(cells), name, options, warnings)) is not None:
            columns.append(column.alias(name))
    factors = _factor_levels(path, loaded, metadata)
    ordered = [name for name, cells in zip(names, loaded, strict=True) if cells.name in factors]
    # Polars' Enum has an order too, but is as often used for values that have none.
    orders = {
        name: cells.dtype.categories.to_list()
        if isinstance(cells.dtype, pl.Enum)
        else factors[cells.name]
        for name, cells in zip(names, loaded, strict=True)
        if cells.dtype == pl.Enum or name in ordered
    }
    return Grid(columns, warnings=warnings, orders=orders, ordered=ordered)


def _factor_levels(
    path: Path, loaded: list[pl.Series], metadata: dict[str, str]
) -> dict[str, list[str]]:
    """The values, in their order, of each column that pandas or R wrote as an ordered category."""
    found = {}
    with suppress(*POLARS_ERRORS, *DAMAGE):  # It is then read as any other text.
        marked = [loaded[at] for at in ordered_columns(base64.b64decode(metadata[_ARROW_KEY]))]
        if columns := {each.name: each for each in marked if each.dtype == pl.Categorical}:
            from graftwood.ingest.formats.parquet_footer import dictionaries

            for name, content in dictionaries(path, columns):
                values = pl.read_parquet(content).to_series().cast(pl.String).to_list()
                if set(unnamed(columns[name]).drop_nulls().unique()) <= set(values):
                    found[name] = [
                        each for each in values if each.strip(SPACES) not in MISSING_TEXT
                    ]
    return found


def _index_columns(metadata: dict[str, str]) -> set[str]:
    """The columns in which pandas stored a frame's index."""
    try:
        listed = json.loads(metadata["pandas"])["index_columns"]
        return {name for name in listed if isinstance(name, str)}  # a range is not stored
    except (KeyError, RecursionError, TypeError, ValueError):
        return set()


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
