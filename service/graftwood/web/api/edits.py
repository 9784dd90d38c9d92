"""Routes that edit a version's tree by hand, or preview the edits."""

from typing import Annotated, TypedDict

from flask import Response

from graftwood.declaration import Option
from graftwood.jobs.kinds.edit import EditRequest
from graftwood.registry.contents import ShownMetrics
from graftwood.trees.document.format import to_document
from graftwood.trees.document.records import TreeJson
from graftwood.trees.editing.edits import Edit
from graftwood.trees.evaluation.report import TrainingMetrics
from graftwood.web.api.arguments import json_body
from graftwood.web.api.blueprint import RouteGroup
from graftwood.web.api.jobs import accept_job, job_route
from graftwood.web.api.models import VERSION
from graftwood.web.context import service
from graftwood.web.responses import json_response


class PreviewMetrics(ShownMetrics, TrainingMetrics):
    pass


class EditPreviewJson(TypedDict):
    tree: TreeJson
    metrics: Annotated[PreviewMetrics, Option("As a version's, with `size`.")]
    warnings: list[str]
    edits: Annotated[list[Edit], Option("The edits, with their defaults filled in.")]


routes = RouteGroup("Edits", "Changing a version's tree by hand, as a new version.")


@job_route(routes, f"{VERSION}/edit", json_body(EditRequest))
def edit(name: str, number: int, body: EditRequest) -> Response:
    """Edit a version's tree or decision, or refit it, as a new version

    Promoting to `production` needs the role `admin` or `may_promote`.
    """
    return accept_job("edit", name, {"version": number, **body})


@routes.add(
    "POST",
    f"{VERSION}/edit/preview",
    role="edit",
    body=json_body(EditRequest),
    returns=EditPreviewJson,
    refuses=[409],
)
def preview_edit(name: str, number: int, body: EditRequest) -> Response:
    """The tree and figures that an edit would give, without storing them"""
    # Imported late, so that a server which only predicts stays light.
    from graftwood.versions.edits import editing

    body.pop("promote", None)
    made = editing.preview(service().backend, name, number, body)
    answer = {"metrics": made.metrics, "warnings": made.warnings, "edits": made.edits}
    return json_response({"tree": to_document(made.tree), **answer})
