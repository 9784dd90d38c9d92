"""The ledger of jobs."""

from datetime import datetime
from typing import Any

from sqlalchemy import (
    JSON,
    ForeignKey,
    Index,
)
from sqlalchemy.orm import Mapped, mapped_column

from graftwood.registry.records.base import JobError, Record
from graftwood.registry.sql.clock import Now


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
