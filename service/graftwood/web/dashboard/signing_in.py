"""Signing in with a key or a one-time link, and signing out."""

import re
import secrets

from flask import Blueprint, make_response, redirect, render_template, request, url_for
from werkzeug import Response

from graftwood.errors import GraftwoodError
from graftwood.registry import keys
from graftwood.registry.keys import digest
from graftwood.web.access import SESSION_COOKIE, check_csrf, check_key, requires
from graftwood.web.context import service, transaction
from graftwood.web.responses import describe

pages = Blueprint("signing_in", __name__)
# There is no session yet, so the form's CSRF token is checked against a cookie of its own.
FORM_COOKIE = "graftwood_sign_in"
FORM_BYTES = 16_384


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


@pages.post("/sign-out")
@requires("predict")
def sign_out() -> Response:
    with transaction() as session:
        keys.end_sign_in(session, request.cookies.get(SESSION_COOKIE, ""))
    response = Response(status=204)
    response.delete_cookie(SESSION_COOKIE)
    return response


def _form(error: str = "", status: int = 200, typed: str = "") -> Response:
    token = request.cookies.get(FORM_COOKIE) or secrets.token_urlsafe(32)
    action = url_for(".send_key", next=request.args.get("next"))
    page = render_template("sign_in.html", error=error, token=token, typed=typed, action=action)
    return _with_cookie(make_response(page, status), FORM_COOKIE, token)


def _begin(key_id: str, key_digest: str) -> Response:
    with transaction() as session:
        token = keys.begin_sign_in(session, "session", key_id, key_digest)
    wanted = request.args.get("next", "")
    is_ours = re.fullmatch(r"/(?!/)[\w\-./?=&%+#:,~*]*", wanted, re.ASCII)
    return _with_cookie(redirect(wanted if is_ours else "/", 303), SESSION_COOKIE, token)


def _with_cookie(response: Response, name: str, value: str) -> Response:
    secure = request.is_secure or request.headers.get("X-Forwarded-Proto") == "https"
    response.set_cookie(name, value, httponly=True, samesite="Lax", secure=secure)
    return response
