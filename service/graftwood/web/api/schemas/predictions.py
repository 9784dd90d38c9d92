"""A request for predictions, and its answer."""

from typing import Any, get_args

from marshmallow import Schema, ValidationError, fields, validate, validates_schema

from graftwood.registry.records import Source
from graftwood.trees.kernels.constants import MISSING_RULES
from graftwood.trees.table import FeatureType
from graftwood.web.api.schemas.common import LARGEST_INTEGER, Flag, Text, about, version_number

MOST_REASONS = 100


def reason_count(description: str, **options: Any) -> fields.Integer:
    # No example: the docs page would send it in the query, which a JSON body does not allow.
    return fields.Integer(
        validate=validate.Range(1, MOST_REASONS), metadata=about(description), **options
    )


def _explain_limit(description: str, **options: Any) -> fields.Integer:
    return fields.Integer(
        validate=validate.Range(1, LARGEST_INTEGER), metadata=about(description), **options
    )


class ChoiceQuerySchema(Schema):
    version = version_number(metadata=about("A version's number."))
    alias = Text(metadata=about("An alias. With no `version` either, it is `production`."))

    @validates_schema
    def not_both(self, given: dict[str, Any], **_: Any) -> None:
        if "version" in given and "alias" in given:
            raise ValidationError("Give version or alias, not both.")


def query_flag(description: str) -> fields.Boolean:
    return fields.Boolean(
        truthy={"true", "True"}, falsy={"false", "False"}, metadata=about(description)
    )


class PredictionQuerySchema(ChoiceQuerySchema):
    explain = query_flag("For CSV and Arrow: add the tests passed and the deciding nodes.")
    explain_limit = _explain_limit("For CSV and Arrow: explain only this many heaviest paths.")
    reasons = reason_count("For CSV and Arrow: add this many of the strongest reasons.")
    missing = fields.String(
        validate=validate.OneOf(MISSING_RULES),
        metadata=about("For CSV and Arrow: what to do at a test with no value."),
    )
    strict = query_flag("For CSV and Arrow: refuse any absent or unknown name.")
    on_error = fields.String(
        validate=validate.OneOf(["fail", "row"]),
        metadata=about("For CSV and Arrow: with `row`, a bad row gets an error in its place."),
    )
    source = fields.String(
        validate=validate.OneOf(get_args(Source)),
        metadata=about("With `score`, rows are logged only if production serves the version."),
    )
    log = query_flag("With `source=score`: true logs them whatever the version.")

    @validates_schema
    def only_adds_to_the_log(self, given: dict[str, Any], **_: Any) -> None:
        if "log" in given and not (given["log"] and given.get("source") == "score"):
            raise ValidationError("log can only be true, and goes with source=score.")


def _is_object(value: object) -> None:
    if not isinstance(value, dict):
        raise ValidationError('Must be an object of lists, such as {"age": [41, 29]}.')


def _is_list(value: object) -> None:
    if not isinstance(value, list):
        raise ValidationError('Must be a list of objects, such as [{"age": 41}].')


class PredictionRequestSchema(Schema):
    rows = fields.Raw(  # Raw, because the cells are checked by the model's own features.
        validate=_is_list,
        metadata=about(
            "Each row maps feature names to values. Null or absent is missing.",
            type="array",
            items={"type": "object"},
            example=[{"outlook": "sunny", "humidity": 70}],
        ),
    )
    columns = fields.Raw(
        validate=_is_object,
        metadata=about(
            "In place of `rows`: a list of values under each feature's name.",
            type="object",
            additionalProperties={"type": "array", "items": {}},
        ),
    )
    explain = Flag(metadata=about("Add the tests passed and the deciding nodes.", example=False))
    explain_limit = _explain_limit(
        "Explain only this many of a blend's heaviest paths.", strict=True, allow_none=True
    )
    reasons = reason_count("Add this many of the strongest reasons.", strict=True, allow_none=True)
    missing = fields.String(
        allow_none=True,
        validate=validate.OneOf(MISSING_RULES),
        metadata=about("What to do at a test with no value. By default, as the version was grown."),
    )
    strict = Flag(metadata=about("Refuse any absent or unknown name.", example=False))
    on_error = fields.String(
        validate=validate.OneOf(["fail", "row"]),
        metadata=about("A bad row fails the request, or with `row` gets an error in its place."),
    )

    @validates_schema
    def one_shape(self, given: dict[str, Any], **_: Any) -> None:
        if ("rows" in given) == ("columns" in given):
            raise ValidationError("Give either rows or columns.")


class FallbackSchema(Schema):
    node = fields.Integer()
    feature = fields.String()
    value = fields.Raw(allow_none=True, metadata=about("The value as it was sent."))
    reason = fields.String(validate=validate.OneOf(["unseen_value", "no_branch", "missing_value"]))
    grafted = fields.Boolean()


class FailureSchema(Schema):
    code = fields.String()
    detail = fields.String()


class ReasonSchema(Schema):
    feature = fields.String(allow_none=True, metadata=about("Null for a rule, such as a cutoff."))
    text = fields.String()
    contribution = fields.Float(metadata=about("How far it moved the answer's probability."))


class PredictionSchema(Schema):
    label = fields.String(data_key="class")
    probabilities = fields.Dict(fields.String(), fields.Float())
    node = fields.Integer(allow_none=True, metadata=about("The deciding node; null for a blend."))
    missing = fields.List(fields.String(), metadata=about("Tested features that had no value."))
    fallback = fields.Nested(FallbackSchema, allow_none=True)
    version = fields.Integer(metadata=about("The version that answered, while a canary runs."))
    segment = fields.String(metadata=about("The nearest name on its path, if there is one."))
    reasons = fields.List(fields.Nested(ReasonSchema), metadata=about("Only when asked for."))
    explain = fields.Raw(metadata=about("Only when asked for."))
    error = fields.Nested(FailureSchema, metadata=about("A bad row's only field, with `on_error`."))


class PredictionColumnsSchema(Schema):
    label = fields.List(fields.String(allow_none=True), data_key="class")
    probabilities = fields.Dict(fields.String(), fields.List(fields.Float(allow_none=True)))
    node = fields.List(fields.Integer(allow_none=True))
    missing = fields.List(fields.List(fields.String(), allow_none=True))
    fallback = fields.List(fields.Nested(FallbackSchema, allow_none=True))
    version = fields.List(
        fields.Integer(allow_none=True), metadata=about("Only while a canary runs.")
    )
    segment = fields.List(
        fields.String(allow_none=True), metadata=about("Only if the tree has named nodes.")
    )
    reasons = fields.List(
        fields.List(fields.Nested(ReasonSchema), allow_none=True),
        metadata=about("Only when asked for."),
    )
    explain = fields.List(fields.Raw(allow_none=True), metadata=about("Only when asked for."))
    error = fields.List(
        fields.Nested(FailureSchema, allow_none=True), metadata=about("Only with `on_error`.")
    )


class PredictionsSchema(Schema):
    model = fields.String()
    version = fields.Integer(
        metadata=about("The version that answered. If a canary divided the rows, the alias's own.")
    )
    warnings = fields.List(fields.String())
    predictions = fields.List(fields.Nested(PredictionSchema), metadata=about("For `rows`."))
    columns = fields.Nested(PredictionColumnsSchema, metadata=about("For `columns`."))


class FeatureSchema(Schema):
    name = fields.String()
    type = fields.String(validate=validate.OneOf(get_args(FeatureType)))
    values = fields.List(fields.String(), metadata=about("A categorical feature's values."))


class SignatureSchema(Schema):
    model = fields.String()
    version = fields.Integer()
    target = fields.String()
    classes = fields.List(fields.String())
    features = fields.List(fields.Nested(FeatureSchema))
    tested = fields.List(fields.String(), metadata=about("The features that the tree tests."))
    fractions = fields.List(fields.String(), metadata=about("Those for which 19% is 0.19."))
    id_column = fields.String(metadata=about("The name to send ids under, while the log is on."))
    reading = fields.Dict(
        allow_none=True, metadata=about("How its cells are read, if not plainly.")
    )
