import re

import httpx
import pytest

from tests.support.client import Client

ROLES = ["predict", "edit", "admin"]


@pytest.fixture(scope="module")
def operations(service, admin):
    """(method, path, role) for each documented route, on things that do not exist."""
    paths = admin.get(f"{service.url}/openapi.json").json()["paths"]
    return [
        (method.upper(), service.url + re.sub(r"\{\w+\}", "7", path), operation["x-role"])
        for path, item in paths.items()
        for method, operation in item.items()
        if method != "parameters"
    ]


def test_only_the_probes_answer_without_a_key(service, operations, refused):
    with httpx.Client(trust_env=False, verify=False) as stranger:
        for method, url, _ in operations:
            response = stranger.request(method, url)
            if url.endswith(("/healthz", "/readyz")):
                assert response.status_code == 200
            else:
                assert refused(response, 401, "Authorization") == "missing_key"
                assert response.headers["WWW-Authenticate"] == "Bearer"


@pytest.mark.parametrize("role", ROLES)
def test_each_route_takes_its_role_and_those_above(callers, operations, role):
    for method, url, least in operations:
        allowed = least == "open" or ROLES.index(role) >= ROLES.index(least)
        status = callers[role].request(method, url).status_code
        assert (status != 403) == allowed, (method, url)
        assert status < 500


def test_the_roles_are_those_of_the_manual(operations):
    def routes(role):
        return {(m, url.split("/api/v1")[1]) for m, url, least in operations if least == role}

    assert routes("predict") == {("POST", "/models/7/predict"), ("GET", "/models/7/features")}
    assert routes("admin") == {
        ("POST", "/keys"),
        ("GET", "/keys"),
        ("DELETE", "/keys/7"),
        ("DELETE", "/datasets/7"),
        ("DELETE", "/models/7"),
        ("DELETE", "/models/7/versions/7"),
        ("DELETE", "/models/7/aliases/7"),
    }


def test_only_an_admin_moves_production(callers, model, parcels, refused):
    editor, promote = callers["edit"], {"promote": "production"}
    for response in (
        editor.put(f"{model}/aliases/production", json={"version": 1}),
        editor.post(f"{model}/aliases/production/rollback"),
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
