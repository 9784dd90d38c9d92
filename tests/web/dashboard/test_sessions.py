"""Signing in to the dashboard."""

import re

import httpx
import pytest

from tests.support.deployment import Deployment


@pytest.fixture
def visitor(service):
    with httpx.Client(base_url=service.url, trust_env=False, verify=False) as client:
        yield client


def token_in(page):
    return re.search(r'name="csrf_token" value="(.*?)"', page.text)[1]


def sign_in(visitor, key, **query):
    form = {"key": key, "csrf_token": token_in(visitor.get("/sign-in"))}
    return visitor.post("/sign-in", data=form, params=query)


def test_a_stranger_is_sent_to_sign_in_and_then_back(service, visitor, model):
    assert visitor.get(model).headers["Location"] == f"/sign-in?next={model}"
    assert sign_in(visitor, "wrong").status_code == 401
    assert visitor.post("/sign-in", data={"key": service.key}).status_code == 403
    response = sign_in(visitor, service.key, next=model)
    assert response.headers["Location"] == model
    assert re.search("HttpOnly.*SameSite=Lax", response.headers["Set-Cookie"])
    assert "default-src 'none'" in visitor.get(model).headers["Content-Security-Policy"]
    for elsewhere in ("//example.org", "https://example.org", "/\\example.org"):
        assert sign_in(visitor, service.key, next=elsewhere).headers["Location"] == "/"


def test_a_change_needs_the_csrf_token_and_signing_out_ends_the_session(service, visitor, refused):
    sign_in(visitor, service.key)
    body, cookies = {"name": "by a page", "role": "predict"}, dict(visitor.cookies)
    assert refused(visitor.post("/api/v1/keys", json=body), 403) == "invalid_csrf_token"
    visitor.headers["X-CSRF-Token"] = token_in(visitor.get("/keys"))
    assert visitor.post("/api/v1/keys", json=body).status_code == 201
    assert visitor.post("/sign-out").status_code == 204
    visitor.cookies.update(cookies)
    assert refused(visitor.get("/api/v1/keys"), 401) == "session_ended"


def test_a_session_has_its_keys_role_and_ends_with_it(admin, visitor, model):
    made = admin.call("POST", "/keys", {"name": "analyst", "role": "edit"})
    sign_in(visitor, made["key"])
    assert visitor.get("/keys").status_code == 403
    assert "Delete model" not in visitor.get(model).text
    assert "analyst</b>" not in visitor.get("/history").text
    admin.delete(f"/keys/{made['id']}")
    assert visitor.get(model).status_code == 303


def test_the_printed_link_works_once(tmp_path, database_url):
    # A server of its own, since a shared one may be older than its link lasts.
    with Deployment(tmp_path, database_url=database_url) as deployment:
        (serve := deployment.serve()).wait_to_say("Ctrl-C")
        link = re.search(r"\S+/sign-in\S+", serve.output)[0]
        with httpx.Client(base_url=deployment.url, trust_env=False) as visitor:
            assert visitor.get(link).status_code == 303
            assert visitor.get("/keys").status_code == 200
            assert visitor.get(link).status_code == 401


def test_pages_take_the_bearer_header_and_refuse_as_pages(service, callers, model):
    assert callers["edit"].get(f"{service.url}{model}/versions/1").status_code == 200
    assert "weather" in callers["predict"].get(f"{service.url}/try?model=parcels").text
    for path in ("/models/none", f"{model}/versions/99", f"{model}/diff?from=x", "/jobs?state=x"):
        response = callers["edit"].get(service.url + path)
        assert response.status_code in (404, 422)
        assert response.headers["Content-Type"].startswith("text/html")
