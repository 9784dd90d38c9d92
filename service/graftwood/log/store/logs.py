"""A model's log as a whole: finding it, locking it, and the classes of the versions in it."""

from collections.abc import Iterable
from typing import Literal

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Double,
    ScalarSelect,
    Select,
    Text,
    cast,
    literal,
    or_,
    select,
    update,
)
from sqlalchemy.orm import Session

from graftwood.registry import history
from graftwood.registry.models import get_model
from graftwood.registry.records import (
    Event,
    Log,
    LogEntry,
    LogLoad,
    LogTally,
    LogVersion,
    Model,
    Version,
)
from graftwood.registry.sql.clock import Now
from graftwood.registry.versions import read_document

Classes = dict[int, tuple[str, ...]]
"""Each version's class names, by version number."""
USE_SECONDS = 3600
KEPT_SINCE = Now() - cast(Model.log_days, Double) * 86_400
"""The time of the oldest entry that a model keeps. In whole numbers, 69 years would overflow."""


def find_log(session: Session, model: str) -> int | None:
    """The key of a model's log, or None if it was never turned on. The model must exist."""
    get_model(session, model)
    return session.scalar(select(Log.key).filter_by(model=model))


def lock_log(session: Session, model: str) -> int | None:
    """Lock a model's log until commit, and return its key if it has one.

    Whatever changes entries, outcomes or tallies does this first, which keeps them in step. To
    avoid deadlock, lock a model before its log, and several logs in the order of their names.
    """
    locked = update(Log).filter_by(model=model).values(last_number=Log.last_number)
    return session.scalar(locked.returning(Log.key))


def take_numbers(session: Session, log: int, count: int) -> int:
    """Reserve numbers for so many entries, and return the first."""
    taken = update(Log).filter_by(key=log).values(last_number=Log.last_number + count)
    return session.scalars(taken.returning(Log.last_number)).one() - count + 1


def hidden_loads(log: int) -> Select[int]:
    """The loads of score jobs that have not succeeded, whose entries no reader may see."""
    return select(LogLoad.number).where(LogLoad.log == log, LogLoad.is_hidden)


def is_shown(part: type[LogEntry | LogTally], log: int) -> ColumnElement[bool]:
    """SQL condition: an entry or a tally is not part of a hidden load."""
    return or_(part.load.is_(None), part.load.not_in(hidden_loads(log)))


def opaque_key(log: int) -> ScalarSelect[int]:
    """A log's key as a subquery, which hides its value from PostgreSQL's planner.

    The planner assumes that a log newer than its statistics is empty, and would then scan the whole
    log rather than look up ids.
    """
    return select(literal(log)).scalar_subquery()


def record_use(
    session: Session,
    action: Literal["log_read", "outcomes_replaced"],
    by: str | None,
    model: str,
    count: int,
) -> None:
    """Record in the history how many entries a key read, or outcomes it replaced, but no ids.

    Uses within an hour of an event are added to it, so that no program floods the history.
    """
    if not count:
        return
    recent = select(Event.id).filter_by(model=model, action=action, actor=by)
    recent = recent.where(Event.created_at > Now() - USE_SECONDS).order_by(Event.id.desc())
    if event_id := session.scalar(recent.limit(1)):
        total = cast(cast(Event.subject, BigInteger) + count, Text)
        session.execute(update(Event).filter_by(id=event_id).values(subject=total))
    else:
        history.record(session, action, by, model=model, subject=str(count))


def read_classes(session: Session, log: int) -> Classes:
    kept = select(LogVersion.version, LogVersion.classes).filter_by(log=log)
    return {version: tuple(classes) for version, classes in session.execute(kept)}


def keep_classes(session: Session, log: int, model: str, versions: Iterable[int]) -> Classes:
    """Copy these versions' classes into the locked log, so that entries outlive their version.

    Returns all that the log has. A version of a deleted model of the same name is not among them.
    """
    classes = read_classes(session, log)
    for number in set(versions) - classes.keys():
        if version_id := session.scalar(select(Version.id).filter_by(model=model, number=number)):
            names = read_document(session, version_id, "signature")["classes"]
            session.add(LogVersion(log=log, version=number, classes=names))
            session.flush()
            classes[number] = tuple(names)
    return classes
