"""Turning a model's log on and off."""

from dataclasses import dataclass

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from graftwood.errors import InputError
from graftwood.log.store.logs import find_log
from graftwood.log.store.outcomes import count_waiting
from graftwood.log.store.tallies import count_entries
from graftwood.registry import history
from graftwood.registry.models import bump_revision, get_model, lock_model
from graftwood.registry.names import check_label
from graftwood.registry.records import Log

MAX_DAYS = 36_500


@dataclass(frozen=True)
class LogState:
    """Whether a log is on, and what it holds. `days` and `entries` stay when it is turned off."""

    on: bool
    id_column: str | None
    days: int | None
    entries: int
    waiting_outcomes: int  # that have no entry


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
        waiting_outcomes=0 if log is None else count_waiting(session, log),
    )


def entries_of(session: Session, model: str, version: int) -> int:
    """How many entries a version has in its model's log."""
    log = find_log(session, model)
    return 0 if log is None else count_entries(session, log, version)
