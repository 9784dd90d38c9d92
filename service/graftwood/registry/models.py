"""A model is a name under which versions are numbered."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from graftwood.errors import NotFoundError
from graftwood.registry.database import insert
from graftwood.registry.names import check_name, is_name
from graftwood.registry.paging import PAGE_SIZE, Page, page
from graftwood.registry.records import Model
from graftwood.registry.revision import raise_revision


def ensure_model(session: Session, name: str) -> None:
    check_name("a model", name)
    new = insert(session, Model).values(name=name).on_conflict_do_nothing()
    if session.scalar(new.returning(Model.name)):
        raise_revision(session)


def get_model(session: Session, name: str, *, lock: bool = False) -> Model:
    locking = {"key_share": True} if lock else None
    model = session.get(Model, name, with_for_update=locking) if is_name(name) else None
    if model is None:
        raise NotFoundError("model_not_found", f"No model is named {name!r}.")
    return model


def list_models(session: Session, cursor: str | None = None, limit: int = PAGE_SIZE) -> Page[Model]:
    """By name."""
    return page(session, select(Model), Model.name, cursor, limit, descending=False)
