"""What depends on a dataset, so that nobody deletes one unawares."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Text, cast, or_, select
from sqlalchemy.orm import Session

from graftwood.registry.reach import within_reach
from graftwood.registry.records import Evaluation, Job, Version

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
        for job in session.scalars(jobs.where(Job.state.in_(("queued", "running"))))
        if dataset_id in datasets_of(job).values() or _reads_rows_of(job) in grown
    ]
    return Uses(grown, tested, pruned, scores, unfinished)


def jobs_given(session: Session, dataset_id: str) -> list[Job]:
    """Every job that was given this `dataset`, regardless of the calling key's limits."""
    jobs = select(Job).where(_mentions(Job.request, dataset_id)).order_by(Job.id)
    return [job for job in session.scalars(jobs) if job.request.get("dataset") == dataset_id]


def _reads_rows_of(job: Job) -> VersionName | None:
    """The version whose training rows a job reads again, if it does."""
    if job.kind == "prune" or (job.kind == "edit" and job.request["dataset"] is None):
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
