"""A tensor's values as Open Inference packs them: little-endian, row by row, with no padding."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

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
