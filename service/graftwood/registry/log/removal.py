"""Taking entries out of a log, and keeping out those that were erased while still in a spool."""

import hashlib
import time

from sqlalchemy import ColumnElement, delete, select
from sqlalchemy.orm import Session

from graftwood.registry.log.logs import unplanned
from graftwood.registry.log.outcomes import find_outcomes
from graftwood.registry.log.tallies import COUNTED_BY, Changes, CountedAnswer
from graftwood.registry.records.log import LogEntry, LogErasure, LogOutcome
from graftwood.registry.sql.bulk import text_values
from graftwood.registry.sql.database import insert


def remove_entries(session: Session, log: int, *which: ColumnElement[bool]) -> list[str | None]:
    """Delete entries from a locked log, with their outcomes and their part in the tallies.

    Returns the id of each.
    """
    connection, changes = session.connection(), Changes()
    chosen = (LogEntry.log == unplanned(log), *which)
    found = connection.execute(select(LogEntry.id, LogEntry.number, *COUNTED_BY).where(*chosen))
    entries = found.all()
    outcomes = find_outcomes(session, log, {entry.id for entry in entries} - {None})
    joined = []
    for entry in entries:
        outcome = outcomes.get(entry.id)
        if outcome and outcome.entry and outcome.entry.number == entry.number:
            joined.append(entry.id)
            changes.count(CountedAnswer.from_row(entry), outcome.class_name, -1)
        else:
            changes.count(CountedAnswer.from_row(entry), None, -1)
    theirs = LogOutcome.id.in_(select(text_values(session, joined).c.value))
    connection.execute(delete(LogOutcome).where(LogOutcome.log == unplanned(log), theirs))
    connection.execute(delete(LogEntry).where(*chosen))
    changes.write(session, log)
    return [entry.id for entry in entries]


def remove_id(session: Session, log: int, row_id: str) -> int:
    """Delete all that a locked log has of an id, and note that it was erased."""
    removed = remove_entries(session, log, LogEntry.id == row_id)
    session.execute(delete(LogOutcome).filter_by(log=log, id=row_id))
    now = time.time()
    noted = insert(session, LogErasure).values(log=log, digest=id_digest(row_id), time=now)
    session.execute(
        noted.on_conflict_do_update(index_elements=["log", "digest"], set_={"time": now})
    )
    return len(removed)


def erased_since(session: Session, log: int, since: float) -> dict[bytes, float]:
    """When each id was last erased, by `id_digest`."""
    recent = select(LogErasure.digest, LogErasure.time).filter_by(log=log)
    return dict(session.connection().execute(recent.where(LogErasure.time >= since)).all())


def id_digest(row_id: str) -> bytes:
    return hashlib.blake2b(row_id.encode(), digest_size=16).digest()
