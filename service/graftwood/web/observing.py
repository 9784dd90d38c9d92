"""Each request gets an id, is counted and timed, and may be logged."""

import itertools
import logging
import re
import secrets
from collections.abc import Mapping
from time import perf_counter
from typing import Any

from flask import Flask, Response, g, request

from graftwood.logs import request_id
from graftwood.serving.traffic import Recorder

log = logging.getLogger(__name__)
_GIVEN = re.compile(r"[A-Za-z0-9._:=-]{1,128}")
# One random prefix and a counter make ids that are unique, and cheaper than random ones.
_PREFIX, _NUMBERS = f"req_{secrets.token_hex(6)}", itertools.count()


def id_of(environ: Mapping[str, Any]) -> str:
    """A request's id: the caller's own, if it is safe in a header and a log."""
    given: str | None = environ.get("HTTP_X_REQUEST_ID")
    return given if given and _GIVEN.fullmatch(given) else f"{_PREFIX}{next(_NUMBERS):x}"


def begin_request(began: float | None = None) -> None:
    g.began = began or perf_counter()
    request_id.set(id_of(request.environ))


def observe_routes(app: Flask, recorder: Recorder) -> None:
    app.before_request(begin_request)

    @app.after_request
    def end(response: Response) -> Response:
        rule, status, seconds = request.url_rule, response.status_code, perf_counter() - g.began
        route = f"{request.method} {rule.rule}" if rule else "unknown"
        recorder.count_request(route, str(status), seconds)
        response.headers["X-Request-Id"] = request_id.get()
        # Reads and predictions are too many for the usual level.
        role = getattr(app.view_functions[rule.endpoint], "role", None) if rule else None
        is_routine = role == "predict" or request.method in ("GET", "HEAD")
        level = logging.DEBUG if is_routine and status < 400 else logging.INFO
        # No query and no header, since they may hold a key or a sign-in token.
        facts = {"method": request.method, "path": request.path, "status": status}
        facts |= {"seconds": round(seconds, 6), "key_id": g.caller.id if "caller" in g else None}
        log.log(level, "%s %r %s", request.method, request.path, status, extra={"facts": facts})
        return response

    @app.teardown_request
    def forget(_: BaseException | None) -> None:
        request_id.set(None)
