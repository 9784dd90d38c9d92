"""Tallies: daily counts of entries with the same answer and outcome.

Live performance is computed from them, which is far quicker than reading the entries. Numeric
outcomes all count as the same, and their tally keeps sums of them instead.
"""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from functools import cache
from typing import Any, NamedTuple, cast

import orjson
from sqlalchemy import Table, Text, case, delete, func, select
from sqlalchemy import cast as sql_cast
from sqlalchemy.orm import Session

from graftwood.log.store.logs import DAY_SECONDS, Actual, find_log, is_shown, read_targets
from graftwood.log.store.sums import exact_sum, terms_of
from graftwood.registry.records import PINNED, LogEntry, LogTally
from graftwood.registry.sql.queries import upsert_rows
from graftwood.trees.targets.target import Target

BLEND_DECIMALS = 3
BLEND_DIGITS = 3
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
    their values are rounded, and left empty until there is an outcome. For numeric outcomes,
    `outcome` is empty and `sums` has the totals of their terms.
    """

    version: int
    day: date
    node: int | None
    label: int
    values: tuple[float, ...]
    outcome: Actual | None
    rows: int
    target: Target
    sums: Sequence[float] = ()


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


class _Key(NamedTuple):
    """What makes entries alike. `values` and `outcome` are JSON."""

    day: int
    version: int
    node: int | None
    label: int
    values: str
    outcome: str | None
    is_pinned: bool
    load: int | None

    @property
    def digest(self) -> bytes:
        # Stored digests of plain requests lack the last two.
        parts = self[1:] if self.is_pinned or self.load else self[1:-2]
        return hashlib.blake2b(orjson.dumps(parts), digest_size=16).digest()


class TallyChanges:
    """What one transaction adds to a log's tallies and takes from them.

    Every change to a tally goes through `count`, which alone decides what makes entries alike.
    """

    def __init__(self) -> None:
        self._rows = Counter[tuple[Any, ...]]()  # by the fields of `_Key`, which is slow to make
        self._terms = defaultdict[tuple[Any, ...], list[list[float]]](list)

    def count(self, answer: CountedAnswer, outcome: Actual | None, rows: int) -> None:
        time, version, node, label, values, origin, load = answer
        named, terms = None, None
        if isinstance(outcome, list):
            numbers, named = orjson.loads(values), "[]"
            own = numbers[0] if node is not None else float(f"{numbers[0]:.{BLEND_DIGITS}g}")
            values = values if node is not None else f"[{own!r}]"
            terms = [rows * term for term in terms_of(numbers, outcome, own)]
        elif outcome is not None:
            named = orjson.dumps(outcome).decode()
            values = values if node is not None else _rounded(values)
        elif node is None:
            values = "[]"
        key = int(time // DAY_SECONDS), version, node, label, values, named, origin in PINNED, load
        self._rows[key] += rows
        if terms:
            self._terms[key].append(terms)

    def move(self, answer: CountedAnswer, old: Actual | None, new: Actual | None) -> None:
        """Count an entry under another outcome."""
        self.count(answer, old, -1)
        self.count(answer, new, 1)

    def tallies(self, session: Session, log: int) -> list[Tally]:
        """These counts alone, as `read_tallies` would give them."""
        counted = []
        for key, rows in self._rows.items():
            day, version, node, label, values, named, _, _ = key
            outcome, sums = named and orjson.loads(named), self._sums(key, None)
            counted.append((version, day, node, label, values, outcome, rows, sums))
        return _tallies(session, log, counted)

    def write(self, session: Session, log: int) -> None:
        """Apply them, once, to a log that is locked."""
        stored, changed = self._stored_sums(session, log), []
        for key in map(_Key._make, self._rows):
            if (rows := self._rows[key]) or key in self._terms:
                day, *alike, is_pinned, load = key
                sums = self._sums(key, stored.get((day, digest := key.digest)))
                changed.append((log, day, digest, *alike, rows, is_pinned, load, sums))
        added = '"rows" = log_tallies."rows" + excluded."rows", sums = excluded.sums'
        upsert_rows(session.connection(), cast("Table", LogTally.__table__), changed, added)
        if days := {key[0] for key, rows in self._rows.items() if rows < 0 or key in self._terms}:
            emptied = delete(LogTally).filter_by(log=log, rows=0).where(LogTally.day.in_(days))
            session.connection().execute(emptied)

    def _stored_sums(self, session: Session, log: int) -> dict[tuple[int, bytes], str | None]:
        """By day and digest. They are added here and not in SQL, which would round them."""
        if not (keys := list(map(_Key._make, self._terms))):
            return {}
        query = select(LogTally.day, LogTally.digest, LogTally.sums).where(
            LogTally.log == log,
            LogTally.day.in_({key.day for key in keys}),
            LogTally.digest.in_({key.digest for key in keys}),
        )
        return {(day, digest): sums for day, digest, sums in session.connection().execute(query)}

    def _sums(self, key: tuple[Any, ...], stored: str | None) -> str | None:
        """A tally's `sums` with these changes: for each term, the parts of an `exact_sum`."""
        if key not in self._terms:
            return None
        columns = list(zip(*self._terms[key], strict=True))
        earlier = orjson.loads(stored) if stored else [()] * len(columns)
        sums = [exact_sum((*old, *new)) for old, new in zip(earlier, columns, strict=True)]
        return orjson.dumps(sums).decode()


def _rounded(values: str) -> str:
    rounded = [round(each, BLEND_DECIMALS) for each in orjson.loads(values)]
    return orjson.dumps(rounded).decode()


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
        .add_columns(LogTally.probabilities, LogTally.outcome, LogTally.rows, LogTally.sums)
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
    """A version's tallies that have an outcome. Those with no sums are merged, less `values`."""
    if (log := find_log(session, model)) is None:
        return []
    outcome = sql_cast(LogTally.outcome, Text)  # JSON cannot be grouped
    values = case((LogTally.sums.is_not(None), LogTally.probabilities))
    digest = case((LogTally.sums.is_not(None), LogTally.digest))
    alike = LogTally.day, LogTally.label, values, outcome, LogTally.sums
    query = select(*alike, func.sum(LogTally.rows)).filter_by(log=log, version=version)
    query = query.where(LogTally.outcome.is_not(None), is_shown(LogTally, log))
    found = [
        (version, day, None, label, text or "[]", orjson.loads(named), int(rows), sums)
        for day, label, text, named, sums, rows in session.execute(query.group_by(*alike, digest))
    ]
    return _tallies(session, log, found)


def _tallies(session: Session, log: int, found: Iterable[Sequence[Any]]) -> list[Tally]:
    targets = read_targets(session, log)  # second, so that it has every version that was found
    as_date = cache(lambda day: FIRST_DAY + timedelta(day))
    parsed = cache(lambda text: tuple(orjson.loads(text)))
    return [
        Tally(
            version, as_date(day), node, label, parsed(text), outcome, rows, target, _totals(sums)
        )
        for version, day, node, label, text, outcome, rows, sums in found
        if (target := targets.get(version))
    ]


def _totals(sums: str | None) -> Sequence[float]:
    return [math.fsum(parts) for parts in orjson.loads(sums)] if sums else ()
