"""Finding, renaming and deleting datasets in the database, and what depends on each.

Their files are in storage, and change only when an id is erased. An API key that is limited to some
models sees only the datasets that it uploaded or that those models used.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, Text, cast, delete, func, or_, select, update
from sqlalchemy.orm import Session

from graftwood.errors import ConflictError, NotFoundError
from graftwood.registry import history
from graftwood.registry.models import reach, within_reach
from graftwood.registry.names import check_label, is_name
from graftwood.registry.records import (
    UNFINISHED_STATES,
    Dataset,
    Evaluation,
    Event,
    Job,
    OutcomeDataset,
    Revision,
    Version,
)
from graftwood.registry.sql.queries import PAGE_SIZE, Page, page

DIGESTS = (
    Dataset.parquet_digest,
    Dataset.original_digest,
    Dataset.names_digest,
    Dataset.cells_digest,
)


@dataclass(frozen=True)
class DatasetOrigin:
    """Where a dataset came from. It is kept in the record's `reading`, beside the options.

    file_name: the upload's original name, by which it is read even if the dataset is renamed.
    parent: the dataset whose upload was read again to make this one.
    changes: how this one was read differently from its parent, in words.
    """

    file_name: str
    parent: str | None = None
    changes: list[str] = field(default_factory=list)


def origin_of(dataset: Dataset) -> DatasetOrigin:
    """Where a dataset came from. An upload that was never renamed stores no origin."""
    return DatasetOrigin(**dataset.reading.get("origin", {"file_name": dataset.name}))


def set_origin(dataset: Dataset, origin: DatasetOrigin) -> None:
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


# What depends on a dataset, so that nobody deletes one unawares.

DATASET_OPTIONS = ("dataset", "test_dataset", "pruning_dataset")
MOST_NAMED = 5


class VersionName(NamedTuple):
    model: str
    number: int


@dataclass(frozen=True)
class Uses:
    """The versions grown on, tested on and pruned with a dataset, and the jobs that need it."""

    grown: list[VersionName]
    tested: list[VersionName]
    pruned: list[VersionName]
    scores: list[Job]
    unfinished: list[Job]

    def sentences(self) -> list[str]:
        """A sentence for each kind of use, with what deleting the dataset would do to it."""
        scores = [f"{job.model}, {job.created_at:%Y-%m-%d %H:%M} UTC" for job in self.scores]
        jobs = [f"{job.kind} {job.model}" for job in self.unfinished]
        kinds = [
            ("Grown on it", _named(self.grown), "They keep serving, but cannot be pruned again."),
            ("Tested on it", _named(self.tested), "They keep their figures."),
            ("Pruned with it", _named(self.pruned), "That pruning cannot be repeated."),
            ("Score files", scores, "They are deleted with it."),
            ("Unfinished jobs", jobs, "They may fail."),
        ]
        return [f"{kind}: {_listed(names)}. {loss}" for kind, names, loss in kinds if names]


def uses_of(session: Session, dataset_id: str) -> Uses:
    evaluated = Version.id.in_(
        select(Evaluation.version_id).where(Evaluation.dataset == dataset_id)
    )
    found = session.execute(
        select(Version, evaluated)
        .where(
            or_(Version.dataset == dataset_id, evaluated, _mentions(Version.options, dataset_id))
        )
        .where(within_reach(Version.model))
        .order_by(Version.id)
    )
    grown, tested, pruned = [], [], []
    for version, was_evaluated in found:
        name = VersionName(version.model, version.number)
        if version.dataset == dataset_id:
            grown.append(name)
        if was_evaluated or version.options.get("test_dataset") == dataset_id:
            tested.append(name)
        if version.options.get("pruning_dataset") == dataset_id:
            pruned.append(name)
    jobs = select(Job).where(within_reach(Job.model)).order_by(Job.id)
    scored = Job.kind == "score", Job.state == "succeeded", _mentions(Job.request, dataset_id)
    scores = [
        job for job in session.scalars(jobs.where(*scored)) if job.request["dataset"] == dataset_id
    ]
    unfinished = [
        job
        for job in session.scalars(jobs.where(Job.state.in_(UNFINISHED_STATES)))
        if dataset_id in datasets_of(job).values() or _reads_rows_of(job) in grown
    ]
    return Uses(grown, tested, pruned, scores, unfinished)


def jobs_given(session: Session, dataset_id: str) -> list[Job]:
    """Every job that was given this `dataset`, regardless of the calling key's limits."""
    jobs = select(Job).where(_mentions(Job.request, dataset_id)).order_by(Job.id)
    return [job for job in session.scalars(jobs) if job.request.get("dataset") == dataset_id]


def _reads_rows_of(job: Job) -> VersionName | None:
    """The version whose training rows a job reads again, if it does."""
    if job.kind in ("prune", "validate") or (job.kind == "edit" and job.request["dataset"] is None):
        return VersionName(job.model, job.request["version"])
    return None


def datasets_of(job: Job) -> dict[str, str]:
    """The ids of the datasets that a job was given, by option."""
    return {option: job.request[option] for option in DATASET_OPTIONS if job.request.get(option)}


def datasets_used_for(
    session: Session, models: Collection[str], only: str | None = None
) -> set[str]:
    """The ids of the datasets that these models' jobs were given, or made of their logs.

    `only` is an id to look for, which spares reading every job. The JSON is read here and not in
    SQL, since PostgreSQL refuses to look inside a document that holds a NUL anywhere.
    """
    jobs = Job.model.in_(models), Job.parent.is_(None)
    given = select(Job.request).where(*jobs)
    made = select(Job.result).where(*jobs, Job.kind == "log_dataset", Job.state == "succeeded")
    if only is not None:
        given = given.where(_mentions(Job.request, only))
        made = made.where(_mentions(Job.result, only))
    documents = [*session.scalars(given), *session.scalars(made)]
    return {each[option] for each in documents for option in DATASET_OPTIONS if each.get(option)}


def _mentions(document: Any, dataset_id: str) -> ColumnElement[bool]:
    """Narrows a search to the JSON documents that hold the id somewhere."""
    return cast(document, Text).contains(dataset_id, autoescape=True)


def _named(versions: Sequence[VersionName]) -> list[str]:
    return [f"{model} version {number}" for model, number in versions]


def _listed(names: Sequence[str]) -> str:
    more = len(names) - MOST_NAMED
    return "; ".join(names[:MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
