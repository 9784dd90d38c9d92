"""Which stored files are in use, and removing those that are not."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple, TypedDict

from sqlalchemy import select
from sqlalchemy.orm import Session

from graftwood.errors import ConflictError
from graftwood.registry.database import Database
from graftwood.registry.datasets import lock_files
from graftwood.registry.records import Dataset, Job
from graftwood.registry.storage import Storage, StoredFile, name_of

FILES_AT_ONCE = 200
JOBS_AT_ONCE = 200


class FileResult(TypedDict):
    """How a kind of job declares a file: its result extends this, with what `store_file` returns.

    Backup, cleanup and download read it from the job's row, so they need no list of kinds.
    """

    sha256: str


class JobFile(NamedTuple):
    """A file that a job made. If the job read a dataset, the file is deleted with that."""

    digest: str
    dataset: str | None

    def folder(self, storage: Storage) -> Storage:
        return _folder(storage, self.dataset)


def store_file(storage: Storage, job: Job, path: Path) -> FileResult:
    """Store a job's file. Cleanup removes it unless the job succeeds with this in its result."""
    return {"sha256": _folder(storage, job.request.get("dataset")).put(path)}


def file_of(job: Job) -> JobFile | None:
    if job.result is None or "sha256" not in job.result:
        return None
    return JobFile(job.result["sha256"], job.request.get("dataset"))


def _folder(storage: Storage, dataset: str | None) -> Storage:
    return storage if dataset is None else storage.scores_of(dataset)


def files_in_use(session: Session) -> set[str]:
    """The names in storage of the datasets' files and the jobs' files."""
    digests = select(Dataset.parquet_digest, Dataset.original_digest, Dataset.names_digest)
    names = {name_of(digest) for row in session.execute(digests) for digest in row if digest}
    datasets = set(session.scalars(select(Dataset.id)))
    # Not picked in SQL: PostgreSQL refuses to look inside JSON that holds a user's NUL.
    succeeded = select(Job).filter_by(state="succeeded", parent=None)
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
