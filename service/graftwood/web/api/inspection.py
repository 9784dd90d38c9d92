"""How good a version is, why it splits where it does, and how else it might be pruned."""

from flask import Response

from graftwood.registry import evaluations
from graftwood.registry.records import Evaluation
from graftwood.registry.sql.paging import Page
from graftwood.versions import differences
from graftwood.web.api.arguments import Arguments
from graftwood.web.api.blueprint import RouteGroup
from graftwood.web.api.models import VERSION
from graftwood.web.api.schemas.common import PageQuerySchema, page_of
from graftwood.web.api.schemas.inspection import (
    EvaluationSchema,
    PathQuerySchema,
    PathSchema,
    PreviewQuerySchema,
    PreviewSchema,
    SplitSchema,
)
from graftwood.web.api.schemas.models import DiffQuerySchema, DiffSchema
from graftwood.web.api.schemas.trees import StageQuerySchema
from graftwood.web.context import service, transaction
from graftwood.web.responses import json_response

routes = RouteGroup("Inspection", "Questions about a version. None of them changes anything.")


@routes.add(
    "GET",
    f"{VERSION}/evaluations",
    role="edit",
    query=PageQuerySchema,
    returns=page_of(EvaluationSchema),
)
def list_evaluations(name: str, number: int, query: Arguments) -> Page[Evaluation]:
    """List what evaluate jobs found, newest first"""
    with transaction() as session:
        return evaluations.list_evaluations(session, name, number, **query)


@routes.add("GET", f"{VERSION}/evaluations/<evaluation_id>", role="edit", returns=EvaluationSchema)
def get_evaluation(name: str, number: int, evaluation_id: str) -> Evaluation:
    """Read what an evaluate job found"""
    with transaction() as session:
        return evaluations.get_evaluation(session, name, number, evaluation_id)


@routes.add(
    "GET",
    "/models/<name>/diff",
    role="edit",
    query=DiffQuerySchema,
    returns=DiffSchema,
    refuses=[409],
)
def compare_versions(name: str, query: Arguments) -> Response:
    """What changed from one version to another"""
    numbers = query.pop("old"), query.pop("new")
    return json_response(differences.compare_versions(service().backend, name, numbers, **query))


# These three import late, so that a server which only predicts never loads the learner.


@routes.add(
    "GET",
    f"{VERSION}/nodes/<int:node>/split",
    role="edit",
    query=StageQuerySchema,
    returns=SplitSchema,
    refuses=[409],
)
def explain_split(name: str, number: int, node: int, query: Arguments) -> Response:
    """Why this split: every feature's figures at a node"""
    from graftwood.versions import inspecting

    return json_response(inspecting.explain_split(service().backend, name, number, node, **query))


@routes.add(
    "GET",
    f"{VERSION}/pruning/path",
    role="edit",
    query=PathQuerySchema,
    returns=PathSchema,
    refuses=[409],
)
def get_pruning_path(name: str, number: int, query: Arguments) -> Response:
    """Size and estimated error across confidence levels, alphas or sizes"""
    from graftwood.versions import inspecting

    return json_response(inspecting.pruning_path(service().backend, name, number, **query))


@routes.add(
    "GET",
    f"{VERSION}/pruning/preview",
    role="edit",
    query=PreviewQuerySchema,
    returns=PreviewSchema,
    refuses=[409],
)
def preview_pruning(name: str, number: int, query: Arguments) -> Response:
    """The tree at a confidence, an alpha or a size, without storing it"""
    from graftwood.versions import inspecting

    return json_response(inspecting.preview(service().backend, name, number, **query))
