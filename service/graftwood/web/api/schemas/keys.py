"""Keys."""

from typing import Any

from marshmallow import Schema, fields, post_dump, validate

from graftwood.registry.access.keys import ROLES
from graftwood.web.api.schemas.common import Flag, Text, about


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
