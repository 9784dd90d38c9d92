"""Request bodies that a client has compressed."""

import zlib

from flask import request

from graftwood.errors import LimitError
from graftwood.web.api.arguments import BodyLimit, read_bytes
from graftwood.web.problems import MalformedError

_WINDOW_BITS = {"gzip": 16 + zlib.MAX_WBITS, "deflate": zlib.MAX_WBITS}


def read_unpacked(limit: BodyLimit, *content_types: str) -> bytes:
    """The body with its Content-Encoding undone. The limit holds both before and after."""
    content = read_bytes(limit, *content_types)
    encoding = request.headers.get("Content-Encoding", "").lower()
    if encoding not in _WINDOW_BITS:
        return content
    stream = zlib.decompressobj(_WINDOW_BITS[encoding])
    try:
        unpacked = stream.decompress(content, limit.size + 1)
    except zlib.error:
        raise _damaged(encoding, "is damaged, or is not compressed in that way") from None
    if len(unpacked) > limit.size:
        detail = f"The body unpacks to more than {limit.size:,} bytes, the limit {limit.name}."
        raise LimitError("body_too_large", detail)
    if not stream.eof:
        raise _damaged(encoding, "is cut short")
    if stream.unused_data:
        raise _damaged(encoding, "goes on after the end of its compressed stream")
    return unpacked


def _damaged(encoding: str, fault: str) -> MalformedError:
    detail = f"The Content-Encoding is {encoding}, but the body {fault}."
    return MalformedError("invalid_encoding", detail)
