"""The tables of the prediction log and its outcomes.

They name a log by its key and have no foreign keys, whose checks would slow every entry.
Entries, outcomes and tallies are written in bulk, by the order of their columns.
"""

from enum import IntEnum
from typing import Literal

from sqlalchemy import JSON, BigInteger, Index, SmallInteger, Text, false
from sqlalchemy.orm import Mapped, mapped_column

from graftwood.registry.records.base import Record

# Ids are only ever matched, so PostgreSQL need not compare them by the rules of a language.
ID = Text().with_variant(Text(collation="C"), "postgresql")
# A class's name may hold any character, and PostgreSQL's text cannot.
CLASS_NAME = JSON(none_as_null=True)
Source = Literal["request", "score"]


class Origin(IntEnum):
    """How an entry's answer was asked for. The numbers are stored, in spools too.

    A pinned answer was asked of one version, so no canary had a chance at its row.
    """

    REQUEST = 0
    PINNED_REQUEST = 1
    SCORE = 2
    PINNED_SCORE = 3
    WHAT_IF = 4  # a file scored by a version that production does not serve

    @classmethod
    def of_score(cls, asked_production: bool, is_productions: bool) -> "Origin":
        """For a file: whether it asked for that alias, and whether the alias has its version."""
        if asked_production:
            return cls.SCORE
        return cls.PINNED_SCORE if is_productions else cls.WHAT_IF

    @property
    def source(self) -> Source:
        return "request" if self in (Origin.REQUEST, Origin.PINNED_REQUEST) else "score"


PINNED = frozenset({Origin.PINNED_REQUEST, Origin.PINNED_SCORE, Origin.WHAT_IF})


class Log(Record):
    """A model's log. The row is also its lock, and stays, so that no key is used twice."""

    __tablename__ = "logs"

    key: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    model: Mapped[str | None] = mapped_column(unique=True)  # null once the model is deleted
    last_number: Mapped[int] = mapped_column(BigInteger, default=0)  # of its entries


class LogVersion(Record):
    """The classes of a version, which its entries need even when it has been deleted."""

    __tablename__ = "log_versions"

    log: Mapped[int] = mapped_column(primary_key=True)
    version: Mapped[int] = mapped_column(primary_key=True)
    classes: Mapped[list[str]]


class LogEntry(Record):
    """One answered row, which never changes."""

    __tablename__ = "log_entries"
    __table_args__ = (Index("ix_log_entries_id", "log", "id", "time", "number"),)

    log: Mapped[int] = mapped_column(primary_key=True)
    time: Mapped[float] = mapped_column(primary_key=True)  # seconds since 1970
    number: Mapped[int] = mapped_column(BigInteger, primary_key=True)  # rises as entries arrive
    id: Mapped[str | None] = mapped_column(ID)
    version: Mapped[int]
    request_id: Mapped[str | None]
    row: Mapped[str]  # a JSON object
    label: Mapped[int]  # a place among the version's classes
    probabilities: Mapped[str]  # a JSON list
    node: Mapped[int | None]
    missing: Mapped[str | None]
    origin: Mapped[int] = mapped_column(SmallInteger, server_default="0")  # an `Origin`
    load: Mapped[int | None] = mapped_column(BigInteger)  # the number of its `LogLoad`, if any


class LogLoad(Record):
    """A score job's entries while they are being added. `log/loads.py` says how."""

    __tablename__ = "log_loads"

    log: Mapped[int] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(BigInteger, primary_key=True)  # below all its entries'
    time: Mapped[float]  # of all its entries
    job: Mapped[str]
    attempt: Mapped[int]
    is_hidden: Mapped[bool] = mapped_column(default=True)


class LogOutcome(Record):
    """The real class of an id. It names its entry, or no entry while it waits for one."""

    __tablename__ = "log_outcomes"
    __table_args__ = (Index("ix_log_outcomes_entry", "log", "entry_time", "entry_number", "time"),)

    log: Mapped[int] = mapped_column(primary_key=True)
    id: Mapped[str] = mapped_column(ID, primary_key=True)
    class_name: Mapped[str] = mapped_column(CLASS_NAME)
    time: Mapped[float]  # when it was sent
    entry_time: Mapped[float | None]
    entry_number: Mapped[int | None] = mapped_column(BigInteger)


class LogTally(Record):
    """How many of a day's entries are alike. `log/tallies.py` says in what."""

    __tablename__ = "log_tallies"

    log: Mapped[int] = mapped_column(primary_key=True)
    day: Mapped[int] = mapped_column(primary_key=True)  # since 1970, in UTC
    digest: Mapped[bytes] = mapped_column(primary_key=True)  # of what follows, less `rows`
    version: Mapped[int]
    node: Mapped[int | None]
    label: Mapped[int]
    probabilities: Mapped[str]
    outcome: Mapped[str | None] = mapped_column(CLASS_NAME)
    rows: Mapped[int] = mapped_column(BigInteger)
    is_pinned: Mapped[bool] = mapped_column(server_default=false())
    load: Mapped[int | None] = mapped_column(BigInteger)


class LogErasure(Record):
    """When an id was erased, so that its entries still in a spool are dropped on arrival."""

    __tablename__ = "log_erasures"
    __table_args__ = (Index(None, "log", "time"),)

    log: Mapped[int] = mapped_column(primary_key=True)
    digest: Mapped[bytes] = mapped_column(primary_key=True)  # of the id
    time: Mapped[float]
