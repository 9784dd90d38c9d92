"""Which stored files are in use, and removing those that are not."""

from datetime import UTC, datetime, timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from graftwood.errors import ConflictError
from graftwood.registry.database import Database
from graftwood.registry.datasets import lock_files
from graftwood.registry.records import Dataset, Job
from graftwood.registry.storage import Storage, StoredFile, name_of

FILES_AT_ONCE = 200


def files_in_use(session: Session) -> set[str]:
    """By their names in storage."""
    digests = select(Dataset.parquet_digest, Dataset.original_digest, Dataset.names_digest)
    names = {name_of(digest) for row in session.execute(digests) for digest in row if digest}
    datasets = set(session.scalars(select(Dataset.id)))
    scored = select(Job.request, Job.result).where(Job.kind == "score", Job.state == "succeeded")
    for request, result in session.execute(scored):
        if result and request["dataset"] in datasets:
            names.add(name_of(result["sha256"], request["dataset"]))
    return names


def remove_unused(
    database: Database, storage: Storage, age: timedelta, *, dry_run: bool
) -> list[StoredFile]:
    """A file is stored before its row is, so a young one is left: its row may be on the way."""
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
