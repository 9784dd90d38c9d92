"""Every route that the application has, against every kind of caller."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest

from graftwood.settings import Settings
from graftwood.web import access
from graftwood.web.app import create_app
from tests.support.client import Client

ROLES = ["open", "predict", "edit", "admin"]
# A route that is not here takes the role edit. To open one wider, say so here too.
LEAST = {
    "open": r"GET /(healthz|readyz|ping|openapi.json|docs.*|static/7|v2/health/(live|ready))|"
    r"(GET|POST) /sign-in|GET /sign-in/(company|callback)",
    "predict": r"\w+ /v2.*|POST /sign-out|GET /(models|sign-in/done)?|"
    r"\w+ (/models/7/versions/7)?/try|"
    r"\w+ /api/v1/models/7/(predict|invocations|features|ping|health)",
    "admin": r"DELETE .*|\w+ (/api/v1)?/keys|GET /datasets/7/deletion|"
    r"PUT /api/v1/models/7/log|\w+ (/api/v1)?/webhooks.*",
}
# What a limited key may call beside its own models' routes. test_limited_keys.py reads the answers.
NOT_ABOUT_A_MODEL = (
    r"\w+ (/api/v1)?/(datasets|jobs)(/7.*)?|GET (/api/v1)?/(models|history|alerts)|"
    r"GET /(v2|sign-in/done)?|\w+ /try|POST /sign-out"
)


@pytest.fixture(scope="module")
def routes(tmp_path_factory):
    """(method, path, least role) for each route, documented or not, on things that do not exist."""
    app, found = create_app(Settings(tmp_path_factory.mktemp("routes"))), []
    with closing(app.extensions["graftwood"]):
        for rule in app.url_map.iter_rules():
            for method in rule.methods - {"HEAD", "OPTIONS"}:
                path = re.sub("<[^>]+>", "7", rule.rule)
                roles = (r for r, text in LEAST.items() if re.fullmatch(text, f"{method} {path}"))
                found.append((method, path, next(roles, "edit")))
    assert len(found) > 80
    return found


@pytest.mark.parametrize("who", ["no key", "revoked", *ROLES[1:]])
def test_each_route_takes_its_role_and_those_above(service, admin, callers, routes, who):
    headers = {"Accept": "application/json"}
    if who in callers:
        headers["Authorization"] = callers[who].headers["Authorization"]
    elif who == "revoked":
        made = admin.call("POST", "/keys", {"name": "gone", "role": "admin"})
        admin.delete(f"/keys/{made['id']}")
        headers["Authorization"] = f"Bearer {made['key']}"
    with httpx.Client(base_url=service.url, headers=headers, trust_env=False) as client:
        for method, path, least in routes:
            response = client.request(method, path)
            if least == "open" or (who in ROLES and ROLES.index(who) >= ROLES.index(least)):
                is_refused = response.status_code in (401, 403) and path != "/sign-in"
                assert not is_refused, (method, path)
                assert response.status_code < 500
            else:
                assert response.status_code == (403 if who in ROLES else 401), (method, path)
                assert who in ROLES or response.headers["WWW-Authenticate"] == "Bearer"


@pytest.mark.parametrize("role", ["predict", "edit"])
@pytest.mark.parametrize("own", ["7", "another"])
def test_each_route_holds_a_limited_key_to_its_models(service, admin, routes, role, own):
    body = {"name": "limited", "role": role, "models": [own], "may_promote": role == "edit"}
    key = admin.call("POST", "/keys", body)["key"]
    headers = {"Accept": "application/json", "Authorization": f"Bearer {key}"}
    with httpx.Client(base_url=service.url, headers=headers, trust_env=False) as client:
        for method, path, least in routes:
            if least == "open":
                continue
            is_own = own == "7" and "/models/7" in path
            is_within = is_own or re.fullmatch(NOT_ABOUT_A_MODEL, f"{method} {path}")
            response = client.request(method, path)
            if is_within and ROLES.index(role) >= ROLES.index(least):
                assert response.status_code not in (401, 403), (method, path)
                assert response.status_code < 500, (method, path)
                asked = client.request(method, path, params={"model": "parcels"})
                assert asked.status_code == 403, (method, path)
            else:
                assert response.status_code == 403, (method, path)


def test_wrong_keys_are_slowed_and_good_ones_from_that_address_are_not(service, admin, model):
    transport = httpx.HTTPTransport(local_address="127.0.0.9")  # so that other tests are spared
    with httpx.Client(base_url=service.url, transport=transport) as client:

        def ask(key):
            return client.get(
                f"/api/v1{model}/features", headers={"Authorization": f"Bearer {key}"}
            )

        assert {ask(f"guess-{n}").status_code for n in range(access.FREE_TRIES)} == {401}
        slowed = next(r for n in range(20) if (r := ask(f"more-{n}")).status_code != 401)
        assert (slowed.status_code, slowed.json()["code"]) == (429, "too_many_wrong_keys")
        assert slowed.elapsed.total_seconds() >= access.HOLD_SECONDS
        with ThreadPoolExecutor(20) as pool:
            flood = pool.map(ask, range(100))
            new = admin.call("POST", "/keys", {"name": "new", "role": "predict"})["key"]
            assert {ask(key).status_code for key in [service.key, new] * 10} == {200}
        assert {response.status_code for response in flood} <= {401, 429}


def test_only_an_admin_moves_production(callers, model, parcels, refused):
    editor, promote = callers["edit"], {"promote": "production"}
    for response in (
        editor.put(f"{model}/aliases/production", json={"version": 1}),
        editor.post(f"{model}/aliases/production/rollback"),
        editor.post(f"{model}/versions", params=promote, json={}),
        editor.post(f"{model}/train", json={"dataset": parcels["id"], **promote}),
        editor.post(f"{model}/versions/1/prune", json={"pruning": {}, **promote}),
    ):
        refused(response, 403, "production", "admin")


def test_a_key_works_at_once_and_stops_at_once(service, admin, model, refused):
    made = admin.call("POST", "/keys", {"name": "brief", "role": "predict"})
    with Client(service.url, made["key"]) as client:
        assert client.get(f"{model}/features").status_code == 200
        assert admin.delete(f"/keys/{made['id']}").is_success
        assert refused(client.get(f"{model}/features"), 401) == "invalid_key"
    listed = admin.get("/keys")
    assert made["key"] not in listed.text
    assert next(key for key in listed.json()["items"] if key["id"] == made["id"])["revoked_at"]
