"""Who is calling, and whether they may. A view that declares no role is for admins alone."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeVar

from flask import Flask, g, request

from graftwood.registry.aliases import PRODUCTION
from graftwood.registry.keys import Caller
from graftwood.serving.catalog import Catalog
from graftwood.web.problems import ForbiddenError, UnauthorizedError

Access = Literal["open", "predict", "edit", "admin"]
View = TypeVar("View", bound=Callable[..., Any])


def requires(role: Access) -> Callable[[View], View]:
    """Declare the least role that may call a view."""

    def declare(view: View) -> View:
        view.__dict__["role"] = role
        return view

    return declare


def guard_routes(app: Flask, catalog: Catalog) -> None:
    @app.before_request
    def guard() -> None:
        rule = request.url_rule
        if rule is None:  # No view will run: Flask is about to answer 404 or 405.
            return
        role = getattr(app.view_functions[rule.endpoint], "role", "admin")
        if role != "open":
            g.caller = found = authenticate(catalog, request.environ)
            _check_role(found, role, "This route")


def caller() -> Caller:
    found: Caller = g.caller
    return found


def check_may_move(alias: str | None) -> None:
    if alias == PRODUCTION:
        _check_role(caller(), "admin", f"Moving the alias {PRODUCTION!r}")


def authenticate(catalog: Catalog, environ: Mapping[str, Any]) -> Caller:
    scheme, _, secret = environ.get("HTTP_AUTHORIZATION", "").partition(" ")
    if scheme.lower() != "bearer" or not (secret := secret.strip()):
        raise UnauthorizedError(
            "missing_key", "Send a key in the header `Authorization: Bearer KEY`."
        )
    if found := catalog.caller(secret):
        return found
    raise UnauthorizedError("invalid_key", "The key is not known, or has been revoked.")


def _check_role(who: Caller, role: str, action: str) -> None:
    if not who.has_role(role):
        detail = f"{action} needs the role {role!r}, but the key has the role {who.role!r}."
        raise ForbiddenError("forbidden", detail)
