"""Open Inference tensors, and tables whose rows are lists, as the columns of a request.

These are the bodies that clients of other model servers send. A binary tensor is little-endian, row
by row, with no padding.
"""

import math
import struct
from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from graftwood.errors import InputError
from graftwood.ingest.requests.batches import ListColumns, check_distinct
from graftwood.trees.table import Feature
from graftwood.trees.wording import counted, shown

_NUMPY_TYPES = {
    "BOOL": "?",
    **{f"FP{8 * size}": f"<f{size}" for size in (2, 4, 8)},
    **{f"INT{8 * size}": f"<i{size}" for size in (1, 2, 4, 8)},
    **{f"UINT{8 * size}": f"<u{size}" for size in (1, 2, 4, 8)},
}
_TEXT_LENGTH = struct.Struct("<I")  # before each value of a BYTES tensor


def value_bytes(datatype: str) -> int:
    """The bytes that one value takes; for BYTES, the fewest."""
    return _TEXT_LENGTH.size if datatype == "BYTES" else np.dtype(_NUMPY_TYPES[datatype]).itemsize


def pack_tensor(values: Sequence[Any], datatype: str) -> bytes:
    if datatype == "BYTES":
        return b"".join(_TEXT_LENGTH.pack(len(text)) + text for text in map(str.encode, values))
    return np.array(values, _NUMPY_TYPES[datatype]).tobytes()


def unpack_tensor(content: bytes, datatype: str) -> list[Any]:
    """The values as JSON would hold them. Raises a ValueError that says what is wrong."""
    if datatype == "BYTES":
        return _unpack_texts(content)
    if len(content) % value_bytes(datatype):
        raise ValueError(f"its bytes are not a whole number of {datatype} values")
    if datatype == "BOOL" and content.translate(None, b"\0\1"):
        raise ValueError("a BOOL value is neither 0 nor 1")
    values: list[Any] = np.frombuffer(content, _NUMPY_TYPES[datatype]).tolist()
    return values


def _unpack_texts(content: bytes) -> list[str]:
    texts: list[str] = []
    end = 0
    while end < len(content):
        start = end + _TEXT_LENGTH.size
        end = start + int.from_bytes(content[end:start], "little")
        if end > len(content):
            raise ValueError(f"value {len(texts) + 1:,} is cut short")
        try:
            texts.append(content[start:end].decode())
        except UnicodeDecodeError:
            raise ValueError(f"value {len(texts) + 1:,} is not UTF-8 text") from None
    return texts


_INTEGERS = tuple(f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64))
DATATYPES = ("BOOL", "BYTES", "FP16", "FP32", "FP64", *_INTEGERS)
_NARROW = {"FP16": np.float16, "FP32": np.float32}


def tensor_columns(
    tensors: Sequence[Mapping[str, Any]],
    features: Sequence[Feature],
    extras: Collection[str | None] = (),
) -> ListColumns:
    """One tensor for each feature, or one of rows by features where all are numeric.

    Either way, others may hold the columns that are named in `extras`, such as the ids.
    """
    if not tensors:
        raise _bad("The request has no inputs.")
    names, columns = [feature.name for feature in features], {}
    first, *others = sorted(tensors, key=lambda tensor: tensor["name"] in extras)
    others = [each for each in others if each["name"] not in extras or each["name"] in names]
    if not others and len(first["shape"]) == 2 and (len(names) == 1 or first["shape"][1] != 1):
        if any(feature.type != "numeric" for feature in features):
            if len(names) > 1:
                raise _bad("Some features are not numeric, so send one input for each, by name.")
        elif first["shape"][1] == len(names):
            cells = _cells(first)
            columns = {name: cells[at :: len(names)] for at, name in enumerate(names)}
            tensors = [each for each in tensors if each is not first]
        else:
            wanted = counted(len(names), "feature")
            raise _bad(f"The input has the shape {first['shape']}, but the model has {wanted}.")
    check_distinct([tensor["name"] for tensor in tensors])
    for tensor in tensors:
        if tensor["shape"][1:] not in ([], [1]) or not tensor["shape"]:
            raise _bad(
                f"The input {shown(tensor['name'])} must have the shape [rows] or [rows, 1]."
            )
    return ListColumns(columns | {tensor["name"]: _cells(tensor) for tensor in tensors})


def split_columns(names: Any, rows: Any) -> ListColumns:
    """Each row is a list in the order of `names`."""
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise _bad("`columns` must be a list of names.")
    if not isinstance(rows, list):
        raise _bad("The rows must be a list of lists.")
    check_distinct(names)
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list) or len(row) != len(names) or not row:
            raise _bad(f"Row {number} must be a list of {counted(len(names), 'value')}.")
    return ListColumns({name: [row[at] for row in rows] for at, name in enumerate(names)})


def _cells(tensor: Mapping[str, Any]) -> list[Any]:
    data, shape = tensor["data"], tensor["shape"]
    if isinstance(data, bytes):
        try:
            data = unpack_tensor(data, tensor["datatype"])
        except ValueError as fault:
            raise _bad(f"In the input {shown(tensor['name'])}, {fault}.") from None
    may_nest = isinstance(data, list) and len(shape) == 2
    if may_nest and all(isinstance(row, list) and len(row) == shape[1] for row in data):
        data = list(chain.from_iterable(data))
    if not isinstance(data, list) or len(data) != math.prod(shape):
        raise _bad(f"The data of the input {shown(tensor['name'])} do not fit its shape, {shape}.")
    if narrow := _NARROW.get(tensor["datatype"]):
        # By its shortest spelling: widened, 0.1 would land above a threshold of 0.1.
        with np.errstate(over="ignore"):
            return [float(str(narrow(x))) if type(x) is float else x for x in data]
    return data


def _bad(detail: str) -> InputError:
    return InputError("invalid_row", detail)
