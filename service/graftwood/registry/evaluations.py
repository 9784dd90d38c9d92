"""Evaluations made after a version was. They are kept beside it, since it never changes."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from graftwood.errors import NotFoundError
from graftwood.registry.contents import Assessment
from graftwood.registry.names import is_name, new_id
from graftwood.registry.paging import PAGE_SIZE, Page, page
from graftwood.registry.records import Evaluation, Job
from graftwood.registry.versions import get_version


def add_evaluation(
    session: Session, job: Job, number: int, dataset: str, metrics: Assessment, warnings: list[str]
) -> Evaluation:
    """Store what an evaluate job found."""
    evaluation = Evaluation(
        id=new_id("eval"),
        version_id=get_version(session, job.model, number).id,
        dataset=dataset,
        job=job.id,
        metrics=metrics,
        warnings=warnings,
        created_by=job.submitted_by,
    )
    session.add(evaluation)
    return evaluation


def get_evaluation(session: Session, model: str, number: int, evaluation_id: str) -> Evaluation:
    version = get_version(session, model, number)
    found = session.get(Evaluation, evaluation_id) if is_name(evaluation_id) else None
    if found is None or found.version_id != version.id:
        raise NotFoundError(
            "evaluation_not_found", f"Version {number} has no evaluation {evaluation_id!r}."
        )
    return found


def list_evaluations(
    session: Session, model: str, number: int, cursor: str | None = None, limit: int = PAGE_SIZE
) -> Page[Evaluation]:
    """A page of a version's evaluations, newest first."""
    query = select(Evaluation).filter_by(version_id=get_version(session, model, number).id)
    return page(session, query, Evaluation.id, cursor, limit)
