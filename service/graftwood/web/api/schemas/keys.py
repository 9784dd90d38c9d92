"""Keys."""

from marshmallow import Schema, fields, validate

from graftwood.registry.keys import ROLES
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


class KeySchema(KeyRequestSchema):
    id = fields.String()
    created_by = fields.String(allow_none=True)
    created_at = fields.DateTime()
    revoked_at = fields.DateTime(allow_none=True)


class NewKeySchema(KeySchema):
    key = fields.String(metadata=about("The secret, which is never shown again."))
