"""A Parquet file's columns in Polars' types, including those that Polars cannot read unaided."""

import struct
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, cast

import polars as pl

from graftwood.errors import InputError, out_of_room
from graftwood.ingest.formats.arrow_schema import duration_units, time_zones
from graftwood.ingest.formats.parquet.footer import ARROW_KEY, HIDDEN_ARROW_KEY, Footer
from graftwood.ingest.formats.parquet.metadata import arrow_schema
from graftwood.ingest.limits import Limits
from graftwood.ingest.wording import shown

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
    """Polars refuses some of Arrow's types, such as a moment in the zone +05:30."""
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
