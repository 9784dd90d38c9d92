"""Finding, renaming and deleting datasets in the database.

Their files are in storage, and change only when an id is erased. An API key that is limited to some
models sees only the datasets that it uploaded or that those models used.
"""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

from sqlalchemy import Select, delete, func, or_, select, update
from sqlalchemy.orm import Session

from graftwood.errors import ConflictError, NotFoundError
from graftwood.registry import history
from graftwood.registry.dataset_uses import datasets_used_for, uses_of
from graftwood.registry.names import check_label, is_name
from graftwood.registry.reach import reach
from graftwood.registry.records import Dataset, Event, OutcomeDataset, Revision
from graftwood.registry.sql.queries import PAGE_SIZE, Page, page

DIGESTS = (
    Dataset.parquet_digest,
    Dataset.original_digest,
    Dataset.names_digest,
    Dataset.cells_digest,
)


@dataclass(frozen=True)
class Origin:
    """Where a dataset came from. It is kept in the record's `reading`, beside the options.

    file_name: the upload's original name, by which it is read even if the dataset is renamed.
    parent: the dataset whose upload was read again to make this one.
    changes: how this one was read differently from its parent, in words.
    """

    file_name: str
    parent: str | None = None
    changes: list[str] = field(default_factory=list)


def origin_of(dataset: Dataset) -> Origin:
    """Where a dataset came from. An upload that was never renamed stores no origin."""
    return Origin(**dataset.reading.get("origin", {"file_name": dataset.name}))


def set_origin(dataset: Dataset, origin: Origin) -> None:
    dataset.reading = dataset.reading | {"origin": asdict(origin)}


def reading_of(dataset: Dataset) -> dict[str, Any]:
    """A dataset's reading options, without the origin that is stored beside them."""
    return {option: given for option, given in dataset.reading.items() if option != "origin"}


def get_dataset(session: Session, dataset_id: str) -> Dataset:
    dataset = session.get(Dataset, dataset_id) if is_name(dataset_id) else None
    if dataset is None or not _is_visible(session, dataset):
        raise NotFoundError("dataset_not_found", f"No dataset has the id {dataset_id!r}.")
    return dataset


def _is_visible(session: Session, dataset: Dataset) -> bool:
    limit = reach.get()
    if limit is None or dataset.created_by == limit.key_id:
        return True
    return dataset.id in datasets_used_for(session, limit.models, only=dataset.id)


def _select_visible(session: Session) -> Select[Dataset]:
    limit = reach.get()
    if limit is None:
        return select(Dataset)
    is_used = Dataset.id.in_(datasets_used_for(session, limit.models))
    return select(Dataset).where(is_used | (Dataset.created_by == limit.key_id))


def list_datasets(
    session: Session, cursor: str | None = None, limit: int = PAGE_SIZE
) -> Page[Dataset]:
    """A page of datasets, newest first."""
    return page(session, _select_visible(session), Dataset.id, cursor, limit)


def find_datasets(session: Session, ids: Iterable[str]) -> dict[str, Dataset]:
    """Those that still exist, by id."""
    found = session.scalars(_select_visible(session).where(Dataset.id.in_(set(ids))))
    return {dataset.id: dataset for dataset in found}


def names_of_upload(session: Session, dataset: Dataset) -> set[str]:
    """The names of all the datasets that were read from the same bytes."""
    same = Dataset.original_digest == dataset.original_digest
    return {each.name for each in session.scalars(_select_visible(session).where(same))}


def without_cells(session: Session) -> list[Dataset]:
    """The datasets of earlier releases whose cells are yet to be stored."""
    return list(session.scalars(select(Dataset).filter_by(cells_digest=None).order_by(Dataset.id)))


def rename_dataset(session: Session, dataset_id: str, name: str, by: str | None) -> Dataset:
    check_label("A dataset's name", name)
    dataset = hold_dataset(session, dataset_id)
    if name != dataset.name:
        history.record(session, "renamed", by, subject=f"{dataset.name} to {name}")
        set_origin(dataset, origin_of(dataset))
        dataset.name = name
    return dataset


def lock_files(session: Session) -> None:
    """Take, until commit, the lock that guards which stored files datasets refer to."""
    session.execute(update(Revision).values(number=Revision.number))


def hold_dataset(session: Session, dataset_id: str) -> Dataset:
    """Wait for any deletion under way, and keep the dataset from being deleted until commit."""
    lock_files(session)
    return get_dataset(session, dataset_id)


def digests_of(dataset: Dataset) -> set[str]:
    return {digest for place in DIGESTS if (digest := getattr(dataset, place.key))}


def delete_dataset(
    session: Session, dataset_id: str, force: bool = False, by: str | None = None
) -> set[str]:
    """Delete a dataset's record, and return the digests that nothing refers to now.

    Versions grown on it still predict.
    """
    dataset = hold_dataset(session, dataset_id)
    if not force and (uses := uses_of(session, dataset_id)).grown:
        raise ConflictError(
            "dataset_in_use",
            f"The dataset is in use. {' '.join(uses.sentences())} "
            "With `force=true` it is deleted all the same.",
        )
    session.delete(dataset)
    history.record(session, "dataset_deleted", by, subject=dataset.name)
    session.flush()
    return unused_digests(session, digests_of(dataset))


def withdraw_dataset(session: Session, dataset: Dataset) -> set[str]:
    """Undo an upload: delete its record and its history event. Return the unused digests."""
    lock_files(session)
    session.execute(delete(Dataset).filter_by(id=dataset.id))
    session.execute(delete(OutcomeDataset).filter_by(dataset=dataset.id))
    uploaded = select(func.max(Event.id)).filter_by(
        action="uploaded", actor=dataset.created_by, subject=dataset.name
    )
    session.execute(delete(Event).where(Event.id == session.scalar(uploaded)))
    return unused_digests(session, digests_of(dataset))


def unused_digests(session: Session, digests: set[str]) -> set[str]:
    """Those of the digests that no dataset refers to. Call `lock_files` first."""
    sharing = select(*DIGESTS).where(or_(*(place.in_(digests) for place in DIGESTS)))
    return digests.difference(*session.execute(sharing))
