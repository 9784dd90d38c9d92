"""From the spool to a real database: exactly once, or with a gap that says otherwise."""

import resource
import shutil
import stat
import threading
import time
from contextlib import ExitStack, closing, contextmanager

import pytest
from sqlalchemy import select, text, update

from graftwood.errors import LimitError, UnavailableError
from graftwood.registry.aliases import delete_alias
from graftwood.registry.backup import restore_backup, write_backup
from graftwood.registry.deletion import delete_model, delete_version
from graftwood.registry.files.storage import Storage
from graftwood.registry.log import shipping, switch
from graftwood.registry.log.entries import erase
from graftwood.registry.records import Alias, Version
from graftwood.registry.records.shipping import LogGap, SpoolStream
from graftwood.registry.sql.database import Database
from graftwood.registry.sql.migration import migrate
from graftwood.serving.log import lines, shipments
from graftwood.serving.log.shipper import Shipper
from graftwood.serving.log.spool import Spool
from graftwood.serving.log.streams import Stream, streams_in
from graftwood.settings import Settings
from graftwood.trees.document.write import to_document
from graftwood.web.app import create_app
from tests.registry.log.helpers import add_version, entry, found, logged_model
from tests.support.machine import wait_until
from tests.trees.exports.subjects import bush

on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


class Host:
    """One machine's spool, and the database that its processes ship to."""

    def __init__(self, folder, database, stack):
        self.folder, self.database, self._stack = folder, database, stack

    def do(self, function, *arguments, **options):
        with self.database.transaction() as session:
            return function(session, *arguments, **options)

    def spool(self, **settings):
        spool = Spool(Settings(spool=self.folder, **settings))
        self._stack.callback(spool.stream.unlock)
        self._stack.callback(spool.stop)
        return spool

    def shipper(self, spool=None):
        return self._stack.enter_context(closing(Shipper(self.database, spool or self.spool())))

    def ship(self):
        """As a server does that starts, and stops again."""
        with closing(self.shipper()) as shipper:
            shipper.flush()

    def version_id(self, model="loans", version=1):
        query = select(Version.id).filter_by(model=model, number=version)
        return self.do(lambda session: session.scalars(query).one())

    def answer(self, spool, *ids, model="loans", version=1, **options):
        entries = [entry(id, time.time(), version, **options) for id in ids]
        spool.append(model, entries, [self.version_id(model, version)])
        return entries

    def leave(self, *ids):
        """The stream of a process that answered each id in a request, and was killed."""
        spool = self.spool()
        for id in ids:
            self.answer(spool, id)
        return kill(spool)

    def ids(self, model="loans"):
        return [each.id for each in reversed(self.do(found, model=model))]

    def gaps(self, model="loans"):
        return [(gap.cause, gap.entries) for gap in self.do(shipping.read_gaps, model)]

    def change(self, statement):
        self.do(lambda session: session.execute(statement))


def kill(spool):
    spool.seal()
    spool.stream.unlock()
    return spool.stream


def remove_model(session, model):
    for alias in session.scalars(select(Alias.name).filter_by(model=model)).all():
        delete_alias(session, model, alias)
    delete_model(session, model, force=True)


@pytest.fixture
def host(tmp_path, database_url):
    with ExitStack() as stack:
        database = stack.enter_context(closing(Database(database_url)))
        migrate(database)
        host = Host(tmp_path / "spool", database, stack)
        host.do(logged_model)
        yield host


def test_entries_arrive_by_themselves_and_leave_the_spool(host):
    spool = host.spool()
    host.shipper(spool)
    row = {"note": 'a "line"\nbreak\0 in 東京', "income": None}
    [sent] = host.answer(spool, "é\t1", row=row, node=None)
    [kept] = wait_until(lambda: host.do(found), "the entry")
    assert (kept.id, kept.request_id, kept.row, kept.node) == ("é\t1", sent.request_id, row, None)
    assert kept.probabilities == {"bad": 0.25, "good": 0.75}
    wait_until(lambda: not spool.stream.segments(), "its file to go")


def test_threads_and_processes_sharing_a_spool_log_each_entry_once(host, monkeypatch):
    monkeypatch.setattr(shipments, "SHIPMENT_BYTES", 5000)
    host.leave(*(f"dead-{n}" for n in range(100)))
    live = [host.spool(), host.spool()]
    shippers = [host.shipper(spool) for spool in live]

    def work(thread):
        for n in range(40):
            host.answer(live[thread % 2], f"{thread}-{n}")
            if n % 10 == 0:
                shippers[n // 10 % 2].flush()
        host.answer(live[thread % 2], *(f"{thread}-{n}" for n in range(40, 600)))

    threads = [threading.Thread(target=work, args=[number]) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for shipper in shippers:
        shipper.flush()
    wanted = [f"{t}-{n}" for t in range(4) for n in range(600)] + [f"dead-{n}" for n in range(100)]
    wait_until(lambda: len(host.ids()) >= len(wanted), "every entry")
    assert sorted(host.ids()) == sorted(wanted)
    assert host.gaps() == []


@on_sqlite
def test_a_reader_need_not_wait_for_the_next_shipment(host, monkeypatch):
    monkeypatch.setattr("graftwood.serving.log.shipper.SHIP_SECONDS", 3600)
    monkeypatch.setattr("graftwood.serving.log.shipper.PATIENCE_SECONDS", 60)
    shipper = host.shipper(spool := host.spool())
    host.answer(spool, "a")
    shipper.catch_up()
    assert host.ids() == ["a"]


@on_sqlite
def test_a_clean_stop_ships_the_rest_and_leaves_nothing(host):
    spool = host.spool()
    shipper = host.shipper(spool)
    host.answer(spool, "a", "b")
    shipper.close()
    wait_until(lambda: not list(host.folder.iterdir()), "an empty spool")
    assert host.ids() == ["a", "b"]
    host.change(update(SpoolStream).values(seen_at=text("seen_at - 3600")))
    assert host.gaps() == []
    with pytest.raises(UnavailableError, match="stopping"):
        host.answer(spool, "late")


@on_sqlite
def test_files_are_private_and_a_living_process_keeps_its_own(host):
    spool = host.spool()
    host.answer(spool, "a")
    paths = host.folder, spool.stream.folder, spool.stream.path(0)
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o700, 0o700, 0o600]
    host.ship()
    assert host.ids() == []
    kill(spool)
    host.ship()
    assert host.ids() == ["a"]


@on_sqlite
def test_a_server_with_no_log_on_writes_nothing(host):
    host.do(switch.turn_off, "loans")
    host.ship()
    assert not host.folder.exists()
    assert host.do(lambda session: session.scalars(select(SpoolStream)).all()) == []


@on_sqlite
@pytest.mark.parametrize("commits", [True, False])
def test_a_commit_that_is_not_acknowledged_neither_loses_nor_doubles(host, monkeypatch, commits):
    """Every second transaction that stores entries fails, just before or after its commit."""
    monkeypatch.setattr(shipments, "SHIPMENT_BYTES", 1)
    host.leave(*"abc")
    real, stored = host.database.transaction, []

    @contextmanager
    def unreliable():
        with real() as session:
            before = len(found(session))
            yield session
            fails = False
            if threading.current_thread().name == "shipper" and len(found(session)) > before:
                stored.append(None)
                fails = len(stored) % 2
            if fails and not commits:
                raise UnavailableError("database_unavailable", "The line went dead.")
        if fails:
            raise UnavailableError("database_unavailable", "The line went dead.")

    monkeypatch.setattr(host.database, "transaction", unreliable)
    monkeypatch.setattr("graftwood.serving.log.shipper.SHIP_SECONDS", 0.01)
    host.shipper()
    wait_until(lambda: len(streams_in(host.folder)) == 1 and "c" in host.ids(), "shipping")
    assert (host.ids(), host.gaps()) == (["a", "b", "c"], [])
    assert len(stored) == (3 if commits else 6)


def test_a_position_moves_only_from_where_it_is(host):
    host.do(shipping.report, "stream", 0, 100)
    assert [host.do(shipping.advance, "stream", 0, 100, 0) for _ in range(2)] == [True, False]


def test_every_cut_of_a_line_is_torn_and_every_changed_byte_is_damage(tmp_path):
    entries = [entry(id, 1.0) for id in "ab"]
    first, second = (lines.encode("loans", ["v"], [each]) for each in entries)
    (stream := Stream.new(tmp_path)).folder.mkdir()

    def pieces(content):
        stream.path(0).write_bytes(content)
        read = stream.read(0, len(content))
        return [each[2][0].id if isinstance(each, tuple) else each for each, _ in read]

    for cut in range(1, len(second)):
        assert pieces(first + second[:cut]) == ["a", None]
    whole = first + second
    for place in range(len(whole) - 1):  # The last newline holds nothing.
        for byte in {whole[place] ^ 1, 0, ord("\n")} - {whole[place]}:
            read = pieces(whole[:place] + bytes([byte]) + whole[place + 1 :])
            assert "damaged" in read, (place, byte)


@on_sqlite
def test_a_torn_last_line_is_no_gap(host):
    path = host.leave("a", "b").path(0)
    path.write_bytes(path.read_bytes()[:-20])
    host.ship()
    assert (host.ids(), host.gaps()) == (["a"], [])


@on_sqlite
def test_damage_is_a_gap_between_the_entries_around_it(host, caplog):
    host.do(add_version, "unlogged")
    path = host.leave("a", "spoilt", "c").path(0)
    path.write_bytes(path.read_bytes().replace(b"spoilt", b"spoiLt"))
    host.ship()
    [gap], (after, before) = host.do(shipping.read_gaps, "loans"), host.do(found)
    assert (gap.cause, gap.since, gap.until) == ("damaged", before.time, after.time)
    assert (host.ids(), host.gaps("unlogged")) == (["a", "c"], [])
    assert "The log of loans has a gap" in caplog.text


def test_an_entry_that_the_database_refuses_holds_up_no_other(host):
    spool = host.spool()
    [good] = host.answer(spool, "a")
    more = [good._replace(id="b"), good._replace(id="c", label=None), good._replace(id="d")]
    spool.append("loans", more, [host.version_id()])
    host.shipper(spool).flush()
    assert (host.ids(), host.gaps()) == (["a", "b", "d"], [("refused", 1)])


def test_an_answer_with_very_many_classes_is_stored(host):
    host.do(add_version, "loans", [f"class {n}" for n in range(1000)])
    spool = host.spool()
    host.answer(spool, "a", version=2, probabilities=[1 / (n + 700) for n in range(1000)])
    host.shipper(spool).flush()
    assert (host.ids(), host.gaps()) == (["a"], [])


@on_sqlite
def test_entries_wait_out_a_failure_that_is_not_theirs(host):
    host.leave("a")
    host.change(text("ALTER TABLE log_entries RENAME TO away"))
    shipper = host.shipper()
    with pytest.raises(UnavailableError):
        shipper.flush()
    host.change(text("ALTER TABLE away RENAME TO log_entries"))
    shipper.flush()
    assert (host.ids(), host.gaps()) == (["a"], [])


@on_sqlite
def test_a_spool_removed_under_a_server_is_a_gap_and_is_made_again(host):
    spool = host.spool()
    host.answer(spool, "lost")
    shutil.rmtree(host.folder)
    shipper = host.shipper(spool)
    shipper.flush()
    host.answer(spool, "kept")
    shipper.flush()
    assert (host.ids(), host.gaps()) == (["kept"], [("missing", None)])


def test_a_spool_that_is_away_is_a_gap_until_it_is_back(host, tmp_path):
    stream = host.leave("a")
    host.do(shipping.report, stream.name, stream.started, 0)  # as its writer had, before an outage
    host.folder.rename(tmp_path / "away")
    assert host.gaps() == []
    host.change(update(SpoolStream).values(seen_at=text(f"seen_at - {shipping.SILENT_SECONDS}")))
    host.change(text("UPDATE models SET created_at = created_at - 3600"))
    host.do(logged_model, "later")
    assert (host.gaps(), host.gaps("later")) == ([("silent", None)], [])
    assert host.do(shipping.read_figures).gaps == 1
    (tmp_path / "away").rename(host.folder)
    host.ship()
    assert (host.ids(), host.gaps()) == (["a"], [])


@on_sqlite
@pytest.mark.parametrize(("stopped", "gaps"), [(False, [("power_cut", None)]), (True, [])])
def test_a_stream_from_before_the_machine_started_may_be_short(host, stopped, gaps):
    host.change(text("UPDATE models SET log_days = 36500"))
    stream = host.leave("a")
    if stopped:
        stream.mark_stopped()
    stream.folder.rename(host.folder / f"1-{stream.name.partition('-')[2]}")
    host.ship()
    assert (host.ids(), host.gaps()) == (["a"], gaps)


def test_gaps_expire_with_the_entries_around_them(host):
    now = time.time()
    for days in (29, 31):
        host.do(
            shipping.record_gap, ["loans"], shipping.Loss("refused", 0, now - days * 86400, days)
        )
    assert host.gaps() == [("refused", 29)]
    host.do(shipping.forget_gaps)
    assert host.do(lambda session: session.scalars(select(LogGap.entries)).all()) == [29]


@on_sqlite
@pytest.mark.parametrize("made_again", [False, True])
def test_a_deleted_models_entries_go_with_it(host, made_again):
    host.do(logged_model, "other")
    host.do(shipping.record_gap, ["loans"], shipping.Loss("damaged", 0, time.time()))
    spool = host.spool()
    host.answer(spool, "old")
    host.answer(spool, "bystander", model="other")
    host.do(remove_model, "loans")
    if made_again:
        host.do(logged_model)
        host.answer(spool, "new", version=2)
    host.shipper(spool).flush()
    assert host.ids("other") == ["bystander"]
    assert host.do(shipping.read_figures).gaps == 0
    if made_again:
        assert host.ids() == ["new"]


@on_sqlite
def test_entries_arrive_after_their_version_is_deleted_or_the_log_is_turned_off(host):
    host.do(add_version, "loans")
    spool = host.spool()
    host.answer(spool, "a", "erased", version=2)
    host.do(delete_version, "loans", 2)
    host.do(erase, "loans", "erased")
    host.do(switch.turn_off, "loans")
    host.shipper(spool).flush()
    assert (host.ids(), host.gaps()) == (["a"], [])


@on_sqlite
def test_an_old_copy_of_a_spool_is_not_shipped_again(host, tmp_path):
    host.leave("a", "b")
    shutil.copytree(host.folder, tmp_path / "copy")
    host.ship()
    shutil.copytree(tmp_path / "copy", host.folder, dirs_exist_ok=True)
    host.ship()
    assert (host.ids(), host.gaps()) == (["a", "b"], [])
    assert streams_in(host.folder) == []


@on_sqlite
def test_a_backup_restored_beside_its_spool(host, tmp_path, monkeypatch):
    monkeypatch.setattr("graftwood.serving.log.shipper.SHIP_SECONDS", 3600)
    storage, spool = Storage(str(tmp_path / "files")), host.spool()
    shipper = host.shipper(spool)
    host.answer(spool, "in the backup")
    shipper.flush()
    write_backup(host.database, storage, tmp_path / "backup.zip")
    host.answer(spool, "lost with the database")
    shipper.flush()
    host.answer(spool, "still in the spool")
    host.do(add_version, "loans")
    host.answer(spool, "by a lost version", version=2)
    kill(spool)

    with closing(Database(f"sqlite:///{tmp_path / 'restored.db'}")) as host.database:
        migrate(host.database)
        host.ship()  # A server that starts before the restore leaves the spool alone.
        restore_backup(host.database, storage, tmp_path / "backup.zip")
        host.do(add_version, "loans")  # another version 2
        host.ship()
        assert host.ids() == ["in the backup", "still in the spool"]
        assert host.gaps() == [("unknown_version", 1), ("missing", None)]


@on_sqlite
def test_a_full_spool_refuses_until_it_is_shipped(host, caplog):
    host.leave(*"abcde")  # The limit is on all the processes together.
    spool = host.spool(max_spool_bytes=streams_in(host.folder)[0].size() + 10)
    with pytest.raises(UnavailableError, match="GRAFTWOOD_MAX_SPOOL_BYTES") as refusal:
        host.answer(spool, "refused")
    assert (refusal.value.code, spool.is_refusing) == ("spool_full", True)
    assert "Logged models refuse to answer" in caplog.text
    host.shipper(spool).flush()
    assert host.do(shipping.read_figures).refusing == 1
    host.answer(spool, "f")
    assert not spool.is_refusing
    with pytest.raises(LimitError):  # which no wait would mend
        host.answer(spool, *map(str, range(100)))


@on_sqlite
def test_a_write_that_fails_halfway_keeps_none_of_its_entries(host):
    spool = host.spool()
    [first] = host.answer(spool, "a")
    large = first._replace(row=b'{"x": "%b"}' % (b"x" * 20_000))
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**24, before[1]))
    try:
        with pytest.raises(UnavailableError, match="File too large"):
            spool.append("loans", [large] * 1000, [host.version_id()])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    host.answer(spool, "b")
    kill(spool)
    host.ship()
    assert (host.ids(), host.gaps()) == (["a", "b"], [])


@on_sqlite
def test_a_spool_that_cannot_be_written_stops_logged_models_alone(
    host, database_url, tmp_path, caplog
):
    host.folder.touch()  # a file where its folder should be
    app = create_app(Settings(home=tmp_path, database_url=database_url, admin_key="secret"))
    client, body = app.test_client(), {"rows": [{"customer": 1, "x": 1}]}
    client.environ_base["HTTP_AUTHORIZATION"] = "Bearer secret"
    with closing(app.extensions["graftwood"]) as service:
        for model in ("logged", "unlogged"):
            client.post(f"/api/v1/models/{model}/versions", json=to_document(bush(3)))
        client.put("/api/v1/models/logged/log", json={"id_column": "customer", "days": 7})
        refusal = client.post("/api/v1/models/logged/predict", json=body)
        assert (refusal.status_code, refusal.json["code"]) == (503, "spool_full")
        assert client.post("/api/v1/models/unlogged/predict", json=body).status_code == 200
        assert client.get("/readyz").json == {"status": "degraded", "spool": "full"}
        service.shipper.flush()
        assert "graftwood_spool_refusing 1" in client.get("/metrics").text
        assert f"The spool {host.folder} cannot be written" in caplog.text

        host.folder.unlink()
        assert client.post("/api/v1/models/logged/predict", json=body).status_code == 200
        assert "spool" not in client.get("/readyz").json
        service.shipper.flush()
        assert host.ids("logged") == ["1"]
        assert "graftwood_spool_refusing 0" in client.get("/metrics").text
