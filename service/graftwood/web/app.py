"""Building the Flask application: its routes, background threads and upload parsing."""

from contextlib import suppress
from tempfile import NamedTemporaryFile
from typing import IO, Any

from flask import Flask, Request
from werkzeug import Response
from werkzeug.datastructures import MultiDict
from werkzeug.exceptions import HTTPException
from werkzeug.formparser import FormDataParser, MultiPartParser

from graftwood.backend import Backend
from graftwood.errors import GraftwoodError
from graftwood.log.spool.shipper import Shipper
from graftwood.log.spool.spool import Spool
from graftwood.serving.catalog import Catalog
from graftwood.serving.traffic import Recorder
from graftwood.settings import Settings
from graftwood.web.access import guard_routes
from graftwood.web.api import (
    aliases,
    datasets,
    edits,
    exports,
    inspection,
    jobs,
    keys,
    log,
    models,
    monitoring,
    predictions,
    webhooks,
)
from graftwood.web.api.protocols import mlflow, open_inference
from graftwood.web.bounds import BodyWatch, Bulkheads, bound_routes
from graftwood.web.context import Service
from graftwood.web.dashboard.frame import register_dashboard, render_error_page, wants_page
from graftwood.web.observing import observe_routes
from graftwood.web.openapi import register_api
from graftwood.web.predicting import PredictionHandler
from graftwood.web.responses import advise_retry, render_problem
from graftwood.web.shortcut import Shortcut

CHUNK_BYTES = 2**18
"""Werkzeug's own 64 KiB takes over twice as long on a large file."""


class FormParser(FormDataParser):
    """Reads a multipart body in large chunks into named files, which need no copy to be read."""

    def parse(
        self,
        stream: IO[bytes],
        mimetype: str,
        content_length: int | None,
        options: dict[str, str] | None = None,
    ) -> Any:
        boundary = (options or {}).get("boundary")
        if mimetype != "multipart/form-data" or not boundary:
            return super().parse(stream, mimetype, content_length, options)
        parser = MultiPartParser(
            _named_file,
            max_form_memory_size=self.max_form_memory_size,
            max_form_parts=self.max_form_parts,
            buffer_size=CHUNK_BYTES,
        )
        try:
            return stream, *parser.parse(stream, boundary.encode("ascii"), content_length)
        except ValueError:  # as in Werkzeug, a malformed form is an empty one
            return stream, MultiDict(), MultiDict()


class UploadRequest(Request):
    form_data_parser_class = FormParser


def _named_file(*_: Any, **__: Any) -> IO[bytes]:
    # Flask closes it, and so deletes it, when the request ends.
    return NamedTemporaryFile(prefix="graftwood-upload-", buffering=2**20)


ROUTES = (
    datasets.routes,
    jobs.routes,
    predictions.routes,
    models.routes,
    inspection.routes,
    aliases.routes,
    edits.routes,
    exports.routes,
    log.traffic,
    log.routes,
    log.challengers,
    webhooks.routes,
    keys.routes,
    aliases.events,
    mlflow.routes,
    open_inference.routes,
    monitoring.health,
    monitoring.metrics,
)


def create_app(settings: Settings) -> Flask:
    """Starts threads, so call it in the process that will serve. The database may be down."""
    app = Flask(__name__, static_folder=None)
    app.request_class = UploadRequest
    register_api(app, ROUTES)
    register_dashboard(app)
    app.register_error_handler(HTTPException, _render_failure)
    app.register_error_handler(Exception, _render_failure)
    backend = Backend(settings)
    backend.database.set_deadline(settings.database_seconds)
    recorder = Recorder(backend.database)
    catalog = Catalog(backend.database, settings, recorder)
    spool = Spool(settings)
    with suppress(GraftwoodError):  # The shipper tries again, and says what is wrong.
        spool.claim(backend.database)
    shipper = Shipper(backend.database, spool)
    handler = PredictionHandler(catalog, settings, spool)
    bulkheads, bodies = Bulkheads(settings), BodyWatch(settings.body_seconds)
    parts = Service(backend, catalog, handler, recorder, bodies, spool, shipper)
    app.extensions["graftwood"] = parts
    observe_routes(app, recorder)
    bound_routes(app, bulkheads, bodies, lambda: guard_routes(app, catalog, backend))
    app.wsgi_app = Shortcut(app, parts, bulkheads)  # type: ignore[method-assign]
    return app


def _render_failure(error: Exception) -> Response:
    return advise_retry(render_error_page(error)) if wants_page() else render_problem(error)
