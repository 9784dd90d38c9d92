"""Making, listing and revoking keys."""

from typing import Any

from marshmallow import Schema, fields, post_dump, validate

from graftwood.registry import keys
from graftwood.registry.keys import ROLES
from graftwood.registry.records import Key
from graftwood.registry.sql.queries import Page
from graftwood.web.access import caller
from graftwood.web.api.arguments import Arguments, json_body
from graftwood.web.api.blueprint import RouteGroup
from graftwood.web.api.schemas.common import Flag, PageQuerySchema, Text, about, page_of
from graftwood.web.context import service, transaction


class KeyRequestSchema(Schema):
    name = Text(required=True, metadata=about("Who or what will hold it.", example="checkout"))
    role = fields.String(required=True, validate=validate.OneOf(ROLES))
    may_explain = Flag(
        metadata=about(
            "True by default. If false, a `predict` key gets no explanations, no reasons "
            "and no list of a category's values.",
            example=True,
        )
    )
    may_promote = Flag(
        metadata=about(
            "If true, an `edit` key moves `production`, as an admin always may.", example=False
        )
    )
    models = fields.List(
        Text(),
        allow_none=True,
        metadata=about(
            "The only models that a `predict` or `edit` key may use. By default, every model.",
            example=None,
        ),
    )


class KeySchema(KeyRequestSchema):
    id = fields.String()
    created_by = fields.String(allow_none=True)
    created_at = fields.DateTime()
    revoked_at = fields.DateTime(allow_none=True)

    @post_dump
    def _admins_promote(self, key: dict[str, Any], **_: object) -> dict[str, Any]:
        return key | {"may_promote": key["may_promote"] or key["role"] == "admin"}


class NewKeySchema(KeySchema):
    key = fields.String(metadata=about("The secret, which is never shown again."))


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
