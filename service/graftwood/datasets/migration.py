"""Upgrading a dataset from release 0.1.0 or 0.2.0, which stored no file of cells as written.

Those releases kept the upload and the typed table. The table is the authority on what the dataset
holds, since today's readers may read the upload differently. So the upload supplies only what
typing lost: spellings such as $1,200, and each row's line number. A column comes from the upload if
it parses to the stored values, and from the table otherwise.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from graftwood.datasets.stored import columns_of, upload_of
from graftwood.errors import ConflictError, InputError, LimitError
from graftwood.ingest.formats.parquet import POLARS_ERRORS
from graftwood.ingest.grid import Grid, duration_text, time_text
from graftwood.ingest.options import NO_LIMITS, ReadOptions
from graftwood.ingest.read import read_grid
from graftwood.ingest.stored import dump_grid, load
from graftwood.ingest.typed import Column, TypedFrame
from graftwood.ingest.types.convert import DATE, as_text, blanked, quick_numbers, try_rule, unnamed
from graftwood.ingest.types.rules import rule_for
from graftwood.registry import datasets
from graftwood.registry.files.storage import Storage
from graftwood.registry.records import Dataset
from graftwood.registry.sql.database import Database
from graftwood.trees.reading.numbers import NumberRule
from graftwood.trees.reading.record import MISSING_TEXT, SPACES
from graftwood.trees.table import Feature
from graftwood.trees.wording import shown

Columns = dict[str, pl.Series]


def store_cells(database: Database, storage: Storage, dataset: Dataset) -> str:
    """Build and store a dataset's file of cells, and return its digest.

    This works even if the upload or the typed table is lost, but not both.
    """
    options = ReadOptions(**datasets.reading_of(dataset))
    grid, typed = _read_upload(storage, dataset, options), []
    try:
        with storage.open(dataset.parquet_digest) as file:
            table = load(file, columns_of(dataset))
    except (ConflictError, *POLARS_ERRORS):
        shape = [(column.name, dataset.rows) for column in columns_of(dataset)]
        if grid is None or [(cells.name, len(cells)) for cells in grid.columns] != shape:
            raise ConflictError(
                "dataset_gone",
                f"The dataset's file {dataset.parquet_digest} is damaged or is not in storage. "
                "Check GRAFTWOOD_STORAGE_URL.",
            ) from None
    else:
        grid, typed = _as_stored(table, grid or Grid([]), options), table.frame.get_columns()
    typing_notes = tuple(f"Column {shown(cells.name)}: " for cells in grid.columns)
    repairs = [text for text in dataset.warnings if not text.startswith(typing_notes)]
    with TemporaryDirectory(prefix="graftwood-cells-") as folder:
        with (path := Path(folder, "cells")).open("wb") as file:
            dump_grid(Grid(grid.columns, grid.lines, warnings=repairs, unit=grid.unit), typed, file)
        with storage.staged(path) as publish, database.transaction() as session:
            held = datasets.hold_dataset(session, dataset.id)
            held.cells_digest = digest = held.cells_digest or publish()
    return digest


def _read_upload(storage: Storage, dataset: Dataset, options: ReadOptions) -> Grid | None:
    """What today's readers find, unless the upload is lost or they refuse it."""
    file_name = datasets.origin_of(dataset).file_name
    try:
        with upload_of(storage, dataset) as (path, names):
            return read_grid(path, file_name, names, options, NO_LIMITS)[0]
    except (ConflictError, InputError, LimitError, *POLARS_ERRORS):
        return None


def _as_stored(table: TypedFrame, found: Grid, options: ReadOptions) -> Grid:
    """The table's rows, names and values, spelled as in `found` wherever that agrees with them."""
    stored = table.frame.to_dict()
    written = {cells.name: unnamed(cells) for cells in found.columns}
    if len(written) == len(stored) and written.keys() != stored.keys():
        written = dict(zip(stored, written.values(), strict=True))
    values, expected = {}, {}
    for column in table.columns:
        if (name := column.name) in written:
            expected[name] = _comparable(unnamed(stored[name]), column)
            values[name] = _read_as(written[name], column, expected[name], options)
    rows = _matching_rows(values, expected, table.rows)
    columns, agrees = [], False
    for column in table.columns:
        name, cells = column.name, _cells(stored[column.name], column)
        if name in values and rows.count():
            # A row that was not found, such as a note once taken for data, keeps its stored text.
            is_text = cells.dtype == written[name].dtype == pl.String
            kept = rows.is_null() & is_text
            if values[name].gather(rows).filter(~kept).equals(expected[name].filter(~kept)):
                spelled, agrees = written[name].gather(rows), True
                cells = cells.zip_with(kept, spelled) if is_text else spelled
        columns.append(cells.alias(name))
    if not agrees or rows.has_nulls() or found.lines is None:
        return Grid(columns)
    return Grid(columns, pl.Series(found.lines).gather(rows), unit=found.unit)


def _matching_rows(values: Columns, expected: Columns, count: int) -> pl.Series:
    """For each of the `count` stored rows, its index among the upload's rows, or null."""
    found = max(map(len, values.values()), default=0)
    every = pl.int_range(count, eager=True)
    if found == count:
        return every
    nowhere = every.clear(count)
    places = _within(expected, values) if found > count else _within(values, expected)
    if places is None:
        return nowhere
    return places if found > count else nowhere.scatter(places, every.head(found))


def _within(part: Columns, whole: Columns) -> pl.Series | None:
    """Where the rows of `part` are in `whole`, if they are all there and in order."""
    keys = [name for name in part if part[name].drop_nulls().is_in(whole[name].implode()).all()]
    if not keys:
        return None
    sought, given = (
        pl.DataFrame({str(at): side[name] for at, name in enumerate(keys)}).iter_rows()
        for side in (part, whole)
    )
    ahead = enumerate(given)
    places = [next((at for at, row in ahead if row == each), None) for each in sought]
    return None if None in places else pl.Series(places, dtype=pl.Int64)


def _comparable(typed: pl.Series, column: Column) -> pl.Series:
    """A typed column as `_read_as` gives it: numbers, or trimmed text if it is ignored."""
    if column.type == "ignored":
        return _trimmed(typed, column)
    return typed.to_physical().cast(pl.Float64)


def _read_as(
    cells: pl.Series, column: Column, expected: pl.Series, options: ReadOptions
) -> pl.Series:
    """Parse cells by the rule stored with the column, not by one that is guessed afresh."""
    if column.type == "ignored":
        text = _trimmed(as_text(cells), column)
        other = text.set(text.is_in(expected.implode()).fill_null(False), None)
        # An identifier may have been read as a number first, and stored as that is spelled.
        reading = column.reading._replace(decimal=options.decimal)
        numbers = quick_numbers(other, NumberRule(reading, as_in_file=True))
        return as_text(numbers).fill_null(text)
    if column.type == "numeric":
        rule = NumberRule(column.reading, as_in_file=True)
        cells = cells if cells.dtype == pl.Float64 else as_text(cells)
        numbers = quick_numbers(cells, rule)
        return numbers.fill_null(try_rule(as_text(cells.set(numbers.is_not_null(), None)), rule))
    if column.type == "date" and cells.dtype == DATE:
        return _comparable(cells, column)
    feature = Feature(column.name, column.type, column.values, column.reading)
    return try_rule(as_text(cells), rule_for(feature))


def _trimmed(text: pl.Series, column: Column) -> pl.Series:
    return blanked(text.str.strip_chars(SPACES), [*MISSING_TEXT, *column.reading.missing])


def _cells(typed: pl.Series, column: Column) -> pl.Series:
    """A typed column as cells that every tree reads as the same values."""
    typed = unnamed(typed)
    if column.type in ("time", "duration"):
        spell = time_text if column.type == "time" else duration_text
        return spell(typed.round().cast(pl.Int64))
    return typed.cast(pl.String) if column.type == "categorical" else typed
