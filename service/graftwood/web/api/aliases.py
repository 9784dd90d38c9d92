"""Moving a model's aliases, and the history of those moves and of all else that was done."""

from typing import Any

from sqlalchemy.orm import Session

from graftwood.errors import ConflictError, InputError
from graftwood.registry import aliases, history
from graftwood.registry.keys import names_of
from graftwood.registry.models import get_model
from graftwood.registry.records import Event
from graftwood.registry.sql.queries import Page
from graftwood.resources import (
    AliasJson,
    AliasMove,
    AliasRequest,
    EventJson,
    ExpectedQuery,
    HistoryQuery,
    PageQuery,
    RollbackRequest,
    page_of,
)
from graftwood.web.access import caller, check_may_move
from graftwood.web.api.arguments import json_body
from graftwood.web.api.blueprint import RouteGroup
from graftwood.web.context import service, transaction

routes = RouteGroup("Aliases", "Movable names for versions. `latest` is built in.")
events = RouteGroup("History", "Events outlive the models, datasets and keys that they name.")
ALIAS = "/models/<name>/aliases/<alias>"


@routes.add(
    "PUT", ALIAS, role="edit", body=json_body(AliasRequest), returns=AliasJson, refuses=[409]
)
def set_alias(name: str, alias: str, body: AliasRequest) -> AliasJson:
    """Point an alias at a version, or share its traffic with a canary

    Changing `production` needs the role `admin`, or a key with `may_promote`. With `expected`, it
    fails if someone else has moved the alias first. A request with no `canary` ends one that runs.
    """
    if "version" not in body and "canary" not in body:
        raise InputError("invalid_option", "version must be given, unless canary is.")
    check_may_move(alias)
    by, expected, reason = caller().id, body.get("expected", ...), body.get("reason") or None
    canary = aliases.Canary(**wanted) if (wanted := body.get("canary")) else None
    with transaction() as session:
        _require_canary(session, name, alias, body)
        if "version" in body:
            version = aliases.set_alias(
                session, name, alias, body["version"], by, expected, reason=reason, canary=canary
            )
        else:
            version = aliases.set_canary(session, name, alias, canary, by, expected, reason=reason)
    service().catalog.catch_up()
    moved: AliasJson = {"model": name, "alias": alias, "version": version.number}
    return {**moved, "canary": wanted} if wanted else moved


@routes.add(
    "POST",
    f"{ALIAS}/rollback",
    role="edit",
    body=json_body(RollbackRequest, optional=True),
    returns=AliasJson,
    refuses=[409],
)
def roll_back(name: str, alias: str, body: RollbackRequest) -> AliasJson:
    """Undo an alias's last promotion, or end its canary

    While a canary runs, this ends it and the alias stays. Doing so again goes another step back.
    Changing `production` needs the role `admin`, or a key with `may_promote`.
    """
    check_may_move(alias)
    by, expected, reason = caller().id, body.get("expected", ...), body.get("reason") or None
    with transaction() as session:
        _require_canary(session, name, alias, body)
        version = aliases.roll_back(session, name, alias, by, expected, reason=reason)
        if (wanted := body.get("to", version.number)) != version.number:  # raising undoes the move
            detail = (
                f"Rolling {alias!r} back would now serve version {version.number}, not {wanted}."
            )
            raise ConflictError("alias_moved", detail)
    service().catalog.catch_up()
    return {"model": name, "alias": alias, "version": version.number}


def _require_canary(session: Session, name: str, alias: str, body: AliasMove) -> None:
    if "expected_canary" in body:
        canary = body["expected_canary"]
        aliases.require_canary(session, name, alias, aliases.Canary(**canary) if canary else None)


@routes.add("GET", f"{ALIAS}/history", role="edit", query=PageQuery, returns=page_of(EventJson))
def list_alias_moves(name: str, alias: str, query: PageQuery) -> Page[dict[str, Any]]:
    """List an alias's moves, newest first"""
    with transaction() as session:
        get_model(session, name)
        page = history.list_events(session, query.cursor, query.limit, model=name, alias=alias)
        return _with_names(session, page)


@routes.add("DELETE", ALIAS, role="admin", query=ExpectedQuery, status=204, refuses=[409])
def delete_alias(name: str, alias: str, query: ExpectedQuery) -> None:
    """Remove an alias

    With `expected`, it fails if someone else has moved the alias first.
    """
    with transaction() as session:
        aliases.delete_alias(session, name, alias, caller().id, query.get("expected", ...))
    service().catalog.catch_up()


@events.add("GET", "/history", role="edit", query=HistoryQuery, returns=page_of(EventJson))
def list_events(query: HistoryQuery) -> Page[dict[str, Any]]:
    """List events, newest first

    Only admins see those about keys.
    """
    is_admin = caller().has_role("admin")
    with transaction() as session:
        page = history.list_events(
            session, query.cursor, query.limit, model=query.model, with_keys=is_admin
        )
        return _with_names(session, page)


def _with_names(session: Session, page: Page[Event]) -> Page[dict[str, Any]]:
    names = names_of(session, (event.actor for event in page.items))
    named = [vars(event) | {"actor_name": names.get(event.actor)} for event in page.items]
    return Page(named, page.next)
