"""The tree document and the pruning record. Both are sent as stored; these describe them."""

from marshmallow import Schema, fields, validate

from graftwood.web.api.schemas.common import about
from graftwood.web.api.schemas.predictions import FeatureSchema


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
