"""Evaluations, splits, pruning paths and previews."""

from typing import Any

from marshmallow import Schema, ValidationError, fields, validate, validates_schema

from graftwood.web.api.schemas.common import about
from graftwood.web.api.schemas.models import SizesSchema
from graftwood.web.api.schemas.trees import TreeSchema


class EvaluationSchema(Schema):
    id = fields.String()
    dataset = fields.String()
    job = fields.String()
    metrics = fields.Dict(metadata=about("`held_out` is false for the tree's own rows."))
    warnings = fields.List(fields.String())
    created_by = fields.String(allow_none=True, metadata=about("A key's id."))
    created_at = fields.DateTime()


class SplitSchema(Schema):
    stage = fields.String()
    node = fields.Integer()
    criterion = fields.String()
    cases = fields.Float()
    counts = fields.List(fields.Float())
    class_weighted = fields.Boolean()
    impurity = fields.Float()
    mean_gain = fields.Float(allow_none=True)
    best = fields.String(allow_none=True, metadata=about("The best feature on these cases."))
    outcome = fields.String()
    feature = fields.String(allow_none=True, metadata=about("The one tested; null at a leaf."))
    detail = fields.String(metadata=about("Why the node is what it is."))
    features = fields.List(
        fields.Dict(), metadata=about("Each one's best test, and any rule that excluded it.")
    )


class PathQuerySchema(Schema):
    method = fields.String(
        validate=validate.OneOf(["ebp", "ccp", "size"]),
        metadata=about("Confidence levels, alphas or sizes. By default, what suits the version."),
    )


class PathSchema(Schema):
    method = fields.String()
    parameter = fields.String(metadata=about("`confidence`, `alpha` or `max_leaves`."))
    estimate = fields.String(metadata=about("How the error rates were estimated."))
    held_out = fields.Boolean()
    note = fields.String(metadata=about("What the error rates are."))
    steps = fields.List(fields.Dict(), metadata=about("From light pruning to hard."))


class PreviewQuerySchema(Schema):
    confidence = fields.Float(metadata=about("Prune by errors. Not with `alpha`."))
    alpha = fields.Float(metadata=about("Prune by cost and complexity."))
    max_leaves = fields.Integer(metadata=about("The most leaves. By default, the version's own."))

    @validates_schema
    def _one_of_them(self, given: dict[str, float], **_: Any) -> None:
        if not given or {"confidence", "alpha"} <= given.keys():
            raise ValidationError("Give either `confidence` or `alpha`, or `max_leaves`.")


class PreviewSchema(Schema):
    pruning = fields.Dict(metadata=about("Send it to a prune job to store this tree."))
    max_leaves = fields.Integer(allow_none=True, metadata=about("Send it with `pruning`."))
    size = fields.Nested(SizesSchema)
    training = fields.Dict(metadata=about("Errors on the training rows, which are not held out."))
    warnings = fields.List(fields.String())
    tree = fields.Nested(TreeSchema)
