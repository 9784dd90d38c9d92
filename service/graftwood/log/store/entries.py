"""Storing, reading and erasing log entries. There is one entry for each row that was answered."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple, cast

import orjson
from sqlalchemy import Row, Table, bindparam, or_, select, tuple_
from sqlalchemy.orm import Session

from graftwood.errors import InputError
from graftwood.log.store import removal
from graftwood.log.store.logs import (
    DAY_SECONDS,
    Actual,
    find_log,
    hidden_loads,
    is_shown,
    keep_targets,
    lock_log,
    opaque_key,
    read_targets,
    take_numbers,
)
from graftwood.log.store.outcomes import JOINED, Candidate, find_outcomes, rematch_outcomes
from graftwood.log.store.removal import forget_samples
from graftwood.log.store.tallies import CountedAnswer, TallyChanges
from graftwood.registry import history
from graftwood.registry.models import get_model
from graftwood.registry.records import Log, LogEntry, LogOutcome, Origin, Source
from graftwood.registry.sql.database import Database
from graftwood.registry.sql.queries import PAGE_SIZE, Page, insert_columns
from graftwood.trees.predictor import MissingRule
from graftwood.trees.targets.outputs import answer_fields
from graftwood.trees.targets.target import Target

ENTRIES_AT_ONCE = 2000
BYTES_AT_ONCE = 2**21
CURSOR = re.compile(r"([0-9]{1,12}\.[0-9]{1,20})-([0-9]{1,18})")
_COLUMNS = select(
    *(each for each in LogEntry.__table__.c if each.name not in ("log", "load")),
    LogOutcome.actual,
)
_ANY_OUTCOME = (
    select(LogOutcome.id).where(LogOutcome.log == bindparam("log")).order_by(LogOutcome.id).limit(1)
)
Cell = str | float | bool | None


class NewEntry(NamedTuple):
    """A log entry that has not been stored yet."""

    id: str | None  # from `id_text`
    time: float  # seconds since 1970
    version: int
    request_id: str | None
    row: bytes  # a JSON object of the features as read
    label: int  # this and `values` are the prediction's, of which the target makes the answer
    values: Sequence[float]  # a tuple or a list
    node: int | None  # None for a blend
    missing: str | None  # the request's rule for missing values, if it named one
    origin: int = Origin.REQUEST.value


@dataclass(frozen=True, slots=True)
class Entry:
    """A stored log entry: the row, the answer that it got, and its outcome if it has one."""

    id: str | None
    time: datetime
    version: int
    request_id: str | None
    row: dict[str, Cell]
    target: Target
    label: int
    values: list[float]
    node: int | None
    missing: MissingRule | None
    outcome: Actual | None
    source: Source = "request"

    @property
    def answer(self) -> dict[str, Any]:
        """The target's outputs, such as `class` and `probabilities`."""
        return answer_fields(self.target.outputs, self.label, self.values)

    @property
    def predicted(self) -> Any:
        """The first of those, which is the answer itself."""
        return self.target.outputs[0].of_row(self.label, self.values)


def add_entries(session: Session, model: str, entries: Sequence[NewEntry]) -> int:
    """Store entries, join the outcomes that belong to them, and return how many were stored.

    Entries of a deleted model, and those whose id has been erased since, are dropped. The log
    stays locked until commit.
    """
    if not entries or (log := lock_log(session, model)) is None:
        return 0
    if not (entries := _still_wanted(session, log, model, entries)):
        return 0
    first, changes = take_numbers(session, log, len(entries)), TallyChanges()
    for start in range(0, len(entries), ENTRIES_AT_ONCE):
        _store(session, log, entries[start : start + ENTRIES_AT_ONCE], first + start, changes)
    changes.write(session, log)
    return len(entries)


def _still_wanted(
    session: Session, log: int, model: str, entries: Sequence[NewEntry]
) -> Sequence[NewEntry]:
    shapes = {(entry.version, entry.label, len(entry.values)) for entry in entries}
    versions = {version for version, _, _ in shapes}
    targets = keep_targets(session, log, model, versions)
    if not versions <= targets.keys():
        entries = [entry for entry in entries if entry.version in targets]
    # One such entry would break every later reading of the log.
    for version, label, size in shapes:
        if version in targets and not _fits(targets[version], label, size):
            raise ValueError(f"An entry's answer does not fit the target of version {version}.")
    if entries and (erased := removal.erased_since(session, log, min(e.time for e in entries))):
        entries = [
            entry
            for entry in entries
            if entry.id is None or entry.time > erased.get(removal.id_digest(entry.id), 0)
        ]
    return entries


def _fits(target: Target, label: int, value_count: int) -> bool:
    places = {place for output in target.outputs for place in output.places}
    return value_count == len(places) and 0 <= label < (len(target.outputs[0].labels) or 1)


def erased_ids(session: Session, log: int, ids: Iterable[str | None], since: float) -> set[str]:
    """Those of these ids that have been erased since a time."""
    if not (erased := removal.erased_since(session, log, since)):
        return set()
    return {each for each in ids if each is not None and removal.id_digest(each) in erased}


def _store(
    session: Session, log: int, entries: Sequence[NewEntry], first: int, changes: TallyChanges
) -> None:
    ids, times, versions, requests, rows, labels, floats, nodes, rules, origins = zip(
        *entries, strict=True
    )
    numbers, loads = range(first, first + len(entries)), [None] * len(entries)
    listed = orjson.dumps(floats)[1:-1].decode()  # in one call, which is far quicker than many
    values = listed.replace("],", "]\n").split("\n")
    texts = list(map(bytes.decode, rows))
    cells: list[Sequence[Any]] = [[log] * len(entries), times, numbers, ids, versions, requests]
    cells += texts, labels, values, nodes, rules, origins, loads
    table = cast("Table", LogEntry.__table__)
    insert_columns(session.connection(), table, dict(zip(table.columns.keys(), cells, strict=True)))

    days = [time - time % DAY_SECONDS for time in times]
    alike = Counter(zip(days, versions, nodes, labels, values, origins, loads, strict=True))
    for answer, count in alike.items():
        changes.count(CountedAnswer(*answer), None, count)

    has_outcomes = session.scalar(_ANY_OUTCOME, {"log": log}) is not None
    if has_outcomes and (outcomes := find_outcomes(session, log, set(ids) - {None})):
        answers = zip(times, versions, nodes, labels, values, origins, loads, strict=True)
        offered = [
            (row_id, Candidate(number, CountedAnswer(*answer)))
            for row_id, number, answer in zip(ids, numbers, answers, strict=True)
            if row_id in outcomes
        ]
        rematch_outcomes(session, log, outcomes, offered, changes)


def find_entries(
    session: Session,
    model: str,
    id: str | None = None,
    cursor: str | None = None,
    limit: int = PAGE_SIZE,
) -> Page[Entry]:
    """A page of the entries of one id, or of all entries, newest first."""
    query = _COLUMNS.outerjoin_from(LogEntry, LogOutcome, JOINED)
    query = query.order_by(LogEntry.time.desc(), LogEntry.number.desc())
    if cursor is not None:
        if not (place := CURSOR.fullmatch(cursor)):
            raise InputError("invalid_cursor", "The cursor is not the `next` of an earlier page.")
        last = (float(place[1]), int(place[2]))
        query = query.where(tuple_(LogEntry.time, LogEntry.number) < last)
    if (log := find_log(session, model)) is None:
        return Page([], None)
    if id is not None:
        query = query.where(LogEntry.id == id)
    query = query.where(LogEntry.log == opaque_key(log), is_shown(LogEntry, log)).limit(limit + 1)
    found = session.connection().execute(query).all()
    following = None
    if len(found) > limit:
        following = f"{found[limit - 1].time!r}-{found[limit - 1].number}"
    return Page(_entries(session, log, found[:limit]), following)


def read_entries(
    database: Database,
    model: str,
    *,
    since: datetime | None = None,
    until: datetime | None = None,
    only_with_outcome: bool = False,
) -> Iterator[list[Entry]]:
    """A model's entries from `since` to just before `until`, oldest first, in batches.

    Each batch is read in a transaction of its own. Entries that arrive meanwhile are left out.
    """
    with database.transaction() as session:
        if (log := find_log(session, model)) is None:
            return
        newest = session.scalars(select(Log.last_number).filter_by(key=log)).one()
        # Read once, or a job that succeeds meanwhile would be read in part.
        hidden = session.scalars(hidden_loads(log)).all()
    # Outer joins, since PostgreSQL expects few rows of an inner one, and reads both tables whole.
    if only_with_outcome:
        query = _COLUMNS.outerjoin_from(LogOutcome, LogEntry, JOINED)
        key, time, number = LogOutcome.__table__.c["log", "entry_time", "entry_number"]
    else:
        query = _COLUMNS.outerjoin_from(LogEntry, LogOutcome, JOINED)
        key, time, number = LogEntry.__table__.c["log", "time", "number"]
    query = query.where(key == opaque_key(log), number <= newest).order_by(time, number)
    if hidden:
        query = query.where(or_(LogEntry.load.is_(None), LogEntry.load.not_in(hidden)))
    if until is not None:
        query = query.where(time < until.timestamp())
    last, size = (since.timestamp() if since else 0.0, 0), PAGE_SIZE
    while True:
        with database.transaction() as session:
            following = query.where(tuple_(time, number) > last).limit(size)
            if not (found := session.connection().execute(following).all()):
                return
            batch = _entries(session, log, found)
        yield batch
        last = (found[-1].time, found[-1].number)
        width = sum(len(entry.row) for entry in found) // len(found)
        size = min(ENTRIES_AT_ONCE, 1 + BYTES_AT_ONCE // width)


def _entries(session: Session, log: int, found: Sequence[Row[*tuple[Any, ...]]]) -> list[Entry]:
    targets = read_targets(session, log)
    return [
        Entry(
            id=row_id,
            time=datetime.fromtimestamp(time, UTC),
            version=version,
            request_id=request,
            row=orjson.loads(row),
            target=target,
            label=label,
            values=orjson.loads(values),
            node=node,
            missing=rule,
            outcome=outcome,
            source=Origin(how).source,
        )
        for time, _, row_id, version, request, row, label, values, node, rule, how, outcome in found
        if (target := targets.get(version))  # none if the model has just been deleted
    ]


def erase(session: Session, model: str, id: str, by: str | None = None) -> int:
    """Erase an id's entries and outcome, and return how many entries there were.

    Those still in a spool are dropped when they arrive. History does not keep the id.
    """
    get_model(session, model)
    if (log := lock_log(session, model)) is None:
        return 0
    erased = removal.remove_id(session, log, id)
    forget_samples(session, model, {id})
    text = f"{erased:,} {'entry' if erased == 1 else 'entries'}"
    history.record(session, "log_erased", by, model=model, text=text)
    return erased
