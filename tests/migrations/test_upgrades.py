"""Upgrading beside running processes, and what it says of the versions whose answers change."""

import stat
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path
from zipfile import ZipFile

import pytest
from click.testing import CliRunner
from sqlalchemy import MetaData, select

from graftwood.cli import main
from graftwood.errors import UnavailableError
from graftwood.jobs.runner import run_job
from graftwood.registry.records import Event
from graftwood.registry.sql.database import SCHEMAS, Database, schema_of
from graftwood.registry.sql.migration import migrate, upgrade
from graftwood.registry.versions import pack
from graftwood.settings import Settings
from graftwood.web.app import create_app
from tests.jobs.helpers import open_backend
from tests.serving.test_catalog import ask, publish
from tests.support.deployment import Deployment
from tests.support.machine import wait_until

RELEASES = Path(__file__).parents[1] / "releases"
# It connects as releases 0.1.0 and 0.2.0 do, and runs a statement over and over.
OLD_PROCESS = """
import sys, time, sqlalchemy
engine = sqlalchemy.create_engine(sys.argv[1])
while True:
    with engine.begin() as connection:
        connection.exec_driver_sql(sys.argv[2])
    print(flush=True)
    time.sleep(0.1)
"""
NOW = "date_part('epoch', clock_timestamp())"


@pytest.fixture
def graftwood(tmp_path):
    def run(url, *arguments):
        settings = {"GRAFTWOOD_HOME": str(tmp_path), "GRAFTWOOD_DATABASE_URL": url}
        return CliRunner().invoke(main, arguments, env=settings)

    return run


@contextmanager
def connected(url):
    with closing(Database(url)) as database, database.engine.begin() as connection:
        yield connection


def make_schema(url, schema):
    with connected(url) as connection:
        upgrade(connection, schema)


def schema_at(url):
    with connected(url) as connection:
        return schema_of(connection)


def make_newer(url):
    with connected(url) as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")


def recorded(url):
    changed = select(Event.model, Event.version, Event.text).filter_by(action="answers_changed")
    with connected(url) as connection:
        return sorted(map(tuple, connection.execute(changed)))


def named(result):
    assert result.exit_code == 0, result.output
    lines = (line.removeprefix("Warning: ") for line in result.output.splitlines())
    return [line for line in lines if line.startswith("Answers change")]


@contextmanager
def old_process(url, statement="SELECT number FROM revision"):
    command = [sys.executable, "-c", OLD_PROCESS, url, statement]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline()
            yield process
        finally:
            process.kill()


def test_a_server_that_finds_a_newer_schema_answers_nothing(database_url, tmp_path):
    with closing(Database(database_url)) as database:
        migrate(database)
        publish(database, "one")
    app = create_app(Settings(tmp_path, database_url, admin_key="secret"))
    with closing(app.extensions["graftwood"]):
        client = app.test_client()
        assert ask(client) == "one"
        make_newer(database_url)
        wait_until(lambda: client.get("/readyz").status_code == 503, "it was not ready")
        assert ask(client) == client.get("/readyz").json["code"] == "database_too_new"
        listed = client.get("/api/v1/models", headers={"Authorization": "Bearer secret"})
        assert (listed.status_code, listed.json["code"]) == (503, "database_too_new")
        assert client.get("/healthz").status_code == 200


def test_no_job_is_claimed_under_a_newer_schema(database_url, tmp_path):
    with open_backend(home=tmp_path, database_url=database_url) as backend:
        make_newer(database_url)
        with pytest.raises(UnavailableError, match="newer release"):
            run_job(backend, "job")


def test_an_idle_worker_is_known_by_name_and_stops_at_a_newer_schema(
    tmp_path, postgres_server, redis_server, graftwood, monkeypatch
):
    url = postgres_server.new_database()
    make_schema(url, "head")
    with Deployment(tmp_path, database_url=url, broker_url=redis_server.new_database()) as service:
        worker = service.start("worker", "--concurrency", "1")
        worker.wait_to_say("The worker is ready.")
        with monkeypatch.context() as next_release:
            module = "graftwood.cli.work.database"
            next_release.setattr(f"{module}.SCHEMAS", [*SCHEMAS, "9999"])
            next_release.setattr(f"{module}.CONNECTION_NAME", "graftwood schema 9999")
            assert f"process {worker.popen.pid} on " in graftwood(url, "migrate").output
        make_newer(url)
        worker.popen.wait(60)
        assert "from a newer release" in worker.output


@pytest.mark.parametrize("schema", ["0001", "0008"])
def test_migrating_waits_for_an_older_process_but_not_a_killed_one(database_url, graftwood, schema):
    make_schema(database_url, schema)
    with old_process(database_url) as process:
        name = f"process {process.pid}" if "sqlite" in database_url else "from 127.0.0.1"
        for command in (["migrate"], ["keys", "list"]):
            refused = graftwood(database_url, *command)
            assert (refused.exit_code, name in refused.output) == (1, True), refused.output
        assert name in graftwood(database_url, "migrate", "--dry-run").output
        assert schema_at(database_url) == schema
    assert graftwood(database_url, "migrate").exit_code == 0
    assert schema_at(database_url) == SCHEMAS[-1]


def test_it_can_be_forced_and_with_nothing_to_do_never_refuses(database_url, graftwood):
    make_schema(database_url, "0008")
    with old_process(database_url):
        assert graftwood(database_url, "migrate", "--force").exit_code == 0
        assert graftwood(database_url, "migrate").output == "The database is up to date.\n"


def test_a_lease_or_a_stream_shows_a_process_that_no_connection_does(
    postgres_server, graftwood, monkeypatch
):
    monkeypatch.setattr("graftwood.cli.work.database.WATCH_SECONDS", 3)
    make_schema(url := postgres_server.new_database(), "0008")
    with connected(url) as connection:
        connection.exec_driver_sql(
            "INSERT INTO jobs (id, kind, model, worker, request, state, progress, attempt,"
            " lost_attempts, cancel_requested, request_digest, created_at)"
            " VALUES ('j', 'train', 'm', 'far:7', '{}', 'running', 0, 1, 0, false, '', 0);"
            "INSERT INTO spool_streams VALUES ('far-8', 0, 0, true, false, '[]', 0, 0)"
        )
    beat = (
        f"UPDATE jobs SET lease_expires_at = {NOW} + 600; UPDATE spool_streams SET seen_at = {NOW}"
    )
    with old_process(f"{url}?application_name=own", beat):
        refused = graftwood(url, "migrate").output
    assert ("far:7" in refused, "far-8" in refused, "127.0.0.1" in refused) == (True, True, False)
    assert graftwood(url, "migrate").exit_code == 0  # though the lease has not lapsed


def test_restoring_names_and_records_the_versions_that_gain_a_reading(database_url, graftwood):
    lines = named(
        graftwood(database_url, "restore", str(Path(__file__).parent / "messy-0.1.0.zip"))
    )
    events = recorded(database_url)
    assert lines == [f"Answers change for {m} version {n}. {text}" for m, n, text in events]
    # The dataset of messy-5 was deleted, so it reads as it did.
    gained = [model for model, _, text in events if "It takes" in text or "It reads" in text]
    assert gained == [f"messy-{seed}" for seed in range(5)]


def store_versions(url, schema, **tested):
    """Models with one test each, on a file whose missing token was -999."""
    make_schema(url, schema)
    with connected(url) as connection:
        (tables := MetaData()).reflect(connection)

        def add(table, **cells):
            needed = (each for each in tables.tables[table].columns if not each.nullable)
            blank = {each.name: "none" if "TEXT" in str(each.type) else 0 for each in needed}
            connection.execute(tables.tables[table].insert().values(blank | cells))

        reading = {"missing": ["-999"], "separator": ",", "decimal": None, "date_order": None}
        add("datasets", id="coded", columns=[], warnings=[], reading=reading)
        for model, (dataset, feature, test) in tested.items():
            leaves = [{"class": "a", "counts": [2, 0]}, {"class": "b", "counts": [0, 2]}]
            root = {"class": "a", "counts": [2, 2], "feature": "x", **test}
            document = {
                "format": 1,
                "target": "y",
                "classes": ["a", "b"],
                "missing": "blend",
                "estimate": {"confidence": 0.25, "bound": "c45"},
                "features": [{"name": "x", **feature}],
                "nodes": [root | {"children": [1, 2]}, *leaves] if test else leaves[:1],
            }
            add("models", name=model)
            add("versions", id=model, model=model, number=1, dataset=dataset, options={})
            for part in ("grown", "pruned"):
                add("version_parts", version_id=model, name=part, content=pack(document))


NUMBER, WHOLE = {"type": "numeric"}, {"test": "threshold", "threshold": 40}


@pytest.mark.parametrize("command", [["migrate"], ["cleanup"]])
def test_a_dry_run_says_what_migrating_then_says_and_records(database_url, graftwood, command):
    rate = WHOLE | {"threshold": 0.2}
    models = {"coded": ("coded", NUMBER, WHOLE), "imported": (None, NUMBER, rate)}
    store_versions(database_url, "0001", **models, leaf=("coded", NUMBER, {}))
    text = "It takes '-999' for a missing value in 'x'."
    expected = [f"Answers change for coded version 1. {text}"]
    assert named(graftwood(database_url, "migrate", "--dry-run")) == expected
    assert schema_at(database_url) == "0001"
    assert named(graftwood(database_url, *command)) == expected
    assert named(graftwood(database_url, *command)) == []
    assert recorded(database_url) == [("coded", 1, text)]


def by_value(*values):
    groups = [[value] for value in values]
    return {"type": "categorical", "values": values}, {"test": "value", "groups": groups}


def test_versions_of_0_2_are_named_if_the_rules_for_their_cells_changed(database_url, graftwood):
    store_versions(
        database_url,
        "0008",
        age=("coded", NUMBER, WHOLE),
        flag=(None, *by_value("no", "yes")),
        rate=(None, NUMBER, WHOLE | {"threshold": 0.2}),
        sex=(None, *by_value("F", "M")),
    )
    assert len(named(graftwood(database_url, "migrate"))) == 2
    assert recorded(database_url) == [
        ("flag", 1, "Other words for true and false match the values of 'x'."),
        ("rate", 1, "In a table, 19% is 0.19 and not 19 in 'x'."),
    ]


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_a_database_that_is_not_utf_8_is_refused(postgres_server, graftwood, tmp_path, encoding):
    name = encoding.lower()
    with postgres_server.connect() as connection:
        connection.execute(f"CREATE DATABASE {name} ENCODING {encoding} TEMPLATE template0")
    url = f"postgresql://graftwood@127.0.0.1:{postgres_server.port}/{name}"
    commands = [["migrate"], ["migrate", "--dry-run"], ["keys", "list"], ["cleanup"], ["worker"]]
    commands += [["worker", "--check"], ["backup", str(tmp_path / "backup.zip")]]
    for command in (*commands, ["restore", str(RELEASES / "0.2.0/backup.zip")]):
        refused = graftwood(url, *command)
        assert refused.exit_code == 1, command
        assert f"encoding is {encoding}" in refused.output
        assert "createdb --encoding UTF8" in refused.output


def open_to_others(home):
    return [path.name for path in home.iterdir() if path.stat().st_mode & 0o077]


def test_what_a_server_makes_in_an_open_home_is_its_owners_alone(tmp_path):
    (home := tmp_path / "home").mkdir(0o755)
    with Deployment(tmp_path) as service:
        service.serve()
        dataset = service.client.upload(file=("table.csv", b"x,y\n1,a\n2,b\n3,a\n4,b\n"))
        service.client.call("POST", "/models/m/train", {"dataset": dataset["id"]})
        assert {"graftwood.db-wal", "broker.db", "files"} < {path.name for path in home.iterdir()}
        assert not open_to_others(home)


def test_what_an_older_release_left_open_is_closed(tmp_path, graftwood):
    with ZipFile(RELEASES / "0.2.0/home.zip") as archive:
        archive.extractall(tmp_path)
    (tmp_path / "spool").mkdir(exist_ok=True)
    for name in ("demo.key", "broker.db", "broker.db-wal", "broker.db-shm", "notes.txt"):
        (tmp_path / name).touch()
    for path in (tmp_path, *tmp_path.iterdir()):
        path.chmod(0o755 if path.is_dir() else 0o644)
    assert graftwood("", "migrate").exit_code == 0
    assert open_to_others(tmp_path) == ["notes.txt"]
    assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o755
