"""Applications that share a real database, as the processes of a deployment do."""

import contextlib
import threading

import pytest
from sqlalchemy import event

from graftwood.registry.aliases import set_alias
from graftwood.registry.keys import create_key, revoke_key
from graftwood.registry.sql.database import Database
from graftwood.registry.sql.migration import migrate
from graftwood.registry.versions import Draft, add_version, pack
from graftwood.settings import Settings
from graftwood.web.app import create_app
from tests.support.machine import wait_until
from tests.support.servers import Postgres


def publish(database, label, alias="production"):
    """Store a one-leaf tree that always answers `label`."""
    document = {
        "format": 1,
        "target": "y",
        "classes": [label],
        "missing": "blend",
        "estimate": {"confidence": 0.25, "bound": "c45"},
        "features": [{"name": "x", "type": "numeric"}],
        "nodes": [{"class": label, "counts": [1]}],
    }
    with database.transaction() as session:
        version = add_version(session, "m", Draft("ds", {}, {}, [], {"pruned": pack(document)}))
        set_alias(session, "m", alias, version.number)


def ask(client, query="", key="secret"):
    """The class predicted, or the code of the refusal."""
    answer = client.post(
        f"/api/v1/models/m/predict{query}",
        json={"rows": [{"x": 1}]},
        headers={"Authorization": f"Bearer {key}"},
    ).json
    return answer.get("code") or answer["predictions"][0]["class"]


@contextlib.contextmanager
def migrated(url):
    with contextlib.closing(Database(url)) as database:
        migrate(database)
        yield database


@pytest.fixture
def database(database_url):
    with migrated(database_url) as database:
        yield database


@pytest.fixture
def start(tmp_path):
    with contextlib.ExitStack() as stack:

        def start(database, **settings):
            url = database.engine.url.render_as_string()
            app = create_app(Settings(tmp_path, url, admin_key="secret", **settings))
            stack.callback(app.extensions["graftwood"].close)
            return app.test_client()

        yield start


def test_what_was_missing_is_found_as_soon_as_it_exists(database, start):
    client = start(database)
    assert ask(client) == "model_not_found"
    publish(database, "one")
    assert ask(client) == "one"
    assert ask(client, "?alias=staging") == "alias_not_found"
    publish(database, "two", "staging")
    assert ask(client, "?alias=staging") == "two"


def test_changes_made_elsewhere_arrive(database, start):
    publish(database, "one")
    client = start(database)
    assert ask(client) == "one"
    with database.transaction() as session:
        key, secret = create_key(session, "till", "predict")
    assert ask(client, key=secret) == "one"

    publish(database, "two")
    wait_until(lambda: ask(client) == "two", "the promotion")
    with database.transaction() as session:
        revoke_key(session, key.id)
    wait_until(lambda: ask(client, key=secret) == "invalid_key", "the revocation")


def test_only_a_version_out_of_the_cache_costs_a_query(database, start):
    publish(database, "one")
    publish(database, "two")
    client, threads = start(database, cache_versions=1), []
    assert ask(client) == "two"
    engine = client.application.extensions["graftwood"].backend.database.engine
    event.listen(engine, "checkout", lambda *_: threads.append(threading.current_thread()))
    assert (ask(client), ask(client, "?alias=latest"), ask(client, "?version=2")) == ("two",) * 3
    assert threading.current_thread() not in threads
    assert (ask(client, "?version=1"), ask(client)) == ("one", "two")
    assert threads.count(threading.current_thread()) == 2


def test_the_last_known_state_outlives_the_database_for_a_set_time(start):
    with Postgres() as server, migrated(server.new_database()) as database:
        publish(database, "one")
        patient, wary = start(database), start(database, max_stale_seconds=1)
        assert ask(patient) == ask(wary) == "one"

        server.stop()
        wait_until(lambda: ask(wary) == "database_unavailable", "the state to grow stale")
        assert (wary.get("/readyz").status_code, wary.get("/healthz").status_code) == (503, 200)
        assert ask(patient) == "one"
        assert patient.get("/readyz").json == {"status": "degraded"}
        assert ask(patient, "?version=2") == ask(patient, key="new") == "database_unavailable"

        server.start()
        wait_until(lambda: ask(wary) == "one", "the recovery")


def test_it_is_not_ready_until_the_database_is_migrated(database_url, start):
    with contextlib.closing(Database(database_url)) as database:
        client = start(database)
        assert client.get("/readyz").json["code"] == "database_not_migrated"
        migrate(database)
        wait_until(lambda: client.get("/readyz").status_code == 200, "readiness")
