"""Routes that inspect a version: evaluations, splits, pruning paths, previews and comparisons."""

from typing import Any

from flask import Response
from marshmallow import Schema, ValidationError, fields, validate, validates_schema

from graftwood.registry import evaluations
from graftwood.registry.records import Evaluation
from graftwood.registry.sql.queries import Page
from graftwood.versions import differences
from graftwood.web.api.arguments import Arguments
from graftwood.web.api.blueprint import RouteGroup
from graftwood.web.api.models import VERSION
from graftwood.web.api.schemas.common import PageQuerySchema, about, page_of
from graftwood.web.api.schemas.models import (
    DiffQuerySchema,
    DiffSchema,
    SizesSchema,
    StageQuerySchema,
    TreeSchema,
)
from graftwood.web.context import service, transaction
from graftwood.web.responses import json_response

# The schemas.


class EvaluationSchema(Schema):
    id = fields.String()
    dataset = fields.String()
    job = fields.String()
    metrics = fields.Dict(metadata=about("`held_out` is false for the tree's own rows."))
    warnings = fields.List(fields.String())
    created_by = fields.String(allow_none=True, metadata=about("A key's id."))
    created_at = fields.DateTime()


class SplitSchema(Schema):
    stage = fields.String()
    node = fields.Integer()
    criterion = fields.String()
    cases = fields.Float()
    counts = fields.List(fields.Float())
    class_weighted = fields.Boolean()
    impurity = fields.Float()
    mean_gain = fields.Float(allow_none=True)
    best = fields.String(allow_none=True, metadata=about("The best feature on these cases."))
    outcome = fields.String()
    feature = fields.String(allow_none=True, metadata=about("The one tested; null at a leaf."))
    detail = fields.String(metadata=about("Why the node is what it is."))
    features = fields.List(
        fields.Dict(), metadata=about("Each one's best test, and any rule that excluded it.")
    )


class PathQuerySchema(Schema):
    method = fields.String(
        validate=validate.OneOf(["ebp", "ccp", "size"]),
        metadata=about("Confidence levels, alphas or sizes. By default, what suits the version."),
    )


class PathSchema(Schema):
    method = fields.String()
    parameter = fields.String(metadata=about("`confidence`, `alpha` or `max_leaves`."))
    estimate = fields.String(metadata=about("How the error rates were estimated."))
    held_out = fields.Boolean()
    note = fields.String(metadata=about("What the error rates are."))
    steps = fields.List(fields.Dict(), metadata=about("From light pruning to hard."))


class PreviewQuerySchema(Schema):
    confidence = fields.Float(metadata=about("Prune by errors. Not with `alpha`."))
    alpha = fields.Float(metadata=about("Prune by cost and complexity."))
    max_leaves = fields.Integer(metadata=about("The most leaves. By default, the version's own."))

    @validates_schema
    def _one_of_them(self, given: dict[str, float], **_: Any) -> None:
        if not given or {"confidence", "alpha"} <= given.keys():
            raise ValidationError("Give either `confidence` or `alpha`, or `max_leaves`.")


class PreviewSchema(Schema):
    pruning = fields.Dict(metadata=about("Send it to a prune job to store this tree."))
    max_leaves = fields.Integer(allow_none=True, metadata=about("Send it with `pruning`."))
    size = fields.Nested(SizesSchema)
    training = fields.Dict(metadata=about("Errors on the training rows, which are not held out."))
    warnings = fields.List(fields.String())
    tree = fields.Nested(TreeSchema)


# The routes.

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
