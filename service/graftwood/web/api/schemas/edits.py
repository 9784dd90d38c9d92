"""Edits to a version's tree, and their preview."""

from marshmallow import Schema, fields, validate

from graftwood.trees.editing.edits import KEYS, MOST_EDITS
from graftwood.web.api.schemas.common import Text, about
from graftwood.web.api.schemas.jobs import SubmissionSchema
from graftwood.web.api.schemas.trees import TreeSchema

TAKES = "; ".join(
    f"`{op}` takes {', '.join((*keys.required, *keys.optional)) or 'no more'}"
    for op, keys in KEYS.items()
)


class EditRequestSchema(SubmissionSchema):
    edits = fields.Raw(
        allow_none=True,
        metadata=about(
            "Each is `{op, node, ...}`, where `node` is an id in the tree as the earlier edits "
            f"left it: {TAKES}.",
            example=[{"op": "name", "node": 0, "text": "Everyone"}],
        )
        | {"type": "array", "items": {"type": "object"}, "maxItems": MOST_EDITS},
    )
    decision = fields.Raw(
        allow_none=True,
        metadata=about("`{class, cutoff}` or `{costs}`. By default, the parent's.", example=None),
    )
    note = Text(
        allow_none=True,
        validate=validate.Length(max=4000),
        metadata=about("Why. It becomes the new version's note."),
    )
    dataset = Text(
        allow_none=True, metadata=about("Other rows to refit the tree on.", example=None)
    )
    test_dataset = Text(
        allow_none=True,
        metadata=about("A dataset to evaluate on. By default, the parent's.", example=None),
    )


class EditPreviewSchema(Schema):
    tree = fields.Nested(TreeSchema)
    metrics = fields.Dict(metadata=about("As a version's, with `size`."))
    warnings = fields.List(fields.String())
    edits = fields.List(fields.Dict(), metadata=about("The edits, with their defaults filled in."))
