"""The part of a log that a job reads."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from graftwood.errors import ConflictError
from graftwood.registry.log.entries import Entry, read_entries
from graftwood.registry.log.logs import find_log
from graftwood.registry.log.tallies import DAY_SECONDS
from graftwood.registry.records.log import LogTally
from graftwood.registry.sql.database import Database


@dataclass(frozen=True)
class Span:
    """A model's entries from `since` to just before `until`. Either end may be open."""

    model: str
    since: datetime | None = None
    until: datetime | None = None
    only_with_outcome: bool = False

    def rows_by_version(self, session: Session) -> dict[int, int]:
        """At most how many entries each version has, since tallies count whole days.

        Raises if there are none.
        """
        if (log := find_log(session, self.model)) is None:
            detail = f"The model {self.model!r} has no log. An admin can turn it on."
            raise ConflictError("log_empty", detail)
        query = select(LogTally.version, func.sum(LogTally.rows)).where(LogTally.log == log)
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

    def _empty(self) -> ConflictError:
        what = "entry with an outcome" if self.only_with_outcome else "entry"
        when = " in the time asked for" if self.since or self.until else ""
        return ConflictError("log_empty", f"The log of {self.model!r} has no {what}{when}.")
