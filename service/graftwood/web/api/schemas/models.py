"""Models, versions and aliases, with their tree documents and their history."""

from marshmallow import Schema, fields, validate

from graftwood.web.api.schemas.common import Text, about, version_number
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
