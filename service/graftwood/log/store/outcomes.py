"""Storing outcomes (what came of logged rows), and matching each to one log entry.

An id has one outcome. It belongs to the id's latest entry that was made before the outcome was
sent or, if there is none, to the first that is made afterwards. So it does not matter in what order
entries reach the database. A what-if entry has an outcome only while its id has no other entry.
"""

import time
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple, cast

import orjson
from sqlalchemy import Table, and_, select
from sqlalchemy.orm import Session, aliased

from graftwood.errors import ConflictError
from graftwood.log.store.logs import Actual, find_log, is_shown, lock_log, opaque_key, record_use
from graftwood.log.store.tallies import COUNTED_BY, CountedAnswer, TallyChanges
from graftwood.registry.models import get_model
from graftwood.registry.records import LogEntry, LogOutcome, Origin, OutcomeDataset
from graftwood.registry.sql.database import insert
from graftwood.registry.sql.queries import text_values, upsert_rows

IDS_AT_ONCE = 2000
REPLACE = (
    "actual = excluded.actual, time = excluded.time, "
    "entry_time = excluded.entry_time, entry_number = excluded.entry_number"
)
JOINED = and_(
    LogOutcome.log == LogEntry.log,
    LogOutcome.id == LogEntry.id,
    LogOutcome.entry_number == LogEntry.number,
    LogEntry.time.between(LogOutcome.entry_time - 0.001, LogOutcome.entry_time + 0.001),
)
"""Joins an outcome to its entry. The number decides, and the time only narrows the search."""


class OutcomeCounts(NamedTuple):
    matched: int
    unmatched: int


class Candidate(NamedTuple):
    """An entry that an outcome may belong to."""

    number: int
    answer: CountedAnswer


class Outcome(NamedTuple):
    actual: Actual
    time: float
    entry: Candidate | None


def add_outcomes(
    session: Session, model: str, pairs: Iterable[tuple[str, Actual]], by: str | None = None
) -> OutcomeCounts:
    """Record pairs of an id, from `id_text`, and its outcome. An id's last pair counts.

    Returns how many of the pairs found an entry and how many wait for one. The log stays locked
    until commit, so give a large number to several transactions. History counts the outcomes
    that were changed, or taken from one entry for another.
    """
    get_model(session, model)
    if (log := lock_log(session, model)) is None:
        detail = f"The model {model!r} has no prediction log to join outcomes to. Turn it on first."
        raise ConflictError("log_off", detail)
    listed, matched, replaced, changes = list(pairs), 0, 0, TallyChanges()
    for start in range(0, len(listed), IDS_AT_ONCE):
        some = listed[start : start + IDS_AT_ONCE]
        actuals, now = dict(some), time.time()
        latest = _latest_entries(session, log, actuals, with_what_ifs=False)
        if rest := actuals.keys() - latest.keys():
            latest |= _latest_entries(session, log, rest, with_what_ifs=True)
        new = {}
        for row_id, actual in actuals.items():
            entry = latest.get(row_id)
            # The clock of the machine that answered may be ahead of this one's.
            new[row_id] = Outcome(actual, max(now, entry.answer.time) if entry else now, entry)
        old = find_outcomes(session, log, actuals)
        _replace(session, log, old, new, changes)
        replaced += sum(
            (each.actual, each.entry) != (new[row_id].actual, new[row_id].entry)
            for row_id, each in old.items()
        )
        matched += sum(row_id in latest for row_id, _ in some)
    changes.write(session, log)
    record_use(session, "outcomes_replaced", by, model, replaced)
    return OutcomeCounts(matched, len(listed) - matched)


def note_outcome_dataset(session: Session, model: str, dataset: str, id_column: str) -> None:
    """Remember that a dataset supplied outcomes, so that erasure finds it. Call it first."""
    if (log := find_log(session, model)) is not None:
        link = {"log": log, "dataset": dataset, "id_column": id_column.encode()}
        session.execute(insert(session, OutcomeDataset).values(link).on_conflict_do_nothing())


def rematch_outcomes(
    session: Session,
    log: int,
    outcomes: dict[str, Outcome],
    entries: Sequence[tuple[str, Candidate]],
    changes: TallyChanges,
) -> None:
    """Move each outcome to a new entry of its id, if that ranks above its present one."""
    _replace(session, log, outcomes, claimed(outcomes, entries), changes)


def claimed(
    outcomes: dict[str, Outcome], entries: Sequence[tuple[str, Candidate]]
) -> dict[str, Outcome]:
    """The outcomes that `rematch_outcomes` would move, each with its new entry."""
    moved: dict[str, Outcome] = {}
    for row_id, entry in entries:
        if (outcome := moved.get(row_id) or outcomes.get(row_id)) is None:
            continue
        if outcome.entry is None or _claim(entry, outcome) > _claim(outcome.entry, outcome):
            moved[row_id] = outcome._replace(entry=entry)
    return moved


def _claim(entry: Candidate, outcome: Outcome) -> tuple[bool, bool, float, int]:
    """Sort key for an outcome's candidate entries, of which the greatest wins.

    It prefers a real answer to a what-if, then one made before the outcome, then the nearest in
    time, then the last to arrive.
    """
    made, is_served = entry.answer.time, entry.answer.origin != Origin.WHAT_IF
    return is_served, made <= outcome.time, -abs(made - outcome.time), entry.number


def find_outcomes(session: Session, log: int, ids: Collection[str]) -> dict[str, Outcome]:
    """The outcomes that these ids have."""
    query = (
        select(LogOutcome.id, LogOutcome.actual, LogOutcome.time, LogEntry.number, *COUNTED_BY)
        .outerjoin(LogEntry, JOINED)
        .where(LogOutcome.log == opaque_key(log))
        .where(LogOutcome.id.in_(select(text_values(session, ids).c.value)))
    )
    outcomes = {}
    for row in session.connection().execute(query):
        row_id, actual, sent, number = row[:4]
        entry = None if number is None else Candidate(number, CountedAnswer.from_row(row))
        outcomes[row_id] = Outcome(actual, sent, entry)
    return outcomes


def _latest_entries(
    session: Session, log: int, ids: Collection[str], *, with_what_ifs: bool
) -> dict[str, Candidate]:
    wanted, other = text_values(session, ids), aliased(LogEntry)
    latest = (
        select(other)
        .where(other.log == opaque_key(log), other.id == wanted.c.value, is_shown(other, log))
        .order_by(other.time.desc(), other.number.desc())
        .limit(1)
        .correlate(wanted)
    )
    if not with_what_ifs:
        latest = latest.where(other.origin != Origin.WHAT_IF.value)
    is_latest = and_(
        LogEntry.log == opaque_key(log),
        LogEntry.time == latest.with_only_columns(other.time).scalar_subquery(),
        LogEntry.number == latest.with_only_columns(other.number).scalar_subquery(),
    )
    # An outer join, so that the database starts from the ids.
    query = select(LogEntry.id, LogEntry.number, *COUNTED_BY).outerjoin_from(
        wanted, LogEntry, is_latest
    )
    found = session.connection().execute(query)
    return {row.id: Candidate(row.number, CountedAnswer.from_row(row)) for row in found if row.id}


def _replace(
    session: Session,
    log: int,
    old: dict[str, Outcome],
    new: dict[str, Outcome],
    changes: TallyChanges,
) -> None:
    """Store the `new` outcomes, and count their entries under them rather than under the `old`."""
    rows = []
    for row_id, (actual, sent, entry) in new.items():
        if (before := old.get(row_id)) and before.entry:
            changes.move(before.entry.answer, before.actual, None)
        if entry:
            changes.move(entry.answer, None, actual)
        place = (float(entry.answer.time), entry.number) if entry else (None, None)
        rows.append((log, row_id, orjson.dumps(actual).decode(), sent, *place))
    upsert_rows(session.connection(), cast("Table", LogOutcome.__table__), rows, REPLACE)
