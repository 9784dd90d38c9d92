"""Making, listing and revoking keys."""

from types import SimpleNamespace

from graftwood.registry import keys
from graftwood.registry.records import Key
from graftwood.registry.sql.queries import Page
from graftwood.resources import KeyJson, KeyRequest, NewKey, PageQuery, page_of
from graftwood.web.access import caller
from graftwood.web.api.arguments import json_body
from graftwood.web.api.blueprint import RouteGroup
from graftwood.web.context import service, transaction

routes = RouteGroup("Keys", "Who may call, and with what role.")


@routes.add("POST", "/keys", role="admin", body=json_body(KeyRequest), returns=NewKey, status=201)
def create_key(body: KeyRequest) -> object:
    """Make a key

    Only a digest is stored, so this is the one time that the key is shown.
    """
    with transaction() as session:
        key, secret = keys.create_key(session, created_by=caller().id, **body)
    service().catalog.catch_up()
    columns = {name: getattr(key, name) for name in KeyJson.__annotations__}
    return SimpleNamespace(key=secret, **columns)


@routes.add("GET", "/keys", role="admin", query=PageQuery, returns=page_of(KeyJson))
def list_keys(query: PageQuery) -> Page[Key]:
    """List keys, newest first"""
    with transaction() as session:
        return keys.list_keys(session, query.cursor, query.limit)


@routes.add("DELETE", "/keys/<key_id>", role="admin", status=204)
def revoke_key(key_id: str) -> None:
    """Revoke a key

    It stays in the list, with the time at which it was revoked.
    """
    with transaction() as session:
        keys.revoke_key(session, key_id, caller().id)
    service().catalog.catch_up()
