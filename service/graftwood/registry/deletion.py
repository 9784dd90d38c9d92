"""Deleting versions and models. What an alias points at, or has as its canary, is never deleted."""

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from graftwood.errors import ConflictError
from graftwood.log.store.expiry import drop_log
from graftwood.log.store.logs import count_entries, keep_targets, lock_log
from graftwood.log.store.removal import forget_samples
from graftwood.registry import history
from graftwood.registry.models import bump_revision, lock_model
from graftwood.registry.records import UNFINISHED_STATES, Alias, Job, Model, Now, Version
from graftwood.registry.versions import get_version


def delete_version(
    session: Session, model: str, number: int, by: str | None = None, *, force: bool = False
) -> None:
    """Delete a version. One that the log refers to needs `force`, and its entries stay."""
    lock_model(session, model)
    version = get_version(session, model, number)
    aliases = select(Alias.name).filter_by(model=model).order_by(Alias.name)
    if names := ", ".join(session.scalars(aliases.filter_by(version_id=version.id))):
        detail = f"Version {number} has the alias {names}. Move or remove that first."
        raise ConflictError("version_in_use", detail)
    if names := ", ".join(session.scalars(aliases.filter_by(canary_number=number))):
        detail = f"Version {number} is the canary of the alias {names}. End the canary first."
        raise ConflictError("version_in_use", detail)
    if (log := lock_log(session, model)) is not None:
        if not force and (entries := count_entries(session, log, number)):
            detail = (
                f"Version {number} has {_entries(entries)} in the prediction log. With "
                "`force=true` it is deleted all the same, and they lose their paths and reasons."
            )
            raise ConflictError("version_in_log", detail)
        keep_targets(session, log, model, [number])  # for entries that are still in a spool
    session.delete(version)
    history.record(session, "version_deleted", by, model=model, version=number)
    bump_revision(session)


def delete_model(
    session: Session, model: str, by: str | None = None, *, force: bool = False
) -> None:
    """Delete a model with its versions and its log, which needs `force` if that has entries.

    Its row stays, so that a later model of this name numbers on from where it stopped.
    """
    lock_model(session, model)
    if obstacle := obstacle_to_deleting(session, model):
        raise ConflictError("model_in_use", obstacle)
    log = lock_log(session, model)
    if log is not None and not force and (entries := count_entries(session, log)):
        detail = (
            f"The model {model!r} has {_entries(entries)} in its prediction log. "
            "With `force=true` it is deleted all the same, and its log with it."
        )
        raise ConflictError("model_has_log", detail)
    drop_log(session, model)
    forget_samples(session, model)
    session.execute(delete(Version).filter_by(model=model))
    session.execute(update(Model).filter_by(name=model).values(deleted_at=Now()))
    history.record(session, "model_deleted", by, model=model)
    bump_revision(session)


def obstacle_to_deleting(session: Session, model: str) -> str | None:
    """Why a model cannot be deleted now, even with `force`."""
    aliases = select(Alias.name).filter_by(model=model).order_by(Alias.name)
    if names := " and the alias ".join(session.scalars(aliases)):
        return (
            f"The model {model!r} has the alias {names}, so it may be in use. "
            "Remove its aliases first."
        )
    unfinished = select(Job.kind).filter_by(model=model, parent=None)
    if kind := session.scalar(unfinished.where(Job.state.in_(UNFINISHED_STATES)).limit(1)):
        return f"A job ({kind}) is still working on {model!r}. Cancel it, or let it end."
    return None


def _entries(count: int) -> str:
    return "1 entry" if count == 1 else f"{count:,} entries"
