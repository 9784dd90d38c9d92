"""Models, versions and aliases, with their tree documents and their history."""

from typing import Any

from marshmallow import Schema, ValidationError, fields, validate, validates_schema

from graftwood.web.api.schemas.common import PageQuerySchema, Text, about, page_of, version_number
from graftwood.web.api.schemas.datasets import RowsQuerySchema
from graftwood.web.api.schemas.predictions import FeatureSchema

# The tree document and the pruning record. Both are sent as stored; these describe them.


class StageQuerySchema(Schema):
    stage = fields.String(load_default="pruned", validate=validate.OneOf(["pruned", "grown"]))


class NodeSchema(Schema):
    label = fields.String(data_key="class")
    counts = fields.List(fields.Float(), metadata=about("The weight of each of `classes`."))
    feature = fields.String(metadata=about("Absent at a leaf."))
    test = fields.String(validate=validate.OneOf(["threshold", "value", "subset"]))
    threshold = fields.Raw(metadata=about("A number or a date. Up to it goes to the first child."))
    groups = fields.List(fields.List(fields.String()), metadata=about("Each child's values."))
    children = fields.List(fields.Integer())
    grafted = fields.Boolean()
    own_class = fields.Boolean(metadata=about("Its class stands, whatever `decision` says."))
    name = fields.String(metadata=about("What a person has called this segment."))
    edited = fields.Boolean(metadata=about("A person made this node as it is."))
    gain = fields.Float(metadata=about("Of the test, when it was chosen."))
    missing_child = fields.Integer(
        metadata=about("The place of the child that a missing value takes, under any rule.")
    )
    most_common = fields.Integer(metadata=about("The place of the child for a missing value."))


class TreeSchema(Schema):
    format = fields.Integer()
    target = fields.String()
    classes = fields.List(fields.String())
    missing = fields.String()
    estimate = fields.Dict(metadata=about("How pessimistic error rates are worked out."))
    decision = fields.Raw(allow_none=True, metadata=about("Null means the most probable class."))
    class_weights = fields.Dict(metadata=about("Those that shaped the tree, if any."))
    features = fields.List(fields.Nested(FeatureSchema))
    reading = fields.Dict(metadata=about("How its cells are read, if not plainly."))
    nodes = fields.List(fields.Nested(NodeSchema), metadata=about("Pre-order; an id is an index."))


class DecisionSchema(Schema):
    feature = fields.String()
    cases = fields.Float()
    keep = fields.Float(metadata=about("Estimated errors if the test stays."))
    leaf = fields.Float(metadata=about("Estimated errors if it becomes a leaf."))
    graft = fields.Float(allow_none=True, metadata=about("If its largest branch takes its place."))
    action = fields.String()
    for_budget = fields.Boolean(metadata=about("True of a cut made to keep to `max_leaves`."))
    grown_node = fields.Integer()
    pruned_node = fields.Integer(allow_none=True, metadata=about("Null if it did not survive."))


class LeafSchema(Schema):
    node = fields.Integer()
    cases = fields.Float()
    errors = fields.Float()
    upper_error_rate = fields.Float()


class PruningRecordSchema(Schema):
    decisions = fields.List(fields.Nested(DecisionSchema))
    leaves = fields.List(fields.Nested(LeafSchema))
    grafts_withheld = fields.String(metadata=about("Why no graft was made: monotonic, or edited."))


# Models, versions and aliases.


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


# Events.


class HistoryQuerySchema(PageQuerySchema):
    model = Text()


class EventSchema(Schema):
    id = fields.String()
    action = fields.String()
    actor = fields.String(allow_none=True, metadata=about("A key's id; null for a command."))
    model = fields.String(allow_none=True)
    version = fields.Integer(allow_none=True)
    previous = fields.Integer(
        allow_none=True, metadata=about("Where the alias pointed before, or the version's parent.")
    )
    subject = fields.String(allow_none=True, metadata=about("An alias, dataset or key, by name."))
    text = fields.String(allow_none=True, metadata=about("What was written, such as a note."))
    created_at = fields.DateTime()


EventPageSchema = page_of(EventSchema)
