"""Models, versions and aliases."""

from marshmallow import Schema, fields

from graftwood.web.api.schemas.common import about, version_number


class ModelSchema(Schema):
    name = fields.String()
    aliases = fields.Dict(
        fields.String(), fields.Integer(), metadata=about("Each alias's version, with `latest`.")
    )
    created_at = fields.DateTime()


class SizeSchema(Schema):
    nodes = fields.Integer()
    leaves = fields.Integer()
    depth = fields.Integer()


class SizesSchema(Schema):
    grown = fields.Nested(SizeSchema)
    pruned = fields.Nested(SizeSchema)


class VersionSchema(Schema):
    model = fields.String()
    version = fields.Integer()
    aliases = fields.List(fields.String())
    dataset = fields.String(metadata=about("The dataset that it was grown on."))
    parent = fields.Integer(allow_none=True, metadata=about("The version it was pruned from."))
    job = fields.String(allow_none=True, metadata=about("The job that made it."))
    options = fields.Dict(metadata=about("How it was made, with every default filled in."))
    size = fields.Nested(SizesSchema)
    metrics = fields.Dict()
    warnings = fields.List(fields.String())
    created_by = fields.String(allow_none=True, metadata=about("A key's id."))
    created_at = fields.DateTime()


class AliasRequestSchema(Schema):
    version = version_number(required=True, strict=True)


class AliasSchema(Schema):
    model = fields.String()
    alias = fields.String()
    version = fields.Integer()
