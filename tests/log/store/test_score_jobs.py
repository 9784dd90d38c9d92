"""What a score job puts in the log, and how it gets there."""

import json
import random
import threading
from contextlib import closing
from datetime import UTC, datetime
from itertools import starmap
from zipfile import ZipFile
from zlib import crc32

import pytest
from sqlalchemy import func, select, text, update

from graftwood.jobs import ledger
from graftwood.jobs.kinds import score
from graftwood.log.spool import streams
from graftwood.log.spool.entries import CELL_CHARACTERS
from graftwood.log.store import entries, expiry, loads
from graftwood.log.store.expiry import expire
from graftwood.registry.backup import write_backup
from graftwood.registry.records import Job, LogEntry, LogLoad, LogTally, Origin
from graftwood.registry.sql import migration
from graftwood.registry.sql.database import Database
from tests.registry.helpers import run
from tests.serving.doors import DOORS, FIRST, SECOND, Model, open_app, some_rows, succeeded
from tests.support.machine import wait_until

IDS = [f"c{number:03}" for number in range(60)]
on_postgresql = pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)


@pytest.fixture
def model(tmp_path, database_url):
    with open_app(tmp_path, database_url=database_url) as app:
        yield Model(app, FIRST, SECOND)


@pytest.fixture
def in_batches(monkeypatch):
    monkeypatch.setattr(score, "CELLS_AT_ONCE", 0)
    monkeypatch.setattr(loads, "FEWEST_ROWS", 20)
    monkeypatch.setattr(loads, "TURN_SECONDS", 0)
    monkeypatch.setattr(score, "FRAME_CELLS", 100)
    monkeypatch.setattr(loads, "ENTRIES_AT_ONCE", 25)


def rows_of(ids=IDS, **more):
    return some_rows(random.Random(1), len(ids), iter(ids), debt=[5.0, 50.0], **more)


def get(model, path):
    return succeeded(model.client.get(f"{model.path}/{path}")).json


def send(model, ids=IDS, outcome="ok"):
    body = {"outcomes": [{"id": each, "class": outcome} for each in ids]}
    return succeeded(model.client.post(f"{model.path}/outcomes", json=body)).json


def figures(model):
    versions = get(model, "performance")["versions"]
    return {each["version"]: (each["rows"], each["rows_with_outcome"]) for each in versions}


def stored(model):
    with model.database.transaction() as session:
        parts = LogEntry, LogTally, LogLoad
        return [session.scalar(select(func.count()).select_from(part)) for part in parts]


def midway(monkeypatch, act):
    """Have `act` happen once, between the first two batches of a load."""
    add, acts = loads.BulkLoad.add, [act]
    monkeypatch.setattr(loads, "POSTGRESQL_WRITERS", 1)

    def add_and_act(load, database, frames, origin, missing, report):
        def between(done):
            if done and acts:
                acts.pop()(load.job)
            report(done)

        add(load, database, frames, origin, missing, between)

    monkeypatch.setattr(loads.BulkLoad, "add", add_and_act)


def test_a_what_if_takes_no_outcome_from_a_served_answer(model):
    model.rows(rows_of())
    send(model)
    job = model.finish(model.submit_score(rows_of(), version=2))
    send(model)
    assert (job["result"]["logged"], figures(model)) == (False, {1: (60, 60)})

    model.score(rows_of([*IDS, "new"]), version=2, log=True)
    assert send(model, [*IDS, "new"])["matched"] == 61
    assert figures(model) == {1: (60, 60), 2: (61, 1)}
    model.rows(rows_of(["new"]))
    assert figures(model) == {1: (61, 61), 2: (61, 0)}
    sources = [each["source"] for each in get(model, "log/entries?id=new")["items"]]
    assert sources == ["request", "score"]


def test_productions_version_is_logged_unless_told_otherwise(model):
    model.score(rows_of(), log=False)
    assert figures(model) == {}
    model.rows(rows_of())
    model.score(rows_of(), version=1)
    send(model)
    assert {(each.source, each.outcome) for each in model.entries()} == {
        ("request", None),
        ("score", "ok"),
    }


def test_rows_of_a_file_are_logged_as_a_score_job_logs_them(model):
    for query in ("version=1", "version=2", "version=2&log=true"):
        succeeded(model.predict(f"?source=score&{query}", rows=rows_of(["a"])))
    send(model, ["a"])
    assert [(each.version, each.source, each.outcome) for each in model.entries()] == [
        (1, "score", "ok"),
        (2, "score", None),
    ]
    for query in ("log=false", "log=true", "source=score&log=false"):
        assert model.predict(f"?{query}", rows=rows_of(["a"])).status_code in (400, 422)


def test_a_canary_is_judged_on_the_rows_that_it_had_a_chance_at(model, in_batches):
    model.canary(0.5)
    model.score(rows_of())
    model.score(rows_of(["a", "b"]), version=1)
    model.score(rows_of(["c", "d"]), version=2, log=True)
    succeeded(model.predict("?version=2", rows=rows_of(["e"])))
    send(model, [*IDS, *"abcde"])
    assert get(model, "performance")["rows_with_outcome"] == 65
    for _ in ("from the day's entries", "from whole days' tallies"):
        [span] = get(model, "performance")["canary"]["spans"]
        assert span["canary"]["rows_with_outcome"] + span["production"]["rows_with_outcome"] == 60
        with model.database.transaction() as session:
            session.execute(text("UPDATE events SET created_at = created_at - 200000"))


def test_a_load_stores_what_a_request_does(model, in_batches):
    ids = [*IDS, None, "c001", 'a,"b"\\', "\\.", "a`\t`b"]
    rows = rows_of(ids, age=[1e21, 1e-7, -0.0, None], note=["x", 'y,"\\\n`\t', None])
    model.rows(rows)
    model.score(rows)
    with model.database.transaction() as session:
        kept = LogEntry.id, LogEntry.row, LogEntry.label, LogEntry.probabilities, LogEntry.node
        model.service.shipper.flush()
        in_order = select(*kept).order_by(LogEntry.id, LogEntry.number)
        asked = session.execute(in_order.where(LogEntry.load.is_(None))).all()
        assert session.execute(in_order.where(LogEntry.load.is_not(None))).all() == asked
    assert len(asked) == len(ids)
    assert {each.node is None for each in asked} == {True, False}


def test_a_load_is_hidden_and_holds_up_no_write(model, in_batches, monkeypatch):
    model.rows(rows_of(IDS[:2]))
    send(model, IDS[30:])

    def meanwhile(_):
        assert stored(model)[0] == 22
        assert send(model, IDS[:5]) == {"matched": 2, "unmatched": 3, "warnings": []}
        assert figures(model) == {1: (2, 2)}
        assert get(model, "log")["entries"] == len(model.entries()) == 2
        assert len(get(model, "log/entries")["items"]) == 2
        for stored_or_not in (IDS[10], IDS[25]):
            run(model.database, entries.erase, model.name, stored_or_not)
        expire(model.database, threading.Event())

    midway(monkeypatch, meanwhile)
    model.score(rows_of())
    assert figures(model) == {1: (60, 35)}
    scored = {each.id: each.outcome for each in model.entries() if each.source == "score"}
    assert sorted(scored) == sorted({*IDS} - {IDS[10], IDS[25]})
    assert sorted(each for each in scored if scored[each]) == IDS[:5] + IDS[30:]
    assert (get(model, "log")["waiting_outcomes"], stored(model)[2]) == (0, 0)


@pytest.mark.parametrize("state", ["cancelled", "failed"])
def test_a_job_that_does_not_succeed_leaves_nothing(model, in_batches, monkeypatch, state):
    def end(job):
        if state == "failed":
            raise MemoryError
        run(model.database, ledger.cancel_job, job.id)

    midway(monkeypatch, end)
    assert model.finish(model.submit_score(rows_of()))["state"] == state
    assert stored(model) == [0, 0, 0]


def after_first(monkeypatch, step, act):
    """Have `act` happen once, after one step of the transaction of a load's first batch."""
    prepare, acts = loads.BulkLoad._prepare, [act]
    monkeypatch.setattr(loads, "POSTGRESQL_WRITERS", 1)

    def prepare_and_act(load, *arguments):
        batch = prepare(load, *arguments)
        usual = batch.insert if step == "insert" else batch.changes.write

        def do_and_act(*arguments):
            usual(*arguments)
            if acts:
                acts.pop()(load.job)

        if step == "insert":
            return batch._replace(insert=do_and_act)
        batch.changes.write = do_and_act
        return batch

    monkeypatch.setattr(loads.BulkLoad, "_prepare", prepare_and_act)


@on_postgresql
@pytest.mark.parametrize("step", ["insert", "tally"])
def test_a_job_that_ends_during_its_first_batch_leaves_nothing(
    model, in_batches, monkeypatch, step
):
    cleaner = threading.Thread(
        target=loads.finish_loads, args=(model.database, model.name, lambda: False)
    )

    def end(job):
        run(model.database, ledger.cancel_job, job.id)
        with model.database.transaction() as session:
            session.execute(update(Job).values(lease_expires_at=datetime.fromtimestamp(0, UTC)))
            ledger.expire_leases(session)
        cleaner.start()
        cleaner.join(0.5)  # It must wait for a batch that has locked the log.

    after_first(monkeypatch, step, end)
    assert model.finish(model.submit_score(rows_of()))["state"] == "cancelled"
    cleaner.join()
    assert stored(model) == [0, 0, 0]


@on_postgresql
def test_an_erasure_reaches_a_batch_that_it_cannot_see_yet(model, in_batches, monkeypatch):
    after_first(
        monkeypatch, "insert", lambda _: run(model.database, entries.erase, model.name, IDS[3])
    )
    model.score(rows_of())
    assert [each.id for each in model.entries()] == IDS[:3] + IDS[4:]
    assert (figures(model), stored(model)[0]) == ({1: (59, 0)}, 59)


@pytest.mark.parametrize("others", [0, 100])
def test_a_load_takes_earlier_outcomes_whether_they_are_few_or_many(model, in_batches, others):
    model.rows(rows_of(IDS[:10]))
    send(model, [*IDS[5:], *(f"other-{n}" for n in range(others))])
    model.score(rows_of([*IDS, IDS[-1]]))
    assert figures(model) == {1: (71, 55)}
    with_outcome = [(each.id, each.source) for each in model.entries() if each.outcome]
    assert with_outcome == [(each, "request" if each in IDS[:10] else "score") for each in IDS[5:]]
    assert get(model, "log")["waiting_outcomes"] == others


def test_a_lost_attempt_counts_for_nothing_and_the_cleaner_ends_its_work(
    model, in_batches, monkeypatch
):
    def lapse(_):
        with model.database.transaction() as session:
            session.execute(update(Job).values(lease_expires_at=datetime.fromtimestamp(0, UTC)))
            ledger.expire_leases(session)

    send(model)
    midway(monkeypatch, lapse)
    monkeypatch.setattr(score, "finish_loads", lambda *_: None)  # as if each worker had died
    submitted = model.submit_score(rows_of())
    assert (model.finish(submitted)["state"], figures(model)) == ("queued", {})
    assert (model.finish(submitted)["state"], figures(model)) == ("succeeded", {1: (60, 0)})
    assert stored(model)[::2] == [80, 2]
    expire(model.database, threading.Event())
    assert (figures(model), stored(model)[::2]) == ({1: (60, 60)}, [60, 0])


def test_reading_entries_and_replacing_outcomes_are_in_the_history(model):
    def counts():
        events = succeeded(model.client.get(f"/api/v1/history?model={model.name}"))
        assert IDS[0] not in events.text
        uses = ("log_read", "outcomes_replaced")
        return [(e["action"], e["subject"]) for e in events.json["items"] if e["action"] in uses]

    model.rows(rows_of())
    send(model)
    send(model)
    assert counts() == []
    for _ in range(3):
        get(model, f"log/entries?id={IDS[0]}")
    send(model, IDS[:4], "no")
    send(model, IDS[:5], "no")
    assert counts() == [("outcomes_replaced", "5"), ("log_read", "3")]
    with model.database.transaction() as session:
        session.execute(text("UPDATE events SET created_at = created_at - 3601"))
    get(model, "log/entries")
    assert counts()[0] == ("log_read", "60")


def test_a_long_cell_is_cut_at_every_door_and_still_explained(tmp_path, monkeypatch):
    known = "k" * 3000
    document = json.loads(json.dumps(FIRST).replace('"a"', f'"{known}"'))
    rows = [
        row | {"kind": cell}
        for row, cell in zip(rows_of(["a", "b"]), (known, known + "!"), strict=True)
    ]
    with open_app(tmp_path) as app:
        model = Model(app, document)
        for door in DOORS:
            door(model, rows)
        monkeypatch.setattr(score, "CELLS_AT_ONCE", 0)
        model.score(rows)
        found = get(model, "log/entries")["items"]
    assert len(found) == 2 * len(DOORS) + 2
    assert {len(each["row"]["kind"]) for each in found} == {CELL_CHARACTERS}
    for each in found:
        is_unseen = (each["fallback"] or {}).get("reason") == "unseen_value"
        assert is_unseen == (each["id"] == "b")


def test_a_postgresql_that_rounds_floats_joins_and_pages_alike(tmp_path, postgres_server):
    url = postgres_server.new_database()
    with closing(Database(url)) as database, database.transaction() as session:
        name = session.scalar(text("SELECT current_database()"))
        session.execute(text(f'ALTER DATABASE "{name}" SET extra_float_digits = 0'))
    with open_app(tmp_path, database_url=url) as app:
        model = Model(app, FIRST)
        for start in range(0, 60, 10):
            model.rows(rows_of(IDS[start : start + 10]))
        send(model)
        send(model)
        assert figures(model) == {1: (60, 60)}
        seen, cursor = [], ""
        while cursor is not None and len(seen) <= 60:
            page = get(model, f"log/entries?limit=7{cursor}")
            seen += [(each["id"], each["outcome"]) for each in page["items"]]
            cursor = page["next"] and f"&cursor={page['next']}"
        assert seen == [(each, "ok") for each in reversed(IDS)]
        backend = model.service.backend
        write_backup(backend.database, backend.storage, tmp_path / "backup.zip")
        with ZipFile(tmp_path / "backup.zip") as backup, model.database.transaction() as session:
            times = [json.loads(each)["time"] for each in backup.open("tables/log_entries.jsonl")]
            same = select(func.count()).where(LogEntry.time.in_(times))
            assert session.scalar(same) == 60
    postgres_server.drop_database(url)


def test_a_century_of_days_and_a_failing_log_stop_no_other_expiry(model, monkeypatch):
    succeeded(model.client.put(f"{model.path}/log", json={"id_column": "who", "days": 36_500}))
    later = Model(model.client.application, FIRST)

    def age():
        later.rows(rows_of())
        assert len(later.entries()) == 60
        with model.database.transaction() as session:
            session.execute(update(LogEntry).values(time=LogEntry.time - 40 * 86_400))

    age()
    assert expire(model.database, threading.Event()) == 60
    succeeded(model.client.get("/metrics"))
    assert get(model, "log")["days"] == 36_500

    age()
    some = expiry._expire_some
    monkeypatch.setattr(
        expiry,
        "_expire_some",
        lambda s, log, name: 1 / 0 if name == model.name else some(s, log, name),
    )
    with pytest.raises(ZeroDivisionError):
        expire(model.database, threading.Event())
    assert later.entries() == []


def test_entries_from_before_origins_are_told_apart_by_their_job(database_url):
    job = (
        "INSERT INTO jobs (id, kind, model, request, state, progress, attempt, lost_attempts, "
        "cancel_requested, request_digest, request_id, created_at, finished_at) "
        "VALUES ('j', 'score', 'm', '{}', 'succeeded', 1, 1, 0, false, '', 'job', 0, 5000)"
    )
    entry = "INSERT INTO log_entries VALUES (1, {}, {}, 'a', 1, '{}', '{{}}', 0, '[1]', 0, NULL)"
    kept = [(5000.1, 1, "job"), (5000.2, 2, "other"), (9000, 3, "job")]
    with closing(Database(database_url)) as database, database.engine.begin() as connection:
        migration.upgrade(connection, "0008")
        for statement in (job, "INSERT INTO logs VALUES (1, 'm', 3)", *starmap(entry.format, kept)):
            connection.execute(text(statement))
        migration.upgrade(connection)
        origins = connection.scalars(select(LogEntry.origin).order_by(LogEntry.number))
        assert [Origin(each).source for each in origins] == ["score", "request", "request"]


def test_a_spooled_line_with_no_origin_is_a_request():
    body = b'["m",["v"],[["a",1.5,1,"r","{}",0,[1.0],0,null]]]'
    [(_, _, [entry])] = streams.decode([b"%08x %08x %b\n" % (len(body), crc32(body), body)])
    assert entry == ("a", 1.5, 1, "r", b"{}", 0, [1.0], 0, None, Origin.REQUEST)


def test_the_command_logs_a_what_if_only_when_asked(embedded, tmp_path, monkeypatch):
    secret = embedded.client.call("POST", "/keys", {"name": "what-if", "role": "predict"})["key"]
    monkeypatch.setitem(embedded.environment, "GRAFTWOOD_KEY", secret)
    admin, path = embedded.client, "/models/what-if"
    admin.call("POST", f"{path}/versions", SECOND, params={"promote": "production"})
    admin.call("POST", f"{path}/versions", SECOND)
    admin.call("PUT", f"{path}/log", {"id_column": "who"})
    (file := tmp_path / "rows.csv").write_text("who,debt\na,5\n")
    for choice in (["what-if"], ["what-if@2"], ["what-if@2", "--log"]):
        done = embedded.run("predict", *choice, file, "--url", embedded.url)
        assert done.returncode == 0, done.stderr
    wait_until(lambda: len(admin.call("GET", f"{path}/log/entries")["items"]) > 1, "the entries")
    found = admin.call("GET", f"{path}/log/entries")["items"]
    assert [(each["version"], each["source"]) for each in found] == [(2, "score"), (1, "score")]


def test_the_dashboard_shows_a_scored_answer_and_its_reading(tmp_path):
    with open_app(tmp_path) as app:
        model = Model(app, FIRST)

        def page(path):
            return succeeded(model.client.get(path)).text

        job = model.finish(model.submit_score(rows_of()))
        assert "The answers are in" in page(f"/jobs/{job['id']}")
        assert "in a scored file" in page(f"/models/{model.name}/log?id={IDS[0]}")
        assert "read 1 logged answer of" in page("/history")
