"""Finding traces of an id outside the log's entries: in datasets, replay results and traffic."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime

import orjson
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from graftwood.log.store.logs import find_log, opaque_key
from graftwood.registry.datasets import origin_of
from graftwood.registry.models import get_model
from graftwood.registry.records import (
    Dataset,
    Event,
    Job,
    LogEntry,
    OutcomeDataset,
    Traffic,
    Version,
)
from graftwood.registry.sql.database import insert
from graftwood.registry.traffic import VALUE_CHARACTERS

TrafficValues = dict[tuple[str, int], set[str]]
"""Keys into the traffic's `values` counts, by version id and hour."""


def note_outcome_dataset(session: Session, model: str, dataset: str, id_column: str) -> None:
    """Remember that a dataset supplied outcomes, so that erasure finds it. Call it first."""
    if (log := find_log(session, model)) is not None:
        link = {"log": log, "dataset": dataset, "id_column": id_column.encode()}
        session.execute(insert(session, OutcomeDataset).values(link).on_conflict_do_nothing())


def datasets_of_log(session: Session, model: str, log: int) -> list[tuple[list[str], set[str]]]:
    """The datasets that were made from a log, sent to it as outcomes, or scored by its model.

    Each item has the ids of all that were read from one upload, and the names of its id column.
    """
    relatives, existing = defaultdict[str, set[str]](set), set()
    for dataset in session.scalars(select(Dataset)):
        existing.add(dataset.id)
        for other in filter(None, (dataset.original_digest, origin_of(dataset).parent)):
            relatives[dataset.id].add(other)
            relatives[other].add(dataset.id)
    columns = defaultdict[str, set[str]](set)
    for dataset_id, column in _id_columns(session, model, log):
        columns[dataset_id].add(column)
    families = []
    while columns:
        first, names = columns.popitem()
        family, waiting = {first}, [first]
        while waiting:
            new = relatives[waiting.pop()] - family
            family |= new
            waiting += new
        names = names.union(*(columns.pop(each, ()) for each in family))
        if members := sorted(family & existing):
            families.append((members, names))
    return families


def _id_columns(session: Session, model: str, log: int) -> Iterator[tuple[str, str]]:
    for sent in session.scalars(select(OutcomeDataset).filter_by(log=log)):
        yield sent.dataset, sent.id_column.decode()
    since = get_model(session, model).created_at  # an earlier model may have had the name
    turned_on = select(Event.created_at, Event.subject).where(Event.created_at >= since)
    settings = session.execute(
        turned_on.filter_by(model=model, action="log_turned_on").order_by(Event.id)
    ).all()
    jobs = select(Job).where(Job.model == model, Job.created_at >= since)
    for job in session.scalars(jobs.where(Job.kind.in_(("score", "log_dataset")))):
        if job.kind == "log_dataset" and job.result:
            yield job.result["dataset"], job.result["id_column"]
        elif job.kind == "score" and settings:
            # The log's id column of that day: under another, the same id may be someone else.
            ran_at = job.started_at or datetime.now(UTC)
            earlier = [column for time, column in settings if time <= ran_at]
            yield job.request["dataset"], str(earlier[-1] if earlier else settings[0].subject)


def replays_with(session: Session, model: str, row_id: str) -> list[str]:
    """The ids of the replay jobs that give this id as a sample."""
    replays = select(Job).filter_by(model=model, kind="replay", state="succeeded").order_by(Job.id)
    return [
        job.id
        for job in session.scalars(replays)
        if any(row_id in move["ids"] for move in job.result["moves"])
    ]


def logged_cells(session: Session, log: int, row_id: str) -> list[object]:
    rows = select(LogEntry.row).where(LogEntry.log == opaque_key(log), LogEntry.id == row_id)
    return [cell for row in session.scalars(rows) for cell in orjson.loads(row).values()]


def own_traffic_values(
    session: Session, model: str, log: int, row_id: str, cells: Iterable[object]
) -> TrafficValues:
    """The values in a model's traffic that equal the id or its `cells`, and no other id sent."""
    texts = [row_id, *(str(cell) for cell in cells if cell is not None)]
    own, counted = {_plain(text): text for text in texts}, Counter[str]()
    places = defaultdict[str, list[tuple[str, int, str]]](list)
    hours = select(Traffic.version_id, Traffic.hour, Traffic.counts).join(Version)
    hours = hours.where(Version.model == model).execution_options(yield_per=100)
    for version_id, hour, counts in session.execute(hours):
        for key, rows in counts.get("values", {}).items():
            if (value := _plain(key.split(" ", 2)[2])) in own:
                counted[value] += rows
                places[value].append((version_id, hour, key))
    found: TrafficValues = {}
    for value, rows in counted.items():
        if rows == 1 or not _others_sent(session, log, row_id, own[value]):
            for version_id, hour, key in places[value]:
                found.setdefault((version_id, hour), set()).add(key)
    return found


def _plain(value: str) -> str:
    """Normalise a value for comparison: traffic keeps it as sent, and the log as parsed."""
    return value.strip()[: VALUE_CHARACTERS // 2].casefold().removesuffix(".0")


def _others_sent(session: Session, log: int, row_id: str, text: str) -> bool:
    holds = LogEntry.row.contains(f":{orjson.dumps(text).decode()}", autoescape=True)
    others = select(LogEntry.number).where(LogEntry.log == log, LogEntry.id != row_id, holds)
    return session.scalar(others.limit(1)) is not None


def remove_traffic_values(
    session: Session, values: Mapping[tuple[str, int], set[str]]
) -> Counter[int]:
    """Take values off the traffic pages, and count their rows by version. The totals stay."""
    removed = Counter[int]()
    for place, keys in sorted(values.items()):  # in the order in which servers lock them
        if traffic := session.get(Traffic, place, with_for_update=True):
            kept = dict(traffic.counts["values"])
            number = session.get_one(Version, traffic.version_id).number
            removed[number] += sum(kept.pop(key, 0) for key in keys)
            traffic.counts = traffic.counts | {"values": kept}
    return +removed


def was_erased_from(session: Session, version_id: str, since: float) -> bool:
    """Whether an id has been erased from the log of a version's model since that time."""
    model = select(Version.model).filter_by(id=version_id).scalar_subquery()
    latest = select(func.max(Event.created_at)).filter_by(model=model, action="log_erased")
    time = session.scalar(latest)
    return time is not None and time.timestamp() >= since
