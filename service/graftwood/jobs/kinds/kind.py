"""The interface that each kind of job implements, and the checks and steps that the kinds share."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Generic, NotRequired, TypedDict, TypeVar, cast, is_typeddict

from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.datasets.stored import columns_of, load_dataset
from graftwood.declaration import Option, fields_of
from graftwood.errors import InputError, NotFoundError
from graftwood.ingest.names import match_names, suggestion
from graftwood.jobs.ledger import Tasks
from graftwood.registry import aliases, versions
from graftwood.registry.datasets import get_dataset
from graftwood.registry.records import Dataset, Job, Version
from graftwood.schemas import dump, load
from graftwood.trees.document.format import target_of
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.recipe import Recipe
from graftwood.trees.options.request import DataOptions
from graftwood.trees.wording import shown
from graftwood.versions.cases import (
    TrainingData,
    same_rows_refusal,
    tested_group_warnings,
    training_data,
)

Request = TypeVar("Request")

Body = Mapping[str, Any]
"""What a caller sent, not yet checked."""
Store = Callable[[Session], Mapping[str, object]]
"""Stores what a job made and returns its result, inside the transaction that ends the job."""


@dataclass(frozen=True)
class Kind(Generic[Request]):
    """A kind of job, such as train or score. `table.KINDS` lists them all.

    request: the record that a job's row holds. The rows that are already stored lack a new field,
        so give it a default or, in a TypedDict, read it with `get`.
    check: refuses a body or fills in its defaults, before it is queued. It is None for a task,
        which only its parent job can queue.
    work: runs on a worker, perhaps more than once, so it must write no row that anyone reads.
    result: the record that the work's `Store` returns.
    imports: the modules that `work` imports late, so that submitting never loads the kernels.
    asked_again: turns a stored request into the body of a retry, if the two differ.
    file_name: what to call the job's file when it is downloaded. See `FileResult`.
    tidy: runs after each attempt, however it ended, until its last argument returns true. A worker
        may die first, so the periodic cleanup must do the same work.
    """

    name: str
    request: type[Request]
    check: Callable[[Session, Backend, str, Body], Request] | None
    work: Callable[[Backend, Job, Request, Monitor], Store | Tasks]
    result: type = dict
    imports: tuple[str, ...] = ()
    asked_again: Callable[[Body], Body] = dict
    file_name: Callable[[Job, Request], str] | None = None
    tidy: Callable[[Backend, Job, Callable[[], bool]], None] | None = None


def read_request(record: type[Request], job: Job) -> Request:
    """A job's stored request as its kind's record."""
    return cast(Request, job.request) if is_typeddict(record) else load(record, job.request)


def write_request(record: type[Request], request: Request) -> Any:
    return request if is_typeddict(record) else dump(record, request)


def filled_in(record: type[Request], *parts: Body) -> Request:
    """A TypedDict with every key: from the last of the parts that has it, or else None."""
    given = {name: value for part in parts for name, value in part.items()}
    return cast(Request, {name: given.get(name) for name in fields_of(cast(type, record))})


class Warned(TypedDict):
    """A stored request's warnings. They are shown as the job's own, and no caller can set them."""

    warnings: NotRequired[list[str] | None]


def without_warnings(job: Job) -> Body:
    return {name: value for name, value in job.request.items() if name != "warnings"}


# Checks before a request is queued.

Promote = Annotated[
    str | None,
    Option("An alias to point at the new version.", example="staging", check=aliases.check_movable),
]


class _OnDataset(TypedDict):  # a base of its own, so that `dataset` is listed first
    dataset: Annotated[str, Option("A dataset's id.")]


class DatasetRequest(_OnDataset, DataOptions):
    """A request to learn from a stored dataset."""

    promote: NotRequired[Promote]


def check_data(
    session: Session, backend: Backend, model: str, asked: DatasetRequest
) -> TrainingData:
    dataset = get_dataset(session, asked["dataset"])
    read, limits = partial(load_dataset, backend, dataset), backend.settings.limits
    latest = versions.latest_version(session, model)
    data = training_data(
        asked, columns_of(dataset), dataset.rows, read, limits, latest.options if latest else None
    )
    if (test := asked.get("test_dataset")) is not None:
        dataset_with(session, "test_dataset", test, data.test_columns)
    return data


def keep_protection(session: Session, model: str, asked: DatasetRequest) -> None:
    """Give a request that says nothing of `protected` that of the model's other versions."""
    protectors = versions.protected_columns(session, model)
    if not protectors or asked.get("protected") is not None or asked.get("retrain") is not None:
        return
    columns = [column.name for column in columns_of(get_dataset(session, asked["dataset"]))]
    spelled: dict[str, str] = {}
    for name, version in protectors.items():
        spelled |= match_names(columns, [name])  # one at a time: versions may differ in its case
        if name not in spelled:  # it may be there under another name
            raise InputError(
                "unknown_column",
                f"The dataset lacks {shown(name)}, which version {version.number} protects. Add "
                "the column, give its new name in `protected`, or set `protected` to [].",
            )
    asked["protected"] = list(spelled.values())
    earlier = next(iter(protectors.values())).options
    has_same_target = (asked.get("target") or columns[-1]) == earlier["target"]
    if has_same_target and asked.get("favourable") is None:
        asked["favourable"] = earlier.get("favourable")


def check_pruning_dataset(
    session: Session, dataset_id: str | None, recipe: Recipe, training: str, needed: list[str]
) -> None:
    if dataset_id is None:
        return
    if recipe.pruning.method != "rep":
        detail = f"pruning_dataset belongs to the method rep, not to {recipe.pruning.method}."
        raise InputError("invalid_option", detail)
    dataset = dataset_with(session, "pruning_dataset", dataset_id, needed)
    if dataset.parquet_digest == get_dataset(session, training).parquet_digest:
        raise same_rows_refusal()


def dataset_with(session: Session, option: str, dataset_id: str, needed: Iterable[str]) -> Dataset:
    """The dataset that `option` names, which must have the `needed` columns."""
    try:
        dataset = get_dataset(session, dataset_id)
    except NotFoundError as error:
        raise NotFoundError(error.code, f"`{option}`: {error.detail}") from None
    names, needed = {column["name"] for column in dataset.columns}, list(needed)
    matches = match_names(names, needed)
    for name in needed:
        if name not in matches:
            hint = suggestion(name, names.difference(needed))
            detail = f"`{option}`: the dataset has no column {shown(name)}.{hint}"
            raise InputError("unknown_column", detail)
    return dataset


def version_columns(session: Session, version: Version) -> list[str]:
    """The names of a version's target and features."""
    signature = versions.read_document(session, version.id, "signature")
    return [*target_of(signature).columns, *(feature["name"] for feature in signature["features"])]


# The last step of every job that makes a version.


class VersionResult(TypedDict):
    """The version that a job made or used."""

    model: str
    version: int


def store_version(
    backend: Backend,
    job: Job,
    draft: versions.Draft,
    action: str,
    promote: str | None,
    session: Session,
    note: str | None = None,
) -> VersionResult:
    """Store a draft as the next version, and promote it if due. `action` goes in the history."""
    cautions = tested_group_warnings(draft.options, draft.metrics)
    draft.warnings.extend([each for each in cautions if each not in draft.warnings])
    version = versions.add_version(
        session, job.model, draft, job=job.id, created_by=job.submitted_by, action=action, note=note
    )
    aliases.promote_new(session, version, promote, backend.settings.auto_promote)
    return {"model": job.model, "version": version.number}


def mark_optimistic(draft: versions.Draft) -> None:
    """Say that a draft's options were chosen by cross-validating on its own dataset."""
    if report := draft.metrics["cross_validation"]:
        report["optimistic"] = True
