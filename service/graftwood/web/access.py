"""Authentication and authorisation: who is calling, and what their key or role allows.

A view that declares no role is for admins alone. A key that is limited to some models is refused by
every route that names no model, unless the route is listed here.
"""

import hmac
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeVar

from flask import Flask, g, request

from graftwood.backend import Backend
from graftwood.errors import BusyError
from graftwood.registry import keys, people
from graftwood.registry.aliases import PRODUCTION
from graftwood.registry.keys import Caller
from graftwood.registry.models import KeyScope, reach
from graftwood.registry.records import Dataset
from graftwood.serving.answerer import Answerer, PredictOptions, explaining_option
from graftwood.serving.catalog import UNKNOWN_KEY, Catalog
from graftwood.web.responses import ForbiddenError, UnauthorizedError

FREE_TRIES, WINDOW_SECONDS, HOLD_SECONDS = 10, 60, 0.5
# A held request takes a thread from the callers with good keys, so few are held at once.
MOST_HELD, MOST_ADDRESSES = 2, 10_000


class Throttle:
    """Slows down callers who guess keys, by counting wrong keys per address and minute.

    Each process has its own counts. A valid key is never checked here, so it is never locked out.
    """

    def __init__(self) -> None:
        self._lock, self._places = threading.Lock(), threading.Semaphore(MOST_HELD)
        self._tries, self._since = Counter[str](), time.monotonic()

    def is_due(self, address: str) -> bool:
        """Whether this address has used up its free tries."""
        with self._lock:
            if time.monotonic() - self._since > WINDOW_SECONDS:
                self._tries, self._since = Counter(), time.monotonic()
            return self._tries[self._known_as(address)] >= FREE_TRIES

    def count(self, address: str) -> None:
        with self._lock:
            self._tries[self._known_as(address)] += 1

    def hold(self) -> None:
        if self._places.acquire(blocking=False):
            time.sleep(HOLD_SECONDS)
            self._places.release()

    def _known_as(self, address: str) -> str:
        """The key to count an address under. Past `MOST_ADDRESSES`, new ones share one count."""
        return address if address in self._tries or len(self._tries) < MOST_ADDRESSES else ""


SESSION_COOKIE = "graftwood_session"
Access = Literal["open", "predict", "edit", "admin"]
View = TypeVar("View", bound=Callable[..., Any])
_MOST_NAMED = 5
_WRONG_KEYS = Throttle()
# These show nothing of any model, or only what `reach` in `registry/models.py` lets through.
_OPEN_TO_LIMITED_KEYS = {
    "Datasets.list_datasets",
    "Datasets.upload",
    "History.list_events",
    "Jobs.list_jobs",
    "Models.list_models",
    "Open Inference.describe_server",
    "Webhooks.list_alerts",
    "dashboard.admin.list_events",
    "dashboard.datasets.list_datasets",
    "dashboard.jobs.list_jobs",
    "dashboard.models.list_models",
    "dashboard.signing_in.sign_out",
    "dashboard.signing_in.show_done",
    "dashboard.version.try_alone",
    "dashboard.version.try_production",
}
# Views with these arguments check for themselves: a dataset or job out of reach is not found.
_OWNED = {"dataset_id", "job_id"}


def requires(role: Access) -> Callable[[View], View]:
    """Declare the least role that may call a view."""

    def declare(view: View) -> View:
        view.__dict__["role"] = role
        return view

    return declare


def guard_routes(app: Flask, catalog: Catalog, backend: Backend) -> None:
    @app.before_request
    def guard() -> None:
        rule = request.url_rule
        if rule is None:  # No view will run: Flask is about to answer 404 or 405.
            return
        role = getattr(app.view_functions[rule.endpoint], "role", "admin")
        if role != "open":
            g.caller = identify(catalog, backend)
            _check_role(g.caller, role)
            if g.caller.models is not None:
                _keep_within_reach(g.caller)

    @app.teardown_request
    def lift_limit(_: BaseException | None) -> None:
        reach.set(None)  # the thread will serve other keys


def _keep_within_reach(who: Caller) -> None:
    assert who.models is not None
    path = request.view_args or {}
    if "/models/<name>" in str(request.url_rule):
        check_may_use(who, path["name"])
    elif not (path.keys() & _OWNED or request.endpoint in _OPEN_TO_LIMITED_KEYS):
        detail = f"This route is about every model, but {_limit_of(who.models)}."
        raise ForbiddenError("forbidden", detail)
    for model in filter(None, map(str.strip, request.args.getlist("model"))):
        check_may_use(who, model)
    reach.set(KeyScope(who.id, who.models))


def check_may_use(who: Caller, model: str) -> None:
    """Refuse a model that the key is not for, in the same words whether or not it exists."""
    if who.models is not None and model not in who.models:
        detail = f"The model {model[:80]!r} is refused, since {_limit_of(who.models)}."
        raise ForbiddenError("forbidden", detail)


def _limit_of(models: frozenset[str]) -> str:
    more = f" and {len(models) - _MOST_NAMED:,} more" if len(models) > _MOST_NAMED else ""
    return f"the key is limited to {', '.join(map(repr, sorted(models)[:_MOST_NAMED]))}{more}"


def identify(catalog: Catalog, backend: Backend) -> Caller:
    """Who sent this request, by its key or else by its session."""
    token = request.cookies.get(SESSION_COOKIE)
    if token and "Authorization" not in request.headers:
        return _signed_in(catalog, backend, token)
    return authenticate(catalog, request.environ)


def csrf_token() -> str:
    """The CSRF token that a page must send with any change. Only its own session knows it."""
    token = request.cookies.get(SESSION_COOKIE)
    return keys.seal(token, "csrf") if token else ""


def check_csrf(given: str, wanted: str) -> None:
    if not (wanted and hmac.compare_digest(given.encode(), wanted.encode())):
        detail = "The form's CSRF token is absent or out of date. Load the page again."
        raise ForbiddenError("invalid_csrf_token", detail)


def _signed_in(catalog: Catalog, backend: Backend, token: str) -> Caller:
    with backend.database.transaction() as session:
        by_key = keys.signed_in_caller(session, "session", token, catalog.callers())
        who = by_key[1] if by_key else people.signed_in_person(session, backend.settings, token)
    if who is None:
        raise UnauthorizedError("session_ended", "Your session has ended. Sign in again.")
    if request.method not in ("GET", "HEAD", "OPTIONS"):
        check_csrf(request.headers.get("X-CSRF-Token", ""), csrf_token())
    if by_key:
        catalog.note_use(who)
    return who


def caller() -> Caller:
    found: Caller = g.caller
    return found


def may_move(alias: str | None) -> bool:
    """Whether a caller who may edit may also move this alias, or give it a canary."""
    return alias != PRODUCTION or caller().may_promote or caller().has_role("admin")


def check_may_move(alias: str | None) -> None:
    if not may_move(alias):
        raise ForbiddenError(
            "forbidden",
            f"Moving the alias {PRODUCTION!r} needs the role 'admin', or a key made with "
            f"`may_promote`, but {_role_of(caller())} alone.",
        )


def may_rename(dataset: Dataset) -> bool:
    return caller().models is None or dataset.created_by == caller().id


def check_may_explain(who: Caller | None, options: PredictOptions) -> None:
    """Refuse a request for explanations or reasons from a key that may not have them."""
    if who and not who.may_explain and (name := explaining_option(options)):
        detail = f"`{name}` is refused, since the key was made with `may_explain: false`."
        raise ForbiddenError("forbidden", detail)


def visible_signature(answerer: Answerer) -> dict[str, Any]:
    """A version's signature, with only those values of its categories that the caller may see."""
    signature = answerer.signature()
    features, tested = signature["features"], set(signature["tested"])
    if not caller().may_explain:
        features = [{"name": each["name"], "type": each["type"]} for each in features]
    elif not caller().has_role("edit"):  # an editor may read the datasets anyway
        features = [
            each | {"values": []} if "values" in each and each["name"] not in tested else each
            for each in features
        ]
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
    if not (ended := catalog.why_ended(secret)):  # a caller with an old key is not guessing
        if _WRONG_KEYS.is_due(address := environ.get("REMOTE_ADDR", "")):
            _WRONG_KEYS.hold()
            if found := catalog.caller(secret, look_again=False):  # made a moment ago
                return found
            detail = "The key is not known, and this address has sent too many such keys."
            raise BusyError("too_many_wrong_keys", detail)
        if found := catalog.caller(secret):
            return found
        _WRONG_KEYS.count(address)
    raise UnauthorizedError("invalid_key", ended or UNKNOWN_KEY)


def _check_role(who: Caller, role: str) -> None:
    if not who.has_role(role):
        detail = f"This route needs the role {role!r}, but {_role_of(who)}."
        raise ForbiddenError("forbidden", detail)


def _role_of(who: Caller) -> str:
    holder = "you have" if who.id.startswith(people.PREFIX) else "the key has"
    return f"{holder} the role {who.role!r}"
