"""The tables of whose spools are ours, what was shipped from them, and what never arrived."""

from datetime import datetime

from sqlalchemy import BigInteger
from sqlalchemy.orm import Mapped, mapped_column

from graftwood.registry.records.base import Record


class Installation(Record):
    """The one row that says which storage and which spools are this database's."""

    __tablename__ = "installation"

    id: Mapped[str] = mapped_column(primary_key=True)
    predecessors: Mapped[list[str]]  # the owners whose storage and spools it inherits


class SpoolStream(Record):
    """What one server process wrote to a spool.

    The row stays for good, so that an old copy of a spool is not shipped a second time.
    """

    __tablename__ = "spool_streams"

    name: Mapped[str] = mapped_column(primary_key=True)
    shipped: Mapped[int] = mapped_column(BigInteger)  # bytes, as is `written`
    written: Mapped[int] = mapped_column(BigInteger)  # when its writer last reported
    is_open: Mapped[bool] = mapped_column(index=True)  # a spool may hold more of it
    is_refusing: Mapped[bool]
    models: Mapped[list[str]]  # those whose entries it may hold
    complete_at: Mapped[datetime]  # it holds no unshipped entry from before this
    seen_at: Mapped[datetime]


class LogGap(Record):
    """A time in which entries of a model were lost, or may have been."""

    __tablename__ = "log_gaps"

    id: Mapped[str] = mapped_column(primary_key=True)
    model: Mapped[str] = mapped_column(index=True)
    cause: Mapped[str]
    since: Mapped[datetime]
    until: Mapped[datetime]
    entries: Mapped[int | None]  # null if it is not known how many
    created_at: Mapped[datetime]
