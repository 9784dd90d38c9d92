"""From the spool to a real database, exactly once."""

import shutil
import stat
import threading
import time
from contextlib import closing, contextmanager

import pytest
from sqlalchemy import select, text, update

from graftwood.errors import UnavailableError
from graftwood.log.spool import shipper as shipments
from graftwood.log.spool.streams import streams_in
from graftwood.log.store import logs, shipping
from graftwood.log.store.entries import erase
from graftwood.registry.backup import restore_backup, write_backup
from graftwood.registry.deletion import delete_version
from graftwood.registry.files.storage import Storage
from graftwood.registry.records import SpoolStream
from graftwood.registry.sql.database import Database
from graftwood.registry.sql.migration import migrate
from tests.log.helpers import add_version, found, logged_model
from tests.log.spool.host import kill, on_sqlite, remove_model
from tests.support.machine import wait_until


def test_entries_arrive_by_themselves_and_leave_the_spool(host):
    spool = host.spool()
    host.shipper(spool)
    row = {"note": 'a "line"\nbreak\0 in 東京', "income": None}
    [sent] = host.answer(spool, "é\t1", row=row, node=None)
    [kept] = wait_until(lambda: host.do(found), "the entry")
    assert (kept.id, kept.request_id, kept.row, kept.node) == ("é\t1", sent.request_id, row, None)
    assert kept.answer == {"class": "good", "probabilities": {"bad": 0.25, "good": 0.75}}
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
    monkeypatch.setattr("graftwood.log.spool.shipper.SHIP_SECONDS", 3600)
    monkeypatch.setattr("graftwood.log.spool.shipper.PATIENCE_SECONDS", 60)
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
    wait_until(lambda: not streams_in(host.folder), "an empty spool")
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
def test_a_server_with_no_log_on_writes_no_stream(host):
    host.do(logs.turn_off, "loans")
    host.ship()
    assert {path.name for path in host.folder.glob("*")} <= {"installation"}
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
    monkeypatch.setattr("graftwood.log.spool.shipper.SHIP_SECONDS", 0.01)
    host.shipper()
    wait_until(lambda: len(streams_in(host.folder)) == 1 and "c" in host.ids(), "shipping")
    assert (host.ids(), host.gaps()) == (["a", "b", "c"], [])
    assert len(stored) == (3 if commits else 6)


def test_a_position_moves_only_from_where_it_is(host):
    host.do(shipping.report, "stream", 0, 100)
    assert [host.do(shipping.advance, "stream", 0, 100, 0) for _ in range(2)] == [True, False]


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
    host.do(logs.turn_off, "loans")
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
    monkeypatch.setattr("graftwood.log.spool.shipper.SHIP_SECONDS", 3600)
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
        with pytest.raises(UnavailableError, match="another installation"):
            host.ship()  # A server that starts before the restore leaves the spool alone.
        restore_backup(host.database, storage, tmp_path / "backup.zip", take_over=True)
        host.do(add_version, "loans")  # another version 2
        host.ship()
        assert host.ids() == ["in the backup", "still in the spool"]
        assert host.gaps() == [("unknown_version", 1), ("missing", None)]


@on_sqlite
def test_a_stop_ships_a_slow_backlog_and_what_dead_processes_left(host, monkeypatch):
    def store_slowly(*arguments, store=shipments.store_shipment):
        time.sleep(0.5)
        store(*arguments)

    monkeypatch.setattr("graftwood.log.spool.shipper.SHIP_SECONDS", 3600)
    monkeypatch.setattr("graftwood.log.spool.shipper.store_shipment", store_slowly)
    monkeypatch.setattr(shipments, "SHIPMENT_BYTES", 1)
    host.leave("dead")
    shipper = host.shipper(spool := host.spool())
    for id in "abcdefg":
        host.answer(spool, id)
    shipper.close()
    assert sorted(host.ids()) == sorted([*"abcdefg", "dead"])
    assert not list(streams_in(host.folder))
