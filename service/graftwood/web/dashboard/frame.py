"""What every page shares: its headers, its helpers, and how it fails."""

from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from flask import (
    Blueprint,
    Flask,
    g,
    redirect,
    render_template,
    request,
    send_from_directory,
    url_for,
)
from werkzeug import Response

from graftwood.errors import GraftwoodError
from graftwood.registry.evaluations import evaluator_of, task_of
from graftwood.web.access import csrf_token, identify, may_move, requires
from graftwood.web.context import service
from graftwood.web.dashboard import (
    admin,
    datasets,
    jobs,
    models,
    signing_in,
    traffic,
    version,
    wording,
)
from graftwood.web.dashboard.live import challenger, log, performance, webhooks
from graftwood.web.dashboard.tasks import VIEWS
from graftwood.web.responses import describe

STATIC = Path(__file__).with_name("static")
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}
ERROR_TITLES = {403: "Not allowed", 422: "Something is wrong with this address"}


def register_dashboard(app: Flask) -> None:
    dashboard = Blueprint("dashboard", __name__, template_folder="templates")
    live = (traffic, log, performance, challenger, webhooks)
    for module in (signing_in, datasets, jobs, models, version, *live, admin):
        dashboard.register_blueprint(module.pages)
    dashboard.after_request(_protect)

    @dashboard.get("/static/<path:name>")
    @requires("open")
    def static_file(name: str) -> Response:
        return send_from_directory(STATIC, name)

    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.jinja_env.filters.update(wording.FILTERS)
    app.jinja_env.globals.update(
        csrf_token=csrf_token,
        may=_may,
        may_move=may_move,
        url_with=_url_with,
        zip=zip,
        evaluator_of=evaluator_of,
        task_of=task_of,
        views=VIEWS,
    )
    app.register_blueprint(dashboard)


def wants_page() -> bool:
    """Whether a failure should be shown as a page. The pages' scripts ask for JSON."""
    if request.accept_mimetypes.best == "application/json":
        return False
    if _is_browsing():
        return True
    if request.endpoint:
        return request.endpoint.startswith("dashboard.")
    return request.accept_mimetypes.best == "text/html" and not request.path.startswith("/api/")


def render_error_page(error: Exception) -> Response:
    status, code, detail = describe(error)
    if status == HTTPStatus.UNAUTHORIZED and "Authorization" not in request.headers:
        return redirect(url_for("dashboard.signing_in.sign_in", next=_way_back()), 303)
    if request.url_rule is None:  # No guard has run, and the navigation needs to know the role.
        with suppress(GraftwoodError):
            g.caller = identify(service().catalog, service().backend)
        detail = "There is no page at this address."
    model = (request.view_args or {}).get("name") if code == "version_not_found" else None
    title = ERROR_TITLES.get(status, HTTPStatus(status).phrase)
    page = render_template("error.html", title=title, detail=detail, model=model)
    return _protect(Response(page, status, mimetype="text/html"))


def _is_browsing() -> bool:
    """Whether a browser is following a link. Accept cannot tell: some programs ask for HTML."""
    headers = request.headers
    # Over plain HTTP to another machine, browsers send only the second of these headers.
    is_link = headers.get("Sec-Fetch-Mode") == "navigate" or "Upgrade-Insecure-Requests" in headers
    return is_link and request.method == "GET" and "Authorization" not in headers


def _way_back() -> str:
    """Where to go after signing in. For a download, that is the page that links to it."""
    if request.path.startswith("/api/"):
        return urlsplit(request.referrer or "/").path
    return request.full_path.removesuffix("?") if request.method == "GET" else "/"


def _protect(response: Response) -> Response:
    response.headers.update(HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response


def _may(role: str) -> bool:
    return "caller" in g and bool(g.caller.has_role(role))


def _url_with(**changes: str) -> str:
    """This page, with some of its query changed."""
    return f"{request.path}?{urlencode(request.args.to_dict() | changes)}"
