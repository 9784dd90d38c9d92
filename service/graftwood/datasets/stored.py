"""What can be done with a stored dataset: load it, look at it, or delete it."""

import shutil
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import Annotated, Any, TypedDict

import numpy as np
import polars as pl

from graftwood.backend import Backend
from graftwood.declaration import Option
from graftwood.errors import ConflictError
from graftwood.ingest.formats.unpack import read_text
from graftwood.ingest.grid import Grid
from graftwood.ingest.options import NO_LIMITS, ColumnType, ReadOptions
from graftwood.ingest.stored import load, load_grid
from graftwood.ingest.typed import Column, TypedFrame
from graftwood.ingest.types.convert import as_text, plain_numbers, unnamed
from graftwood.ingest.types.identifiers import SAMPLE_ROWS, is_repeated_id
from graftwood.registry import datasets
from graftwood.registry.files.storage import Storage
from graftwood.registry.records import Dataset
from graftwood.trees.reading.iso_dates import format_date
from graftwood.trees.reading.times import format_duration, format_time

# What a dataset holds, at a glance: a profile of each column, and some of its rows.

COMMONEST = 10


class ColumnJson(TypedDict):
    name: str
    type: ColumnType
    missing: Annotated[int, Option("How many cells have no value.")]
    ordered: Annotated[bool, Option("A category that a tree cuts in its values' order.")]
    repeated_id: Annotated[bool, Option("An identifier whose rows are kept together in tests.")]


class CommonValue(TypedDict):
    value: str
    count: int


class ColumnProfile(ColumnJson):
    distinct: int
    order: Annotated[list[str] | None, Option("The values of an ordered category.")]
    min: Annotated[float | str | None, Option("Of numbers or dates.")]
    max: float | str | None
    commonest: Annotated[list[CommonValue] | None, Option("Of text.")]


def profile(column: Column, cells: pl.Series) -> ColumnProfile:
    known, least, most, commonest = unnamed(cells).drop_nulls(), None, None, None
    if column.type in ("categorical", "ignored"):
        counts = known.cast(pl.String).value_counts()
        top = counts.sort(["count", "cells"], descending=[True, False]).head(COMMONEST)
        commonest = [CommonValue(value=value, count=count) for value, count in top.rows()]
    elif len(known):
        ends = known.gather([known.arg_min() or 0, known.arg_max() or 0])
        least, most = as_json(ends, column.type)
    return {
        "name": column.name,
        "type": column.type,
        "missing": column.missing,
        "ordered": column.ordered,
        "repeated_id": column.repeated_id,
        "order": list(column.values) if column.ordered else None,
        "distinct": known.n_unique(),
        "min": least,
        "max": most,
        "commonest": commonest,
    }


def as_json(cells: pl.Series, kind: ColumnType | None = None) -> list[Any]:
    """Each cell as a row to predict would give it."""
    cells = unnamed(cells)
    if cells.dtype == pl.Datetime:
        spell = _format_any_date
    elif kind in ("time", "duration"):
        spell = format_time if kind == "time" else format_duration
    else:
        return cells.to_list()
    return [None if cell is None else spell(cell) for cell in cells.to_physical()]


def _format_any_date(milliseconds: float) -> str:
    """Release 0.1.0 stored dates outside the years 1 to 9999."""
    try:
        return format_date(milliseconds)
    except OverflowError:
        return str(np.datetime_as_string(np.datetime64(int(milliseconds), "ms"), unit="auto"))


# Loading a dataset, and deleting it.


def find(backend: Backend, dataset_id: str) -> Dataset:
    with backend.database.transaction() as session:
        return datasets.get_dataset(session, dataset_id)


def profile_columns(backend: Backend, dataset: Dataset) -> list[ColumnProfile]:
    cells = load_dataset(backend, dataset).frame.get_columns()
    return list(map(profile, columns_of(dataset), cells))


def preview_rows(backend: Backend, dataset: Dataset, offset: int, limit: int) -> list[list[Any]]:
    with backend.storage.open(dataset.parquet_digest) as file:
        frame = pl.scan_parquet(file).slice(offset, limit).collect()
    kinds = [column.type for column in columns_of(dataset)]
    return [list(row) for row in zip(*map(as_json, frame.get_columns(), kinds), strict=True)]


@contextmanager
def upload_of(storage: Storage, dataset: Dataset) -> Iterator[tuple[Path, Path | None]]:
    """Copies of the file that was uploaded, and of its names file if it has one."""
    with TemporaryDirectory(prefix="graftwood-original-") as folder:

        def fetch(digest: str) -> Path:
            with storage.open(digest) as source, Path(folder, digest).open("wb") as copy:
                shutil.copyfileobj(source, copy)
            return Path(folder, digest)

        names = fetch(dataset.names_digest) if dataset.names_digest else None
        yield fetch(dataset.original_digest), names


def columns_of(dataset: Dataset) -> list[Column]:
    return [Column.from_dict(_with_repeated_id(dataset, column)) for column in dataset.columns]


def _with_repeated_id(dataset: Dataset, column: dict[str, Any]) -> dict[str, Any]:
    """Releases up to 0.2.0 took a repeated identifier for a feature, and left no mark on it."""
    is_guessed = dataset.reading["format"] not in ("arff", "c45")
    is_guessed &= column["name"] not in dataset.reading["types"] and len(dataset.columns) > 2
    if (
        "repeated_id" in column
        or not is_guessed
        or column["type"] not in ("categorical", "numeric")
    ):
        return column
    counts = len(column["values"]) or column["distinct"], dataset.rows - column["missing"]
    found = is_repeated_id(column["name"], column["values"][:SAMPLE_ROWS], *counts)
    return column | {"repeated_id": found}


def load_dataset(
    backend: Backend, dataset: Dataset, only: Container[str | None] | None = None
) -> TypedFrame:
    """Load a dataset's typed table: the columns named in `only` or, by default, all."""
    columns = columns_of(dataset)
    with backend.storage.open(dataset.parquet_digest) as file:
        if only is None:
            return load(file, columns)
        places = [place for place, column in enumerate(columns) if column.name in only]
        frame = pl.read_parquet(file, columns=places)
    return TypedFrame(frame, tuple(columns[place] for place in places))


def original_grid(
    backend: Backend, dataset: Dataset, text_column: str | None = None
) -> tuple[Grid, ReadOptions]:
    """The cells that were found at upload, before they were given types, and how they were read.

    `text_column`, such as an id, is given as text even if it holds numbers.
    """
    storage, digest = backend.storage, dataset.cells_digest
    if not digest:
        from graftwood.datasets.migration import store_cells  # it imports this module

        digest = store_cells(backend.database, storage, dataset)
    with storage.open(digest) as file:
        grid = load_grid(file, lambda: storage.open(dataset.parquet_digest))
    options = ReadOptions(**datasets.reading_of(dataset))
    for at, cells in enumerate(grid.columns):
        if cells.name == text_column and cells.dtype == pl.Float64:
            grid.columns[at] = _spellings(backend, dataset, grid, at, options).alias(cells.name)
    return grid, options


def _spellings(
    backend: Backend, dataset: Dataset, grid: Grid, at: int, options: ReadOptions
) -> pl.Series:
    """A column of numbers as it was written, since an id of 1.10 is not one of 1.1.

    A large CSV file with a row on each line has its plain numbers stored as numbers, which is far
    quicker than keeping their text too. The grid's lines say where in the upload that text is.
    Numbers from any other source, or from an upload that is lost, get their shortest spelling.
    """
    numbers = unnamed(grid.columns[at])
    if options.separator and grid.lines is not None:
        lines = pl.Series(grid.lines)
        with (
            suppress(ConflictError, pl.exceptions.PolarsError),
            upload_of(backend.storage, dataset) as (path, _),
        ):
            source: Path | bytes = path
            if options.encoding != "utf-8":
                text = read_text(path, options.encoding, "The file", NO_LIMITS)[0]
                source = text.encode()
            rows = pl.scan_csv(
                source,
                has_header=False,
                separator=options.separator,
                skip_lines=lines[0] - 1,
                infer_schema=False,
                truncate_ragged_lines=True,
            )
            # It is further right if columns before it were left out.
            for name in rows.collect_schema().names()[at:]:
                written = rows.select(name).collect().to_series().gather(lines - lines[0])
                if plain_numbers(written).equals(numbers):
                    return written
    return as_text(numbers)


def download_name(dataset: Dataset) -> str:
    """The dataset's name, unless a file of that name would be taken for another kind."""
    file_name = datasets.origin_of(dataset).file_name
    is_same_kind = PurePath(dataset.name).suffixes == PurePath(file_name).suffixes
    return dataset.name if is_same_kind else file_name


def delete_dataset(backend: Backend, dataset_id: str, force: bool, by: str | None = None) -> None:
    with backend.database.transaction() as session:
        # The files go while the lock is held, so that an upload of the same bytes cannot lose them.
        digests = datasets.delete_dataset(session, dataset_id, force, by)
        backend.storage.scores_of(dataset_id).clear()  # first: if it fails, the dataset is whole
        for digest in digests:
            backend.storage.remove(digest)


def withdraw(backend: Backend, dataset: Dataset) -> None:
    """Undo the upload of a request that was refused, so that not even the history has it."""
    with backend.database.transaction() as session:
        for digest in datasets.withdraw_dataset(session, dataset):
            backend.storage.remove(digest)
