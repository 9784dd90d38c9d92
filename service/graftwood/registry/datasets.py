"""Datasets' records. Their files are in storage, and neither ever changes."""

from sqlalchemy import or_, select, update
from sqlalchemy.orm import Session

from graftwood.errors import ConflictError, NotFoundError
from graftwood.registry import history
from graftwood.registry.names import is_name
from graftwood.registry.paging import PAGE_SIZE, Page, page
from graftwood.registry.records import Dataset, Revision, Version


def get_dataset(session: Session, dataset_id: str) -> Dataset:
    dataset = session.get(Dataset, dataset_id) if is_name(dataset_id) else None
    if dataset is None:
        raise NotFoundError("dataset_not_found", f"No dataset has the id {dataset_id!r}.")
    return dataset


def list_datasets(
    session: Session, cursor: str | None = None, limit: int = PAGE_SIZE
) -> Page[Dataset]:
    """A page of datasets, newest first."""
    return page(session, select(Dataset), Dataset.id, cursor, limit)


def lock_files(session: Session) -> None:
    """Hold until commit the lock under which stored files gain and lose their datasets."""
    session.execute(update(Revision).values(number=Revision.number))


def digests_of(dataset: Dataset) -> set[str]:
    return set(
        filter(None, (dataset.parquet_digest, dataset.original_digest, dataset.names_digest))
    )


def delete_dataset(
    session: Session, dataset_id: str, force: bool = False, by: str | None = None
) -> set[str]:
    """Delete a dataset's record, and return the digests that nothing refers to now.

    Versions grown on it still predict.
    """
    lock_files(session)
    dataset = get_dataset(session, dataset_id)
    grown = select(Version.model, Version.number).where(Version.dataset == dataset_id)
    if not force and (found := session.execute(grown.order_by(Version.id).limit(6)).all()):
        listed = ", ".join(f"{model} version {number}" for model, number in found[:5])
        if len(found) > 5:
            listed += " and more"
        raise ConflictError(
            "dataset_in_use",
            f"These were grown on the dataset: {listed}. With "
            "`force=true` it is deleted; they keep serving, but cannot be pruned again.",
        )
    session.delete(dataset)
    history.record(session, "dataset_deleted", by, subject=dataset.name)
    digests = digests_of(dataset)
    places = Dataset.parquet_digest, Dataset.original_digest, Dataset.names_digest
    sharing = select(*places).where(or_(*(place.in_(digests) for place in places)))
    return digests.difference(*session.execute(sharing.where(Dataset.id != dataset_id)))
