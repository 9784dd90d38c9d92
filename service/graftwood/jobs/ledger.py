"""Reading jobs, and moving them from state to state.

A job's state is kept only in its database row. Every change of state is one conditional update.
"""

import os
import socket
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

from sqlalchemy import Double, Update, case, func, select, type_coerce, update
from sqlalchemy.orm import Session

from graftwood.errors import ConflictError, InputError, NotFoundError
from graftwood.registry.models import is_within_reach, within_reach
from graftwood.registry.names import check_name, is_name
from graftwood.registry.records import Job, Now
from graftwood.registry.sql.queries import PAGE_SIZE, Page, page
from graftwood.webhooks.deliveries import announce
from graftwood.webhooks.events import JobData

State = Literal["queued", "running", "succeeded", "failed", "cancelled"]
STATES: tuple[str, ...] = get_args(State)
MAX_ATTEMPTS = 3
# A task whose turn to be queued has not come. Only tasks have this state, so no user sees it.
WAITING = "waiting"

# A divided job is running while its tasks are, though no worker holds it.
DIVIDED = (Job.state == "running") & Job.lease_expires_at.is_(None)
READY = (Job.state == "queued") | (DIVIDED & (Job.tasks_left == 0))


@dataclass(frozen=True)
class Claim:
    """A worker's hold on a job, void once the job is requeued or ended."""

    job_id: str
    attempt: int


def get_job(session: Session, job_id: str) -> Job:
    job = session.get(Job, job_id, populate_existing=True) if is_name(job_id) else None
    if job is None or job.parent is not None or not is_within_reach(job.model):
        raise NotFoundError("job_not_found", f"No job has the id {job_id!r}.")
    return job


def list_jobs(
    session: Session,
    cursor: str | None = None,
    limit: int = PAGE_SIZE,
    *,
    state: str | None = None,
    model: str | None = None,
) -> Page[Job]:
    """A page of jobs, newest first, without their tasks."""
    query = select(Job).where(Job.parent.is_(None), within_reach(Job.model))
    if state is not None:
        if state not in STATES:
            raise InputError("invalid_option", f"`state` must be one of {', '.join(STATES)}.")
        query = query.where(Job.state == state)
    if model is not None:
        check_name("a model", model)
        query = query.where(Job.model == model)
    return page(session, query, Job.id, cursor, limit)


def cancel_job(session: Session, job_id: str) -> Job:
    """Cancel a job, so that it stores no result.

    A queued job ends at once, and a running one when its worker stops.
    """
    get_job(session, job_id)
    _execute_ending(session, _cancel(Job.id == job_id))
    session.execute(_cancel(Job.parent == job_id))
    job = get_job(session, job_id)
    if not job.cancel_requested:
        raise ConflictError("job_finished", f"The job has already {job.state}.")
    return job


def claim(session: Session, job_id: str, lease_seconds: float) -> Job | None:
    """Take a job for this worker. Returns None if it is not ready, as on a duplicate message."""
    take = _update(Job.id == job_id, READY).values(
        state="running",
        attempt=Job.attempt + 1,
        worker=f"{socket.gethostname()}:{os.getpid()}",
        started_at=func.coalesce(Job.started_at, Now()),
        lease_expires_at=Now() + lease_seconds,
    )
    return session.scalar(take.returning(Job))


def renew(session: Session, claim: Claim, lease_seconds: float, progress: float) -> bool:
    """Extend the lease. False means stop: the job was cancelled or is no longer this worker's."""
    furthest = case((Job.progress > progress, Job.progress), else_=progress)
    beat = _held(claim).values(lease_expires_at=Now() + lease_seconds, progress=furthest)
    return session.scalar(beat.returning(Job.cancel_requested)) is False


def succeed(session: Session, claim: Claim) -> Job | None:
    """End the job if it is still held and not cancelled; only then may a result be stored.

    The row stays locked, so store the result, set `result` and call `announce_end` in this same
    transaction.
    """
    end = _end(_held(claim).where(~Job.cancel_requested), "succeeded").values(progress=1.0)
    return session.scalar(end.returning(Job))


def fail(session: Session, claim: Claim, code: str, detail: str) -> None:
    failure = _end(_held(claim).where(~Job.cancel_requested), "failed")
    _execute_ending(session, failure.values(error={"code": code, "detail": detail}))
    release(session, claim)  # a cancelled job ends as cancelled, whatever else went wrong


def release(session: Session, claim: Claim) -> None:
    """Queue a job again without counting a lost attempt, or end it if it was cancelled."""
    session.execute(_requeue(_held(claim).where(~Job.cancel_requested)))
    _execute_ending(session, _end(_held(claim), "cancelled"))


def expire_leases(session: Session) -> None:
    """Requeue the jobs whose leases ran out, or end them if cancelled or lost too often."""
    lapsed = (Job.state == "running", Job.lease_expires_at < Now())
    # Skipping locked rows keeps sweepers from waiting on each other, or on a finishing worker.
    ids = session.scalars(select(Job.id).where(*lapsed).with_for_update(skip_locked=True)).all()
    if not ids:
        return
    expired = _update(Job.id.in_(ids), *lapsed)
    _execute_ending(session, _end(expired.where(Job.cancel_requested), "cancelled"))
    lost = expired.where(~Job.cancel_requested).values(lost_attempts=Job.lost_attempts + 1)
    last = Job.lost_attempts >= MAX_ATTEMPTS - 1
    detail = (
        f"The job's worker died or fell silent on each of {MAX_ATTEMPTS} attempts. "
        "It may have run out of memory."
    )
    failure = _end(lost.where(last), "failed")
    _execute_ending(session, failure.values(error={"code": "worker_lost", "detail": detail}))
    session.execute(_requeue(lost.where(~last)))


def announce_end(session: Session, job: Job) -> None:
    """Queue the webhooks' messages for a job that this transaction ended. A task sends none."""
    if job.parent is None and job.finished_at is not None:
        ending = JobData(
            model=job.model,
            job=job.id,
            kind=job.kind,
            state=job.state,
            version=job.result.get("version") if job.result else None,
            error=job.error["code"] if job.error else None,
        )
        announce(session, f"job.{job.state}", ending)


def _execute_ending(session: Session, change: Update) -> None:
    """Make a change that may end some jobs, and announce those that it does."""
    changed = change.returning(Job).execution_options(populate_existing=True)
    for job in session.scalars(changed).all():
        announce_end(session, job)


def _update(*conditions: Any) -> Update:
    return update(Job).where(*conditions).execution_options(synchronize_session=False)


def _held(claim: Claim) -> Update:
    leased = Job.state == "running", Job.lease_expires_at.is_not(None)
    return _update(Job.id == claim.job_id, Job.attempt == claim.attempt, *leased)


def _cancel(which: Any) -> Update:
    idle = Job.lease_expires_at.is_(None)
    return _update(which, Job.state.in_([WAITING, "queued", "running"])).values(
        cancel_requested=True,
        state=case((idle, "cancelled"), else_=Job.state),
        finished_at=case((idle, Now())),
    )


def _end(jobs: Update, state: str) -> Update:
    return jobs.values(state=state, finished_at=Now(), lease_expires_at=None)


def _requeue(jobs: Update) -> Update:
    return jobs.values(
        state="queued", progress=0.0, started_at=None, lease_expires_at=None, published_at=None
    )


# Dividing a job into tasks that run in parallel. A task is a job row with a `parent`.
#
# No worker holds the job meanwhile. Once every task has succeeded it is claimed again, to finish.
# A transaction that changes both a job and its tasks locks the job first.

TASKS_SHARE = 0.9  # the part of a job's progress that its tasks make up; the rest is for finishing
UNFINISHED = DIVIDED & (Job.tasks_left > 0)


@dataclass(frozen=True)
class Tasks:
    """What a job's work returns to be divided: a task of this kind for each request."""

    kind: str
    requests: Sequence[Mapping[str, Any]]


def divide(session: Session, claim: Claim, tasks: Tasks) -> None:
    """Let go of a job until its tasks are done, unless it is cancelled or not held."""
    held = _held(claim).where(~Job.cancel_requested)
    let_go = held.values(tasks_left=len(tasks.requests), lease_expires_at=None)
    job = session.scalar(let_go.returning(Job))
    if job is None:
        release(session, claim)
        return
    session.add_all(
        Job(
            id=f"{job.id}.{index:04}",
            kind=tasks.kind,
            model=job.model,
            parent=job.id,
            request=request,
            request_digest=job.request_digest,
            request_id=job.request_id,
            state=WAITING,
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
        failure = _end(_update(Job.id == job_id, DIVIDED), "failed")
        error = next(task.error for task in tasks if task.error)
        _execute_ending(session, failure.values(error=error))
        session.execute(_cancel(Job.parent == job_id))
        return None
    progress = TASKS_SHARE * sum(task.progress for task in tasks) / len(tasks)
    session.execute(job.where(Job.progress < progress).values(progress=progress))
    left = len(tasks) - states["succeeded"]
    session.execute(job.values(tasks_left=left, published_at=Now()))
    if not left:
        return job_id
    if states["queued"] or not states[WAITING]:
        return None
    following: str = next(task.id for task in tasks if task.state == WAITING)
    session.execute(
        update(Job).where(Job.id == following).values(state="queued", published_at=Now())
    )
    return following


# Counts and durations of jobs, for monitoring.

BUCKETS = (0.5, 1, 2.5, 5, 15, 60, 300, 900, 3600)


def count_jobs(session: Session, state: str) -> int:
    return session.scalars(select(func.count(Job.id)).filter_by(state=state, parent=None)).one()


def durations(session: Session) -> Sequence[Any]:
    """For each kind and final state: the seconds in all, the jobs, and those within each bucket."""
    seconds = type_coerce(Job.finished_at, Double) - type_coerce(Job.started_at, Double)
    within = [func.count().filter(seconds <= edge) for edge in BUCKETS]
    query = select(Job.kind, Job.state, func.sum(seconds), func.count(), *within)
    ran = query.where(Job.parent.is_(None), seconds.is_not(None))
    return session.execute(ran.group_by(Job.kind, Job.state).order_by(Job.kind, Job.state)).all()
