"""Signing in with a key, a one-time link or the company's provider, and signing out."""

import logging
import re
import secrets

from flask import Blueprint, make_response, redirect, render_template, request, url_for
from werkzeug import Response

from graftwood.errors import GraftwoodError, NotFoundError
from graftwood.registry import keys, people
from graftwood.registry.keys import Caller, digest
from graftwood.settings import Settings
from graftwood.web.access import SESSION_COOKIE, check_csrf, check_key, requires
from graftwood.web.context import service, transaction
from graftwood.web.responses import ForbiddenError, UnauthorizedError, describe

pages = Blueprint("signing_in", __name__)
# There is no session yet, so the form's CSRF token is checked against a cookie of its own.
FORM_COOKIE = "graftwood_sign_in"
FORM_BYTES = 16_384
# While a browser is at the provider, a cookie holds that attempt's secret and where to go next. Its
# name ends in the attempt's `state`, so only this browser can finish it, and tabs do not collide.
ATTEMPT_COOKIE, ATTEMPT_SECONDS = "graftwood_attempt_", 15 * 60
MAX_PATH = 2000  # so that it fits in that cookie

log = logging.getLogger(__name__)


@pages.get("/sign-in")
@requires("open")
def sign_in() -> Response:
    if "token" not in request.args:
        return _form()
    callers = service().catalog.callers()
    with transaction() as session:
        found = keys.signed_in_caller(session, "link", request.args["token"], callers)
    if found is None:
        return _form("That link has expired or has been used. Sign in with a key.", 401)
    return _begin(found[1].id, found[0])


@pages.post("/sign-in")
@requires("open")
def send_key() -> Response:
    request.max_content_length = FORM_BYTES
    secret = request.form.get("key", "").strip()
    try:
        check_csrf(request.form.get("csrf_token", ""), request.cookies.get(FORM_COOKIE, ""))
        caller = check_key(service().catalog, secret, request.environ)
    except GraftwoodError as error:
        is_stale = error.code == "invalid_csrf_token"
        detail = "This page was out of date. Press Sign in again." if is_stale else error.detail
        return _form(detail, describe(error)[0], secret)
    return _begin(caller.id, digest(secret))


@pages.get("/sign-in/company")
@requires("open")
def go_to_provider() -> Response:
    settings = _company_settings()
    from graftwood.web import oidc  # slow to load, and most servers have no provider

    state, secret = secrets.token_hex(16), secrets.token_hex(32)
    try:
        url = oidc.authorization_url(
            settings, _callback(), state, secret, anew="anew" in request.args
        )
    except GraftwoodError as error:
        return _form(error.detail, describe(error)[0])
    attempt = f"{secret}:{_own_path(request.args.get('next', ''))}"
    return _with_cookie(
        redirect(url, 303), ATTEMPT_COOKIE + state, attempt, url_for(".come_back"), ATTEMPT_SECONDS
    )


@pages.get("/sign-in/callback")
@requires("open")
def come_back() -> Response:
    settings = _company_settings()
    cookie = ATTEMPT_COOKIE + request.args.get("state", "")
    secret, _, wanted = request.cookies.get(cookie, "").partition(":")
    if not secret:
        return _form("That sign-in has expired or has been used. Sign in again.", 401)
    try:
        response = _enter(_admit(settings, secret), wanted)
    except GraftwoodError as error:
        response = _form(error.detail, describe(error)[0], wanted=wanted)
    response.delete_cookie(cookie, url_for(".come_back"))
    return response


@pages.get("/sign-in/done")
@requires("predict")
def show_done() -> str:
    """Where a sign-in ends that an open page asked for, in another tab."""
    return render_template("signed_in.html")


@pages.post("/sign-out")
@requires("predict")
def sign_out() -> Response:
    with transaction() as session:
        keys.end_sign_in(session, request.cookies.get(SESSION_COOKIE, ""))
    response = Response(status=204)
    response.delete_cookie(SESSION_COOKIE)
    return response


def _company_settings() -> Settings:
    settings = service().backend.settings
    if not settings.oidc_issuer:
        raise NotFoundError("not_found", "This server has no company sign-in.")
    return settings


def _callback() -> str:
    return url_for(".come_back", _external=True, _scheme="https" if _is_secure() else "http")


def _admit(settings: Settings, secret: str) -> str:
    """Begin a session for the person whom the provider has sent back, and return its token."""
    from graftwood.web import oidc

    if not (code := request.args.get("code")):
        cause = request.args.get("error_description") or request.args.get("error", "no code")
        detail = f"The provider did not sign you in ({cause[:300]})."
        raise UnauthorizedError("sign_in_refused", detail)
    claims = oidc.redeem(settings, _callback(), code, secret)
    person, name = people.person_id(claims["iss"], claims["sub"]), oidc.name_of(claims)
    with transaction() as session:
        if role := oidc.role_of(settings, claims):
            return people.begin_session(session, settings, Caller(person, name, role))
        people.end_sessions(session, person)
    log.warning("%s has no role. The provider sent the claims %s.", name, sorted(claims))
    detail = f"{name} has no role in Graftwood, by the claim “{settings.oidc_claim}”. Ask an admin."
    raise ForbiddenError("no_role", detail)


def _form(error: str = "", status: int = 200, typed: str = "", wanted: str = "") -> Response:
    token = request.cookies.get(FORM_COOKIE) or secrets.token_urlsafe(32)
    then = wanted or request.args.get("next")
    page = render_template(
        "sign_in.html",
        error=error,
        token=token,
        typed=typed,
        action=url_for(".send_key", next=then),
        company=service().backend.settings.oidc_issuer and url_for(".go_to_provider", next=then),
        # Else the provider would send back the account that has just been refused.
        another=status == 403 and wanted and url_for(".go_to_provider", next=then, anew=1),
    )
    return _with_cookie(make_response(page, status), FORM_COOKIE, token)


def _begin(key_id: str, key_digest: str) -> Response:
    with transaction() as session:
        token = keys.begin_sign_in(session, "session", key_id, key_digest)
    return _enter(token, request.args.get("next", ""))


def _enter(token: str, wanted: str) -> Response:
    return _with_cookie(redirect(_own_path(wanted), 303), SESSION_COOKIE, token)


def _own_path(wanted: str) -> str:
    # A browser reads a backslash as a slash and drops control characters, and `//` begins a host.
    is_ours = re.fullmatch(r"/(?!/)[^\\\x00-\x1f\x7f]*", wanted)
    return wanted if is_ours and len(wanted) <= MAX_PATH else "/"


def _is_secure() -> bool:
    return request.is_secure or request.headers.get("X-Forwarded-Proto") == "https"


def _with_cookie(
    response: Response, name: str, value: str, path: str = "/", seconds: int | None = None
) -> Response:
    response.set_cookie(
        name, value, seconds, path=path, httponly=True, samesite="Lax", secure=_is_secure()
    )
    return response
