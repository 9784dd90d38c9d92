"""The table of datasets."""

from datetime import datetime
from typing import Any

from sqlalchemy import (
    BigInteger,
)
from sqlalchemy.orm import Mapped, mapped_column

from graftwood.registry.records.base import Record
from graftwood.registry.sql.clock import Now


class Dataset(Record):
    """An uploaded table. The digests name files in storage.

    They are the typed table, the upload, its C4.5 names file, and the cells as the upload had them.
    An earlier release's dataset lacks the last until it is migrated.
    """

    __tablename__ = "datasets"

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    rows: Mapped[int] = mapped_column(BigInteger)
    columns: Mapped[list[Any]]
    warnings: Mapped[list[Any]]
    reading: Mapped[dict[str, Any]]
    parquet_digest: Mapped[str]
    original_digest: Mapped[str]
    names_digest: Mapped[str | None]
    cells_digest: Mapped[str | None]
    created_by: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=Now())


class OutcomeDataset(Record):
    """A dataset that was sent to a log as outcomes, so that erasing an id can find it.

    The row outlives the dataset, whose upload may have been read again as another.
    """

    __tablename__ = "outcome_datasets"

    log: Mapped[int] = mapped_column(primary_key=True)
    dataset: Mapped[str] = mapped_column(primary_key=True)
    id_column: Mapped[bytes] = mapped_column(primary_key=True)  # UTF-8, since it may hold a NUL


class ErasedFile(Record):
    """A file in storage that an erasure has replaced, and has yet to remove."""

    __tablename__ = "erased_files"

    name: Mapped[str] = mapped_column(primary_key=True)
