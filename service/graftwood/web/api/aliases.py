"""Moving and removing a model's aliases, and giving them canaries."""

from typing import Any

from graftwood.registry import aliases, history
from graftwood.registry.models import get_model
from graftwood.registry.records import Event
from graftwood.registry.sql.queries import Page
from graftwood.web.access import caller, check_may_move
from graftwood.web.api.arguments import Arguments, json_body
from graftwood.web.api.blueprint import RouteGroup
from graftwood.web.api.schemas.common import PageQuerySchema
from graftwood.web.api.schemas.models import (
    AliasRequestSchema,
    AliasSchema,
    EventPageSchema,
    ExpectedQuerySchema,
    RollbackRequestSchema,
)
from graftwood.web.context import service, transaction

routes = RouteGroup("Aliases", "Movable names for versions. `latest` is built in.")
ALIAS = "/models/<name>/aliases/<alias>"


@routes.add(
    "PUT",
    ALIAS,
    role="edit",
    body=json_body(AliasRequestSchema),
    returns=AliasSchema,
    refuses=[409],
)
def set_alias(name: str, alias: str, body: Arguments) -> dict[str, Any]:
    """Point an alias at a version, or share its traffic with a canary

    Changing `production` needs the role `admin`, or a key with `may_promote`. With `expected`, it
    fails if someone else has moved the alias first. A request with no `canary` ends one that runs.
    """
    check_may_move(alias)
    by, expected, reason = caller().id, body.get("expected", ...), body.get("reason") or None
    canary = aliases.Canary(**body["canary"]) if body.get("canary") else None
    with transaction() as session:
        if "version" in body:
            version = aliases.set_alias(
                session, name, alias, body["version"], by, expected, reason=reason, canary=canary
            )
        else:
            version = aliases.set_canary(session, name, alias, canary, by, expected, reason=reason)
    service().catalog.catch_up()
    moved = {"model": name, "alias": alias, "version": version.number}
    return {**moved, "canary": canary._asdict()} if canary else moved


@routes.add(
    "POST",
    f"{ALIAS}/rollback",
    role="edit",
    body=json_body(RollbackRequestSchema, optional=True),
    returns=AliasSchema,
    refuses=[409],
)
def roll_back(name: str, alias: str, body: Arguments) -> dict[str, Any]:
    """Undo an alias's last promotion, or end its canary

    While a canary runs, this ends it and the alias stays. Doing so again goes another step back.
    Changing `production` needs the role `admin`, or a key with `may_promote`.
    """
    check_may_move(alias)
    by, expected, reason = caller().id, body.get("expected", ...), body.get("reason") or None
    with transaction() as session:
        version = aliases.roll_back(session, name, alias, by, expected, reason=reason)
    service().catalog.catch_up()
    return {"model": name, "alias": alias, "version": version.number}


@routes.add("GET", f"{ALIAS}/history", role="edit", query=PageQuerySchema, returns=EventPageSchema)
def list_alias_moves(name: str, alias: str, query: Arguments) -> Page[Event]:
    """List an alias's moves, newest first"""
    with transaction() as session:
        get_model(session, name)
        return history.list_events(session, model=name, alias=alias, **query)


@routes.add("DELETE", ALIAS, role="admin", query=ExpectedQuerySchema, status=204, refuses=[409])
def delete_alias(name: str, alias: str, query: Arguments) -> None:
    """Remove an alias

    With `expected`, it fails if someone else has moved the alias first.
    """
    with transaction() as session:
        aliases.delete_alias(session, name, alias, caller().id, query.get("expected", ...))
    service().catalog.catch_up()
