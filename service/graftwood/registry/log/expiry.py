"""Removing what a log should no longer hold, in batches so small that no writer waits long."""

import threading
import time
from typing import Any

from sqlalchemy import ColumnElement, delete, inspect, select, tuple_, update
from sqlalchemy.orm import Session

from graftwood.registry.log.logs import lock_log, unplanned
from graftwood.registry.log.removal import remove_entries
from graftwood.registry.log.tallies import DAY_SECONDS
from graftwood.registry.records import Model
from graftwood.registry.records.log import (
    Log,
    LogEntry,
    LogErasure,
    LogOutcome,
    LogTally,
    LogVersion,
)
from graftwood.registry.sql.clock import Now
from graftwood.registry.sql.database import Database

ROWS_AT_ONCE = 2000
PARTS = (LogEntry, LogOutcome, LogTally, LogErasure, LogVersion)
Part = type[LogEntry | LogOutcome | LogTally | LogErasure | LogVersion]


def expire(database: Database, stopping: threading.Event) -> int:
    """Remove all that is older than its log's `days`, and what deleted models left behind.

    Returns how many entries expired. The logs take turns, and several processes may run this.
    """
    with database.transaction() as session:
        every = select(Log.key, Log.model).order_by(Log.key)
        unfinished = [(log, model) for log, model in session.execute(every)]
    expired = 0
    while unfinished and not stopping.is_set():
        log, model = unfinished.pop(0)
        began = time.monotonic()
        with database.transaction() as session:
            if model is None:
                entries, others = 0, _remove_remains(session, log)
            else:
                entries, others = _expire_some(session, log, model)
        expired += entries
        if entries + others >= ROWS_AT_ONCE:
            unfinished.append((log, model))
            # SQLite's writers poll for their turn, so they need gaps to find.
            stopping.wait(time.monotonic() - began)
    return expired


def drop_log(session: Session, model: str) -> None:
    """Take its log from a model that is being deleted. `expire` removes the rest of a long one."""
    session.execute(update(Model).filter_by(name=model).values(log_id_column=None, log_days=None))
    if (log := lock_log(session, model)) is not None:
        session.execute(update(Log).filter_by(key=log).values(model=None))
        _remove_remains(session, log)


def _expire_some(session: Session, log: int, model: str) -> tuple[int, int]:
    """Remove one batch. Returns the number of entries, and of other rows."""
    oldest = select(Now() - Model.log_days * DAY_SECONDS).where(Model.name == model)
    if (limit := session.scalar(oldest)) is None:
        return 0, 0
    old_entries = (LogEntry.log == unplanned(log), LogEntry.time < limit)
    waiting = (LogOutcome.entry_time.is_(None), LogOutcome.entry_number.is_(None))
    old_outcomes = (LogOutcome.log == unplanned(log), *waiting, LogOutcome.time < limit)
    old_erasures = (LogErasure.log == unplanned(log), LogErasure.time < limit)
    place = (LogEntry.time, LogEntry.number)
    due = session.execute(select(*place).where(*old_entries).order_by(*place).limit(ROWS_AT_ONCE))
    places = due.all()
    # Most rounds find nothing, and those take no lock.
    if not (places or _has(session, *old_outcomes) or _has(session, *old_erasures)):
        return 0, 0
    if lock_log(session, model) != log:
        return 0, 0
    entries = remove_entries(session, log, tuple_(*place) <= tuple(places[-1])) if places else 0
    outcomes = _remove_some(session, LogOutcome, *old_outcomes)
    return entries, outcomes + _remove_some(session, LogErasure, *old_erasures)


def _remove_remains(session: Session, log: int) -> int:
    if not (left := [part for part in PARTS if _has(session, part.log == log)]):
        return 0
    session.execute(update(Log).filter_by(key=log).values(last_number=Log.last_number))
    return sum(_remove_some(session, part, part.log == log) for part in left)


def _has(session: Session, *which: ColumnElement[bool]) -> bool:
    return session.scalar(select(1).where(*which).limit(1)) is not None


def _remove_some(session: Session, part: Part, *which: ColumnElement[bool]) -> int:
    key: tuple[ColumnElement[Any], ...] = inspect(part).primary_key
    some = select(*key).where(*which).limit(ROWS_AT_ONCE).correlate(None)
    return session.connection().execute(delete(part).where(tuple_(*key).in_(some))).rowcount
