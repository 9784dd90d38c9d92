"""Pages that start after a key, so that the thousandth costs what the first does."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from sqlalchemy import Select
from sqlalchemy.orm import InstrumentedAttribute, Session

from graftwood.errors import InputError
from graftwood.registry.names import is_name

T = TypeVar("T")
PAGE_SIZE = 100


@dataclass(frozen=True)
class Page(Generic[T]):
    """Part of a list. `next` is the cursor of the following page, or None on the last."""

    items: list[T]
    next: str | None


def page(
    session: Session,
    query: Select[T],
    key: InstrumentedAttribute[Any],
    cursor: str | None,
    limit: int,
    *,
    descending: bool = True,
) -> Page[T]:
    if cursor is not None:
        numeric = key.type.python_type is int
        if not is_name(cursor) or (numeric and not (cursor.isdecimal() and len(cursor) < 10)):
            raise InputError("invalid_cursor", "The cursor is not the `next` of an earlier page.")
        last = int(cursor) if numeric else cursor
        query = query.where(key < last if descending else key > last)
    items = list(
        session.scalars(query.order_by(key.desc() if descending else key).limit(limit + 1))
    )
    following = str(getattr(items[limit - 1], key.key)) if len(items) > limit else None
    return Page(items[:limit], following)
