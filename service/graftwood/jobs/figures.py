"""The ledger in figures, for monitoring."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Double, func, select, type_coerce
from sqlalchemy.orm import Session

from graftwood.registry.records import Job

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
