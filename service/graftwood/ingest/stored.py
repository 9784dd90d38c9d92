"""An upload to its Parquet file and the description that is stored beside it."""

from pathlib import Path
from typing import Any, TypedDict

from graftwood.ingest import parquet
from graftwood.ingest.read import read_upload
from graftwood.ingest.schema import Limits, ReadOptions


class Order(TypedDict):
    """What to read, and where the Parquet file goes. It is JSON, so it can cross processes."""

    path: str
    file_name: str
    names_path: str | None
    options: dict[str, Any]
    limits: dict[str, int]
    parquet_path: str


class Description(TypedDict):
    rows: int
    columns: list[dict[str, Any]]
    warnings: list[str]
    reading: dict[str, Any]


def write_parquet(order: Order) -> Description:
    data = read_upload(
        Path(order["path"]),
        order["file_name"],
        Path(order["names_path"]) if order["names_path"] else None,
        ReadOptions(**order["options"]),
        Limits(**order["limits"]),
    )
    with Path(order["parquet_path"]).open("wb") as file:
        parquet.dump(data, file)
    return {
        "rows": data.rows,
        "columns": [column.as_dict() for column in data.columns],
        "warnings": list(data.warnings),
        "reading": data.reading.as_dict(),
    }
