"""Strict reading of queries and bodies: what is not understood is refused, never dropped."""

import re
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypedDict, TypeVar

import orjson
from flask import request
from werkzeug.datastructures import CombinedMultiDict, MultiDict
from werkzeug.exceptions import RequestEntityTooLarge

from graftwood import schemas
from graftwood.errors import InputError, LimitError
from graftwood.web.responses import JSON, MalformedError, MediaTypeError

MULTIPART = "multipart/form-data"
OPTIONS_BYTES = 4 * 2**20
"""The most that a body of options may take: room to name every column of the widest table."""

_WINDOW_BITS = {"gzip": 16 + zlib.MAX_WBITS, "deflate": zlib.MAX_WBITS}
_TEXT_OR_NAN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|NaN')

T = TypeVar("T")


@dataclass(frozen=True)
class BodyLimit:
    """A body's greatest size, and the words that name this limit in a refusal."""

    size: int
    name: str

    def refusal(self) -> LimitError:
        detail = f"The body is larger than {self.size:,} bytes, the limit {self.name}."
        return LimitError("body_too_large", detail)


@dataclass(frozen=True)
class Body:
    """A route's body: a record or a JSON Schema for each content type, and how to read one."""

    schemas: Mapping[str, type | dict[str, str]]
    read: Callable[[], Any]
    required: bool = True


class NoOptions(TypedDict):
    """The query or body of a route that takes none."""


def json_body(record: type, *, optional: bool = False, raw: bool = False) -> Body:
    """A JSON object, loaded as `record`. With `raw`, it is checked but left as sent."""
    limit = BodyLimit(OPTIONS_BYTES, "for a body of options")

    def read() -> Any:
        is_absent = not request.content_length and "Transfer-Encoding" not in request.headers
        given = {} if optional and is_absent else read_json(limit)
        loaded: Any = load(record, given, "body")
        return given if raw else loaded

    return Body({JSON: record}, read, required=not optional)


def load(record: type[T], given: object, place: str) -> T:
    """Check `given` against a record. `place` is the word for where it came from."""
    return schemas.load(record, given, whole=place, text=place != "body")


def read_query(record: type[T]) -> T:
    return load_query(record, request.args)


def load_query(record: type[T], pairs: MultiDict[str, str]) -> T:
    return load(record, _once_each(pairs, "query"), "query")


def read_json(limit: BodyLimit) -> Any:
    return parse_json(read_bytes(limit, JSON))


def read_bytes(limit: BodyLimit, *content_types: str) -> bytes:
    _expect(limit, *content_types)
    # A body of unknown length is cut at the maximum without a word, so allow one byte more.
    request.max_content_length = limit.size + 1
    content = request.get_data(cache=False)
    if len(content) > limit.size:
        raise limit.refusal()
    return content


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


def parse_json(content: bytes) -> Any:
    try:
        return orjson.loads(content)
    except orjson.JSONDecodeError as error:
        raise MalformedError("invalid_json", f"The body is not JSON: {error}.") from None


def parse_loose_json(content: bytes) -> Any:
    """Other servers' Python clients write a missing number as NaN, which is not JSON."""
    if b"NaN" in content:
        content = _TEXT_OR_NAN.sub(
            lambda found: b"null" if found[0] == b"NaN" else found[0], content
        )
    return parse_json(content)


def read_form(record: type[T], limit: BodyLimit) -> T:
    _expect(limit, MULTIPART)
    request.max_content_length = limit.size
    try:
        parts: MultiDict[str, Any] = CombinedMultiDict([request.form, request.files])
    except RequestEntityTooLarge:
        if getattr(request.stream, "is_exhausted", False) and not request.content_length:
            raise limit.refusal() from None
        detail = (
            f"The form has over {request.max_form_parts:,} parts, or a part that is not a file and "
            f"is over {request.max_form_memory_size:,} bytes. With curl, send a file as file=@PATH."
        )
        raise LimitError("form_too_large", detail) from None
    return load(record, _once_each(parts, "form"), "form")


def refuse_body() -> None:
    """For a route that takes no options. Some clients always send `{}`, which says nothing."""
    if request.content_length:
        json_body(NoOptions).read()


def _expect(limit: BodyLimit, *content_types: str) -> None:
    if request.mimetype not in content_types:
        wanted = " or ".join(filter(None, content_types))
        given = repr(request.mimetype) if request.mimetype else "none"
        detail = f"The Content-Type must be {wanted}, but the request gave {given}."
        raise MediaTypeError("unsupported_media_type", detail)
    if (request.content_length or 0) > limit.size:
        raise limit.refusal()


def _once_each(pairs: MultiDict[str, Any], place: str) -> dict[str, str]:
    for name, values in pairs.lists():
        if len(values) > 1:
            raise InputError("invalid_option", f"The {place} gives {name[:100]!r} more than once.")
    return dict(pairs.items())
