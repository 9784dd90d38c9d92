"""Routes that edit a version's tree by hand, or preview the edits."""

from flask import Response
from marshmallow import Schema, fields, validate

from graftwood.trees.document.format import to_document
from graftwood.trees.editing.edits import MOST_EDITS
from graftwood.web.api.arguments import Arguments, json_body
from graftwood.web.api.blueprint import RouteGroup
from graftwood.web.api.jobs import accept_job
from graftwood.web.api.models import VERSION
from graftwood.web.api.schemas.common import Text, about
from graftwood.web.api.schemas.jobs import JobSchema, SubmissionHeadersSchema, SubmissionSchema
from graftwood.web.api.schemas.models import TreeSchema
from graftwood.web.context import service
from graftwood.web.responses import json_response


class EditRequestSchema(SubmissionSchema):
    edits = fields.Raw(
        allow_none=True,
        metadata=about(
            "Each is `{op, node, ...}`, where `node` is an id in the tree as the earlier edits "
            "left it.",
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


routes = RouteGroup("Edits", "Changing a version's tree by hand, as a new version.")


@routes.add(
    "POST",
    f"{VERSION}/edit",
    role="edit",
    headers=SubmissionHeadersSchema,
    body=json_body(EditRequestSchema),
    returns=JobSchema,
    status=202,
    refuses=[409],
)
def edit(name: str, number: int, body: Arguments) -> Response:
    """Edit a version's tree or decision, or refit it, as a new version

    Promoting to `production` needs the role `admin` or `may_promote`.
    """
    return accept_job("edit", name, {"version": number, **body})


@routes.add(
    "POST",
    f"{VERSION}/edit/preview",
    role="edit",
    body=json_body(EditRequestSchema),
    returns=EditPreviewSchema,
    refuses=[409],
)
def preview_edit(name: str, number: int, body: Arguments) -> Response:
    """The tree and figures that an edit would give, without storing them"""
    # Imported late, so that a server which only predicts stays light.
    from graftwood.versions.edits import editing

    made = editing.preview(service().backend, name, number, body)
    answer = {"metrics": made.metrics, "warnings": made.warnings, "edits": made.edits}
    return json_response({"tree": to_document(made.tree), **answer})
