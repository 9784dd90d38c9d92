"""Models, versions and aliases."""

from typing import Any

from marshmallow import Schema, ValidationError, fields, validate, validates_schema

from graftwood.web.api.schemas.common import Text, about, version_number
from graftwood.web.api.schemas.datasets import RowsQuerySchema


class Share(fields.Float):
    """A JSON number, and no text that resembles one."""

    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> float:
        if isinstance(value, str):
            raise ValidationError("Must be a number, such as 0.1 for a tenth.")
        return super()._deserialize(value, *args, **kwargs)


class CanarySchema(Schema):
    version = version_number(required=True, strict=True)
    share = Share(
        required=True,
        validate=validate.Range(0, 1, min_inclusive=False),
        metadata=about("How much of the alias's traffic it answers: 0.1 is a tenth."),
    )


class ModelSchema(Schema):
    name = fields.String()
    aliases = fields.Dict(
        fields.String(), fields.Integer(), metadata=about("Each alias's version, with `latest`.")
    )
    canaries = fields.Dict(
        fields.String(), fields.Nested(CanarySchema), metadata=about("By alias, those that run.")
    )
    created_at = fields.DateTime()


class SizeSchema(Schema):
    nodes = fields.Integer()
    leaves = fields.Integer()
    depth = fields.Integer()


class SizesSchema(Schema):
    grown = fields.Nested(SizeSchema)
    pruned = fields.Nested(SizeSchema)


class AdviceSchema(Schema):
    code = fields.String(metadata=about("`tree_too_large` or `missing_values_unused`."))
    detail = fields.String(metadata=about("The same text as in `warnings`."))
    path = fields.String(metadata=about("Where to POST `request`."))
    request = fields.Dict(metadata=about("The body of a request that would help."))


class VersionSchema(Schema):
    model = fields.String()
    version = fields.Integer()
    aliases = fields.List(fields.String())
    dataset = fields.String(
        allow_none=True, metadata=about("What it was grown on, unless imported.")
    )
    parent = fields.Integer(allow_none=True, metadata=about("What it was pruned or edited from."))
    job = fields.String(allow_none=True, metadata=about("The job that made it."))
    options = fields.Dict(metadata=about("How it was made, with every default filled in."))
    size = fields.Nested(SizesSchema)
    metrics = fields.Dict(
        metadata=about("Its figures. `test` and `cross_validation` are reports, or null.")
    )
    held_out = fields.Dict(
        allow_none=True,
        metadata=about("Its most trustworthy held-out figures, later evaluations included."),
    )
    warnings = fields.List(fields.String())
    advice = fields.List(fields.Nested(AdviceSchema))
    note = fields.String()
    created_by = fields.String(allow_none=True, metadata=about("A key's id."))
    created_at = fields.DateTime()


class NoteSchema(Schema):
    note = Text(required=True, validate=validate.Length(max=4000))
    expected = Text(metadata=about("Fail unless this is the note now. Empty means none."))


class ForceQuerySchema(Schema):
    force = fields.Boolean(
        load_default=False, metadata=about("Even if it has entries in the prediction log.")
    )


class DiffQuerySchema(RowsQuerySchema):
    old = version_number(required=True, data_key="from")
    new = version_number(required=True, data_key="to")
    dataset = Text(metadata=about("Also find the rows of this dataset whose class changes."))


class DiffSchema(Schema):
    model = fields.String()
    old = fields.Integer(data_key="from")
    new = fields.Integer(data_key="to")
    options = fields.List(fields.Dict(), metadata=about("Those that differ: `{name, from, to}`."))
    metrics = fields.List(fields.Dict())
    held_out = fields.Dict(
        metadata=about("Each one's held-out figures, and whether they are from the `same_rows`.")
    )
    structure = fields.Dict(metadata=about("Where the two trees part ways."))
    rows = fields.Dict(allow_none=True, metadata=about("A page of the rows that change class."))
    paired = fields.Dict(
        allow_none=True, metadata=about("Which is right more often on the dataset's labelled rows.")
    )
    why_unpaired = fields.String(
        allow_none=True, metadata=about("Why `paired` is null, although a dataset was given.")
    )


class RollbackRequestSchema(Schema):
    expected = version_number(
        strict=True,
        allow_none=True,
        metadata=about("Fail unless the alias now points here. Null means that it must be new."),
    )
    reason = Text(
        allow_none=True, validate=validate.Length(max=4000), metadata=about("Why, for the history.")
    )


class AliasRequestSchema(RollbackRequestSchema):
    version = version_number(
        strict=True, metadata=about("Where the alias is to point. Required, unless with `canary`.")
    )
    canary = fields.Nested(
        CanarySchema,
        allow_none=True,
        metadata=about("A version to share the traffic. Null, or leaving it out, ends a canary."),
    )

    @validates_schema
    def _has_something_to_set(self, body: dict[str, Any], **_: Any) -> None:
        if "version" not in body and "canary" not in body:
            raise ValidationError("Missing data for required field.", "version")


class ExpectedQuerySchema(Schema):
    expected = version_number(metadata=about("Fail unless the alias now points here."))


class AliasSchema(Schema):
    model = fields.String()
    alias = fields.String()
    version = fields.Integer()
    canary = fields.Nested(CanarySchema, metadata=about("Present only while one runs."))
