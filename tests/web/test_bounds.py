"""Each kind of work has its own bound, and what passes one is told to come back."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import event

from graftwood.errors import BusyError
from graftwood.registry.sql.database import Database
from graftwood.registry.sql.migration import migrate
from graftwood.settings import Settings
from graftwood.web import app as application
from graftwood.web import bounds
from graftwood.web.bounds import Bulkhead

KEY = {"Authorization": "Bearer secret"}


def migrated_app(home, database_url=""):
    settings = Settings(home, database_url, admin_key="secret")
    with closing(Database(settings.database_url)) as database:
        migrate(database)
    return application.create_app(settings)


def test_a_place_passes_to_one_who_waits_and_is_never_lost():
    bulkhead = Bulkhead("tests", places=1, queue=1, seconds=0.5)
    bulkhead.enter()
    with pytest.raises(BusyError, match="busy with tests"):
        bulkhead.enter()
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(bulkhead.enter)
        time.sleep(0.05)
        bulkhead.leave()
        waiting.result()
    bulkhead.leave()
    bulkhead.enter()


@pytest.mark.parametrize(
    ("kind", "refused"),
    [("uploads", [429, 404, 200]), ("heavy", [404, 429, 200]), ("database", [404, 404, 503])],
)
def test_a_full_bound_refuses_its_own_kind_alone(tmp_path, monkeypatch, kind, refused):
    bulkheads = bounds.Bulkheads(Settings(tmp_path))
    full = getattr(bulkheads, kind)
    full._free = full._queue = 0
    monkeypatch.setattr(application, "Bulkheads", lambda _: bulkheads)
    app = migrated_app(tmp_path)
    with closing(app.extensions["graftwood"]):
        client = app.test_client()
        answers = [
            client.post("/api/v1/datasets/ds_none/reread", json={}, headers=KEY),
            client.get("/api/v1/models/none/versions/1/tree", headers=KEY),
            client.get("/api/v1/jobs", headers=KEY),
        ]
        assert [answer.status_code for answer in answers] == refused
        (busy,) = (answer for answer in answers if answer.status_code in (429, 503))
        assert (busy.json["code"], busy.headers["Retry-After"]) == ("server_busy", "5")
        page = client.get("/jobs", headers=KEY)
        assert ("Retry-After" in page.headers) == (kind == "database")
        for tab in ("log", "performance", "challenger"):
            page = client.get(f"/models/none/{tab}", headers=KEY)
            assert page.status_code == (429 if kind == "heavy" else 404)
        assert client.get("/readyz").status_code == 200
        assert client.get("/api/v1/jobs").status_code == 401


def test_every_name_of_a_kind_is_a_route(tmp_path):
    app = migrated_app(tmp_path)
    with closing(app.extensions["graftwood"]):
        named = bounds.UNBOUNDED | bounds.UPLOADS | bounds.PREDICTIONS | bounds.HEAVY
        assert named <= {*app.view_functions, *app.blueprints}


def fill_disk(engine):
    """SQLite is really refused more pages. PostgreSQL is made to raise what it would raise."""
    if engine.dialect.name == "sqlite":
        event.listen(engine, "checkout", lambda db, *_: db.execute("PRAGMA max_page_count = 1"))
        return
    with engine.begin() as connection:
        connection.exec_driver_sql(
            "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql"
            " AS 'BEGIN RAISE disk_full; END';"
            "CREATE TRIGGER refuse BEFORE INSERT ON datasets EXECUTE FUNCTION refuse()"
        )


def test_a_full_disk_is_called_so(tmp_path, database_url):
    app = migrated_app(tmp_path, database_url)
    wide = tmp_path / "wide.csv"  # its description needs new pages
    wide.write_text("\n".join(",".join(f"{row}{n}" for n in range(300)) for row in "c12"))
    with closing(app.extensions["graftwood"]) as service, wide.open("rb") as file:
        fill_disk(service.backend.database.engine)
        client = app.test_client()
        answer = client.post("/api/v1/datasets", data={"file": file}, headers=KEY)
        assert (answer.status_code, answer.json["code"]) == (503, "storage_unavailable")
        assert "disk is full" in answer.json["detail"]
        assert client.get("/api/v1/datasets", headers=KEY).json["items"] == []


@pytest.mark.parametrize("route", ["predict", "train"])
def test_a_refusal_that_leaves_the_body_unread_says_that_it_closes(embedded, route):
    path, client = f"/models/absent/{route}", embedded.client
    unread = client.post(path, json={}, headers={"Authorization": "Basic x"})
    assert (unread.status_code, unread.headers["Connection"]) == (401, "close")
    for content in (b"{}", iter([b"{}"])):  # with a length, and in chunks
        read = client.post(path, content=content, headers={"Content-Type": "application/json"})
        assert read.status_code == 422
        assert "Connection" not in read.headers
