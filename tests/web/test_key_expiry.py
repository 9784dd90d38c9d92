"""Keys that expire, and the record of when each was last used."""

import re
import threading
from contextlib import closing
from datetime import UTC, datetime

import pytest
from sqlalchemy import event

from graftwood.registry import keys, records
from graftwood.settings import Settings
from graftwood.web.access import FREE_TRIES
from graftwood.web.app import create_app
from tests.serving.test_catalog import ask, migrated, publish

EXPIRY = datetime(2999, 1, 1, tzinfo=UTC)


@pytest.fixture
def app(tmp_path, database_url):
    with migrated(database_url) as database:
        publish(database, "one")
    app = create_app(Settings(tmp_path, database_url))
    with closing(app.extensions["graftwood"]):
        yield app


@pytest.fixture
def parts(app):
    return app.extensions["graftwood"]


def make_key(parts, **options):
    with parts.backend.database.transaction() as session:
        return keys.create_key(session, "contractor", "admin", **options)


def sign_in(browser, secret):
    token = re.search(r'name="csrf_token" value="(.*?)"', browser.get("/sign-in").text)[1]
    return browser.post("/sign-in", data={"key": secret, "csrf_token": token})


def test_a_key_that_a_server_remembers_ends_on_time_at_every_door(app, parts, monkeypatch):
    key, secret = make_key(parts, expires_at=EXPIRY)
    client, browser = app.test_client(), app.test_client()
    assert ask(client, key=secret) == "one"
    assert sign_in(browser, secret).status_code == 303
    assert browser.get("/api/v1/keys").status_code == 200
    with parts.backend.database.transaction() as session:
        link = keys.begin_sign_in(session, "link", key.id, key.digest)

    class Later(datetime):
        now = staticmethod(lambda _: EXPIRY)

    monkeypatch.setattr(records, "datetime", Later)
    headers, told = {"Authorization": f"Bearer {secret}"}, "expired at 2999-01-01 00:00:00 UTC"
    for _ in ("from memory", "from a fresh read"):
        # More often than a guess is allowed: the holder of an old key is not guessing.
        assert {ask(client, key=secret) for _ in range(FREE_TRIES + 1)} == {"invalid_key"}
        refusal = client.get("/api/v1/models", headers=headers)
        assert (refusal.status_code, told in refusal.json["detail"]) == (401, True)
        assert browser.get("/api/v1/keys").json["code"] == "session_ended"
        assert client.get(f"/sign-in?token={link}").status_code == 401
        assert told in sign_in(client, secret).text
        with parts.backend.database.transaction() as session:
            keys.create_key(session, "another", "predict")
        parts.catalog.catch_up()
    with parts.backend.database.transaction() as session:
        new_secret = keys.create_first_admin_key(session)
    page = client.get("/keys", headers={"Authorization": f"Bearer {new_secret}"}).text
    assert "expired 2999-01-01 00:00 UTC" in page
    assert "last admin key" in page


def test_a_use_is_written_by_another_thread_and_never_moves_back(app, parts):
    (key, secret), (idle, _) = make_key(parts), make_key(parts)
    client, database, threads = app.test_client(), parts.backend.database, []

    def last_used(key):
        parts.recorder.flush()
        with database.transaction() as session:
            return keys.get_key(session, key.id).last_used_at

    assert ask(client, key=secret) == "one"
    first = last_used(key)
    event.listen(database.engine, "checkout", lambda *_: threads.append(threading.current_thread()))
    assert ask(client, key=secret) == "one"
    assert threading.current_thread() not in threads
    second = last_used(key)
    assert first < second <= datetime.now(UTC)
    with database.transaction() as session:
        keys.record_uses(session, {key.id: first})
    assert (last_used(key), last_used(idle)) == (second, None)

    sign_in(client, secret)
    signed_in = last_used(key)
    client.get("/models")
    assert last_used(key) > signed_in


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ("2999-03-31", "2999-03-31T00:00:00+00:00"),
        ("2999-03-31T14:30+02:00", "2999-03-31T12:30:00+00:00"),
        ("9999-12-31T23:59:59.999999Z", "9999-12-31T23:59:59+00:00"),
        (None, None),
    ],
)
def test_an_expiry_is_kept_in_utc(admin, given, stored):
    made = admin.call("POST", "/keys", {"name": "a", "role": "predict", "expires_at": given})
    [listed] = [each for each in admin.call("GET", "/keys")["items"] if each["id"] == made["id"]]
    assert made["expires_at"] == listed["expires_at"] == stored
    assert made["last_used_at"] is listed["last_used_at"] is None


@pytest.mark.parametrize(
    "given", ["2020-01-01", "0001-01-01", "9999-12-31T23:59-12:00", "soon", 30]
)
def test_an_expiry_must_be_a_time_to_come(admin, refused, given):
    body = {"name": "a", "role": "predict", "expires_at": given}
    assert refused(admin.post("/keys", json=body), 422, "expires_at") == "invalid_option"


def test_the_command_sets_and_lists_an_expiry(service):
    make = "keys", "create", "for a while", "--role", "predict", "--expires-at"
    assert service.invoke(*make, "2999-03-31").stdout.startswith("gw_")
    assert re.search(r" - +2999-03-31 +- +for a while", service.invoke("keys", "list").stdout)
    for wrong, words in (("2020-01-01", "in the future"), ("soon", "like 2024-03-31")):
        result = service.invoke(*make, wrong)
        assert (result.stdout, words in result.stderr) == ("", True)
