"""Who is calling, and whether they may. A view that declares no role is for admins alone."""

import hmac
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeVar

from flask import Flask, g, request

from graftwood.errors import BusyError
from graftwood.registry import sign_ins
from graftwood.registry.aliases import PRODUCTION
from graftwood.registry.keys import Caller
from graftwood.registry.sql.database import Database
from graftwood.serving.answers import Answerer
from graftwood.serving.catalog import Catalog
from graftwood.web.problems import ForbiddenError, UnauthorizedError
from graftwood.web.throttle import Throttle

SESSION_COOKIE = "graftwood_session"
Access = Literal["open", "predict", "edit", "admin"]
View = TypeVar("View", bound=Callable[..., Any])
_EXPLAINING = ("explain", "explain_limit", "reasons")
_WRONG_KEYS = Throttle()


def requires(role: Access) -> Callable[[View], View]:
    """Declare the least role that may call a view."""

    def declare(view: View) -> View:
        view.__dict__["role"] = role
        return view

    return declare


def guard_routes(app: Flask, catalog: Catalog, database: Database) -> None:
    @app.before_request
    def guard() -> None:
        rule = request.url_rule
        if rule is None:  # No view will run: Flask is about to answer 404 or 405.
            return
        role = getattr(app.view_functions[rule.endpoint], "role", "admin")
        if role != "open":
            g.caller = identify(catalog, database)
            _check_role(g.caller, role, "This route")


def identify(catalog: Catalog, database: Database) -> Caller:
    """Who sent this request, by its key or else by its session."""
    token = request.cookies.get(SESSION_COOKIE)
    if token and "Authorization" not in request.headers:
        return _signed_in(catalog, database, token)
    return authenticate(catalog, request.environ)


def csrf_token() -> str:
    """What a page must send back with a change. It is known only to its own session."""
    token = request.cookies.get(SESSION_COOKIE)
    return sign_ins.seal(token, "csrf") if token else ""


def check_csrf(given: str, wanted: str) -> None:
    if not (wanted and hmac.compare_digest(given.encode(), wanted.encode())):
        detail = "The form's CSRF token is absent or out of date. Load the page again."
        raise ForbiddenError("invalid_csrf_token", detail)


def _signed_in(catalog: Catalog, database: Database, token: str) -> Caller:
    with database.transaction() as session:
        found = sign_ins.holder(session, "session", token, catalog.callers())
    if found is None:
        raise UnauthorizedError("session_ended", "Your session has ended. Sign in again.")
    if request.method not in ("GET", "HEAD", "OPTIONS"):
        check_csrf(request.headers.get("X-CSRF-Token", ""), csrf_token())
    return found[1]


def caller() -> Caller:
    found: Caller = g.caller
    return found


def check_may_move(alias: str | None) -> None:
    if alias == PRODUCTION:
        _check_role(caller(), "admin", f"Moving the alias {PRODUCTION!r}")


def check_may_explain(who: Caller | None, options: Mapping[str, Any]) -> None:
    """Refuse a request for explanations or reasons from a key that may not have them."""
    if who is None or who.may_explain:
        return
    for name in _EXPLAINING:
        if options.get(name):
            detail = f"`{name}` is refused, since the key was made with `may_explain: false`."
            raise ForbiddenError("forbidden", detail)


def visible_signature(answerer: Answerer) -> dict[str, Any]:
    """A version's signature, without its categories' values if the caller may not see them."""
    signature = answerer.signature()
    if caller().may_explain:
        return signature
    features = [{"name": each["name"], "type": each["type"]} for each in signature["features"]]
    return signature | {"features": features}


def authenticate(catalog: Catalog, environ: Mapping[str, Any]) -> Caller:
    scheme, _, secret = environ.get("HTTP_AUTHORIZATION", "").partition(" ")
    if scheme.lower() != "bearer" or not (secret := secret.strip()):
        raise UnauthorizedError(
            "missing_key", "Send a key in the header `Authorization: Bearer KEY`."
        )
    return check_key(catalog, secret, environ)


def check_key(catalog: Catalog, secret: str, environ: Mapping[str, Any]) -> Caller:
    if found := catalog.caller(secret, look_again=False):
        return found
    if not catalog.is_revoked(secret):  # a caller with an old key is not guessing
        if _WRONG_KEYS.is_due(address := environ.get("REMOTE_ADDR", "")):
            _WRONG_KEYS.hold()
            if found := catalog.caller(secret, look_again=False):  # made a moment ago
                return found
            detail = "The key is not known, and this address has sent too many such keys."
            raise BusyError("too_many_wrong_keys", detail)
        if found := catalog.caller(secret):
            return found
        _WRONG_KEYS.count(address)
    raise UnauthorizedError("invalid_key", "The key is not known, or has been revoked.")


def _check_role(who: Caller, role: str, action: str) -> None:
    if not who.has_role(role):
        detail = f"{action} needs the role {role!r}, but the key has the role {who.role!r}."
        raise ForbiddenError("forbidden", detail)
