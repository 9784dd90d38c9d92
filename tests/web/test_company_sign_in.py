"""Company sign-in against a stand-in provider, which can send what no real one would."""

import base64
import hashlib
import json
import re
import secrets
import threading
import time
from contextlib import ExitStack, closing
from urllib.parse import parse_qsl, urlsplit

import pytest
from flask import Flask, request
from joserfc import jwt
from joserfc.jwk import ECKey, KeySet
from sqlalchemy import update
from werkzeug.serving import make_server

from graftwood.errors import InputError
from graftwood.registry.backup import restore_backup, write_backup
from graftwood.registry.files.storage import Storage
from graftwood.registry.records import Now, SignIn
from graftwood.registry.sql.database import Database
from graftwood.registry.sql.migration import migrate
from graftwood.settings import Settings
from graftwood.trees.document.format import to_document
from graftwood.web import oidc
from graftwood.web.app import create_app
from tests.trees.exports.subjects import bush

ROLES = {"analysts": "edit", "leads": "admin", "staff": "predict"}
ADA = {"sub": "1", "name": "Ada <b>", "email": "ada@example.com", "groups": ["staff", "leads"]}
JSON = {"Accept": "application/json"}


def unpadded(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


class Provider:
    def __init__(self):
        self.key = ECKey.generate_key(parameters={"kid": "one"})
        self.codes, self.userinfo, self.metadata = {}, {}, {}
        app = Flask(__name__)
        app.get("/.well-known/openid-configuration")(self.discovery)
        app.get("/keys", endpoint="keys")(lambda: KeySet([self.key]).as_dict(private=False))
        app.get("/me", endpoint="me")(lambda: self.userinfo)
        app.post("/token")(self.token)
        self.server = make_server("127.0.0.1", 0, app)
        self.url = f"http://127.0.0.1:{self.server.port}"

    def discovery(self):
        return {
            "issuer": self.url,
            "authorization_endpoint": f"{self.url}/authorize",
            "token_endpoint": f"{self.url}/token",
            "userinfo_endpoint": f"{self.url}/me",
            "jwks_uri": f"{self.url}/keys",
            "scopes_supported": ["openid", "groups"],
            "id_token_signing_alg_values_supported": ["ES256", "none"],
        } | self.metadata

    def approve(self, browser, claims=ADA, sign=None, start="/sign-in/company"):
        """Begin a sign-in in the browser, and return the address that it is sent back to."""
        asked = dict(parse_qsl(urlsplit(browser.get(start).location).query))
        assert asked["scope"] == "openid profile email groups"
        now, code = int(time.time()), secrets.token_hex()
        usual = {"iss": self.url, "aud": "trees", "iat": now, "exp": now + 600}
        claims = usual | {"nonce": asked["nonce"]} | claims
        self.codes[code] = asked, (sign or signer(self.key))(claims)
        return f"{asked['redirect_uri']}?code={code}&state={asked['state']}"

    def token(self):
        asked, id_token = self.codes.pop(request.form["code"], ({}, None))
        challenge = unpadded(hashlib.sha256(request.form["code_verifier"].encode()).digest())
        if asked.get("code_challenge") != challenge:
            return {"error": "invalid_grant"}, 400
        by_post = "token_endpoint_auth_methods_supported" in self.metadata
        secret = request.form["client_secret"] if by_post else request.authorization.password
        assert (secret, request.form["redirect_uri"]) == ("hunter2", asked["redirect_uri"])
        return {"access_token": "opaque", "token_type": "Bearer", "id_token": id_token}


def signer(key):
    return lambda claims: jwt.encode({"alg": "ES256", "kid": "one"}, claims, key)


def unsigned(claims):
    return ".".join(unpadded(json.dumps(x).encode()) for x in ({"alg": "none"}, claims)) + "."


@pytest.fixture
def provider():
    made = Provider()
    thread = threading.Thread(target=made.server.serve_forever, args=(0.01,))
    thread.start()
    yield made
    made.server.shutdown()
    thread.join()


@pytest.fixture
def start(tmp_path, provider):
    """Make an application, with changes to the settings. By default they share a database."""
    with ExitStack() as stack:

        def make(**changes):
            usual = {
                "home": tmp_path,
                "oidc_issuer": provider.url,
                "oidc_client_id": "trees",
                "oidc_client_secret": "hunter2",
                "oidc_roles": ROLES,
                "spool": tmp_path / secrets.token_hex(4),
            }
            settings = Settings(admin_key="secret", **usual | changes)
            with closing(Database(settings.database_url)) as database:
                migrate(database)
            app = create_app(settings)
            stack.callback(app.extensions["graftwood"].close)
            return app

        yield make


def is_in(browser):
    return browser.get("/api/v1/models", headers=JSON).status_code == 200


def csrf(browser):
    return {
        "X-CSRF-Token": re.search(r'csrf-token" content="(\w+)', browser.get("/sign-in").text)[1]
    }


def test_a_person_signs_in_works_and_is_named(database_url, start, provider):
    browser = start(database_url=database_url).test_client()
    assert 'href="/sign-in/company?next=/jobs"' in browser.get("/sign-in?next=/jobs").text
    back = provider.approve(browser, start="/sign-in/company?next=/jobs")
    other_tab = provider.approve(browser, start="/sign-in/company?next=//example.com")
    assert (browser.get(back).location, browser.get(other_tab).location) == ("/jobs", "/")

    path, tree = "/api/v1/models/loans/versions?promote=production", to_document(bush(3))
    assert browser.post(path, json=tree).json["code"] == "invalid_csrf_token"
    assert browser.post(path, json=tree, headers=csrf(browser)).status_code == 201
    for history in ("/api/v1/history", "/api/v1/models/loans/aliases/production/history"):
        events = browser.get(history).json["items"]
        assert {event["actor_name"] for event in events} == {"Ada <b> (ada@example.com)"}
    for page in ("/history", "/api/v1/models/loans/versions/1/export?format=report"):
        assert re.search(
            r"<(td[^>]*|bdi)>Ada &lt;b&gt; \(ada@example.com\)", browser.get(page).text
        )

    token = browser.get_cookie("graftwood_session").value
    assert browser.post("/sign-out", headers=csrf(browser)).status_code == 204
    browser.set_cookie("graftwood_session", token)
    assert not is_in(browser)


@pytest.mark.parametrize("way", [1, -1], ids=["to-postgresql", "to-sqlite"])
def test_a_restore_keeps_names_and_ends_sessions(way, postgres_server, start, provider, tmp_path):
    source, copy = [f"sqlite:///{tmp_path / 'one.db'}", postgres_server.new_database()][::way]
    browser = start(database_url=source).test_client()
    browser.get(provider.approve(browser))
    browser.post("/api/v1/models/loans/versions", json=to_document(bush(3)), headers=csrf(browser))
    original = browser.application.extensions["graftwood"].backend
    write_backup(original.database, original.storage, tmp_path / "backup.zip")

    (home := tmp_path / "copy").mkdir()
    with closing(Database(copy)) as database:
        restore_backup(database, Storage(Settings(home).storage_url), tmp_path / "backup.zip")
    restored = start(home=home, database_url=copy).test_client()
    restored.set_cookie("graftwood_session", browser.get_cookie("graftwood_session").value)
    assert not is_in(restored)
    events = restored.get("/api/v1/history", headers={"Authorization": "Bearer secret"}).json
    assert events["items"][-1]["actor_name"] == "Ada <b> (ada@example.com)"


def test_what_is_not_proven_lets_nobody_in(start, provider):
    app = start()
    browser = app.test_client()

    def refuses(address, status, words):
        response = browser.get(address)
        assert (response.status_code, words in response.text) == (status, True), response.text
        assert not is_in(browser)

    for claim in ("iss", "aud", "nonce"):
        refuses(provider.approve(browser, ADA | {claim: "other"}), 401, oidc.CAUSES[claim])
        refuses(provider.approve(browser, ADA | {claim: None}), 401, "was refused")
    refuses(provider.approve(browser, ADA | {"aud": "other", "azp": "trees"}), 401, "another app")
    refuses(provider.approve(browser, ADA | {"exp": int(time.time()) - 90}), 401, "expired")
    for sign in (signer(ECKey.generate_key()), unsigned, lambda _: "text"):
        refuses(provider.approve(browser, sign=sign), 401, "was refused")
    refuses(provider.approve(browser, ADA | {"groups": ["Leads", "lead"]}), 403, "has no role")
    provider.userinfo = ADA | {"sub": "another"}
    refuses(provider.approve(browser, {"sub": "1"}), 401, "was refused")
    declined = provider.approve(browser).replace("code=", "error=access_denied&x=")
    refuses(declined, 401, "access_denied")

    # Another browser's answer, its code under this browser's state, and an answer that was used.
    owner = app.test_client()
    theirs = provider.approve(owner)
    refuses(theirs, 401, "has expired or has been used")
    refuses(theirs.split("&")[0] + "&" + provider.approve(browser).split("&")[1], 401, "the code")
    used = provider.approve(owner)
    assert [owner.get(used).status_code for _ in range(2)] == [303, 401]

    provider.metadata = {"issuer": f"{provider.url}/other"}
    refuses("/sign-in/company", 401, "GRAFTWOOD_OIDC_ISSUER")
    provider.metadata = {"jwks_uri": f"{provider.url}/me"}
    refuses(provider.approve(browser), 503, "sign in with a key")
    provider.metadata = {"scopes_supported": 7}
    refuses("/sign-in/company", 503, "sign in with a key")
    provider.metadata = {"token_endpoint": f"{provider.url}/absent"}
    refuses(provider.approve(browser), 503, "sign in with a key")


def test_claims_may_come_from_userinfo_and_the_secret_may_go_in_the_body(start, provider):
    provider.userinfo = ADA | {"groups": "analysts"}
    provider.metadata = {"token_endpoint_auth_methods_supported": ["client_secret_post"]}
    browser = start().test_client()
    browser.get(provider.approve(browser, {"sub": "1"}))
    assert is_in(browser)
    assert "you have the role 'edit'" in browser.get("/api/v1/keys").json["detail"]
    behind_tls = browser.get("/sign-in/company", headers={"X-Forwarded-Proto": "https"})
    assert "redirect_uri=https%3A" in behind_tls.location
    assert "Secure" in behind_tls.headers["Set-Cookie"]


def test_a_session_ends_with_its_time_its_role_or_the_settings_that_gave_it(start, provider):
    app = start()

    def sign_in(**changes):
        browser = app.test_client()
        browser.get(provider.approve(browser, ADA | changes))
        return browser

    for groups in (["analysts"], []):
        earlier, bystander = sign_in(), sign_in(sub="2")
        assert is_in(earlier)
        assert is_in(sign_in(groups=groups)) == bool(groups)
        assert (is_in(earlier), is_in(bystander)) == (False, True)
        assert (is_in(sign_in()), is_in(earlier)) == (True, False)  # though the role is back

    token = bystander.get_cookie("graftwood_session").value
    for changes in ({}, {"oidc_roles": {"leads": "edit"}}, {"oidc_issuer": None}):
        restarted = start(**changes).test_client()
        restarted.set_cookie("graftwood_session", token)
        assert is_in(restarted) == (not changes)
    assert "company" not in restarted.get("/sign-in").text
    assert restarted.get("/sign-in/company").status_code == 404

    with app.extensions["graftwood"].backend.database.transaction() as session:
        session.execute(update(SignIn).values(expires_at=Now() - 1))
    assert not is_in(bystander)


@pytest.mark.parametrize(
    ("claim", "claims", "role"),
    [
        ("realm_access.roles", {"realm_access": {"roles": ["staff", "analysts"]}}, "edit"),
        ("https://example.com/roles", {"https://example.com/roles": ["leads"]}, "admin"),
        ("groups", {"groups": "not leads"}, None),
        ("groups", {"groups": {"leads": False}}, None),
        ("groups.name", {"groups": ["leads"]}, None),
        ("email", {"email": "leads", "email_verified": True}, "admin"),
        ("email", {"email": "leads"}, None),
    ],
)
def test_the_claim_decides_the_role(claim, claims, role):
    assert oidc.role_of(Settings(oidc_claim=claim, oidc_roles=ROLES), claims) == role


@pytest.mark.parametrize(
    ("claims", "name"),
    [
        ({}, "7"),
        ({"name": "Ada\0\u202e", "preferred_username": "ada"}, "Ada   (ada)"),
        ({"name": "ada@example.com", "email": "ada@example.com"}, "ada@example.com"),
        ({"name": "Ada", "email": "boss@example.com", "email_verified": False}, "Ada (7)"),
    ],
)
def test_what_a_person_is_called(claims, name):
    assert oidc.name_of({"sub": "7"} | claims) == name


def test_an_issuer_needs_an_id_and_roles_that_exist():
    given = {"GRAFTWOOD_OIDC_ISSUER": "https://login.example.com"}
    for name, text in (("CLIENT_ID", "trees"), ("ROLES", '{"CN=Risk,OU=Groups": "edit"}')):
        with pytest.raises(InputError, match=f"GRAFTWOOD_OIDC_{name} must be set"):
            Settings.from_environment(given)
        given[f"GRAFTWOOD_OIDC_{name}"] = text
    assert Settings.from_environment(given).oidc_roles == {"CN=Risk,OU=Groups": "edit"}
    with pytest.raises(InputError, match="GRAFTWOOD_OIDC_ROLES"):
        Settings.from_environment(given | {"GRAFTWOOD_OIDC_ROLES": '{"risk": "editor"}'})
