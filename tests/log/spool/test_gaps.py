"""What cannot be shipped leaves a gap that says so."""

import shutil
import time

import pytest
from sqlalchemy import select, text, update

from graftwood.errors import UnavailableError
from graftwood.log.spool import streams
from graftwood.log.spool.streams import Stream
from graftwood.log.store import shipping
from graftwood.registry.records import LogGap, SpoolStream
from tests.log.helpers import add_version, entry, found, logged_model
from tests.log.spool.host import on_sqlite


def test_every_cut_of_a_line_is_torn_and_every_changed_byte_is_damage(tmp_path):
    entries = [entry(id, 1.0) for id in "ab"]
    first, second = (streams.encode("loans", ["v"], [each]) for each in entries)
    (stream := Stream.new(tmp_path)).folder.mkdir()

    def pieces(content):
        stream.path(0).write_bytes(content)
        read = stream.read(0, len(content))
        return [each[0][2][0].id if isinstance(each, list) else each for each, _ in read]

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
    assert (gap["cause"], gap["since"], gap["until"]) == ("damaged", before.time, after.time)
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
