"""MLflow's scoring requests, so that its callers need change only their URL and key."""

from typing import Any

from flask import Response, request
from marshmallow import Schema, fields

from graftwood.errors import InputError
from graftwood.ingest.requests.batches import ListColumns, SentColumns
from graftwood.ingest.requests.tensors import split_columns
from graftwood.serving.answers import Answerer
from graftwood.web.api.arguments import Arguments, Body, load, parse_loose_json, read_bytes
from graftwood.web.api.blueprint import RouteGroup
from graftwood.web.api.schemas.common import about
from graftwood.web.api.schemas.predictions import ChoiceQuerySchema
from graftwood.web.context import service
from graftwood.web.predicting import CSV, choice, table_headers
from graftwood.web.responses import JSON, json_response

routes = RouteGroup("MLflow", "For callers of an MLflow scoring server.")


class InvocationSchema(Schema):
    dataframe_records = fields.Raw(metadata=about("A list of objects."))
    dataframe_split = fields.Dict(metadata=about("`columns`, and `data` as a list of lists."))
    instances = fields.Raw(metadata=about("A list of objects, or of lists in the features' order."))
    inputs = fields.Raw(metadata=about("As `instances`, or an object of lists."))
    params = fields.Nested(Schema.from_dict({}, name="NoParamsSchema"), allow_none=True)


class InvocationAnswerSchema(Schema):
    predictions = fields.List(fields.String())


def _read_content() -> bytes:
    return read_bytes(service().predictions.limit, JSON, CSV)


@routes.add(
    "POST",
    "/models/<name>/invocations",
    role="predict",
    query=ChoiceQuerySchema,
    body=Body({JSON: InvocationSchema, CSV: {"type": "string"}}, _read_content),
    returns=InvocationAnswerSchema,
)
def invoke(name: str, query: Arguments, body: bytes) -> Response:
    """Predict a class for each row, as MLflow does"""
    handler = service().predictions
    number, answerer = service().catalog.choose(name, choice(query))
    if request.mimetype == CSV:
        given: SentColumns | list[Any] = handler.read_table(answerer, CSV, body)
    else:
        given = _rows_or_columns(load(InvocationSchema(), parse_loose_json(body), "body"), answerer)
    if isinstance(given, list):
        answers, warnings = handler.answer_rows(answerer, rows=given)
        classes = [answer["class"] for answer in answers]
    else:
        results = handler.answer_columns(answerer, given)
        classes, warnings = results.classes(), results.batch.warnings
    response = json_response({"predictions": classes})
    response.headers.extend(table_headers(name, number, warnings))
    return response


def _rows_or_columns(body: Arguments, answerer: Answerer) -> SentColumns | list[Any]:
    body.pop("params", None)
    if len(body) != 1:
        detail = "Give one of dataframe_records, dataframe_split, instances and inputs."
        raise InputError("invalid_option", detail)
    [(form, given)], names = body.items(), answerer.feature_names
    if form == "dataframe_split":
        return split_columns(given.get("columns", names), given.get("data"))
    if isinstance(given, dict) and form != "dataframe_records":
        return ListColumns(given)
    if not isinstance(given, list):
        raise InputError("invalid_row", f"`{form}` must be a list of rows.")
    return split_columns(names, given) if given and isinstance(given[0], list) else given
