"""A dataset's typed cells as a Parquet file."""

from collections.abc import Sequence
from typing import IO

import polars as pl

from graftwood.ingest.schema import Column, Dataset


def dump(dataset: Dataset, file: IO[bytes]) -> None:
    dataset.frame.write_parquet(file, compression="lz4", statistics=False)


def load(file: IO[bytes], columns: Sequence[Column]) -> Dataset:
    """The registry, not the file, keeps the warnings and how the upload was read."""
    frame = pl.read_parquet(file.read())
    # The order of values breaks ties, so it is taken from the record and not left to Parquet.
    typed = [
        cells.cast(pl.Enum(column.values)) if column.type == "categorical" else cells
        for cells, column in zip(frame.get_columns(), columns, strict=True)
    ]
    return Dataset(pl.DataFrame(typed), tuple(columns))
