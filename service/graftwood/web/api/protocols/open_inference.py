"""The Open Inference Protocol (KServe V2) over REST, with JSON or binary tensors."""

from collections.abc import Collection, Sequence
from functools import partial
from importlib.metadata import version as installed_version
from typing import Annotated, Any, Literal, NotRequired, TypeAlias, TypedDict, cast

import numpy as np
import orjson
from flask import Response, request

from graftwood import schemas
from graftwood.declaration import Option, fields_of
from graftwood.errors import InputError, LimitError
from graftwood.ingest.names import match_names
from graftwood.ingest.requests.bodies.tensors import (
    DATATYPES,
    pack_tensor,
    tensor_columns,
    value_bytes,
)
from graftwood.logs import request_id
from graftwood.registry.aliases import PRODUCTION
from graftwood.serving.answerer import PredictOptions, ReasonCount, ReasonsFor
from graftwood.serving.results import AnswerFields, RequestAnswers, Results
from graftwood.serving.routing import RoutingPlan
from graftwood.trees.predictor import MissingRule
from graftwood.trees.table import Floats
from graftwood.trees.targets.outputs import Output, Outputs, aligned
from graftwood.trees.wording import counted, shown
from graftwood.web.access import caller, check_may_explain
from graftwood.web.api.arguments import Body, BodyLimit, load, parse_loose_json, read_unpacked
from graftwood.web.api.blueprint import RouteGroup
from graftwood.web.context import service
from graftwood.web.responses import JSON, MalformedError, json_response

ON_REQUEST = ("reasons", "segment", "version")
OutputName: TypeAlias = Literal[(*fields_of(AnswerFields), *ON_REQUEST)]  # type: ignore[valid-type]
Datatype: TypeAlias = Literal[tuple(DATATYPES)]  # type: ignore[valid-type]
EXPECTED = Output("expected", ("expected",))
AS_SENT = Option(parse=lambda given: given)  # for what is checked where it is used


class TensorHead(TypedDict):
    name: str
    shape: list[int]
    datatype: Datatype
    parameters: NotRequired[dict[str, Any] | None]


class InputTensor(TensorHead):
    data: Annotated[list[Any], AS_SENT]


class BinaryTensor(TensorHead):
    data: NotRequired[Annotated[list[Any] | bytes, AS_SENT]]


class OutputRequest(TypedDict):
    name: OutputName
    parameters: NotRequired[dict[str, Any] | None]


class InferenceParameters(TypedDict, total=False):
    missing: MissingRule
    reasons: Annotated[
        ReasonCount, Option("Add the output `reasons`, with this many for each row.")
    ]
    reasons_for: ReasonsFor
    binary_data_output: Annotated[bool | None, AS_SENT]


def _known_parameters(given: object) -> InferenceParameters:
    """Clients add parameters of their own, which the protocol lets a server pass over."""
    return schemas.load(InferenceParameters, given, "parameters", drop_unknown=True)


class RequestHead(TypedDict):
    id: NotRequired[str | None]
    model_name: NotRequired[str | None]  # KServe's client repeats it here
    parameters: NotRequired[Annotated[InferenceParameters | None, Option(parse=_known_parameters)]]
    outputs: NotRequired[list[OutputRequest] | None]


class InferenceRequest(RequestHead):
    inputs: list[InputTensor]


class BinaryRequest(RequestHead):
    """The JSON that starts a binary body, in which a tensor's data may be absent."""

    inputs: list[BinaryTensor]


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


def attach_data(tensors: Sequence[BinaryTensor], content: bytes, limit: BodyLimit) -> None:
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


def _binary_size(tensor: BinaryTensor) -> int | None:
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


def _read_request() -> InferenceRequest | BinaryRequest:
    limit = service().predictions.limit
    content = read_unpacked(limit, JSON, BINARY, "")  # Triton's client sends no content type.
    if JSON_LENGTH not in request.headers:
        return load(InferenceRequest, parse_loose_json(content), "body")
    head, data = split_body(content, request.headers[JSON_LENGTH])
    body = load(BinaryRequest, parse_loose_json(head), "body")
    attach_data(body["inputs"], data, limit)
    return body


BYTES = {"type": "string", "format": "binary"}
BODY = Body({JSON: InferenceRequest, BINARY: BYTES}, _read_request)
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
    outputs = aligned([tree.target.outputs for tree in trees])[0]
    features = {each.name: each for each in trees[0].features}
    features |= {f.name: f for f in trees[-1].features if f.name not in features}
    inputs = [
        {"name": f.name, "datatype": "FP64" if f.type == "numeric" else "BYTES", "shape": [-1]}
        for f in features.values()
    ]
    parameters = _parameters(outputs)
    if plan.id_column is not None:  # Not an input, or a client might hold that it must be sent.
        parameters["id_column"] = plan.id_column
    if exposures := _exposures(plan):  # nor is this
        parameters["exposure"], outputs = exposures[0], (*outputs, EXPECTED)
    return json_response(
        {
            "name": name,
            "versions": [str(number) for number in service().catalog.numbers(name)],
            "platform": "graftwood",
            "inputs": inputs,
            "outputs": [_tensor(output, -1) for output in outputs],
            "parameters": parameters,
        }
    )


@routes.add("POST", f"{VERSION}/infer", operation="infer_with_version", **INFERENCE)
@routes.add("POST", f"{MODEL}/infer", **INFERENCE)
def infer(name: str, body: InferenceRequest, version: str = PRODUCTION) -> Response:
    """Predict

    Send one input for each feature, or one 2-D input if all the features are numeric.
    """
    plan, parameters = _routing_plan(name, version), body.get("parameters") or {}
    options = PredictOptions(missing=parameters.get("missing"), reasons=parameters.get("reasons"))
    options["reasons_for"] = parameters.get("reasons_for")
    tree = plan.main.answerer.tree
    exposures, outputs = _exposures(plan), tree.target.outputs
    # By default `expected` is sent only to a request that gives the exposure.
    names = [each["name"] for each in body["inputs"]]
    if exposures and (body.get("outputs") or match_names(names, exposures)):
        outputs = (*outputs, EXPECTED)
    wanted = _wanted(body, outputs, has_canary=plan.canary is not None)
    check_may_explain(caller(), options)
    render = partial(_render, name, body, wanted, _class_count(body, tree.target.outputs))
    columns = tensor_columns(cast(Any, body["inputs"]), tree.features, [plan.id_column, *exposures])
    return service().predictions.responder.answer(plan, columns, request_id.get(), render, options)


def _render(
    name: str, body: InferenceRequest, wanted: list[str], top: int, answers: RequestAnswers
) -> Response:
    tensors = {each: _text_tensor(each, answers) for each in ON_REQUEST if each in wanted}
    for at, output in enumerate(answers.outputs):
        data = answers.merged(partial(_data, at))
        if top and output.keys:
            content = _top_classes(data, output.keys, top)
        else:
            content = {"data": data if output.labels else data.ravel().tolist()}
        tensors[output.name] = _tensor(output, len(answers)) | content
    if EXPECTED.name in wanted:
        expected = answers.merged(lambda results: results.expected).tolist()
        tensors[EXPECTED.name] = _tensor(EXPECTED, len(answers)) | {"data": expected}
    parameters = _parameters(answers.outputs)
    if answers.warnings:
        parameters["warnings"] = " ".join(answers.warnings)
    answer = {
        "model_name": name,
        "model_version": str(answers.version),
        "id": body.get("id") or request_id.get(),
        "parameters": parameters,
        "outputs": [tensors[each] for each in wanted],
    }
    binary = _binary_outputs(body, wanted)
    return binary_response(answer, binary) if binary else json_response(answer)


def _wanted(body: InferenceRequest, outputs: Outputs, has_canary: bool) -> list[str]:
    """The names of the outputs to send."""
    has_reasons = not {"reasons", "reasons_for"}.isdisjoint(body.get("parameters") or {})
    named = list(dict.fromkeys(each["name"] for each in body.get("outputs") or ()))
    if "reasons" in named and not has_reasons:
        detail = "The output `reasons` needs the parameter `reasons`, which says how many to give."
        raise InputError("invalid_option", detail)
    usual = [output.name for output in outputs]
    if unknown := [name for name in named if name not in (*usual, *ON_REQUEST)]:
        raise InputError("invalid_option", f"This model has no output `{unknown[0]}`.")
    return named or usual + ["reasons"] * has_reasons + ["version"] * has_canary


def _class_count(body: InferenceRequest, outputs: Outputs) -> int:
    """How many classes Triton's classification extension asks for, or 0."""
    most = 0
    for output in body.get("outputs") or ():
        count = (output.get("parameters") or {}).get("classification", 0)
        if type(count) is not int or count < 0:
            detail = "The parameter `classification` must be a whole number of classes."
            raise InputError("invalid_option", detail)
        if count and not any(own.keys and own.name == output["name"] for own in outputs):
            raise InputError(
                "invalid_option",
                f"The output `{output['name']}` cannot be ranked. Give "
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


def _data(output: int, results: Results) -> Any:
    """One of the target's outputs: a list of texts, or an array with a row for each answer."""
    own, found = results.outputs[output], results.predictions
    return own.of_rows(found.labels, found.values) if own.labels else own.numbers(found.values).T


def _text_tensor(name: str, answers: RequestAnswers) -> dict[str, Any]:
    """An optional output. With no lists or nulls, reasons are JSON and no segment is empty."""

    def texts(results: Results) -> list[str]:
        if name == "reasons":
            return [orjson.dumps(each).decode() for each in results.reasons or ()]
        if name == "version":  # as text, like `model_version`
            return [str(results.version or answers.version)] * len(results)
        return [each or "" for each in results.segments or [None] * len(results)]

    return {
        "name": name,
        "datatype": "BYTES",
        "shape": [len(answers)],
        "data": answers.merged(texts),
    }


def _binary_outputs(body: InferenceRequest, wanted: list[str]) -> list[str]:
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


def _exposures(plan: RoutingPlan) -> list[str]:
    """The names under which the versions that may answer take a row's exposure."""
    names = (each.answerer.tree.target.exposure for each in plan.loaded_versions)
    return [name for name in names if name is not None]


def _routing_plan(name: str, version: str) -> RoutingPlan:
    is_number = version.isascii() and version.isdecimal() and len(version) < 11
    return service().catalog.routing_plan(name, int(version) if is_number else version)


def _tensor(output: Output, rows: int) -> dict[str, Any]:
    shape = [rows] if output.is_scalar else [rows, len(output.columns)]
    return {"name": output.name, "datatype": "BYTES" if output.labels else "FP64", "shape": shape}


def _parameters(outputs: Outputs) -> dict[str, str]:
    """Any classes that name a tensor's columns, as JSON, since a parameter cannot be a list."""
    keys = [key for output in outputs for key in output.keys]
    return {"classes": orjson.dumps(keys).decode()} if keys else {}
