"""The Open Inference Protocol (KServe V2) over REST, with JSON or binary tensors."""

from collections.abc import Collection, Sequence
from functools import partial
from importlib.metadata import version as installed_version
from typing import Any

import numpy as np
import orjson
from flask import Response, request
from marshmallow import EXCLUDE, Schema, fields, validate

from graftwood.errors import InputError, LimitError
from graftwood.ingest.requests.bodies.tensors import (
    DATATYPES,
    pack_tensor,
    tensor_columns,
    value_bytes,
)
from graftwood.ingest.wording import counted, shown
from graftwood.logs import request_id
from graftwood.registry.aliases import PRODUCTION
from graftwood.serving.portions import RequestAnswers
from graftwood.serving.results import Results
from graftwood.serving.routing import RoutingPlan
from graftwood.trees.kernels.constants import MISSING_RULES
from graftwood.trees.table import Floats
from graftwood.web.access import caller, check_may_explain
from graftwood.web.api.arguments import Arguments, Body, BodyLimit, load, parse_loose_json
from graftwood.web.api.blueprint import RouteGroup
from graftwood.web.api.protocols.compression import read_unpacked
from graftwood.web.api.schemas.predictions import reason_count
from graftwood.web.context import service
from graftwood.web.problems import MalformedError
from graftwood.web.responses import JSON, json_response

# Open Inference's binary extension: a body is JSON, followed by each tensor's bytes in order.

BINARY = "application/octet-stream"
JSON_LENGTH = "Inference-Header-Content-Length"


def split_body(content: bytes, json_length: str) -> tuple[bytes, bytes]:
    """The JSON, and the bytes that follow it."""
    is_number = json_length.isascii() and json_length.isdecimal() and len(json_length) < 20
    if not is_number or not 0 < int(json_length) <= len(content):
        raise _malformed(
            f"{JSON_LENGTH} is {shown(json_length)}, but must be the length of the JSON "
            f"that starts this body of {counted(len(content), 'byte')}."
        )
    return content[: int(json_length)], content[int(json_length) :]


def attach_data(tensors: Sequence[dict[str, Any]], content: bytes, limit: BodyLimit) -> None:
    """Give each binary tensor its share of `content` as its `data`."""
    start = values = 0
    for tensor in tensors:
        if (size := _binary_size(tensor)) is not None:
            tensor["data"] = content[start : start + size]
            start += size
            values += size // value_bytes(tensor["datatype"])
    if start != len(content):
        raise _malformed(
            f"The inputs' binary_data_size adds up to {counted(start, 'byte')}, "
            f"but the body has {len(content):,} after its JSON."
        )
    # A value takes two bytes or more in JSON. Once read, it takes as much memory either way.
    if values > (most := limit.size // 2):
        detail = f"The inputs have more than {most:,} values, the limit {limit.name}."
        raise LimitError("limit_exceeded", detail)


def binary_response(answer: dict[str, Any], binary_outputs: Collection[str]) -> Response:
    """The answer, with the data of the named outputs moved to after its JSON."""
    outputs, parts = [], []
    for output in map(dict, answer["outputs"]):
        if output["name"] in binary_outputs:
            parts.append(pack_tensor(output.pop("data"), output["datatype"]))
            output["parameters"] = {"binary_data_size": len(parts[-1])}
        outputs.append(output)
    head = orjson.dumps(answer | {"outputs": outputs})
    headers = {JSON_LENGTH: str(len(head))}
    return Response(b"".join([head, *parts]), headers=headers, content_type=BINARY)


def _binary_size(tensor: dict[str, Any]) -> int | None:
    """None for a tensor whose data are in the JSON."""
    size, name = (tensor.get("parameters") or {}).get("binary_data_size"), shown(tensor["name"])
    if (size is None) != ("data" in tensor):
        raise _malformed(f"The input {name} must have either data or a binary_data_size.")
    if size is None or (type(size) is int and size >= 0):
        return size
    raise _malformed(f"The binary_data_size of the input {name} must be a count of bytes.")


def _malformed(detail: str) -> MalformedError:
    return MalformedError("invalid_tensor", detail)


# The routes.

routes = RouteGroup(
    "Open Inference", "For Triton's and KServe's clients.", prefix="/v2", refusal="InferenceError"
)
MODEL, VERSION = "/models/<name>", "/models/<name>/versions/<version>"
OUTPUTS = ("class", "probabilities")
ON_REQUEST = ("reasons", "segment", "version")


class InputTensorSchema(Schema):
    name = fields.String(required=True)
    shape = fields.List(fields.Integer(strict=True, validate=validate.Range(0)), required=True)
    datatype = fields.String(required=True, validate=validate.OneOf(DATATYPES))
    parameters = fields.Dict(allow_none=True)
    data = fields.Raw(required=True, metadata={"type": "array", "items": {}})


class OutputRequestSchema(Schema):
    name = fields.String(required=True, validate=validate.OneOf(OUTPUTS + ON_REQUEST))
    parameters = fields.Dict(allow_none=True)


class InferenceParametersSchema(Schema):
    """Clients add parameters of their own, which the protocol lets a server pass over."""

    missing = fields.String(validate=validate.OneOf(MISSING_RULES))
    reasons = reason_count("Add the output `reasons`, with this many for each row.", strict=True)
    binary_data_output = fields.Raw(allow_none=True, metadata={"type": "boolean"})


class InferenceRequestSchema(Schema):
    id = fields.String(allow_none=True)
    model_name = fields.String(allow_none=True)  # KServe's client repeats it here
    parameters = fields.Nested(InferenceParametersSchema, allow_none=True, unknown=EXCLUDE)
    inputs = fields.List(fields.Nested(InputTensorSchema), required=True)
    outputs = fields.List(fields.Nested(OutputRequestSchema), allow_none=True)


class BinaryTensorSchema(InputTensorSchema):
    data = fields.Raw()


class BinaryRequestSchema(InferenceRequestSchema):
    """The JSON that starts a binary body, in which a tensor's data may be absent."""

    inputs = fields.List(fields.Nested(BinaryTensorSchema), required=True)


def _read_request() -> Arguments:
    limit = service().predictions.limit
    content = read_unpacked(limit, JSON, BINARY, "")  # Triton's client sends no content type.
    if JSON_LENGTH not in request.headers:
        return load(InferenceRequestSchema(), parse_loose_json(content), "body")
    head, data = split_body(content, request.headers[JSON_LENGTH])
    body = load(BinaryRequestSchema(), parse_loose_json(head), "body")
    attach_data(body["inputs"], data, limit)
    return body


BYTES = {"type": "string", "format": "binary"}
BODY = Body({JSON: InferenceRequestSchema, BINARY: BYTES}, _read_request)
ANSWER: dict[str, Any] = {"role": "predict", "also_returns": {JSON: {"type": "object"}}}
PROBE: dict[str, Any] = ANSWER | {"role": "open"}
INFERENCE: dict[str, Any] = ANSWER | {
    "body": BODY,
    "also_returns": {JSON: {"type": "object"}, BINARY: BYTES},
}


@routes.add("GET", "", **ANSWER)
def describe_server() -> Response:
    """The server's name and release"""
    about = {"name": "graftwood", "version": installed_version("graftwood")}
    return json_response(about | {"extensions": ["binary_tensor_data", "classification"]})


@routes.add("GET", "/health/live", **PROBE)
def is_live() -> Response:
    """Whether the server is alive"""
    return json_response({"live": True})


@routes.add("GET", "/health/ready", **PROBE)
def is_ready() -> Response:
    """Whether the server can predict"""
    service().catalog.is_current()
    return json_response({"ready": True})


# These need a key, or a stranger could learn the names of models and have them loaded.
@routes.add("GET", f"{VERSION}/ready", operation="is_version_ready", **ANSWER)
@routes.add("GET", f"{MODEL}/ready", **ANSWER)
def is_model_ready(name: str, version: str = PRODUCTION) -> Response:
    """Whether a model can predict"""
    _routing_plan(name, version)
    return json_response({"name": name, "ready": True})


@routes.add("GET", VERSION, operation="describe_model_version", **ANSWER)
@routes.add("GET", MODEL, **ANSWER)
def describe_model(name: str, version: str = PRODUCTION) -> Response:
    """A model's inputs and outputs"""
    plan = _routing_plan(name, version)
    trees = [each.answerer.tree for each in plan.loaded_versions]
    classes = tuple(dict.fromkeys(each for tree in trees for each in tree.classes))
    features = {each.name: each for each in trees[0].features}
    features |= {f.name: f for f in trees[-1].features if f.name not in features}
    inputs = [
        {"name": f.name, "datatype": "FP64" if f.type == "numeric" else "BYTES", "shape": [-1]}
        for f in features.values()
    ]
    parameters = {"classes": _listed(classes)}
    if plan.id_column is not None:  # Not an input, or a client might hold that it must be sent.
        parameters["id_column"] = plan.id_column
    return json_response(
        {
            "name": name,
            "versions": [str(number) for number in service().catalog.numbers(name)],
            "platform": "graftwood",
            "inputs": inputs,
            "outputs": list(_outputs(-1, len(classes)).values()),
            "parameters": parameters,
        }
    )


@routes.add("POST", f"{VERSION}/infer", operation="infer_with_version", **INFERENCE)
@routes.add("POST", f"{MODEL}/infer", **INFERENCE)
def infer(name: str, body: Arguments, version: str = PRODUCTION) -> Response:
    """Predict

    Send one input for each feature, or one 2-D input if all the features are numeric.
    """
    plan, options, wanted = (
        _routing_plan(name, version),
        body.get("parameters") or {},
        _wanted(body),
    )
    check_may_explain(caller(), options)
    if plan.canary and not body.get("outputs"):
        wanted.append("version")
    features, top = plan.main.answerer.tree.features, _class_count(body)
    return service().predictions.responder.answer(
        plan,
        tensor_columns(body["inputs"], features, plan.id_column),
        request_id.get(),
        partial(_render, name, body, wanted, top),
        missing=options.get("missing"),
        reasons=options.get("reasons"),
    )


def _render(
    name: str, body: Arguments, wanted: list[str], top: int, answered: RequestAnswers
) -> Response:
    outputs = _outputs(len(answered), len(answered.classes))
    outputs["class"]["data"] = answered.column(Results.classes)
    probabilities = np.reshape(answered.column(_probabilities), outputs["probabilities"]["shape"])
    outputs["probabilities"] |= (
        _top_classes(probabilities, answered.classes, top)
        if top
        else {"data": probabilities.ravel().tolist()}
    )
    outputs |= {each: _text_output(each, answered) for each in ON_REQUEST if each in wanted}
    parameters = {"classes": _listed(answered.classes)}
    if answered.warnings:
        parameters["warnings"] = " ".join(answered.warnings)
    answer = {
        "model_name": name,
        "model_version": str(answered.version),
        "id": body.get("id") or request_id.get(),
        "parameters": parameters,
        "outputs": [outputs[each] for each in wanted],
    }
    binary = _binary_outputs(body, wanted)
    return binary_response(answer, binary) if binary else json_response(answer)


def _wanted(body: Arguments) -> list[str]:
    """The names of the outputs to send."""
    has_reasons = "reasons" in (body.get("parameters") or {})
    named = list(dict.fromkeys(each["name"] for each in body.get("outputs") or ()))
    if "reasons" in named and not has_reasons:
        detail = "The output `reasons` needs the parameter `reasons`, which says how many to give."
        raise InputError("invalid_option", detail)
    usual = [*OUTPUTS, "reasons"] if has_reasons else list(OUTPUTS)
    return named or usual


def _class_count(body: Arguments) -> int:
    """How many classes Triton's classification extension asks for, or 0."""
    most = 0
    for output in body.get("outputs") or ():
        count = (output.get("parameters") or {}).get("classification", 0)
        if type(count) is not int or count < 0:
            detail = "The parameter `classification` must be a whole number of classes."
            raise InputError("invalid_option", detail)
        if count and output["name"] != "probabilities":
            raise InputError(
                "invalid_option",
                f"The output `{output['name']}` is text, and cannot be ranked. Give "
                "`classification`, which is a client's `class_count`, to `probabilities`.",
            )
        most = max(most, count)
    return most


def _top_classes(probabilities: Floats, classes: tuple[str, ...], count: int) -> dict[str, Any]:
    """Each row's likeliest classes, as `probability:index:class`."""
    order = np.argsort(-probabilities, kind="stable")[:, : min(count, len(classes))]
    values = np.take_along_axis(probabilities, order, axis=1)
    pairs = zip(values.ravel().tolist(), order.ravel().tolist(), strict=True)
    data = [f"{value:f}:{index}:{classes[index]}" for value, index in pairs]
    return {"datatype": "BYTES", "shape": list(order.shape), "data": data}


def _probabilities(results: Results) -> Any:
    return np.column_stack(list(results.probabilities().values()))


def _text_output(name: str, answered: RequestAnswers) -> dict[str, Any]:
    """An optional output as a text tensor. Reasons are JSON, and a missing segment is "".

    A tensor can hold neither lists nor nulls.
    """
    if name == "reasons":
        data = [orjson.dumps(each).decode() for each in answered.column(Results.reasons_by_row)]
    elif name == "version":  # as text, like `model_version`
        numbers = answered.column(lambda each: each.spread({}, each.version or answered.version))
        data = list(map(str, numbers))
    else:
        data = [each or "" for each in answered.column(lambda r: r.segments or r.spread({}))]
    return {"name": name, "datatype": "BYTES", "shape": [len(answered)], "data": data}


def _binary_outputs(body: Arguments, wanted: list[str]) -> list[str]:
    """The outputs to send as bytes: those that a binary request asks for in that form.

    Triton's client asks for bytes even when it sends JSON. Such callers compare the class with
    text, and b"late" == "late" is silently false.
    """
    if JSON_LENGTH not in request.headers:
        return []
    default = (body.get("parameters") or {}).get("binary_data_output")
    return [
        output["name"]
        for output in body.get("outputs") or [{"name": name} for name in wanted]
        if (output.get("parameters") or {}).get("binary_data", default) is True
    ]


def _routing_plan(name: str, version: str) -> RoutingPlan:
    is_number = version.isascii() and version.isdecimal() and len(version) < 11
    return service().catalog.routing_plan(name, int(version) if is_number else version)


def _outputs(rows: int, classes: int) -> dict[str, dict[str, Any]]:
    return {
        "class": {"name": "class", "datatype": "BYTES", "shape": [rows]},
        "probabilities": {"name": "probabilities", "datatype": "FP64", "shape": [rows, classes]},
    }


def _listed(classes: tuple[str, ...]) -> str:
    """The classes as JSON text, since a parameter cannot be a list."""
    return orjson.dumps(classes).decode()
