"""Deleting versions and models. What an alias points at is never deleted."""

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from graftwood.errors import ConflictError
from graftwood.registry import history
from graftwood.registry.models import lock_model
from graftwood.registry.records import Alias, Job, Model, Version
from graftwood.registry.revision import raise_revision
from graftwood.registry.sql.clock import Now
from graftwood.registry.versions import get_version


def delete_version(session: Session, model: str, number: int, by: str | None = None) -> None:
    lock_model(session, model)
    version = get_version(session, model, number)
    aliases = select(Alias.name).filter_by(version_id=version.id).order_by(Alias.name)
    if names := ", ".join(session.scalars(aliases)):
        detail = f"Version {number} has the alias {names}. Move or remove that first."
        raise ConflictError("version_in_use", detail)
    session.delete(version)
    history.record(session, "version_deleted", by, model=model, version=number)
    raise_revision(session)


def delete_model(session: Session, model: str, by: str | None = None) -> None:
    """Its row stays, so that a later model of this name numbers on from where it stopped."""
    lock_model(session, model)
    aliases = select(Alias.name).filter_by(model=model).order_by(Alias.name)
    if names := ", ".join(session.scalars(aliases)):
        detail = f"The model {model!r} has the alias {names}. Remove that first."
        raise ConflictError("model_in_use", detail)
    unfinished = select(Job.id).filter_by(model=model, parent=None)
    if job := session.scalar(unfinished.where(Job.state.in_(["queued", "running"])).limit(1)):
        detail = f"The job {job} is still working on {model!r}. Cancel it, or let it end."
        raise ConflictError("model_in_use", detail)
    session.execute(delete(Version).filter_by(model=model))
    session.execute(update(Model).filter_by(name=model).values(deleted_at=Now()))
    history.record(session, "model_deleted", by, model=model)
    raise_revision(session)
