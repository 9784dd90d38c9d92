"""Predicting, and learning what a model needs to be sent. Neither asks the database."""

from functools import cache

from flask import Response

from graftwood.registry.aliases import PRODUCTION
from graftwood.serving.answers import Answerer
from graftwood.web.api.arguments import Arguments, Body, Limit, load, read_json
from graftwood.web.api.blueprint import Routes
from graftwood.web.api.schemas.predictions import (
    ChoiceQuerySchema,
    PredictionRequestSchema,
    PredictionsSchema,
    SignatureSchema,
)
from graftwood.web.context import service
from graftwood.web.responses import JSON, json_response

routes = Routes("Predictions", "Answers from a version, chosen by number or by alias.")
ENVELOPE = PredictionRequestSchema()


@cache
def _limit(size: int) -> Limit:
    return Limit(size, "set by GRAFTWOOD_MAX_PREDICT_BYTES")


def _read_request() -> Arguments:
    given = read_json(_limit(service().backend.settings.max_predict_bytes))
    # The commonest request has nothing for marshmallow to check, which costs more than a row does.
    if type(given) is dict and len(given) == 1 and type(given.get("rows")) is list:
        return given
    return load(ENVELOPE, given, "body")


@routes.add(
    "POST",
    "/models/<name>/predict",
    role="predict",
    query=ChoiceQuerySchema,
    body=Body({JSON: PredictionRequestSchema}, _read_request),
    returns=PredictionsSchema,
)
def predict(name: str, query: Arguments, body: Arguments) -> Response:
    """Predict a class for each row"""
    number, answerer = _choose(name, query)
    predictions, warnings = answerer.answer(**body)
    return json_response(
        {"model": name, "version": number, "warnings": warnings, "predictions": predictions}
    )


@routes.add(
    "GET",
    "/models/<name>/features",
    role="predict",
    query=ChoiceQuerySchema,
    returns=SignatureSchema,
)
def get_features(name: str, query: Arguments) -> Response:
    """Read a model's features and classes"""
    number, answerer = _choose(name, query)
    return json_response({"model": name, "version": number, **answerer.signature()})


def _choose(name: str, query: Arguments) -> tuple[int, Answerer]:
    return service().catalog.choose(name, query.get("version") or query.get("alias", PRODUCTION))
