"""The interface that each kind of job implements, and the helpers that the kinds share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypedDict, TypeVar

from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.jobs.tasks import Tasks
from graftwood.registry import aliases, versions
from graftwood.registry.records import Job
from graftwood.trees.monitor import Monitor

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Request = TypeVar("Request", bound="DataclassInstance")

Body = Mapping[str, Any]
"""What a caller sent, not yet checked."""
Store = Callable[[Session], Mapping[str, object]]
"""Stores what a job made and returns its result, inside the transaction that ends the job."""


@dataclass(frozen=True)
class Kind(Generic[Request]):
    """A kind of job, such as train or score. `table.KINDS` lists them all.

    request: the dataclass that a job's row holds as JSON. Give a new field a default, which the
        rows that are already stored will take.
    check: refuses a body or fills in its defaults, before it is queued. It is None for a task,
        which only its parent job can queue.
    work: runs on a worker, perhaps more than once, so it must write no row that anyone reads.
    imports: the modules that `work` imports late, so that submitting never loads the kernels.
    file_name: what to call the job's file when it is downloaded. See `FileResult`.
    tidy: runs after each attempt, however it ended, until its last argument returns true. A worker
        may die first, so the periodic cleanup must do the same work.
    """

    name: str
    request: type[Request]
    check: Callable[[Session, Backend, str, Body], Request] | None
    work: Callable[[Backend, Job, Request, Monitor], Store | Tasks]
    imports: tuple[str, ...] = ()
    file_name: Callable[[Job, Request], str] | None = None
    tidy: Callable[[Backend, Job, Callable[[], bool]], None] | None = None


def read_request(record: type[Request], job: Job) -> Request:
    """A job's stored request as its kind's record."""
    return record(**job.request)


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
    version = versions.add_version(
        session, job.model, draft, job=job.id, created_by=job.submitted_by, action=action, note=note
    )
    aliases.promote_new(session, version, promote, backend.settings.auto_promote)
    return {"model": job.model, "version": version.number}


def mark_optimistic(draft: versions.Draft) -> None:
    """Say that a draft's options were chosen by cross-validating on its own dataset."""
    if report := draft.metrics["cross_validation"]:
        report["optimistic"] = True
