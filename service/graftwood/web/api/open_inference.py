"""The Open Inference Protocol (KServe V2) over REST, with JSON tensors."""

from importlib.metadata import version as installed_version
from typing import Any

import orjson
from flask import Response, request
from marshmallow import EXCLUDE, Schema, fields, validate

from graftwood.errors import InputError
from graftwood.ingest.requests.tensors import DATATYPES, tensor_columns
from graftwood.logs import request_id
from graftwood.registry.aliases import PRODUCTION
from graftwood.serving.answers import Answerer
from graftwood.trees.kernels.constants import MISSING_RULES
from graftwood.web.api.arguments import Arguments, Body, load, parse_loose_json, read_bytes
from graftwood.web.api.blueprint import RouteGroup
from graftwood.web.context import service
from graftwood.web.responses import JSON, json_response

routes = RouteGroup(
    "Open Inference", "For Triton's and KServe's clients.", prefix="/v2", refusal="InferenceError"
)
MODEL, VERSION = "/models/<name>", "/models/<name>/versions/<version>"
OUTPUTS = ("class", "probabilities")


class InputTensorSchema(Schema):
    name = fields.String(required=True)
    shape = fields.List(fields.Integer(strict=True, validate=validate.Range(0)), required=True)
    datatype = fields.String(required=True, validate=validate.OneOf(DATATYPES))
    parameters = fields.Dict(allow_none=True)
    data = fields.Raw(required=True, metadata={"type": "array", "items": {}})


class OutputRequestSchema(Schema):
    name = fields.String(required=True, validate=validate.OneOf(OUTPUTS))
    parameters = fields.Dict(allow_none=True)


class InferenceParametersSchema(Schema):
    """Clients add parameters of their own, which the protocol lets a server pass over."""

    missing = fields.String(validate=validate.OneOf(MISSING_RULES))


class InferenceRequestSchema(Schema):
    id = fields.String(allow_none=True)
    model_name = fields.String(allow_none=True)  # KServe's client repeats it here
    parameters = fields.Nested(InferenceParametersSchema, allow_none=True, unknown=EXCLUDE)
    inputs = fields.List(fields.Nested(InputTensorSchema), required=True)
    outputs = fields.List(fields.Nested(OutputRequestSchema), allow_none=True)


def _read_request() -> Arguments:
    if "Inference-Header-Content-Length" in request.headers:
        detail = "Binary tensors are not supported. Give the client binary_data=False."
        raise InputError("invalid_option", detail)
    # Triton's client sends no content type.
    content = read_bytes(service().predictions.limit, JSON, "")
    return load(InferenceRequestSchema(), parse_loose_json(content), "body")


BODY = Body({JSON: InferenceRequestSchema}, _read_request)
ANSWER: dict[str, Any] = {"role": "predict", "also_returns": {JSON: {"type": "object"}}}


@routes.add("GET", "", **ANSWER)
def describe_server() -> Response:
    """The server's name and release"""
    about = {"name": "graftwood", "version": installed_version("graftwood"), "extensions": []}
    return json_response(about)


@routes.add("GET", "/health/live", **ANSWER)
def is_live() -> Response:
    """Whether the server is alive"""
    return json_response({"live": True})


@routes.add("GET", "/health/ready", **ANSWER)
def is_ready() -> Response:
    """Whether the server can predict"""
    service().catalog.is_current()
    return json_response({"ready": True})


@routes.add("GET", f"{VERSION}/ready", operation="is_version_ready", **ANSWER)
@routes.add("GET", f"{MODEL}/ready", **ANSWER)
def is_model_ready(name: str, version: str = PRODUCTION) -> Response:
    """Whether a model can predict"""
    _choose(name, version)
    return json_response({"name": name, "ready": True})


@routes.add("GET", VERSION, operation="describe_model_version", **ANSWER)
@routes.add("GET", MODEL, **ANSWER)
def describe_model(name: str, version: str = PRODUCTION) -> Response:
    """A model's inputs and outputs"""
    tree = _choose(name, version)[1].tree
    inputs = [
        {"name": f.name, "datatype": "FP64" if f.type == "numeric" else "BYTES", "shape": [-1]}
        for f in tree.features
    ]
    return json_response(
        {
            "name": name,
            "versions": [str(number) for number in service().catalog.numbers(name)],
            "platform": "graftwood",
            "inputs": inputs,
            "outputs": list(_outputs(-1, len(tree.classes)).values()),
            "parameters": {"classes": _listed(tree.classes)},
        }
    )


@routes.add("POST", f"{VERSION}/infer", operation="infer_with_version", body=BODY, **ANSWER)
@routes.add("POST", f"{MODEL}/infer", body=BODY, **ANSWER)
def infer(name: str, body: Arguments, version: str = PRODUCTION) -> Response:
    """Predict

    Send one input for each feature, or one 2-D input if all the features are numeric.
    """
    number, answerer = _choose(name, version)
    classes, missing = answerer.tree.classes, (body.get("parameters") or {}).get("missing")
    columns = tensor_columns(body["inputs"], answerer.tree.features)
    results = service().predictions.answer_columns(answerer, columns, missing=missing)
    outputs = _outputs(len(results), len(classes))
    outputs["class"]["data"] = results.classes()
    outputs["probabilities"]["data"] = results.predictions.probabilities.ravel().tolist()
    wanted = [each["name"] for each in body.get("outputs") or ()] or OUTPUTS
    parameters = {"classes": _listed(classes)}
    if results.batch.warnings:
        parameters["warnings"] = " ".join(results.batch.warnings)
    return json_response(
        {
            "model_name": name,
            "model_version": str(number),
            "id": body.get("id") or request_id.get(),
            "parameters": parameters,
            "outputs": [outputs[each] for each in wanted],
        }
    )


def _choose(name: str, version: str) -> tuple[int, Answerer]:
    is_number = version.isascii() and version.isdecimal() and len(version) < 11
    return service().catalog.choose(name, int(version) if is_number else version)


def _outputs(rows: int, classes: int) -> dict[str, dict[str, Any]]:
    return {
        "class": {"name": "class", "datatype": "BYTES", "shape": [rows]},
        "probabilities": {"name": "probabilities", "datatype": "FP64", "shape": [rows, classes]},
    }


def _listed(classes: tuple[str, ...]) -> str:
    """A parameter cannot be a list."""
    return orjson.dumps(classes).decode()
