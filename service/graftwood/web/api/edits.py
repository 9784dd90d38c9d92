"""Steering a version by hand."""

from flask import Response

from graftwood.trees.document.write import to_document
from graftwood.web.api.arguments import Arguments, json_body
from graftwood.web.api.blueprint import RouteGroup
from graftwood.web.api.jobs import accept_job
from graftwood.web.api.models import VERSION
from graftwood.web.api.schemas.edits import EditPreviewSchema, EditRequestSchema
from graftwood.web.api.schemas.jobs import JobSchema, SubmissionHeadersSchema
from graftwood.web.context import service
from graftwood.web.responses import json_response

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
    # Late, so that a server which only predicts stays light.
    from graftwood.versions.edits import editing

    made = editing.preview(service().backend, name, number, body)
    answer = {"metrics": made.metrics, "warnings": made.warnings, "edits": made.edits}
    return json_response({"tree": to_document(made.tree), **answer})
