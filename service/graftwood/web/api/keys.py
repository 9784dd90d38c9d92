"""Making, listing and revoking keys."""

from typing import Any

from graftwood.registry.access import keys
from graftwood.registry.records import Key
from graftwood.registry.sql.paging import Page
from graftwood.web.access import caller
from graftwood.web.api.arguments import Arguments, json_body
from graftwood.web.api.blueprint import RouteGroup
from graftwood.web.api.schemas.common import PageQuerySchema, page_of
from graftwood.web.api.schemas.keys import KeyRequestSchema, KeySchema, NewKeySchema
from graftwood.web.context import service, transaction

routes = RouteGroup("Keys", "Who may call, and with what role.")


@routes.add(
    "POST",
    "/keys",
    role="admin",
    body=json_body(KeyRequestSchema),
    returns=NewKeySchema,
    status=201,
)
def create_key(body: Arguments) -> dict[str, Any]:
    """Make a key

    Only a digest is stored, so this is the one time that the key is shown.
    """
    with transaction() as session:
        key, secret = keys.create_key(
            session,
            body["name"],
            body["role"],
            caller().id,
            body.get("may_explain", True),
            may_promote=body.get("may_promote"),
            models=body.get("models"),
        )
    service().catalog.catch_up()
    return {"key": secret} | {name: getattr(key, name) for name in KeySchema().fields}


@routes.add("GET", "/keys", role="admin", query=PageQuerySchema, returns=page_of(KeySchema))
def list_keys(query: Arguments) -> Page[Key]:
    """List keys, newest first"""
    with transaction() as session:
        return keys.list_keys(session, **query)


@routes.add("DELETE", "/keys/<key_id>", role="admin", status=204)
def revoke_key(key_id: str) -> None:
    """Revoke a key

    It stays in the list, with the time at which it was revoked.
    """
    with transaction() as session:
        keys.revoke_key(session, key_id, caller().id)
    service().catalog.catch_up()
