"""Routes that inspect a version: evaluations, splits, pruning paths, previews and comparisons."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal, TypedDict

from flask import Response

from graftwood.declaration import Invalid, Option
from graftwood.errors import NotFoundError
from graftwood.registry import evaluations
from graftwood.registry.contents import Assessment
from graftwood.registry.records import Evaluation
from graftwood.registry.sql.queries import Page
from graftwood.registry.versions import get_version
from graftwood.resources import KeyId, PageQuery, StageQuery, page_of
from graftwood.trees.evaluation.report import Preview, Validation
from graftwood.trees.inspection.splits import SplitJson
from graftwood.trees.pruning.records import PathJson
from graftwood.versions import differences
from graftwood.versions.differences import DiffJson, DiffQuery
from graftwood.web.api.blueprint import RouteGroup
from graftwood.web.api.models import VERSION
from graftwood.web.context import service, transaction
from graftwood.web.responses import json_response


class EvaluationJson(TypedDict):
    id: str
    dataset: str
    job: str
    metrics: Annotated[
        Assessment, Option("`held_out` is false for the tree's own rows.", stored=True)
    ]
    warnings: list[str]
    created_by: KeyId
    created_at: datetime


class PathQuery(TypedDict, total=False):
    method: Annotated[
        Literal["ebp", "ccp", "size"],
        Option("Confidence levels, alphas or sizes. By default, what suits the version."),
    ]


@dataclass(frozen=True)
class PreviewQuery:
    confidence: Annotated[float | None, Option("Prune by errors. Not with `alpha`.")] = None
    alpha: Annotated[float | None, Option("Prune by cost and complexity.")] = None
    max_leaves: Annotated[int | None, Option("By default, the version's own.", least=1)] = None

    def __post_init__(self) -> None:
        if not self.given or {"confidence", "alpha"} <= self.given.keys():
            raise Invalid("must give either `confidence` or `alpha`, or `max_leaves`")

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


routes = RouteGroup("Inspection", "Questions about a version. None of them changes anything.")


@routes.add(
    "GET",
    f"{VERSION}/evaluations",
    role="edit",
    query=PageQuery,
    returns=page_of(EvaluationJson),
)
def list_evaluations(name: str, number: int, query: PageQuery) -> Page[Evaluation]:
    """List what evaluate jobs found, newest first"""
    with transaction() as session:
        return evaluations.list_evaluations(session, name, number, query.cursor, query.limit)


@routes.add("GET", f"{VERSION}/evaluations/<evaluation_id>", role="edit", returns=EvaluationJson)
def get_evaluation(name: str, number: int, evaluation_id: str) -> Evaluation:
    """Read what an evaluate job found"""
    with transaction() as session:
        return evaluations.get_evaluation(session, name, number, evaluation_id)


@routes.add("GET", f"{VERSION}/validation", role="edit", returns=Validation)
def get_validation(name: str, number: int) -> Response:
    """Read what the latest validate job found"""
    with transaction() as session:
        found = evaluations.validation_of(session, get_version(session, name, number))
    if found is None:
        raise NotFoundError("not_validated", f"Version {number} has not been validated.")
    return json_response(found)


@routes.add(
    "GET",
    "/models/<name>/diff",
    role="edit",
    query=DiffQuery,
    returns=DiffJson,
    refuses=[409],
)
def compare_versions(name: str, query: DiffQuery) -> Response:
    """What changed from one version to another"""
    return json_response(differences.compare_versions(service().backend, name, query))


# These three import late, so that a server which only predicts never loads the learner.


@routes.add(
    "GET",
    f"{VERSION}/nodes/<int:node>/split",
    role="edit",
    query=StageQuery,
    returns=SplitJson,
    refuses=[409],
)
def explain_split(name: str, number: int, node: int, query: StageQuery) -> Response:
    """Why this split: every feature's figures at a node"""
    from graftwood.versions import inspecting

    return json_response(
        inspecting.explain_split(service().backend, name, number, node, query.stage)
    )


@routes.add(
    "GET",
    f"{VERSION}/pruning/path",
    role="edit",
    query=PathQuery,
    returns=PathJson,
    refuses=[409],
)
def get_pruning_path(name: str, number: int, query: PathQuery) -> Response:
    """Size and estimated error across confidence levels, alphas or sizes"""
    from graftwood.versions import inspecting

    return json_response(inspecting.pruning_path(service().backend, name, number, **query))


@routes.add(
    "GET",
    f"{VERSION}/pruning/preview",
    role="edit",
    query=PreviewQuery,
    returns=Preview,
    refuses=[409],
)
def preview_pruning(name: str, number: int, query: PreviewQuery) -> Response:
    """The tree at a confidence, an alpha or a size, without storing it"""
    from graftwood.versions import inspecting

    return json_response(inspecting.preview(service().backend, name, number, **query.given))
