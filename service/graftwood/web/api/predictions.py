"""Routes that predict, and that describe a model's inputs. Neither queries the database."""

from typing import Annotated, Any, NotRequired, TypedDict

from flask import Response, request

from graftwood.declaration import Option
from graftwood.logs import request_id
from graftwood.serving.results import AnswerFields, Failure, Fallback
from graftwood.trees.document.records import FeatureJson
from graftwood.trees.inspection.reasons import Reason
from graftwood.web.access import caller, visible_signature
from graftwood.web.api.arguments import Body, read_bytes
from graftwood.web.api.blueprint import RouteGroup
from graftwood.web.context import service
from graftwood.web.predicting import (
    ARROW_FILE,
    ARROW_STREAM,
    CSV,
    MEDIA_TYPES,
    ChoiceQuery,
    PredictionQuery,
    PredictionRequest,
    choice,
)
from graftwood.web.responses import JSON, json_response

routes = RouteGroup("Predictions", "Answers from a version, chosen by number or by alias.")
BINARY = {"type": "string", "format": "binary"}
TABLES = {CSV: {"type": "string"}, ARROW_STREAM: BINARY, ARROW_FILE: BINARY}
ON_REQUEST = Option("Only when asked for.")


class Prediction(AnswerFields, total=False):
    node: Annotated[int | None, Option("The deciding node; null for a blend.")]
    missing: Annotated[list[str], Option("Tested features that had no value.")]
    fallback: Fallback | None
    version: Annotated[int, Option("The version that answered, while a canary runs.")]
    segment: Annotated[str, Option("The nearest name on its path, if there is one.")]
    reasons: Annotated[list[Reason], ON_REQUEST]
    explain: Annotated[dict[str, Any], ON_REQUEST]
    error: Annotated[Failure, Option("A bad row's only field, with `on_error`.")]


class PredictionColumns(TypedDict, total=False):
    label: Annotated[list[str | None], Option(key="class")]
    probabilities: dict[str, list[float | None]]
    value: list[float | None]
    range: list[list[float | None]]
    expected: Annotated[list[float | None], Option("Only if the version has an exposure.")]
    node: list[int | None]
    missing: list[list[str] | None]
    fallback: list[Fallback | None]
    version: Annotated[list[int | None], Option("Only while a canary runs.")]
    segment: Annotated[list[str | None], Option("Only if the tree has named nodes.")]
    reasons: Annotated[list[list[Reason] | None], ON_REQUEST]
    explain: Annotated[list[dict[str, Any] | None], ON_REQUEST]
    error: Annotated[list[Failure | None], Option("Only with `on_error`.")]


class Predictions(TypedDict):
    model: str
    version: Annotated[
        int, Option("The version that answered. If a canary divided the rows, the alias's own.")
    ]
    warnings: list[str]
    predictions: NotRequired[Annotated[list[Prediction], Option("For `rows`.")]]
    columns: NotRequired[Annotated[PredictionColumns, Option("For `columns`.")]]


class Signature(TypedDict):
    model: str
    version: int
    target: str
    classes: NotRequired[list[str]]
    task: NotRequired[Annotated[str, Option("`regression` or `poisson`, in place of `classes`.")]]
    exposure: NotRequired[
        Annotated[str | None, Option("The name to send a row's exposure under, to get `expected`.")]
    ]
    features: list[FeatureJson]
    tested: Annotated[list[str], Option("The features that the tree tests.")]
    fractions: Annotated[list[str], Option("Those for which 19% is 0.19.")]
    id_column: NotRequired[
        Annotated[str, Option("The name to send ids under, while the log is on.")]
    ]
    reading: Annotated[dict[str, Any] | None, Option("How its cells are read, if not plainly.")]
    canary: NotRequired[Annotated[int, Option("The version of the alias's canary, if one runs.")]]
    max_bytes: Annotated[int, Option("The largest body that a prediction request may have.")]


def _read_content() -> bytes:
    return read_bytes(service().predictions.limit, *MEDIA_TYPES)


@routes.add(
    "POST",
    "/models/<name>/predict",
    role="predict",
    query=PredictionQuery,
    body=Body({JSON: PredictionRequest, **TABLES}, _read_content),
    returns=Predictions,
    also_returns=TABLES,
)
def predict(name: str, query: PredictionQuery, body: bytes) -> Response:
    """Predict a class or a value for each row

    Send JSON rows, JSON columns, CSV or Arrow. The answer has the same form. Options such as
    `reasons` go in the body of JSON, and in the query of CSV and Arrow.
    """
    answer, headers = service().predictions.reply(
        name, query, request.mimetype, body, caller(), request_id.get()
    )
    return Response(answer, headers=headers)


@routes.add(
    "GET",
    "/models/<name>/features",
    role="predict",
    query=ChoiceQuery,
    returns=Signature,
)
def get_features(name: str, query: ChoiceQuery) -> Response:
    """Read a model's features and classes

    For a `predict` key, `values` is empty unless the tree tests the feature. A key with
    `may_explain: false` is given none.
    """
    plan = service().catalog.routing_plan(name, choice(query))
    signature = {"model": name, "version": plan.main.number}
    signature |= visible_signature(plan.main.answerer)
    if plan.id_column:
        signature["id_column"] = plan.id_column
    if plan.canary:
        signature["canary"] = plan.canary.number
    return json_response(signature | {"max_bytes": service().predictions.limit.size})
