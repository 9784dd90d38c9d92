"""Accepting a job: check it, commit its row, and only then tell the broker."""

import hashlib
import json
import logging
from collections.abc import Mapping
from typing import Any

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.errors import BusyError, ConflictError, UnavailableError
from graftwood.jobs.kinds.kind import write_request
from graftwood.jobs.kinds.table import KINDS
from graftwood.jobs.ledger import count_jobs
from graftwood.jobs.sweeper import publish
from graftwood.logs import request_id
from graftwood.registry.models import ensure_model
from graftwood.registry.names import check_label, check_name, new_id
from graftwood.registry.records import Job, Now
from graftwood.registry.sql.database import insert

log = logging.getLogger(__name__)


def submit(
    backend: Backend,
    kind: str,
    model: str,
    request: Mapping[str, Any],
    *,
    submitted_by: str | None = None,
    idempotency_key: str | None = None,
    retry_of: str | None = None,
) -> Job:
    """Queue a job, or return the one that this caller queued before with `idempotency_key`.

    `request` is the body of the API's route for that kind; prune and evaluate add `version`.
    Whether the caller may move the alias in `promote` is for the web layer to check.
    """
    check_name("a model", model)
    check = KINDS[kind].check
    assert check is not None, "a task is made by its job"
    request_digest = _digest(kind, model, request)
    idempotency_digest = None
    if idempotency_key is not None:
        check_label("Idempotency-Key", idempotency_key)
        idempotency_digest = _digest(submitted_by, idempotency_key)

    with backend.database.transaction() as session:
        # Before checking, so that a retry is answered alike even if its dataset has since gone.
        if earlier := _earlier(session, idempotency_digest, request_digest):
            return earlier
        if count_jobs(session, "queued") >= (most := backend.settings.max_queued_jobs):
            detail = f"The queue is full at {most:,}, the limit set by GRAFTWOOD_MAX_QUEUED_JOBS."
            raise BusyError("queue_full", detail)
        new = insert(session, Job).values(
            id=new_id("job"),
            kind=kind,
            model=model,
            request=write_request(KINDS[kind].request, check(session, backend, model, request)),
            published_at=Now(),
            idempotency_digest=idempotency_digest,
            request_digest=request_digest,
            submitted_by=submitted_by,
            request_id=request_id.get(),
        )
        job: Job | None = session.scalar(new.on_conflict_do_nothing().returning(Job))
        if job is None:  # a concurrent request with the same idempotency key inserted it
            twin = _earlier(session, idempotency_digest, request_digest)
            assert twin is not None
            return twin
        ensure_model(session, model)
        if retry_of:
            session.execute(update(Job).filter_by(id=retry_of).values(retried_as=job.id))

    try:
        publish(backend, job.id)
    except UnavailableError as error:
        log.warning("Job %s is queued, and will be published later. %s", job.id, error)
    return job


def _digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def _earlier(session: Session, idempotency_digest: str | None, request_digest: str) -> Job | None:
    if idempotency_digest is None:
        return None
    job = session.scalar(select(Job).where(Job.idempotency_digest == idempotency_digest))
    if job is not None and job.request_digest != request_digest:
        raise ConflictError(
            "idempotency_key_reused",
            f"That Idempotency-Key was used for a different request, which made the job {job.id}.",
        )
    return job
