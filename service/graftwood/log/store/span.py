"""A time range of a model's log, which a job reads or a canary is judged on."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Annotated

import orjson
from sqlalchemy import Text, cast, func, select
from sqlalchemy.orm import Session

from graftwood.declaration import Invalid, Option
from graftwood.errors import ConflictError
from graftwood.log.store.entries import Entry, read_entries
from graftwood.log.store.logs import DAY_SECONDS, find_log, is_shown, opaque_key
from graftwood.log.store.outcomes import JOINED
from graftwood.log.store.tallies import (
    COUNTED_BY,
    CountedAnswer,
    Tally,
    TallyChanges,
    read_tallies,
)
from graftwood.registry.records import PINNED, LogEntry, LogOutcome, LogTally
from graftwood.registry.sql.database import Database


@dataclass(frozen=True)
class Span:
    """A model's entries from `since` to just before `until`. Either end may be open."""

    model: str
    since: datetime | None = None
    until: datetime | None = None
    only_with_outcome: bool = False

    def rows_by_version(self, session: Session) -> dict[int, int]:
        """An upper bound on each version's entries, since tallies count whole days.

        Raises if there are none.
        """
        if (log := find_log(session, self.model)) is None:
            detail = f"The model {self.model!r} has no log. An admin can turn it on."
            raise ConflictError("log_empty", detail)
        query = select(LogTally.version, func.sum(LogTally.rows)).where(LogTally.log == log)
        query = query.where(is_shown(LogTally, log))
        if self.since:
            query = query.where(LogTally.day >= int(self.since.timestamp() // DAY_SECONDS))
        if self.until:
            query = query.where(LogTally.day <= int(self.until.timestamp() // DAY_SECONDS))
        if self.only_with_outcome:
            query = query.where(LogTally.outcome.is_not(None))
        found = session.execute(query.group_by(LogTally.version)).all()
        if not found:
            raise self._empty()
        return {version: int(rows) for version, rows in found}

    def batches(self, database: Database) -> Iterator[list[Entry]]:
        """The entries, oldest first. Raises if there are none."""
        is_empty = True
        for batch in read_entries(
            database,
            self.model,
            since=self.since,
            until=self.until,
            only_with_outcome=self.only_with_outcome,
        ):
            is_empty = is_empty and not batch
            yield batch
        if is_empty:
            raise self._empty()

    def tallies(self, session: Session) -> list[Tally]:
        """Tallies for exactly this range, without the requests that were pinned to a version.

        Whole days come from the stored tallies, and partial days are counted from the entries.
        """
        if (log := find_log(session, self.model)) is None:
            return []
        since = self.since or datetime.fromtimestamp(0, UTC)
        first = _midnight(since) + timedelta(1)
        if self.until is None:
            whole = read_tallies(session, self.model, first.date(), with_pinned=False)
            return [*_count_entries(session, log, since, first), *whole]
        if self.until <= first:
            return _count_entries(session, log, since, self.until)
        last = _midnight(self.until)
        return [
            *_count_entries(session, log, since, first),
            *read_tallies(session, self.model, first.date(), last.date(), with_pinned=False),
            *_count_entries(session, log, last, self.until),
        ]

    def _empty(self) -> ConflictError:
        what = "entry with an outcome" if self.only_with_outcome else "entry"
        when = " in the time asked for" if self.since or self.until else ""
        return ConflictError("log_empty", f"The log of {self.model!r} has no {what}{when}.")


@dataclass(frozen=True, kw_only=True)
class SpanRequest:
    """The part of a job's request that chooses a span."""

    since: Annotated[
        datetime | None, Option("Only entries from this date or time on, in UTC.", example=None)
    ] = None
    until: Annotated[datetime | None, Option("Only entries before this.", example=None)] = None

    def __post_init__(self) -> None:
        if self.since and self.until and self.since >= self.until:
            raise Invalid("must be earlier than `until`", at="since")

    def span(self, model: str, *, only_with_outcome: bool = False) -> Span:
        return Span(model, self.since, self.until, only_with_outcome)


def _midnight(time: datetime) -> datetime:
    return time.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)


def _count_entries(session: Session, log: int, since: datetime, until: datetime) -> list[Tally]:
    """The tallies of a part of one day."""
    alike = *COUNTED_BY[1:], cast(LogOutcome.actual, Text)  # JSON cannot be grouped
    query = (
        select(*alike, func.count())
        .outerjoin_from(LogEntry, LogOutcome, JOINED)
        .where(LogEntry.log == opaque_key(log), is_shown(LogEntry, log))
        .where(LogEntry.origin.not_in([each.value for each in PINNED]))
        .where(LogEntry.time >= since.timestamp(), LogEntry.time < until.timestamp())
        .group_by(*alike)
    )
    counts = TallyChanges()
    for *answer, outcome, rows in session.connection().execute(query):
        counted = CountedAnswer.from_row([since.timestamp(), *answer])
        counts.count(counted, outcome and orjson.loads(outcome), rows)
    return counts.tallies(session, log)
