"""Putting the application together."""

from contextlib import suppress

from flask import Flask
from werkzeug import Response
from werkzeug.exceptions import HTTPException

from graftwood.backend import Backend
from graftwood.errors import GraftwoodError
from graftwood.serving.catalog import Catalog
from graftwood.serving.log.shipper import Shipper
from graftwood.serving.log.spool import Spool
from graftwood.serving.traffic.recorder import Recorder
from graftwood.settings import Settings
from graftwood.web.access import guard_routes
from graftwood.web.api import (
    aliases,
    datasets,
    edits,
    exports,
    health,
    history,
    inspection,
    jobs,
    keys,
    metrics,
    models,
    predictions,
    traffic,
)
from graftwood.web.api.live import challengers, log, webhooks
from graftwood.web.api.protocols import invocations, open_inference
from graftwood.web.bounds.bodies import BodyWatch
from graftwood.web.bounds.kinds import Bulkheads
from graftwood.web.bounds.turns import bound_routes
from graftwood.web.context import Service
from graftwood.web.dashboard.frame import register_dashboard, render_error_page, wants_page
from graftwood.web.observing import observe_routes
from graftwood.web.openapi import register_api
from graftwood.web.predicting import PredictionHandler
from graftwood.web.problems import advise_retry, render_problem
from graftwood.web.shortcut import Shortcut
from graftwood.web.uploads import UploadRequest

RESOURCES = (
    datasets,
    jobs,
    predictions,
    models,
    inspection,
    aliases,
    edits,
    exports,
    traffic,
    log,
    challengers,
    webhooks,
    keys,
    history,
    invocations,
    open_inference,
    health,
    metrics,
)


def create_app(settings: Settings) -> Flask:
    """Starts threads, so call it in the process that will serve. The database may be down."""
    app = Flask(__name__, static_folder=None)
    app.request_class = UploadRequest
    register_api(app, [resource.routes for resource in RESOURCES])
    register_dashboard(app)
    # After the API, to replace flask-smorest's own handler.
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
    bound_routes(app, bulkheads, bodies, lambda: guard_routes(app, catalog, backend.database))
    app.wsgi_app = Shortcut(app, parts, bulkheads)  # type: ignore[method-assign]
    return app


def _render_failure(error: Exception) -> Response:
    return advise_retry(render_error_page(error)) if wants_page() else render_problem(error)
