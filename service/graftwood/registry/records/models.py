"""The tables of models, their versions and their aliases."""

from datetime import datetime
from typing import Any

from sqlalchemy import (
    BigInteger,
    ForeignKey,
    UniqueConstraint,
)
from sqlalchemy.orm import Mapped, mapped_column

from graftwood.registry.contents import Assessment, Metrics, VersionOptions
from graftwood.registry.records.base import Record
from graftwood.registry.sql.clock import Now


class Model(Record):
    __tablename__ = "models"

    name: Mapped[str] = mapped_column(primary_key=True)
    last_number: Mapped[int] = mapped_column(default=0)  # only rises, so no number is used twice
    created_at: Mapped[datetime] = mapped_column(default=Now())
    deleted_at: Mapped[datetime | None]
    log_id_column: Mapped[str | None]  # null while the prediction log is off
    log_days: Mapped[int | None]  # stays when it is turned off, so that its entries still expire


class Version(Record):
    """One tree of a model, with how it was made and how good it is.

    Only `note` ever changes. `dataset`, `parent` and `job` outlive what they name.
    """

    __tablename__ = "versions"
    __table_args__ = (UniqueConstraint("model", "number"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    model: Mapped[str] = mapped_column(ForeignKey("models.name"))
    number: Mapped[int]
    parent: Mapped[int | None]
    dataset: Mapped[str | None] = mapped_column(index=True)  # null if it was imported
    job: Mapped[str | None] = mapped_column(unique=True)
    options: Mapped[VersionOptions]
    metrics: Mapped[Metrics]
    warnings: Mapped[list[str]]
    note: Mapped[str] = mapped_column(default="")
    created_by: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=Now())


class VersionPart(Record):
    """A version's large, compressed contents, kept apart so that lists never read them."""

    __tablename__ = "version_parts"

    version_id: Mapped[str] = mapped_column(
        ForeignKey("versions.id", ondelete="CASCADE"), primary_key=True
    )
    name: Mapped[str] = mapped_column(primary_key=True)
    content: Mapped[bytes]


class Evaluation(Record):
    """A version's figures on a dataset, worked out after the version was made."""

    __tablename__ = "evaluations"

    id: Mapped[str] = mapped_column(primary_key=True)
    version_id: Mapped[str] = mapped_column(
        ForeignKey("versions.id", ondelete="CASCADE"), index=True
    )
    dataset: Mapped[str]
    job: Mapped[str] = mapped_column(unique=True)
    metrics: Mapped[Assessment]
    warnings: Mapped[list[str]]
    created_by: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=Now())


class Alias(Record):
    __tablename__ = "aliases"

    model: Mapped[str] = mapped_column(ForeignKey("models.name"), primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    version_id: Mapped[str] = mapped_column(ForeignKey("versions.id"), index=True)
    earlier: Mapped[list[Any]]  # the numbers that rolling back returns to, the next one last
    canary_number: Mapped[int | None]  # the version that takes `canary_share` of the traffic
    canary_share: Mapped[float | None]


class Revision(Record):
    """One row, whose number rises with every change that serving processes must see."""

    __tablename__ = "revision"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    number: Mapped[int] = mapped_column(BigInteger)
