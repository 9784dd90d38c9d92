"""Limits queries to the models that the current request's API key may use: its reach.

The web layer sets `reach` for the length of a request. The functions that list things or find a
dataset respect it, whichever route calls them. Workers and commands have no limit.
"""

from contextvars import ContextVar
from typing import NamedTuple

from sqlalchemy import ColumnElement, SQLColumnExpression, true

from graftwood.registry.records import Event


class KeyScope(NamedTuple):
    """An API key that is limited to some models, and those models."""

    key_id: str
    models: frozenset[str]


reach: ContextVar[KeyScope | None] = ContextVar("reach", default=None)


def within_reach(model: SQLColumnExpression[str]) -> ColumnElement[bool]:
    """A SQL condition that a column of model names holds one that the key may use."""
    limit = reach.get()
    return true() if limit is None else model.in_(limit.models)


def is_within_reach(model: str) -> bool:
    limit = reach.get()
    return limit is None or model in limit.models


def events_within_reach() -> ColumnElement[bool]:
    """The events of the key's models, and what it did itself."""
    limit = reach.get()
    if limit is None:
        return true()
    return Event.model.in_(limit.models) | (Event.actor == limit.key_id)
