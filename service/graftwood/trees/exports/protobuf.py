"""The few ONNX messages that an export needs. The field numbers are those of onnx.proto."""

from collections.abc import Sequence
from typing import Any

import numpy as np

FLOAT64, INT64, TEXT, BOOL = 11, 7, 8, 9
_TYPES = {"f": (FLOAT64, "<f8"), "i": (INT64, "<i8"), "b": (BOOL, "?")}


class Graph(bytes):
    """So that an attribute can tell one from other bytes."""


def message(*fields: tuple[int, int | str | bytes | Sequence[Any]]) -> bytes:
    parts = []
    for number, given in fields:
        for value in [given] if isinstance(given, int | str | bytes) else given:
            if isinstance(value, int):
                parts += [_varint(number << 3), _varint(value % 2**64)]
            else:
                content = value.encode() if isinstance(value, str) else value
                parts += [_varint(number << 3 | 2), _varint(len(content)), content]
    return b"".join(parts)


def _varint(number: int) -> bytes:
    digits = bytearray()
    while number > 127:
        digits.append(number & 127 | 128)
        number >>= 7
    return bytes([*digits, number])


def tensor(name: str, values: Any) -> bytes:
    """`values` is a tuple of texts, or what NumPy makes an array of."""
    if isinstance(values, tuple):
        return message((1, len(values)), (2, TEXT), (6, values), (8, name))
    array = np.asarray(values)
    kind, layout = _TYPES[array.dtype.kind]
    return message((1, array.shape), (2, kind), (8, name), (9, array.astype(layout).tobytes()))


def port(name: str, kind: int, *shape: int | str) -> bytes:
    """A graph's input or output. A size that is text is named, and free."""
    sizes = [message((1 if isinstance(size, int) else 2, size)) for size in shape]
    return message((1, name), (2, message((1, message((1, kind), (2, message((1, sizes))))))))


def operation(op: str, inputs: Sequence[str], outputs: list[str], **attributes: Any) -> bytes:
    domain, _, op = op.rpartition(".")
    described = [_attribute(name, value) for name, value in attributes.items()]
    return message((1, inputs), (2, outputs), (4, op), (5, described), (7, domain))


def _attribute(name: str, value: Any) -> bytes:
    if isinstance(value, int):
        field, kind = 3, 2
    elif isinstance(value, Graph):
        field, kind = 6, 5
    elif isinstance(value, str):
        field, kind = 4, 3
    else:
        field, kind = (9, 8) if isinstance(value[0], str) else (8, 7)
    return message((1, name), (field, value), (20, kind))


def graph(
    name: str,
    inputs: list[bytes],
    operations: list[bytes],
    outputs: list[bytes],
    tensors: list[bytes],
) -> Graph:
    return Graph(message((1, operations), (2, name), (5, tensors), (11, inputs), (12, outputs)))


def model(body: Graph, about: str, opset: int) -> bytes:
    opsets = [message((1, ""), (2, opset)), message((1, "ai.onnx.ml"), (2, 2))]
    return message(
        (1, 9 if opset > 18 else 8), (2, "Graftwood"), (6, about), (7, body), (8, opsets)
    )
