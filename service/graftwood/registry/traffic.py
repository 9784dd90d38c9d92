"""What servers have counted: each version's traffic by the hour, and totals for Prometheus."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import orjson
from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from graftwood.registry.records import Now, Total, Traffic, Version
from graftwood.registry.sql.database import insert

Counts = dict[str, Counter[str]]
"""A version's traffic, as a counter under each of these names.

totals: the numbers of "requests" and "rows".
classes: rows by predicted class.
ends: rows by the node at which they ended.
missing: rows by each feature that they lacked at a test on their path.
gaps: rows by each tested feature that they lacked, even if their own path did not test it.
fallbacks: rows that fell back, keyed by "node reason".
values: the same rows, keyed by "node reason value".
"""
MOST_VALUES, VALUE_CHARACTERS = 200, 100


def merge(into: Counts, more: Mapping[str, Mapping[str, int]]) -> Counts:
    for name, counts in more.items():
        into.setdefault(name, Counter()).update(counts)
    into["values"] = Counter(dict(into.get("values", Counter()).most_common(MOST_VALUES)))
    return into


def fallbacks_by_node(counts: Counts) -> Counter[int]:
    """The rows that fell back at each node, for whatever reason."""
    fell_back = Counter[int]()
    for key, rows in counts["fallbacks"].items():
        fell_back[int(key.split(" ")[0])] += rows
    return fell_back


def add_counts(session: Session, version_id: str, hour: int, counts: Counts) -> None:
    """Add to an hour's traffic. Call in order of version and hour, or servers may deadlock."""
    alive = select(Version.id).filter_by(id=version_id).with_for_update(read=True, key_share=True)
    if session.scalar(alive) is None:
        return
    key: dict[str, Any] = {"version_id": version_id, "hour": hour}
    new = insert(session, Traffic).values(**key, counts={})
    locked = new.on_conflict_do_update(index_elements=list(key), set_={"hour": hour})
    stored = session.scalars(locked.returning(Traffic.counts)).one()
    session.execute(
        update(Traffic).filter_by(**key).values(counts=merge(merge({}, stored), counts))
    )


def read_counts(
    session: Session, version_id: str, hours: int
) -> Iterator[tuple[int, dict[str, Any]]]:
    """A version's traffic in each recent hour that had any, the oldest first."""
    recent = select(Traffic.hour, Traffic.counts).where(Traffic.hour > Now() / 3600 - hours)
    yield from session.execute(recent.filter_by(version_id=version_id).order_by(Traffic.hour))


def forget_counts(session: Session, days: int) -> None:
    session.execute(delete(Traffic).where(Traffic.hour < Now() / 3600 - 24 * days))


def add_counters(session: Session, counters: Mapping[tuple[str, ...], int]) -> None:
    """Add to the totals for Prometheus. A key is a name, and then its labels."""
    rows = [
        {"name": orjson.dumps(key).decode(), "value": counters[key]} for key in sorted(counters)
    ]
    new = insert(session, Total)
    added = {"value": Total.value + new.excluded.value}
    if rows:
        session.execute(new.on_conflict_do_update(index_elements=["name"], set_=added), rows)


def read_counters(session: Session) -> dict[tuple[str, ...], int]:
    totals = session.scalars(select(Total).order_by(Total.name))
    return {tuple(orjson.loads(total.name)): total.value for total in totals}
