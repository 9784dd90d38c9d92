"""Dividing a job into tasks that run in parallel. A task is a job row with a `parent`.

No worker holds the job meanwhile. Once every task has succeeded it is claimed again, to finish.
A transaction that changes both a job and its tasks locks the job first.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from graftwood.jobs import ledger
from graftwood.registry.records import Job
from graftwood.registry.sql.clock import Now

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

SHARE = 0.9  # the part of a job's progress that its tasks make up; the rest is for finishing
UNFINISHED = ledger.DIVIDED & (Job.tasks_left > 0)


@dataclass(frozen=True)
class Tasks:
    """What a job's work returns to be divided: a task of this kind for each request."""

    kind: str
    requests: Sequence["DataclassInstance"]


def divide(session: Session, claim: ledger.Claim, tasks: Tasks) -> None:
    job = ledger.divide(session, claim, len(tasks.requests))
    if job is None:
        ledger.release(session, claim)
        return
    session.add_all(
        Job(
            id=f"{job.id}.{index:04}",
            kind=tasks.kind,
            model=job.model,
            parent=job.id,
            request=asdict(request),
            request_digest=job.request_digest,
            request_id=job.request_id,
            state=ledger.WAITING,
        )
        for index, request in enumerate(tasks.requests)
    )


def tasks_of(session: Session, job_id: str) -> Sequence[Job]:
    """A job's tasks, in the order of their requests."""
    return session.scalars(select(Job).where(Job.parent == job_id).order_by(Job.id)).all()


def divided_jobs(session: Session) -> Sequence[str]:
    return session.scalars(select(Job.id).where(UNFINISHED)).all()


def advance(session: Session, job_id: str) -> str | None:
    """Bring a job up to date with its tasks, and return an id that is now due to be published.

    Safe to call at any time, on any job. One task is queued at a time, and the next as soon as
    that one is claimed: every free worker gets one, yet a later job waits behind one at most.
    """
    job = update(Job).where(Job.id == job_id, UNFINISHED)
    # This update changes nothing. It locks the job, which SQLite has no other way to do.
    if not session.scalar(job.values(progress=Job.progress).returning(Job.id)):
        return None
    columns = select(Job.id, Job.state, Job.progress, Job.error)
    tasks = session.execute(columns.where(Job.parent == job_id).order_by(Job.id)).all()
    states = Counter(task.state for task in tasks)
    if states["failed"]:
        ledger.fail_divided(session, job_id, next(task.error for task in tasks if task.error))
        return None
    progress = SHARE * sum(task.progress for task in tasks) / len(tasks)
    session.execute(job.where(Job.progress < progress).values(progress=progress))
    left = len(tasks) - states["succeeded"]
    session.execute(job.values(tasks_left=left, published_at=Now()))
    if not left:
        return job_id
    if states["queued"] or not states[ledger.WAITING]:
        return None
    following: str = next(task.id for task in tasks if task.state == ledger.WAITING)
    session.execute(
        update(Job).where(Job.id == following).values(state="queued", published_at=Now())
    )
    return following
