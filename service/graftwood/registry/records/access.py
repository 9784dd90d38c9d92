"""The tables of who may call, and of what they did."""

from datetime import datetime

from sqlalchemy import (
    Index,
    false,
    true,
)
from sqlalchemy.orm import Mapped, mapped_column

from graftwood.registry.records.base import Record
from graftwood.registry.sql.clock import Now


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
    may_promote: Mapped[bool] = mapped_column(server_default=false())
    models: Mapped[list[str] | None]  # null if it may use every model


class SignIn(Record):
    __tablename__ = "sign_ins"

    digest: Mapped[str] = mapped_column(primary_key=True)
    kind: Mapped[str]
    key: Mapped[str]
    seal: Mapped[str]  # of the key's digest, so that a new GRAFTWOOD_ADMIN_KEY ends it
    expires_at: Mapped[datetime]


class Event(Record):
    """One line of the history. docs/versions.md says what each action's fields hold."""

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
