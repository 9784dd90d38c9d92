"""Erasing an id, such as a customer's, from datasets: find its rows, and rewrite the files."""

import gzip
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Any

import polars as pl

from graftwood.backend import Backend
from graftwood.datasets.stored import load_dataset, original_grid, upload_of
from graftwood.ingest.formats.unpack import is_gzip, read_text
from graftwood.ingest.grid import Grid
from graftwood.ingest.options import NO_LIMITS, ReadOptions
from graftwood.ingest.stored import dump, dump_grid
from graftwood.ingest.typed import Column, TypedFrame
from graftwood.ingest.types.convert import as_text, unnamed
from graftwood.log.ids import WHOLE_FLOAT, id_name, id_text
from graftwood.registry.datasets import origin_of, reading_of, set_origin
from graftwood.registry.records import Dataset
from graftwood.trees.wording import shown


@dataclass(frozen=True, eq=False)
class Found:
    """The rows of one dataset that belong to the id being erased.

    `grid` is the dataset's whole table, with the id column as the user wrote it.
    """

    dataset: Dataset
    grid: Grid
    rows: list[int]

    def cells(self) -> list[str]:
        columns = map(unnamed, self.grid.columns)
        return [text for each in columns for text in _texts(each.gather(self.rows))]

    def quotations(self) -> set[str]:
        """The cells that only these rows have, quoted as a warning would quote them."""
        kept, quoted = _kept(self), set[str]()
        for cells in map(unnamed, self.grid.columns):
            own = cells.gather(self.rows)
            own = own.filter(~own.is_in(cells.filter(kept).implode()))
            quoted.update(
                shown(spelled) for text in _texts(own) for spelled in (text, text.strip())
            )
        return quoted


def find_rows(
    backend: Backend, family: Sequence[Dataset], id_columns: Iterable[str], row_id: str
) -> list[Found]:
    """Find the id's rows in `family`, the datasets that were read from one upload.

    Rows are matched by their position in the upload, since other reading options may give the
    columns other names.
    """
    places, read = defaultdict[object, set[int]](set), []
    for dataset in family:
        names = [column["name"] for column in dataset.columns]
        own = sorted(filter(None, {id_name(names, each) for each in id_columns}))
        grid, options = original_grid(backend, dataset, text_column=own[0] if own else None)
        table = dataset.original_digest, options.sheet, grid.lines is None
        for cells in grid.columns:
            if cells.name in own:
                places[table].update(_places(grid).gather(_rows_with(cells, row_id)))
        read.append((dataset, grid, table))
    holding = {dataset.original_digest for dataset, _, table in read if places[table]}
    return [
        Found(dataset, grid, _places(grid).is_in(list(places[table])).arg_true().to_list())
        for dataset, grid, table in read
        if dataset.original_digest in holding
    ]


def _rows_with(cells: pl.Series, row_id: str) -> list[int]:
    text = as_text(unnamed(cells))
    spellings = [row_id]
    if WHOLE_FLOAT.fullmatch(as_float := f"{row_id}.0") and id_text(as_float) == row_id:
        spellings.append(as_float)
    return text.str.strip_chars().is_in(spellings).arg_true().to_list()


def _places(grid: Grid) -> pl.Series:
    if grid.lines is None:
        return pl.int_range(len(grid.columns[0]), eager=True)
    return pl.Series(grid.lines, dtype=pl.Int64)


def _kept(found: Found) -> pl.Series:
    return pl.repeat(True, len(found.grid.columns[0]), eager=True).scatter(found.rows, False)


def _texts(cells: pl.Series) -> list[str]:
    return as_text(cells).drop_nulls().to_list()


def unquoting(messages: Iterable[str], quotations: set[str]) -> list[str]:
    """The messages, with each of these quotations replaced by "(erased)"."""
    messages = list(messages)
    for quoted in quotations:
        messages = [text.replace(quoted, "(erased)") for text in messages]
    return messages


def store_without(backend: Backend, found: Found, quotations: set[str], folder: Path) -> Dataset:
    """Store a dataset's files without the rows, and return a record of them that is not saved.

    The other rows are not read again, so they keep their types and values.
    """
    old, kept = found.dataset, _kept(found)
    paths = [folder / name for name in ("original", "typed", "cells")]
    typed = load_dataset(backend, old)
    columns, cells = zip(
        *(
            _filtered(*each, kept)
            for each in zip(typed.columns, typed.frame.get_columns(), strict=True)
        ),
        strict=True,
    )
    grid = replace(
        found.grid,
        columns=[unnamed(each).filter(kept).alias(each.name) for each in found.grid.columns],
        lines=None if found.grid.lines is None else _places(found.grid).filter(kept),
        declarations=found.grid.declarations
        and [
            replace(each, values=each.values and tuple(_still_used(each.values, before, kept)))
            for each, before in zip(found.grid.declarations, found.grid.columns, strict=True)
        ],
        orders={
            cells.name: list(_still_used(found.grid.orders[cells.name], cells, kept))
            for cells in found.grid.columns
            if cells.name in found.grid.orders
        },
        warnings=unquoting(found.grid.warnings, quotations),
    )
    options, origin = ReadOptions(**reading_of(old)), origin_of(old)
    with upload_of(backend.storage, old) as (upload, _):
        if options.format == "csv" and grid.lines is not None:
            cut = _write_csv(upload, options, found, paths[0])
            grid, options = _renumbered(grid, cut), replace(options, encoding="utf-8")
        else:
            _write_parquet(upload, options, grid, kept, paths[0])
            if options.format != "parquet":
                grid = replace(grid, lines=None)
                options = replace(options, encoding=None, separator=None, header=None, sheet=None)
                types: dict[str, Any] = {column.name: column.type for column in columns}
                options = replace(options, format="parquet", types=types)
                origin = replace(origin, file_name=f"{PurePath(origin.file_name).stem}.parquet")
    # The order is restated, since a list may name an erased value and Parquet is written as text.
    orders = {each.name: list(each.values) for each in columns if each.ordered and each.values}
    options = replace(options, types={**options.types, **orders})
    with paths[1].open("wb") as file:
        dump(TypedFrame(pl.DataFrame(cells), columns), file)
    with paths[2].open("wb") as file:
        dump_grid(grid, cells, file)
    original_digest, parquet_digest, cells_digest = map(backend.storage.put, paths)
    new = Dataset(
        rows=len(cells[0]),
        columns=[column.as_dict() for column in columns],
        warnings=unquoting(old.warnings, quotations),
        reading=options.as_dict(),
        original_digest=original_digest,
        parquet_digest=parquet_digest,
        cells_digest=cells_digest,
    )
    set_origin(new, origin)
    return new


def _filtered(column: Column, cells: pl.Series, kept: pl.Series) -> tuple[Column, pl.Series]:
    left, values = unnamed(cells).filter(kept), column.values
    if column.type == "categorical":
        values = tuple(_still_used(values, cells, kept))
        left = left.cast(pl.String).cast(pl.Enum(values))
    missing, distinct = left.null_count(), left.drop_nulls().n_unique()
    column = replace(column, values=values, missing=missing, distinct=distinct)
    return column, left.alias(column.name)


def _still_used(values: Iterable[str], cells: pl.Series, kept: pl.Series) -> Iterator[str]:
    """A category's values, less those that only the erased rows had."""
    text = unnamed(cells).cast(pl.String)
    gone = set(text.filter(~kept)) - set(text.filter(kept).unique())
    return (value for value in values if value not in gone)


def _write_csv(upload: Path, options: ReadOptions, found: Found, path: Path) -> list[int]:
    """Write the upload less the rows' lines, and return those lines' numbers."""
    content = upload.read_bytes()
    is_packed = is_gzip(content)
    if options.encoding != "utf-8":  # The byte order mark tells Excel of the change.
        content = read_text(upload, options.encoding, "The file", NO_LIMITS)[0].encode("utf-8-sig")
    elif is_packed:
        content = gzip.decompress(content)
    lines, starts, cut = content.splitlines(keepends=True), _places(found.grid), list[int]()
    for row in found.rows:  # A row runs on to whatever comes next, since a cell may hold breaks.
        later = [line for line in found.grid.dropped if line > starts[row]]
        cut += range(starts[row], min([*starts[row + 1 : row + 2], *later, len(lines) + 1]))
    for number in cut:
        lines[number - 1] = b""
    content = b"".join(lines)
    path.write_bytes(gzip.compress(content, compresslevel=1, mtime=0) if is_packed else content)
    return cut


def _renumbered(grid: Grid, cut: list[int]) -> Grid:
    lines = _places(grid)
    return replace(
        grid,
        lines=lines - pl.Series(cut, dtype=pl.Int64).search_sorted(lines),
        dropped=[line - bisect_left(cut, line) for line in grid.dropped],
    )


def _write_parquet(
    upload: Path, options: ReadOptions, grid: Grid, kept: pl.Series, path: Path
) -> None:
    """Write the kept rows as Parquet: in the upload's types if it is Parquet, else as cells."""
    frame = pl.DataFrame(grid.columns)
    if options.format == "parquet":
        own = pl.read_parquet(upload)
        if (own.columns, own.height) == (frame.columns, len(kept)):
            # As text, since a category's list of values would keep the erased ones.
            frame = pl.DataFrame(
                [
                    unnamed(cells).cast(pl.String).alias(cells.name)
                    if cells.dtype in (pl.Categorical, pl.Enum)
                    else cells
                    for cells in own.filter(kept).get_columns()
                ]
            )
    frame.write_parquet(path)
