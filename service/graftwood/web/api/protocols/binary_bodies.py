"""Open Inference's binary extension: a body is JSON, followed by each tensor's bytes in order."""

from collections.abc import Collection, Sequence
from typing import Any

import orjson
from flask import Response

from graftwood.errors import LimitError
from graftwood.ingest.requests.bodies.binary_tensors import pack_tensor, value_bytes
from graftwood.ingest.wording import counted, shown
from graftwood.web.api.arguments import BodyLimit
from graftwood.web.problems import MalformedError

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
