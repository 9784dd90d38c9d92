"""Building responses: JSON, a file to download, or a failure as an RFC 9457 problem document."""

import logging
import re
from http import HTTPStatus
from typing import BinaryIO, TypeVar

import orjson
import werkzeug
from flask import Response, request, send_file
from werkzeug.exceptions import HTTPException, MethodNotAllowed, NotFound

from graftwood.errors import (
    BusyError,
    ConflictError,
    GraftwoodError,
    InputError,
    LimitError,
    NotFoundError,
    UnavailableError,
    out_of_room,
)

JSON = "application/json"


def json_response(content: object, status: int = 200, content_type: str = JSON) -> Response:
    return Response(orjson.dumps(content), status, content_type=content_type)


MEDIA_TYPES = {
    "csv": "text/csv",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "parquet": "application/vnd.apache.parquet",
}


def attachment(file: BinaryIO, name: str, media_type: str = "application/octet-stream") -> Response:
    """Send a file as a download, under a name that is safe in a header and on a disk."""
    name = re.sub(r'[\x00-\x1f\x7f/\\"]', "_", name)
    response = send_file(file, media_type, as_attachment=True, download_name=name)
    response.headers["X-Content-Type-Options"] = "nosniff"
    return response


# Failures.

PROBLEM_JSON = "application/problem+json"
Answer = TypeVar("Answer", bound=werkzeug.Response)

log = logging.getLogger(__name__)


class MalformedError(GraftwoodError):
    """The body is not what its content type says."""


class UnauthorizedError(GraftwoodError):
    """The request carries no valid key."""


class ForbiddenError(GraftwoodError):
    """The key's role does not allow this."""


class MediaTypeError(GraftwoodError):
    """The route does not read bodies of this type."""


STATUSES = {
    MalformedError: 400,
    UnauthorizedError: 401,
    ForbiddenError: 403,
    NotFoundError: 404,
    ConflictError: 409,
    LimitError: 413,
    MediaTypeError: 415,
    InputError: 422,
    BusyError: 429,
    UnavailableError: 503,
}
# MLflow's clients tell failures apart by these names.
MLFLOW_CODES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "RESOURCE_DOES_NOT_EXIST",
    409: "RESOURCE_CONFLICT",
    429: "REQUEST_LIMIT_EXCEEDED",
    500: "INTERNAL_ERROR",
    503: "TEMPORARILY_UNAVAILABLE",
}


def render_problem(error: Exception) -> Response:
    status, code, detail = describe(error)
    document = {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "code": code,
        "detail": detail,
    }
    if request.blueprint == "MLflow":
        document |= {"error_code": MLFLOW_CODES.get(status, "BAD_REQUEST"), "message": detail}
    if f"{request.path}/".startswith("/v2/"):  # that protocol has its own shape
        response = json_response({"error": detail}, 400 if status == 422 else status)
    else:
        response = json_response(document, status, PROBLEM_JSON)
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    elif isinstance(error, MethodNotAllowed):
        response.allow.update(_allowed(error))
    return advise_retry(response)


def advise_retry(response: Answer) -> Answer:
    if response.status_code in (429, 503):
        response.headers["Retry-After"] = "5"
    return response


def describe(error: Exception) -> tuple[int, str, str]:
    """The status, code and detail of a failure, whatever shape they are then given."""
    if isinstance(error, GraftwoodError):
        for kind, status in STATUSES.items():
            if isinstance(error, kind):
                return status, error.code, error.detail
    if isinstance(error, NotFound):
        return 404, "route_not_found", f"Nothing is at {request.path!r}. See /docs for the routes."
    if isinstance(error, MethodNotAllowed):
        takes = ", ".join(_allowed(error))
        return 405, "method_not_allowed", f"{request.path!r} takes {takes}, not {request.method}."
    if isinstance(error, HTTPException) and error.code and error.code < 500:
        return error.code, error.name.lower().replace(" ", "_"), error.description or error.name
    if full := out_of_room(error):
        return describe(full)
    if isinstance(error, RecursionError):  # no tree is walked by recursion, but JSON is
        return 400, "invalid_json", "The JSON is nested too deeply."
    if isinstance(error, MemoryError):
        return 413, "out_of_memory", "The server ran out of memory. Send or ask for less at once."
    log.error("%s %r failed", request.method, request.path, exc_info=error)
    return 500, "internal_error", "The server failed unexpectedly. Its log says why."


def _allowed(error: MethodNotAllowed) -> list[str]:
    return sorted(error.valid_methods or ())
