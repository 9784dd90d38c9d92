"""A fast path that bypasses Flask for plain prediction requests.

Flask's overhead is larger than a small prediction. This shares the route's checks, handler and
errors. Flask's request hooks do not run for it, so it counts its own requests, and it is turned off
when debug logging is to record every request.
"""

import logging
import re
from collections.abc import Iterable
from functools import lru_cache
from time import perf_counter
from wsgiref.types import StartResponse, WSGIEnvironment

from flask import Flask
from werkzeug.exceptions import ClientDisconnected
from werkzeug.wrappers import Request

from graftwood.web.access import authenticate, check_may_use
from graftwood.web.api.arguments import load_query
from graftwood.web.bounds import BodyWatch, Bulkheads, say_closing
from graftwood.web.context import Service
from graftwood.web.observing import begin_request, id_of, log
from graftwood.web.predicting import MEDIA_TYPES, PredictionQuery
from graftwood.web.responses import render_problem

ROUTE = "POST /api/v1/models/<name>/predict"
_PATH = re.compile(r"/api/v1/models/([a-z0-9._-]+)/predict")


class Shortcut:
    """WSGI middleware. A request is plain if it has a key, a length and a bare media type."""

    def __init__(self, app: Flask, service: Service, bulkheads: Bulkheads) -> None:
        self._app, self._flask = app, app.wsgi_app
        self._catalog, self._handler = service.catalog, service.predictions
        self._recorder, self._bodies, self._bulkheads = service.recorder, service.bodies, bulkheads
        self._is_logged = log.isEnabledFor(logging.DEBUG)

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        path = _PATH.fullmatch(environ.get("PATH_INFO", ""))
        media_type, length = environ.get("CONTENT_TYPE", ""), environ.get("CONTENT_LENGTH", "")
        if not (
            path
            and not self._is_logged
            and environ["REQUEST_METHOD"] == "POST"
            and media_type in MEDIA_TYPES
            and "HTTP_AUTHORIZATION" in environ
            and "HTTP_TRANSFER_ENCODING" not in environ
            and length.isdecimal()
            and int(length) <= self._handler.limit.size
        ):
            return self._flask(environ, start_response)
        began, request_id, content = perf_counter(), id_of(environ), None
        try:
            caller = authenticate(self._catalog, environ)  # Every role may predict.
            if caller.models is not None:
                check_may_use(caller, path[1])
            query = _query(environ.get("QUERY_STRING", ""))
            content = _read(self._bodies, environ, int(length))
            bulkhead = self._bulkheads.for_prediction(path[1], len(content))
            bulkhead.enter()  # only now, so that a stalled body holds no place
            try:
                answer, headers = self._handler.reply(
                    path[1], query, media_type, content, caller, request_id
                )
            finally:
                bulkhead.leave()
        except Exception as error:
            with self._app.request_context(environ):
                begin_request(began)
                refusal = self._app.process_response(render_problem(error))
                if content is None:
                    say_closing(refusal)
                return refusal(environ, start_response)
        headers += ("Content-Length", str(len(answer))), ("X-Request-Id", request_id)
        self._recorder.count_request(ROUTE, "200", perf_counter() - began)
        start_response("200 OK", headers)
        return [answer]


@lru_cache(256)
def _query(text: str) -> PredictionQuery:
    return load_query(PredictionQuery, Request({"QUERY_STRING": text}).args)


def _read(bodies: BodyWatch, environ: WSGIEnvironment, length: int) -> bytes:
    parts = []
    while length:
        try:
            part = bodies.read(environ["wsgi.input"], length)
        except OSError:
            raise ClientDisconnected from None
        if not part:
            raise ClientDisconnected
        parts.append(part)
        length -= len(part)
    return b"".join(parts)
