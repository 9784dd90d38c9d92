"""Taking entries out of a log, and keeping out those that were erased while still in a spool."""

import hashlib
import time
from collections.abc import Container

from sqlalchemy import ColumnElement, Double, delete, exists, func, select, tuple_, type_coerce
from sqlalchemy.orm import Session

from graftwood.log.store.logs import KEPT_SINCE, is_shown, opaque_key
from graftwood.log.store.outcomes import find_outcomes
from graftwood.log.store.tallies import COUNTED_BY, CountedAnswer, TallyChanges
from graftwood.registry.records import (
    Job,
    Log,
    LogEntry,
    LogErasure,
    LogOutcome,
    Model,
    Now,
    SpoolStream,
)
from graftwood.registry.sql.database import insert
from graftwood.registry.sql.queries import text_values

MARGIN_SECONDS = 10
"""For clocks that differ, and for an answer that is spooled a moment after it was timed."""


def remove_entries(session: Session, log: int, *which: ColumnElement[bool]) -> list[str | None]:
    """Delete entries from a locked log, with their outcomes and their part in the tallies.

    Returns the id of each.
    """
    connection, changes = session.connection(), TallyChanges()
    chosen = (LogEntry.log == opaque_key(log), *which)
    found = connection.execute(select(LogEntry.id, LogEntry.number, *COUNTED_BY).where(*chosen))
    entries = found.all()
    outcomes = find_outcomes(session, log, {entry.id for entry in entries} - {None})
    joined = []
    for entry in entries:
        outcome = outcomes.get(entry.id)
        if outcome and outcome.entry and outcome.entry.number == entry.number:
            joined.append(entry.id)
            changes.count(CountedAnswer.from_row(entry), outcome.actual, -1)
        else:
            changes.count(CountedAnswer.from_row(entry), None, -1)
    theirs = LogOutcome.id.in_(select(text_values(session, joined).c.value))
    connection.execute(delete(LogOutcome).where(LogOutcome.log == opaque_key(log), theirs))
    connection.execute(delete(LogEntry).where(*chosen))
    changes.write(session, log)
    return [entry.id for entry in entries]


def remove_id(session: Session, log: int, row_id: str) -> int:
    """Delete all that a locked log has of an id, and note that it was erased.

    Returns how many entries it had, without those of a score job that has yet to succeed.
    """
    theirs = LogEntry.log == opaque_key(log), LogEntry.id == row_id, is_shown(LogEntry, log)
    shown = session.scalars(select(func.count()).where(*theirs)).one()
    remove_entries(session, log, LogEntry.id == row_id)
    session.execute(delete(LogOutcome).filter_by(log=log, id=row_id))
    now = time.time()
    noted = insert(session, LogErasure).values(log=log, digest=id_digest(row_id), time=now)
    session.execute(
        noted.on_conflict_do_update(index_elements=["log", "digest"], set_={"time": now})
    )
    return shown


def forget_samples(session: Session, model: str, ids: Container[str | None] | None = None) -> None:
    """Take these ids, or every id, out of the samples in a model's replays. Lock the log first."""
    replays = select(Job).filter_by(model=model, kind="replay", state="succeeded")
    for job in session.scalars(replays):
        moves = [
            move | {"ids": [each for each in move["ids"] if ids is not None and each not in ids]}
            for move in job.result["moves"]
        ]
        job.result = job.result | {"moves": moves}


def erased_since(session: Session, log: int, since: float) -> dict[bytes, float]:
    """When each id was last erased, by `id_digest`."""
    recent = select(LogErasure.digest, LogErasure.time).filter_by(log=log)
    return dict(session.connection().execute(recent.where(LogErasure.time >= since)).all())


def forget_erasures(session: Session) -> None:
    """Delete the record of an erasure once no spool or score job can still deliver that id.

    Records are not kept for ever, since a short id can be guessed from its hash. If a spool is lost
    for good, the record stays only until the spool's entries would have expired.
    """
    passed = LogErasure.time + MARGIN_SECONDS
    unshipped = exists().where(
        SpoolStream.is_open, type_coerce(SpoolStream.complete_at, Double) < passed
    )
    scoring = exists().where(
        Job.state == "running",
        Job.kind == "score",
        Job.model == Log.model,
        type_coerce(Job.started_at, Double) < passed,
    )
    is_expired = LogErasure.time < KEPT_SINCE
    done = (
        select(LogErasure.log, LogErasure.digest)
        .join(Log, Log.key == LogErasure.log)
        .join(Model, Model.name == Log.model)
        .where(is_expired | ((passed < Now()) & ~unshipped & ~scoring))
    )
    if session.execute(done.limit(1)).first():  # Most rounds find none, and take no lock.
        key = tuple_(LogErasure.log, LogErasure.digest)
        # The time is checked again, since the id may be erased anew while this waits for its row.
        session.execute(delete(LogErasure).where(key.in_(done.correlate(None)), passed < Now()))


def id_digest(row_id: str) -> bytes:
    return hashlib.blake2b(row_id.encode(), digest_size=16).digest()
