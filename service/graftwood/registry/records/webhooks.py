"""The tables of webhooks, their deliveries, and alerts."""

from datetime import UTC, datetime
from typing import TypedDict

from sqlalchemy import JSON, BigInteger, ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from graftwood.registry.records.base import Record
from graftwood.registry.sql.clock import Now


class Webhook(Record):
    """An address that is told of some events, of one model or of all."""

    __tablename__ = "webhooks"

    id: Mapped[str] = mapped_column(primary_key=True)
    url: Mapped[str]
    events: Mapped[list[str]]
    model: Mapped[str | None]
    secret: Mapped[str]  # whole, since a digest could not sign
    created_by: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=Now())
    disabled_at: Mapped[datetime | None]  # when its receiver answered 410 Gone
    paused_at: Mapped[datetime | None]  # while it is set, deliveries are added but not sent
    throttled_until: Mapped[datetime | None]  # its receiver asked to be left alone until then

    @property
    def state(self) -> str:
        if self.disabled_at:
            return "disabled"
        if self.paused_at:
            return "paused"
        is_throttled = self.throttled_until and self.throttled_until > datetime.now(UTC)
        return "throttled" if is_throttled else "on"


class AttemptResult(TypedDict):
    """How one attempt at a delivery went. `error` is None if the receiver took it."""

    time: str
    seconds: float
    status: int | None
    error: str | None


class Delivery(Record):
    """One event on its way to one webhook."""

    __tablename__ = "deliveries"
    __table_args__ = (Index(None, "webhook_id", "id"), Index(None, "state", "due_at"))

    id: Mapped[str] = mapped_column(primary_key=True)
    webhook_id: Mapped[str] = mapped_column(ForeignKey("webhooks.id", ondelete="CASCADE"))
    event: Mapped[str]
    body: Mapped[str]  # JSON as text, so that every attempt sends the same bytes
    state: Mapped[str] = mapped_column(default="pending")
    attempt: Mapped[int] = mapped_column(default=0)  # rises with each claim and fences older ones
    results: Mapped[list[AttemptResult]] = mapped_column(JSON, default=list)
    due_at: Mapped[datetime | None]  # of the next attempt; during one, the end of its lease
    created_at: Mapped[datetime] = mapped_column(default=Now())
    finished_at: Mapped[datetime | None]


class Alert(Record):
    """Something that is wrong with a version now. The row goes when the alert clears."""

    __tablename__ = "alerts"

    model: Mapped[str] = mapped_column(primary_key=True)
    version: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    kind: Mapped[str] = mapped_column(primary_key=True)
    id: Mapped[str]  # new each time that it fires
    detail: Mapped[str]
    value: Mapped[float]
    expected: Mapped[float]
    rows: Mapped[int] = mapped_column(BigInteger)
    fired_at: Mapped[datetime] = mapped_column(default=Now())
