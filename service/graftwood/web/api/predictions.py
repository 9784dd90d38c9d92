"""Routes that predict, and that describe a model's inputs. Neither queries the database."""

from flask import Response, request

from graftwood.logs import request_id
from graftwood.web.access import caller, visible_signature
from graftwood.web.api.arguments import Arguments, Body, read_bytes
from graftwood.web.api.blueprint import RouteGroup
from graftwood.web.api.schemas.predictions import (
    ChoiceQuerySchema,
    PredictionQuerySchema,
    PredictionRequestSchema,
    PredictionsSchema,
    SignatureSchema,
)
from graftwood.web.context import service
from graftwood.web.predicting import ARROW_FILE, ARROW_STREAM, CSV, MEDIA_TYPES, choice
from graftwood.web.responses import JSON, json_response

routes = RouteGroup("Predictions", "Answers from a version, chosen by number or by alias.")
BINARY = {"type": "string", "format": "binary"}
TABLES = {CSV: {"type": "string"}, ARROW_STREAM: BINARY, ARROW_FILE: BINARY}


def _read_content() -> bytes:
    return read_bytes(service().predictions.limit, *MEDIA_TYPES)


@routes.add(
    "POST",
    "/models/<name>/predict",
    role="predict",
    query=PredictionQuerySchema,
    body=Body({JSON: PredictionRequestSchema, **TABLES}, _read_content),
    returns=PredictionsSchema,
    also_returns=TABLES,
)
def predict(name: str, query: Arguments, body: bytes) -> Response:
    """Predict a class for each row

    Send JSON rows, JSON columns, CSV or Arrow. The answer has the same form.
    """
    answer, headers = service().predictions.reply(
        name, query, request.mimetype, body, caller(), request_id.get()
    )
    return Response(answer, headers=headers)


@routes.add(
    "GET",
    "/models/<name>/features",
    role="predict",
    query=ChoiceQuerySchema,
    returns=SignatureSchema,
)
def get_features(name: str, query: Arguments) -> Response:
    """Read a model's features and classes

    For a `predict` key, `values` is empty unless the tree tests the feature. A key with
    `may_explain: false` is given none.
    """
    number, answerer = service().catalog.choose(name, choice(query))
    signature = {"model": name, "version": number, **visible_signature(answerer)}
    if id_column := service().catalog.id_column(name):
        signature["id_column"] = id_column
    return json_response(signature)
