"""Models, which of them a request may use, and the revision counter.

A model is a name under which versions are numbered. The counter rises with each change that affects
serving, so that servers know when to reload.
"""

from contextvars import ContextVar
from typing import NamedTuple

from sqlalchemy import ColumnElement, SQLColumnExpression, select, true, update
from sqlalchemy.orm import Session

from graftwood.errors import NotFoundError
from graftwood.registry.names import check_name, is_name
from graftwood.registry.records import Model, Now, Revision
from graftwood.registry.sql.database import insert
from graftwood.registry.sql.queries import PAGE_SIZE, Page, page


class KeyScope(NamedTuple):
    """An API key that is limited to some models, and those models."""

    key_id: str
    models: frozenset[str]


reach: ContextVar[KeyScope | None] = ContextVar("reach", default=None)
"""The models that the current request's key may use. Workers and commands have no limit.

The web layer sets it for the length of a request. The functions that list things or find a dataset
respect it, whichever route calls them.
"""


def within_reach(model: SQLColumnExpression[str]) -> ColumnElement[bool]:
    """A SQL condition that a column of model names holds one that the key may use."""
    limit = reach.get()
    return true() if limit is None else model.in_(limit.models)


def is_within_reach(model: str) -> bool:
    limit = reach.get()
    return limit is None or model in limit.models


def current_revision(session: Session) -> int:
    """The revision counter's value, which is cheap enough to poll many times a second."""
    return session.scalars(select(Revision.number)).one()


def bump_revision(session: Session) -> None:
    """Increment the revision counter. Every change to a model, version, alias or key must.

    This locks the counter until commit. To avoid deadlock, lock a job, then its model, then this.
    """
    session.execute(update(Revision).values(number=Revision.number + 1))


def ensure_model(session: Session, name: str) -> None:
    check_name("a model", name)
    new = insert(session, Model).values(name=name)
    afresh = {"deleted_at": None, "created_at": Now()}
    new_or_revived = new.on_conflict_do_update(
        index_elements=["name"], set_=afresh, where=Model.deleted_at.is_not(None)
    )
    if session.scalar(new_or_revived.returning(Model.name)):
        bump_revision(session)


def get_model(session: Session, name: str) -> Model:
    model = session.get(Model, name, populate_existing=True) if is_name(name) else None
    if model is None or model.deleted_at is not None:
        raise NotFoundError("model_not_found", f"No model is named {name!r}.")
    return model


def lock_model(session: Session, name: str) -> None:
    """Lock a model until commit. It is an update, since SQLite has no other way to lock."""
    if is_name(name):
        session.execute(update(Model).filter_by(name=name).values(last_number=Model.last_number))
    get_model(session, name)


def list_models(session: Session, cursor: str | None = None, limit: int = PAGE_SIZE) -> Page[Model]:
    """A page of models, by name."""
    live = select(Model).filter_by(deleted_at=None).where(within_reach(Model.name))
    return page(session, live, Model.name, cursor, limit, descending=False)
