"""Deleting expired entries and deleted models' logs, in small batches so that no writer waits."""

import threading
import time

from sqlalchemy import ColumnElement, delete, select, tuple_, update
from sqlalchemy.orm import Session

from graftwood.log.store.loads import finish_loads
from graftwood.log.store.logs import KEPT_SINCE, lock_log, opaque_key
from graftwood.log.store.removal import forget_erasures, forget_samples, remove_entries
from graftwood.registry.records import (
    Log,
    LogEntry,
    LogErasure,
    LogLoad,
    LogOutcome,
    LogTally,
    LogVersion,
    Model,
)
from graftwood.registry.sql.database import Database

ROWS_AT_ONCE = 2000
PARTS = (LogEntry, LogOutcome, LogTally, LogErasure, LogVersion, LogLoad)
Part = type[LogEntry | LogOutcome | LogTally | LogErasure | LogVersion | LogLoad]


def expire(database: Database, stopping: threading.Event) -> int:
    """Remove all that is older than its log's `days`, and what deleted models and jobs left.

    Returns how many entries expired. The logs take turns, and several processes may run this.
    A log that fails is left for the next time, and its error is raised once the rest are done.
    """
    with database.transaction() as session:
        forget_erasures(session)
        every = select(Log.key, Log.model).order_by(Log.key)
        unfinished = [(log, model) for log, model in session.execute(every)]
    expired, failures = 0, []
    while unfinished and not stopping.is_set():
        log, model = unfinished.pop(0)
        began = time.monotonic()
        try:
            with database.transaction() as session:
                if model is None:
                    entries, others = 0, _remove_remains(session, log)
                else:
                    entries, others = _expire_some(session, log, model)
            if model is not None:
                finish_loads(database, model, stopping.is_set)
        except Exception as error:  # One log's failure must not keep the others' entries.
            failures.append(error)
            continue
        expired += entries
        if entries + others >= ROWS_AT_ONCE:
            unfinished.append((log, model))
            # SQLite's writers poll for their turn, so they need gaps to find.
            stopping.wait(time.monotonic() - began)
    if failures:
        raise failures[0]
    return expired


def drop_log(session: Session, model: str) -> None:
    """Detach the log of a model that is being deleted. `expire` removes the rest of a long one."""
    session.execute(update(Model).filter_by(name=model).values(log_id_column=None, log_days=None))
    if (log := lock_log(session, model)) is not None:
        session.execute(update(Log).filter_by(key=log).values(model=None))
        _remove_remains(session, log)


def _expire_some(session: Session, log: int, model: str) -> tuple[int, int]:
    """Remove one batch. Returns the number of entries, and of other rows."""
    oldest = select(KEPT_SINCE).where(Model.name == model)
    if (limit := session.scalar(oldest)) is None:
        return 0, 0
    place = (LogEntry.time, LogEntry.number)
    old = select(*place).where(LogEntry.log == opaque_key(log), LogEntry.time < limit)
    places = session.execute(old.order_by(*place).limit(ROWS_AT_ONCE)).all()
    # Each is ordered as its index is, or PostgreSQL may scan the table.
    outcomes = (
        select(LogOutcome.id)
        .where(LogOutcome.log == opaque_key(log), LogOutcome.time < limit)
        .where(LogOutcome.entry_time.is_(None), LogOutcome.entry_number.is_(None))
        .order_by(LogOutcome.entry_time, LogOutcome.entry_number, LogOutcome.time)
    )
    ids = session.scalars(outcomes.limit(ROWS_AT_ONCE)).all()
    # Most rounds find nothing, and those take no lock.
    if not (places or ids) or lock_log(session, model) != log:
        return 0, 0
    expired = remove_entries(session, log, tuple_(*place) <= tuple(places[-1])) if places else []
    if expired:
        forget_samples(session, model, set(expired))
    # Their times are checked again, since they may have been renewed before the lock was taken.
    if ids:
        waiting = (LogOutcome.id.in_(ids), LogOutcome.entry_number.is_(None))
        _remove(session, LogOutcome, log, *waiting, LogOutcome.time < limit)
    return len(expired), len(ids)


def _remove_remains(session: Session, log: int) -> int:
    """Remove one batch from each table of a deleted model's log, and count the rows."""
    removed = 0
    for part in PARTS:
        _, *key = part.__table__.primary_key
        first = select(*key).where(part.log == opaque_key(log)).order_by(*key).limit(ROWS_AT_ONCE)
        if keys := session.execute(first).all():
            session.execute(update(Log).filter_by(key=log).values(last_number=Log.last_number))
            _remove(session, part, log, tuple_(*key) <= tuple(keys[-1]))
            removed += len(keys)
    return removed


def _remove(session: Session, part: Part, log: int, *which: ColumnElement[bool]) -> None:
    session.connection().execute(delete(part).where(part.log == opaque_key(log), *which))
