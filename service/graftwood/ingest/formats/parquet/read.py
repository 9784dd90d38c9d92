"""An uploaded Parquet file as a grid."""

from pathlib import Path

import polars as pl

from graftwood.ingest.formats.clock import duration_text, time_text
from graftwood.ingest.formats.parquet.load import POLARS_ERRORS, load_columns
from graftwood.ingest.formats.parquet.metadata import index_columns
from graftwood.ingest.grid import Grid, may_be_numbers
from graftwood.ingest.layout.header import name_columns
from graftwood.ingest.layout.rows import trimmed
from graftwood.ingest.limits import Limits
from graftwood.ingest.options import ReadOptions
from graftwood.ingest.types.convert import Place, widened
from graftwood.ingest.wording import counted, shown
from graftwood.trees.reading.categories import EXACT_INTEGERS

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
    """Databases write `infinity` as a date millions of years away."""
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
