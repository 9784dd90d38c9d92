"""Datasets' records. Their files are in storage, and neither ever changes."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from graftwood.errors import NotFoundError
from graftwood.registry.names import is_name
from graftwood.registry.paging import PAGE_SIZE, Page, page
from graftwood.registry.records import Dataset


def get_dataset(session: Session, dataset_id: str) -> Dataset:
    dataset = session.get(Dataset, dataset_id) if is_name(dataset_id) else None
    if dataset is None:
        raise NotFoundError("dataset_not_found", f"No dataset has the id {dataset_id!r}.")
    return dataset


def list_datasets(
    session: Session, cursor: str | None = None, limit: int = PAGE_SIZE
) -> Page[Dataset]:
    """Newest first."""
    return page(session, select(Dataset), Dataset.id, cursor, limit)


def delete_dataset(session: Session, dataset_id: str) -> None:
    """Versions grown on it still predict. Its files stay, since other datasets may share them."""
    session.delete(get_dataset(session, dataset_id))
