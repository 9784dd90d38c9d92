"""The end of every job that makes a version."""

from typing import TypedDict

from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.registry import aliases, versions
from graftwood.registry.records import Job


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
    """Number a draft and move its aliases. `action` is what the history calls it."""
    version = versions.add_version(
        session, job.model, draft, job=job.id, created_by=job.submitted_by, action=action, note=note
    )
    aliases.promote_new(session, version, promote, backend.settings.auto_promote)
    return {"model": job.model, "version": version.number}


def mark_optimistic(draft: versions.Draft) -> None:
    """Say that a draft's options were chosen by cross-validating on its own dataset."""
    if report := draft.metrics["cross_validation"]:
        report["optimistic"] = True
