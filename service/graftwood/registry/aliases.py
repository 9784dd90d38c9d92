"""Movable names for a model's versions."""

from collections.abc import Collection

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from graftwood.errors import InputError, NotFoundError
from graftwood.registry.clock import Now
from graftwood.registry.database import insert
from graftwood.registry.models import get_model
from graftwood.registry.names import check_name
from graftwood.registry.records import Alias, Version
from graftwood.registry.revision import raise_revision
from graftwood.registry.versions import get_version

PRODUCTION = "production"
LATEST = "latest"


def check_movable(alias: str) -> None:
    check_name("an alias", alias)
    if alias == LATEST:
        raise InputError(
            "reserved_alias", "The alias 'latest' is built in: it is always the newest version."
        )


def set_alias(
    session: Session, model: str, alias: str, number: int, moved_by: str | None = None
) -> Version:
    check_movable(alias)
    get_model(session, model, lock=True)
    version = get_version(session, model, number)
    move = {"version_id": version.id, "moved_by": moved_by, "moved_at": Now()}
    new = insert(session, Alias).values(model=model, name=alias, **move)
    session.execute(new.on_conflict_do_update(index_elements=["model", "name"], set_=move))
    raise_revision(session)
    return version


def delete_alias(session: Session, model: str, alias: str) -> None:
    check_movable(alias)
    get_model(session, model, lock=True)
    if not session.scalar(delete(Alias).filter_by(model=model, name=alias).returning(Alias.name)):
        raise NotFoundError("alias_not_found", f"The model {model!r} has no alias {alias!r}.")
    raise_revision(session)


def aliases_of(session: Session, models: Collection[str]) -> dict[str, dict[str, int]]:
    """model -> alias -> number, `latest` included, for a whole page of models in two queries."""
    found: dict[str, dict[str, int]] = {model: {} for model in models}
    moved = select(Alias.model, Alias.name, Version.number).join(Version).order_by(Alias.name)
    for model, alias, number in session.execute(moved.where(Alias.model.in_(models))):
        found[model][alias] = number
    newest = select(Version.model, func.max(Version.number)).group_by(Version.model)
    for model, number in session.execute(newest.where(Version.model.in_(models))):
        found[model][LATEST] = number
    return found
