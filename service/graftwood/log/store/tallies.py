"""Tallies: daily counts of entries with the same answer and outcome.

Live performance is computed from them, which is far quicker than reading the entries.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from functools import cache
from typing import Any, NamedTuple, cast

import orjson
from sqlalchemy import Table, Text, delete, func, select
from sqlalchemy import cast as sql_cast
from sqlalchemy.orm import Session

from graftwood.log.store.logs import DAY_SECONDS, Actual, find_log, is_shown, read_targets
from graftwood.registry.records import PINNED, LogEntry, LogTally
from graftwood.registry.sql.queries import upsert_rows
from graftwood.trees.targets.target import Target

BLEND_DECIMALS = 3
FIRST_DAY = date(1970, 1, 1)
COUNTED_BY = (
    LogEntry.time,
    LogEntry.version,
    LogEntry.node,
    LogEntry.label,
    LogEntry.probabilities,
    LogEntry.origin,
    LogEntry.load,
)
"""The columns that make a `CountedAnswer`."""


class Tally(NamedTuple):
    """How many entries of one day (UTC) had the same answer and the same outcome.

    `values` are exact where a `node` decided. Blends have no node, and hardly any two are equal:
    their values are rounded, and left empty until there is an outcome.
    """

    version: int
    day: date
    node: int | None
    label: int
    values: tuple[float, ...]
    outcome: Actual | None
    rows: int
    target: Target


class CountedAnswer(NamedTuple):
    """The columns of an entry that decide which tally counts it, as the database holds them."""

    time: float
    version: int
    node: int | None
    label: int
    values: str
    origin: int
    load: int | None

    @classmethod
    def from_row(cls, row: Sequence[Any]) -> "CountedAnswer":
        """From a row whose last columns are `COUNTED_BY`."""
        return cls._make(row[-len(COUNTED_BY) :])


class TallyChanges:
    """What one transaction adds to a log's tallies and takes from them.

    Every change to a tally goes through `count`, which alone decides what makes entries alike.
    """

    def __init__(self) -> None:
        self._rows: Counter[tuple[int, int, int | None, int, str, Actual | None, bool, int | None]]
        self._rows = Counter()

    def count(self, answer: CountedAnswer, outcome: Actual | None, rows: int) -> None:
        time, version, node, label, values, origin, load = answer
        if node is None:
            values = "[]" if outcome is None else _rounded(values)
        day, is_pinned = int(time // DAY_SECONDS), origin in PINNED
        self._rows[day, version, node, label, values, outcome, is_pinned, load] += rows

    def move(self, answer: CountedAnswer, old: Actual | None, new: Actual | None) -> None:
        """Count an entry under another outcome."""
        self.count(answer, old, -1)
        self.count(answer, new, 1)

    def tallies(self, session: Session, log: int) -> list[Tally]:
        """These counts alone, as `read_tallies` would give them."""
        counted = [
            (version, day, *rest, n) for (day, version, *rest, _, _), n in self._rows.items()
        ]
        return _tallies(session, log, counted)

    def write(self, session: Session, log: int) -> None:
        """Apply them, once, to a log that is locked."""
        changed = []
        for (day, version, node, label, values, outcome, *apart), rows in self._rows.items():
            if rows:
                named = None if outcome is None else orjson.dumps(outcome).decode()
                alike = (version, node, label, values, named)
                # Stored digests of plain requests cover `alike` alone.
                digest = _digest((*alike, *apart) if any(apart) else alike)
                changed.append((log, day, digest, *alike, rows, *apart))
        added = '"rows" = log_tallies."rows" + excluded."rows"'
        upsert_rows(session.connection(), cast("Table", LogTally.__table__), changed, added)
        if days := {key[0] for key, rows in self._rows.items() if rows < 0}:
            emptied = delete(LogTally).filter_by(log=log, rows=0).where(LogTally.day.in_(days))
            session.connection().execute(emptied)


def _rounded(values: str) -> str:
    rounded = [round(each, BLEND_DECIMALS) for each in orjson.loads(values)]
    return orjson.dumps(rounded).decode()


def _digest(parts: Sequence[object]) -> bytes:
    return hashlib.blake2b(orjson.dumps(parts), digest_size=16).digest()


def read_tallies(
    session: Session,
    model: str,
    since: date | None = None,
    until: date | None = None,
    *,
    with_pinned: bool = True,
) -> list[Tally]:
    """A model's tallies from the day `since` to before `until`, oldest first. Each has rows."""
    if (log := find_log(session, model)) is None:
        return []
    query = (
        select(LogTally.version, LogTally.day, LogTally.node, LogTally.label)
        .add_columns(LogTally.probabilities, LogTally.outcome, LogTally.rows)
        .where(LogTally.log == log, is_shown(LogTally, log))
        .order_by(LogTally.day)
    )
    if not with_pinned:
        query = query.where(~LogTally.is_pinned)
    if since is not None:
        query = query.where(LogTally.day >= since.toordinal() - FIRST_DAY.toordinal())
    if until is not None:
        query = query.where(LogTally.day < until.toordinal() - FIRST_DAY.toordinal())
    return _tallies(session, log, session.connection().execute(query).all())


def outcomes_by_day(session: Session, model: str, version: int) -> list[Tally]:
    """A version's tallies that have an outcome, summed over its nodes and so without values."""
    if (log := find_log(session, model)) is None:
        return []
    alike = LogTally.day, LogTally.label, sql_cast(LogTally.outcome, Text)  # JSON cannot be grouped
    query = select(*alike, func.sum(LogTally.rows)).filter_by(log=log, version=version)
    query = query.where(LogTally.outcome.is_not(None), is_shown(LogTally, log)).group_by(*alike)
    found = [
        (version, day, None, label, "[]", orjson.loads(outcome), int(rows))
        for day, label, outcome, rows in session.execute(query)
    ]
    return _tallies(session, log, found)


def _tallies(session: Session, log: int, found: Iterable[Sequence[Any]]) -> list[Tally]:
    targets = read_targets(session, log)  # second, so that it has every version that was found
    as_date = cache(lambda day: FIRST_DAY + timedelta(day))
    parsed = cache(lambda text: tuple(orjson.loads(text)))
    return [
        Tally(version, as_date(day), node, label, parsed(text), outcome, rows, target)
        for version, day, node, label, text, outcome, rows in found
        if (target := targets.get(version))
    ]
