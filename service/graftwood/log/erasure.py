"""Erasing an id from a model's log, and from every copy that was made or taken in for that log.

Each step is a short transaction, and finds its own work, so an erasure that was interrupted is
finished by asking again. Files are rewritten with no lock held.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal, TypedDict

import orjson
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.datasets.erasure import Found, find_rows, store_without, unquoting
from graftwood.declaration import Option
from graftwood.errors import ConflictError
from graftwood.jobs import ledger
from graftwood.log.store import entries, removal
from graftwood.log.store.logs import find_log, lock_log, opaque_key
from graftwood.log.store.outcomes import find_outcomes
from graftwood.log.store.removal import forget_samples
from graftwood.output.files import copy_scores_without
from graftwood.registry import datasets
from graftwood.registry.datasets import jobs_given, origin_of
from graftwood.registry.files.in_use import file_of
from graftwood.registry.files.storage import FILE, name_of
from graftwood.registry.models import get_model
from graftwood.registry.records import (
    Dataset,
    ErasedFile,
    Event,
    Job,
    LogEntry,
    OutcomeDataset,
    Traffic,
    Version,
)
from graftwood.registry.sql.database import insert
from graftwood.registry.traffic import VALUE_CHARACTERS
from graftwood.trees.wording import counted

_MAKING = {"kind": "log_dataset", "state": "running"}
REWRITTEN = ("rows", "columns", "warnings", "reading", *(each.key for each in datasets.DIGESTS))


class ErasedCopy(TypedDict):
    """A place outside the log from which an id was erased."""

    kind: Literal["outcome", "dataset", "score_file", "replay", "traffic"]
    id: Annotated[str | None, Option("The dataset's or the job's id, or the version's number.")]
    rows: Annotated[int, Option("How many of its rows were the id's.")]
    detail: str


class Erasure(TypedDict):
    erased: Annotated[int, Option("How many entries the id had.")]
    copies: Annotated[list[ErasedCopy], Option("Each other place that the id was taken out of.")]


def erase(backend: Backend, model: str, row_id: str, by: str | None = None) -> Erasure:
    """Erase a row's id from the log and its copies. Only backups and trees are left untouched."""
    with backend.database.transaction() as session:
        if (log := find_log(session, model)) is None:
            return Erasure(erased=0, copies=[])
        cells = _logged_cells(session, log, row_id)
        values = _own_traffic_values(session, model, log, row_id, cells)
        replays = _replays_with(session, model, row_id)
        had_outcome = bool(find_outcomes(session, log, {row_id}))
    with backend.database.transaction() as session:
        erased = entries.erase(session, model, row_id, by)
        traffic = _remove_traffic_values(session, values)
    with backend.database.transaction() as session:
        _restart(session, session.scalars(select(Job).filter_by(model=model, **_MAKING)).all())
    with backend.database.transaction() as session:
        families = _datasets_of_log(session, model, log)

    copies, unreached = [], []
    if had_outcome and not erased:
        copies.append(
            ErasedCopy(
                kind="outcome",
                id=None,
                rows=1,
                detail="An outcome that was waiting for its answer.",
            )
        )
    for ids, id_columns in families:
        try:
            copies += _erase_from_upload(backend, ids, id_columns, row_id, cells)
        except ConflictError as error:  # one lost file must not stop the erasure from the others
            unreached.append(f"{', '.join(ids)}: {error.detail}")
    _remove_erased_files(backend)

    # A score job may have ended, and logged the id again, before its dataset was reached.
    with backend.database.transaction() as session:
        values = _own_traffic_values(session, model, log, row_id, cells)
    with backend.database.transaction() as session:
        if lock_log(session, model) == log:
            erased += removal.remove_id(session, log, row_id)
            forget_samples(session, model, {row_id})
        traffic += _remove_traffic_values(session, values)
    if unreached:
        raise ConflictError(
            "dataset_gone",
            f"The id is erased from all that could be read, but not from {' '.join(unreached)} "
            "Restore the file or delete the dataset, and then erase the id again.",
        )
    copies += [
        ErasedCopy(kind="replay", id=job, rows=1, detail=f"The sample ids of the replay {job}.")
        for job in replays
    ]
    copies += [
        ErasedCopy(
            kind="traffic",
            id=str(number),
            rows=rows,
            detail=f"Its rare values in the traffic of version {number}.",
        )
        for number, rows in sorted(traffic.items())
    ]
    return Erasure(erased=erased, copies=copies)


def _restart(session: Session, jobs: Sequence[Job]) -> None:
    """Queue running jobs again, since they may have read the id already."""
    for job in jobs:
        ledger.release(session, ledger.Claim(job.id, job.attempt))


@dataclass(frozen=True)
class _Holdings:
    """A snapshot of the datasets that were read from one upload, and the jobs that use them."""

    datasets: list[Dataset]
    jobs: list[Job]

    @classmethod
    def read(cls, session: Session, ids: Sequence[str]) -> "_Holdings":
        uploads = select(Dataset.original_digest).where(Dataset.id.in_(ids))
        same = select(Dataset).where(Dataset.original_digest.in_(uploads)).order_by(Dataset.id)
        found = list(session.scalars(same))
        return cls(found, [job for each in found for job in jobs_given(session, each.id)])

    def feeds(self, job: Job) -> bool:
        return any(job.request["dataset"] == each.id for each in self.datasets)

    def jobs_of(self, dataset: Dataset) -> list[Job]:
        return [job for job in self.jobs if job.request["dataset"] == dataset.id]

    def files(self) -> set[tuple[str, str]]:
        """The stored files, as pairs of the owning dataset's or job's id and the file's name."""
        names = {(each.id, name) for each in self.datasets for name in _names_of(each)}
        return names | {(job.id, name_of(*file)) for job in self.jobs if (file := file_of(job))}


def _names_of(dataset: Dataset) -> set[str]:
    return set(map(name_of, datasets.digests_of(dataset)))


@dataclass(frozen=True)
class _Rewritten:
    """A dataset's files, written again without the erased rows.

    `record` is None if no row is left. `scores` maps a job's id to its new file's digest.
    """

    found: Found
    record: Dataset | None
    scores: dict[str, str]
    quotations: set[str]

    def names(self) -> set[str]:
        scores = {name_of(digest, self.found.dataset.id) for digest in self.scores.values()}
        return scores | (_names_of(self.record) if self.record else set())


def _erase_from_upload(
    backend: Backend, ids: list[str], id_columns: set[str], row_id: str, cells: list[object]
) -> list[ErasedCopy]:
    """Rewrite one upload's datasets and score files, and add the id's cells to `cells`.

    It starts again if another request or a job changed them meanwhile.
    """
    while True:
        with backend.database.transaction() as session:
            before = _Holdings.read(session, ids)
        rewritten, failure = list[_Rewritten](), None
        try:
            if not (found := find_rows(backend, before.datasets, id_columns, row_id)):
                return []
            for each in found:
                rewritten.append(_rewrite(backend, each, before.jobs_of(each.dataset)))
        except ConflictError as error:
            failure = error
        written = set[str]().union(*(each.names() for each in rewritten))
        # List the storage itself, since a failed attempt may have left scores that no job names.
        scores = {
            f"scores/{each.id}/{file.name}"
            for each in before.datasets
            for file in backend.storage.scores_of(each.id).files()
        }
        touched = (
            written | set(filter(FILE.fullmatch, scores)) | {name for _, name in before.files()}
        )
        with backend.database.transaction() as session:
            # Lock the jobs and then the files, in the order that an ending job does, to avoid a
            # deadlock.
            scoring = select(Job).filter_by(kind="score", state="running").order_by(Job.id)
            _restart(session, [job for job in session.scalars(scoring) if before.feeds(job)])
            datasets.lock_files(session)
            session.expire_all()
            now = _Holdings.read(session, ids)
            is_running = any(job.kind == "score" and job.state == "running" for job in now.jobs)
            is_same = now.files() == before.files() and not is_running
            # Queue these for deletion. Those that a dataset or a job still uses will be kept.
            for name in sorted(touched):
                session.execute(
                    insert(session, ErasedFile).values(name=name).on_conflict_do_nothing()
                )
            if is_same and not failure and all(_is_stored(backend, name) for name in written):
                copies = [copy for each in rewritten for copy in _adopt(session, each, now)]
                break
        if is_same and failure:
            raise failure
    for each in found:
        cells += each.cells()
    return copies


def _is_stored(backend: Backend, name: str) -> bool:
    folder, digest = backend.storage.locate(name)
    return folder.has(digest)


def _rewrite(backend: Backend, found: Found, jobs: list[Job]) -> _Rewritten:
    quotations = found.quotations()
    if len(found.rows) == found.dataset.rows:
        return _Rewritten(found, None, {}, quotations)
    scores, storage = {}, backend.storage.scores_of(found.dataset.id)
    with TemporaryDirectory(prefix="graftwood-erasure-") as folder:
        path = Path(folder, "scores")
        for job in jobs:
            if (file := file_of(job)) and storage.has(file.digest):
                with storage.open(file.digest) as source:
                    rows = copy_scores_without(source, job.request["format"], set(found.rows), path)
                # With any other count, its rows cannot be matched to the dataset's: it is deleted.
                if rows == found.dataset.rows:
                    scores[job.id] = storage.put(path)
        record = store_without(backend, found, quotations, Path(folder))
    return _Rewritten(found, record, scores, quotations)


def _adopt(session: Session, new: _Rewritten, holdings: _Holdings) -> list[ErasedCopy]:
    """Point a dataset and its score jobs at their new files."""
    dataset, rows = session.get_one(Dataset, new.found.dataset.id), len(new.found.rows)
    detail = f"{counted(rows, 'row')} of the dataset {dataset.name}."
    if new.record is None:
        datasets.delete_dataset(session, dataset.id, force=True)
        detail += " It had no others, and is deleted."
    else:
        if new.record.reading["format"] != dataset.reading["format"]:
            detail += " Its table is now kept as Parquet, in place of the file that was uploaded."
        for field in REWRITTEN:
            setattr(dataset, field, getattr(new.record, field))
    copies = [ErasedCopy(kind="dataset", id=dataset.id, rows=rows, detail=detail)]
    for job in holdings.jobs_of(dataset):
        if job.error:
            job.error = job.error | {"detail": unquoting([job.error["detail"]], new.quotations)[0]}
        if file_of(job):
            detail = (
                f"{counted(rows, 'row')} of the {job.request['format']} scores of {dataset.name}."
            )
            result = job.result | {"warnings": unquoting(job.result["warnings"], new.quotations)}
            if job.id in new.scores:
                result |= {"sha256": new.scores[job.id], "rows": dataset.rows}
            else:
                del result["sha256"]
                detail += " The file is deleted."
            job.result = result
            copies.append(ErasedCopy(kind="score_file", id=job.id, rows=rows, detail=detail))
    return copies


def _remove_erased_files(backend: Backend) -> None:
    with backend.database.transaction() as session:
        names = session.scalars(select(ErasedFile.name)).all()
    for name in names:
        with backend.database.transaction() as session:
            datasets.lock_files(session)  # an upload of the same bytes waits, and stores them again
            if not _is_in_use(session, name):
                backend.storage.remove_named(name)
            session.execute(delete(ErasedFile).filter_by(name=name))


def _is_in_use(session: Session, name: str) -> bool:
    parts = FILE.fullmatch(name)
    assert parts, name
    scored, digest = parts[1], parts[3]
    if scored is None:
        return not datasets.unused_digests(session, {digest})
    return any(file_of(job) == (digest, scored) for job in jobs_given(session, scored))


# Finding an id's traces outside the log's entries.

TrafficValues = dict[tuple[str, int], set[str]]
"""Keys into the traffic's `values` counts, by version id and hour."""


def _datasets_of_log(session: Session, model: str, log: int) -> list[tuple[list[str], set[str]]]:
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


def _replays_with(session: Session, model: str, row_id: str) -> list[str]:
    """The ids of the replay jobs that give this id as a sample."""
    replays = select(Job).filter_by(model=model, kind="replay", state="succeeded").order_by(Job.id)
    return [
        job.id
        for job in session.scalars(replays)
        if any(row_id in move["ids"] for move in job.result["moves"])
    ]


def _logged_cells(session: Session, log: int, row_id: str) -> list[object]:
    rows = select(LogEntry.row).where(LogEntry.log == opaque_key(log), LogEntry.id == row_id)
    return [cell for row in session.scalars(rows) for cell in orjson.loads(row).values()]


def _own_traffic_values(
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


def _remove_traffic_values(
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
