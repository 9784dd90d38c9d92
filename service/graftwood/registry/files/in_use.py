"""Tracking which stored files datasets and jobs refer to, and removing the rest."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple, TypedDict

from sqlalchemy import inspect, select
from sqlalchemy.orm import Session, load_only

from graftwood.errors import ConflictError, NotFoundError, UnavailableError
from graftwood.registry.datasets import DIGESTS, lock_files
from graftwood.registry.files.storage import Storage, StoredFile, name_of
from graftwood.registry.records import Dataset, Job
from graftwood.registry.sql.database import Database
from graftwood.trees.monitor import Monitor

FILES_AT_ONCE = 200
JOBS_AT_ONCE = 200


class FileResult(TypedDict):
    """The base of the result of any job that makes a file. `store_file` returns it.

    Backup, cleanup and download read `sha256` from the job's row, so they need no list of kinds.
    """

    sha256: str


class JobFile(NamedTuple):
    """A file that a job made. If the job read a dataset, the file is deleted with that."""

    digest: str
    dataset: str | None

    def folder(self, storage: Storage) -> Storage:
        return _folder(storage, self.dataset)


def store_file(
    storage: Storage, job: Job, path: Path, monitor: Monitor | None = None
) -> FileResult:
    """Store a job's file. Cleanup removes it unless the job succeeds with this in its result."""
    return {"sha256": _folder(storage, job.request.get("dataset")).put(path, monitor)}


def confirm_file(session: Session, storage: Storage, job: Job) -> None:
    """Raise if a job's file or dataset is gone. Call it in the transaction that ends the job.

    Deleting a dataset and cleaning up take the same lock. So either they come later, and see this
    job and its file, or they came first, and this sees what they did.
    """
    if (file := file_of(job)) is None:
        return
    lock_files(session)
    folder = file.folder(storage)
    if file.dataset is not None and session.get(Dataset, file.dataset) is None:
        with suppress(UnavailableError):  # no job names the file, and cleanup will remove it
            folder.clear()
        detail = f"The dataset {file.dataset!r} was deleted while the job ran."
        raise NotFoundError("dataset_not_found", detail)
    if not folder.has(file.digest):
        raise ConflictError("dataset_gone", "The job's file was removed before the job ended.")


def file_of(job: Job) -> JobFile | None:
    if job.result is None or "sha256" not in job.result:
        return None
    return JobFile(job.result["sha256"], job.request.get("dataset"))


def _folder(storage: Storage, dataset: str | None) -> Storage:
    return storage if dataset is None else storage.scores_of(dataset)


def files_in_use(session: Session) -> set[str]:
    """The names in storage of the datasets' files and the jobs' files."""
    # A backup is also made of an earlier schema, which lacks some of these columns.
    present = {each["name"] for each in inspect(session.connection()).get_columns("datasets")}
    digests = select(*(place for place in DIGESTS if place.key in present))
    names = {name_of(digest) for row in session.execute(digests) for digest in row if digest}
    datasets = set(session.scalars(select(Dataset.id)))
    # Not picked in SQL: PostgreSQL refuses to look inside JSON that holds a user's NUL.
    succeeded = select(Job).filter_by(state="succeeded", parent=None)
    succeeded = succeeded.options(load_only(Job.request, Job.result))  # which every schema has
    for job in session.scalars(succeeded.execution_options(yield_per=JOBS_AT_ONCE)):
        file = file_of(job)
        if file and (file.dataset is None or file.dataset in datasets):
            names.add(name_of(file.digest, file.dataset))
    return names


def remove_unused(
    database: Database, storage: Storage, age: timedelta, *, dry_run: bool
) -> list[StoredFile]:
    """Remove the files that no row names, and return them.

    A file is stored before its row is, so one younger than `age` is left.
    """
    stored, cutoff = list(storage.files()), datetime.now(UTC) - age
    with database.transaction() as session:
        used = files_in_use(session)
    unused = [file for file in stored if file.modified <= cutoff and file.name not in used]
    if unused and used.isdisjoint(file.name for file in stored):
        raise ConflictError(
            "storage_unknown",
            "The database knows none of the files in this storage, so nothing was removed. "
            "Check GRAFTWOOD_DATABASE_URL and GRAFTWOOD_STORAGE_URL.",
        )
    if dry_run:
        return unused
    removed = []
    for start in range(0, len(unused), FILES_AT_ONCE):
        with database.transaction() as session:
            lock_files(session)  # an upload of the same bytes now waits, and stores them again
            used = files_in_use(session)
            for file in unused[start : start + FILES_AT_ONCE]:
                if file.name not in used:
                    storage.remove_named(file.name)
                    removed.append(file)
    return removed
