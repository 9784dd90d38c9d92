"""Writing and reading the two Parquet files that are stored for an upload.

One is the typed table, to train on. The other is the grid of cells as the upload had them, which a
tree parses by its own rules when it scores or tests them.
"""

from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import IO, Any, TypedDict

import orjson
import polars as pl

from graftwood.ingest.grid import Declaration, Grid, GridNotes
from graftwood.ingest.options import Limits, ReadOptions
from graftwood.ingest.read import read_grid
from graftwood.ingest.typed import Column, TypedFrame
from graftwood.ingest.types.columns import type_columns
from graftwood.ingest.types.convert import unnamed

_ABOUT, _LINES = "graftwood.grid", "lines"


class ReadRequest(TypedDict):
    """What to read, and where the two files go. It is JSON, so it can cross processes."""

    path: str
    file_name: str
    names_path: str | None
    options: dict[str, Any]
    limits: dict[str, int]
    parquet_path: str
    cells_path: str


class Description(TypedDict):
    """What reading found: the fields of the dataset's record."""

    rows: int
    columns: list[dict[str, Any]]
    warnings: list[str]
    reading: dict[str, Any]


def write_parquet(request: ReadRequest) -> Description:
    limits = Limits(**request["limits"])
    grid, options = read_grid(
        Path(request["path"]),
        request["file_name"],
        Path(request["names_path"]) if request["names_path"] else None,
        ReadOptions(**request["options"]),
        limits,
    )
    data = type_columns(grid, options, limits)
    with Path(request["parquet_path"]).open("wb") as file:
        dump(data, file)
    with Path(request["cells_path"]).open("wb") as file:
        dump_grid(grid, data.frame.get_columns(), file)
    return {
        "rows": data.rows,
        "columns": [column.as_dict() for column in data.columns],
        "warnings": list(data.warnings),
        "reading": data.reading.as_dict(),
    }


def dump(dataset: TypedFrame, file: IO[bytes]) -> None:
    dataset.frame.write_parquet(file, compression="lz4", statistics=False)


def load(file: IO[bytes], columns: Sequence[Column]) -> TypedFrame:
    """Read a typed table. Its warnings and reading options are in the database, not the file."""
    frame = pl.read_parquet(file.read())
    # The order of values breaks ties, so it is taken from the record and not left to Parquet.
    typed = [
        cells.cast(pl.Enum(column.values)) if column.type == "categorical" else cells
        for cells, column in zip(frame.get_columns(), columns, strict=True)
    ]
    return TypedFrame(pl.DataFrame(typed), tuple(columns))


def dump_grid(grid: Grid, typed: Sequence[pl.Series], file: IO[bytes]) -> None:
    """Write a grid, less the columns that the `typed` table holds unchanged.

    In a large clean file that is nearly all of them. The others are named by their positions, and
    the grid's notes are JSON in the file's metadata.
    """
    own = {
        str(at): cells
        for at, cells in enumerate(grid.columns)
        if not (typed and _as_cells(typed[at]).equals(unnamed(cells), check_dtypes=True))
    }
    if grid.lines is not None:
        own[_LINES] = pl.Series(grid.lines, dtype=pl.Int64)
    about = {field.name: getattr(grid, field.name) for field in fields(GridNotes)}
    about["columns"] = [cells.name for cells in grid.columns]
    metadata = {_ABOUT: orjson.dumps(about).decode()}
    pl.DataFrame(own).write_parquet(file, compression="lz4", statistics=False, metadata=metadata)


def load_grid(file: IO[bytes], open_typed: Callable[[], IO[bytes]]) -> Grid:
    """Read what `dump_grid` wrote, taking the columns that it left out from the typed table."""
    content = file.read()
    about = orjson.loads(pl.read_parquet_metadata(content)[_ABOUT])
    found, names = pl.read_parquet(content).to_dict(), about["columns"]
    if shared := [at for at in range(len(names)) if str(at) not in found]:
        with open_typed() as typed:
            columns = pl.read_parquet(typed).get_columns()
        found |= {str(at): _as_cells(columns[at]) for at in shared}
    about["columns"] = [found[str(at)].alias(name) for at, name in enumerate(names)]
    about["lines"] = found.get(_LINES)
    if about["declarations"]:
        about["declarations"] = [
            Declaration(each["name"], each["type"], each["values"] and tuple(each["values"]))
            for each in about["declarations"]
        ]
    return Grid(**about)


def _as_cells(typed: pl.Series) -> pl.Series:
    return unnamed(typed).cast(pl.String) if typed.dtype == pl.Enum else unnamed(typed)
