"""An upload to its Parquet file and the description that is stored beside it."""

from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any, TypedDict

import polars as pl

from graftwood.ingest.limits import Limits
from graftwood.ingest.options import ReadOptions
from graftwood.ingest.read import read_upload
from graftwood.ingest.typed import Column, TypedFrame


class ReadRequest(TypedDict):
    """What to read, and where the Parquet file goes. It is JSON, so it can cross processes."""

    path: str
    file_name: str
    names_path: str | None
    options: dict[str, Any]
    limits: dict[str, int]
    parquet_path: str


class Description(TypedDict):
    """What reading found: the fields of the dataset's record."""

    rows: int
    columns: list[dict[str, Any]]
    warnings: list[str]
    reading: dict[str, Any]


def write_parquet(request: ReadRequest) -> Description:
    data = read_upload(
        Path(request["path"]),
        request["file_name"],
        Path(request["names_path"]) if request["names_path"] else None,
        ReadOptions(**request["options"]),
        Limits(**request["limits"]),
    )
    with Path(request["parquet_path"]).open("wb") as file:
        dump(data, file)
    return {
        "rows": data.rows,
        "columns": [column.as_dict() for column in data.columns],
        "warnings": list(data.warnings),
        "reading": data.reading.as_dict(),
    }


def dump(dataset: TypedFrame, file: IO[bytes]) -> None:
    dataset.frame.write_parquet(file, compression="lz4", statistics=False)


def load(file: IO[bytes], columns: Sequence[Column]) -> TypedFrame:
    """The registry, not the file, keeps the warnings and how the upload was read."""
    frame = pl.read_parquet(file.read())
    # The order of values breaks ties, so it is taken from the record and not left to Parquet.
    typed = [
        cells.cast(pl.Enum(column.values)) if column.type == "categorical" else cells
        for cells, column in zip(frame.get_columns(), columns, strict=True)
    ]
    return TypedFrame(pl.DataFrame(typed), tuple(columns))
