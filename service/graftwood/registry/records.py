"""The database's tables. A change here needs a migration; a test compares the two."""

from datetime import datetime
from typing import Any, ClassVar, TypedDict

from sqlalchemy import (
    JSON,
    BigInteger,
    Double,
    ForeignKey,
    Index,
    MetaData,
    Text,
    UniqueConstraint,
    true,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from graftwood.registry.clock import Instant, Now
from graftwood.registry.contents import Assessment, Metrics, VersionOptions


class JobError(TypedDict):
    code: str
    detail: str


class Record(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        str: Text,
        float: Double,
        datetime: Instant,
        dict[str, Any]: JSON(none_as_null=True),
        list[Any]: JSON(none_as_null=True),
        list[str]: JSON(none_as_null=True),
        VersionOptions: JSON(none_as_null=True),
        Metrics: JSON(none_as_null=True),
        Assessment: JSON(none_as_null=True),
        JobError: JSON(none_as_null=True),
    }
    # Records are read after their session has closed, so the database's values come back at once.
    __mapper_args__: Any = {"eager_defaults": True}  # noqa: RUF012


class Dataset(Record):
    """An uploaded table. The three digests name files in storage."""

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
    created_by: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=Now())


class Model(Record):
    __tablename__ = "models"

    name: Mapped[str] = mapped_column(primary_key=True)
    last_number: Mapped[int] = mapped_column(default=0)  # only rises, so no number is used twice
    created_at: Mapped[datetime] = mapped_column(default=Now())
    deleted_at: Mapped[datetime | None]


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


class Key(Record):
    __tablename__ = "api_keys"

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    role: Mapped[str]
    digest: Mapped[str] = mapped_column(unique=True)
    created_by: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=Now())
    revoked_at: Mapped[datetime | None]
    may_explain: Mapped[bool] = mapped_column(server_default=true())


class SignIn(Record):
    __tablename__ = "sign_ins"

    digest: Mapped[str] = mapped_column(primary_key=True)
    kind: Mapped[str]
    key: Mapped[str]
    seal: Mapped[str]  # of the key's digest, so that a new GRAFTWOOD_ADMIN_KEY ends it
    expires_at: Mapped[datetime]


class Event(Record):
    __tablename__ = "events"
    __table_args__ = (Index(None, "model", "id"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    action: Mapped[str]
    actor: Mapped[str | None]
    model: Mapped[str | None]
    version: Mapped[int | None]
    previous: Mapped[int | None]
    subject: Mapped[str | None]
    text: Mapped[str | None]  # what the actor wrote, such as a note
    created_at: Mapped[datetime] = mapped_column(default=Now())


class Traffic(Record):
    __tablename__ = "traffic"

    version_id: Mapped[str] = mapped_column(
        ForeignKey("versions.id", ondelete="CASCADE"), primary_key=True
    )
    hour: Mapped[int] = mapped_column(primary_key=True)  # since 1970
    counts: Mapped[dict[str, Any]]


class Total(Record):
    """A count that every server adds to. Its name is a JSON list of its kind and labels."""

    __tablename__ = "totals"

    name: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[int] = mapped_column(BigInteger)


class Job(Record):
    """What a user asked for or, if it has a `parent`, one task of that job."""

    __tablename__ = "jobs"
    __table_args__ = (Index(None, "state", "id"), Index(None, "model", "id"))

    id: Mapped[str] = mapped_column(primary_key=True)
    kind: Mapped[str]
    model: Mapped[str]
    parent: Mapped[str | None] = mapped_column(
        ForeignKey("jobs.id", ondelete="CASCADE"), index=True
    )
    tasks_left: Mapped[int | None]  # null unless it has been divided into tasks
    worker: Mapped[str | None]  # the host and process that took it last
    # Each kind has its own records for `request` and `result`, in its module of `jobs/kinds`.
    request: Mapped[dict[str, Any]]  # checked, with every default filled in
    state: Mapped[str] = mapped_column(default="queued")
    progress: Mapped[float] = mapped_column(default=0.0)
    result: Mapped[Any] = mapped_column(JSON(none_as_null=True), nullable=True)
    error: Mapped[JobError | None]
    attempt: Mapped[int] = mapped_column(default=0)  # rises with each claim and fences older ones
    lost_attempts: Mapped[int] = mapped_column(default=0)
    cancel_requested: Mapped[bool] = mapped_column(default=False)
    lease_expires_at: Mapped[datetime | None]
    published_at: Mapped[datetime | None]  # null while a message is owed to the broker
    idempotency_digest: Mapped[str | None] = mapped_column(unique=True)
    request_digest: Mapped[str]
    submitted_by: Mapped[str | None]
    request_id: Mapped[str | None]  # of the request that submitted it, for the logs
    created_at: Mapped[datetime] = mapped_column(default=Now())
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]


class Revision(Record):
    """One row, whose number rises with every change that serving processes must see."""

    __tablename__ = "revision"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    number: Mapped[int] = mapped_column(BigInteger)
