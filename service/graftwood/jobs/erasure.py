"""Erasing an id from a model's log, and from every copy that was made or taken in for that log.

Each step is a short transaction, and finds its own work, so an erasure that was interrupted is
finished by asking again. Files are rewritten with no lock held.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.datasets.erasure import Found, find_rows, store_without, unquoting
from graftwood.errors import ConflictError
from graftwood.ingest.wording import counted
from graftwood.jobs import ledger
from graftwood.log.store import entries, erasure, removal
from graftwood.log.store.logs import find_log, lock_log
from graftwood.log.store.outcomes import find_outcomes
from graftwood.log.store.samples import forget_samples
from graftwood.output.erasure import copy_scores_without
from graftwood.registry import datasets
from graftwood.registry.dataset_uses import jobs_given
from graftwood.registry.files.in_use import file_of
from graftwood.registry.files.storage import FILE, name_of
from graftwood.registry.records import Dataset, ErasedFile, Job
from graftwood.registry.sql.database import insert

Kind = Literal["outcome", "dataset", "score_file", "replay", "traffic"]
_MAKING = {"kind": "log_dataset", "state": "running"}
REWRITTEN = ("rows", "columns", "warnings", "reading", *(each.key for each in datasets.DIGESTS))


@dataclass(frozen=True)
class Copy:
    """A place outside the log from which a row's id was erased, as the receipt lists it.

    `id` names the place: it is a dataset's id, a job's id or a version's number.
    """

    kind: Kind
    id: str | None
    rows: int
    detail: str


@dataclass(frozen=True)
class Receipt:
    erased: int
    copies: list[Copy]


def erase(backend: Backend, model: str, row_id: str, by: str | None = None) -> Receipt:
    """Erase a row's id from the log and its copies. Only backups and trees are left untouched."""
    with backend.database.transaction() as session:
        if (log := find_log(session, model)) is None:
            return Receipt(0, [])
        cells = erasure.logged_cells(session, log, row_id)
        values = erasure.own_traffic_values(session, model, log, row_id, cells)
        replays = erasure.replays_with(session, model, row_id)
        had_outcome = bool(find_outcomes(session, log, {row_id}))
    with backend.database.transaction() as session:
        erased = entries.erase(session, model, row_id, by)
        traffic = erasure.remove_traffic_values(session, values)
    with backend.database.transaction() as session:
        _restart(session, session.scalars(select(Job).filter_by(model=model, **_MAKING)).all())
    with backend.database.transaction() as session:
        families = erasure.datasets_of_log(session, model, log)

    copies, unreached = [], []
    if had_outcome and not erased:
        copies.append(Copy("outcome", None, 1, "An outcome that was waiting for its answer."))
    for ids, id_columns in families:
        try:
            copies += _erase_from_upload(backend, ids, id_columns, row_id, cells)
        except ConflictError as error:  # one lost file must not stop the erasure from the others
            unreached.append(f"{', '.join(ids)}: {error.detail}")
    _remove_erased_files(backend)

    # A score job may have ended, and logged the id again, before its dataset was reached.
    with backend.database.transaction() as session:
        values = erasure.own_traffic_values(session, model, log, row_id, cells)
    with backend.database.transaction() as session:
        if lock_log(session, model) == log:
            erased += removal.remove_id(session, log, row_id)
            forget_samples(session, model, {row_id})
        traffic += erasure.remove_traffic_values(session, values)
    if unreached:
        raise ConflictError(
            "dataset_gone",
            f"The id is erased from all that could be read, but not from {' '.join(unreached)} "
            "Restore the file or delete the dataset, and then erase the id again.",
        )
    copies += [Copy("replay", job, 1, f"The sample ids of the replay {job}.") for job in replays]
    copies += [
        Copy("traffic", str(number), rows, f"Its rare values in the traffic of version {number}.")
        for number, rows in sorted(traffic.items())
    ]
    return Receipt(erased, copies)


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
) -> list[Copy]:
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
        # List the storage itself, since a failed attempt may have left scores that no job refers
        # to.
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


def _adopt(session: Session, new: _Rewritten, holdings: _Holdings) -> list[Copy]:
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
    copies = [Copy("dataset", dataset.id, rows, detail)]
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
            copies.append(Copy("score_file", job.id, rows, detail))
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
