"""A model's log as a whole: turning it on and off, finding and locking it, and what it holds."""

from collections.abc import Iterable
from typing import Annotated, Literal, TypedDict

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Double,
    ScalarSelect,
    Select,
    Text,
    cast,
    func,
    literal,
    or_,
    select,
    update,
)
from sqlalchemy.orm import Session

from graftwood.declaration import Option
from graftwood.errors import InputError
from graftwood.registry import history
from graftwood.registry.models import bump_revision, get_model, lock_model
from graftwood.registry.names import check_label
from graftwood.registry.records import (
    Event,
    Log,
    LogEntry,
    LogLoad,
    LogOutcome,
    LogTally,
    LogVersion,
    Model,
    Now,
    Version,
)
from graftwood.registry.versions import read_document
from graftwood.trees.document.format import target_of
from graftwood.trees.targets.target import Target

Actual = str | list[float]
"""What the target turned out to be: a class's name, or [amount], or [events, exposure]."""
DAY_SECONDS = 86_400
MAX_DAYS = 36_500
USE_SECONDS = 3600
KEPT_SINCE = Now() - cast(Model.log_days, Double) * DAY_SECONDS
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


def read_targets(session: Session, log: int) -> dict[int, Target]:
    """The target of each version in a log, by number. It gives an entry's numbers their meaning."""
    kept = select(LogVersion.version, LogVersion.task, LogVersion.classes).filter_by(log=log)
    return {
        version: target_of({"target": "", "task": task} | ({"classes": names} if names else {}))
        for version, task, names in session.execute(kept)
    }


def keep_targets(
    session: Session, log: int, model: str, versions: Iterable[int]
) -> dict[int, Target]:
    """Copy these versions' targets into the locked log, so that entries outlive their version.

    Returns all that the log has. A version of a deleted model of the same name is not among them.
    """
    targets = read_targets(session, log)
    for number in set(versions) - targets.keys():
        if version_id := session.scalar(select(Version.id).filter_by(model=model, number=number)):
            target = targets[number] = version_target(session, version_id)
            labels = list(target.outputs[0].labels)
            session.add(LogVersion(log=log, version=number, task=target.task, classes=labels))
            session.flush()
    return targets


def version_target(session: Session, version_id: str) -> Target:
    return target_of(read_document(session, version_id, "signature"))


class LogState(TypedDict):
    """Whether a log is on, and what it holds. `days` and `entries` stay when it is turned off."""

    on: bool
    id_column: str | None
    days: int | None
    entries: int
    waiting_outcomes: Annotated[int, Option("Outcomes that have found no entry yet.")]


def turn_on(
    session: Session, model: str, id_column: str, days: int, by: str | None = None
) -> LogState:
    """Start logging a model's answers, or change the id column or how long entries are kept."""
    check_label("The id column's name", id_column)
    if not 1 <= days <= MAX_DAYS:
        raise InputError("invalid_option", f"`days` must be from 1 to {MAX_DAYS:,}, not {days}.")
    lock_model(session, model)
    found = get_model(session, model)
    if (found.log_id_column, found.log_days) != (id_column, days):
        found.log_id_column, found.log_days = id_column, days
        text = f"kept for {days:,} {'day' if days == 1 else 'days'}"
        history.record(session, "log_turned_on", by, model=model, subject=id_column, text=text)
    bump_revision(session)  # which also keeps two new logs from taking the same key
    if find_log(session, model) is None:
        session.add(Log(key=(session.scalar(select(func.max(Log.key))) or 0) + 1, model=model))
    return state(session, model)


def turn_off(session: Session, model: str, by: str | None = None) -> LogState:
    """Stop logging. What the log holds stays until it expires, and still takes outcomes."""
    lock_model(session, model)
    found = get_model(session, model)
    if found.log_id_column is not None:
        found.log_id_column = None
        history.record(session, "log_turned_off", by, model=model)
        bump_revision(session)
    return state(session, model)


def state(session: Session, model: str) -> LogState:
    found, log = get_model(session, model), find_log(session, model)
    return LogState(
        on=found.log_id_column is not None,
        id_column=found.log_id_column,
        days=found.log_days,
        entries=0 if log is None else count_entries(session, log),
        waiting_outcomes=0 if log is None else _count_waiting(session, log),
    )


def entries_of(session: Session, model: str, version: int) -> int:
    """How many entries a version has in its model's log."""
    log = find_log(session, model)
    return 0 if log is None else count_entries(session, log, version)


def count_entries(session: Session, log: int, version: int | None = None) -> int:
    """How many entries a log has, or has of one version."""
    total = select(func.sum(LogTally.rows)).filter_by(log=log).where(is_shown(LogTally, log))
    if version is not None:
        total = total.filter_by(version=version)
    return int(session.scalar(total) or 0)


def _count_waiting(session: Session, log: int) -> int:
    """How many of a log's outcomes have no entry."""
    waiting = select(func.count()).where(LogOutcome.log == log, LogOutcome.entry_time.is_(None))
    return session.scalars(waiting).one()
