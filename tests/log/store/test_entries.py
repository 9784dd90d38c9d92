"""Entries, their ids and their outcomes."""

import time
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from graftwood.errors import ConflictError, InputError, NotFoundError, UnavailableError
from graftwood.log.ids import grid_ids, id_text
from graftwood.log.store import entries, logs
from graftwood.log.store.entries import Entry, add_entries, erase, find_entries, read_entries
from graftwood.log.store.outcomes import add_outcomes
from graftwood.log.store.tallies import Tally, read_tallies
from graftwood.registry import history
from graftwood.registry.records import LogEntry
from graftwood.registry.sql.database import Database, set_pragmas
from graftwood.registry.sql.migration import migrate
from graftwood.registry.sql.queries import insert_rows
from graftwood.serving.catalog import load_snapshot
from graftwood.trees.targets.classes.target import Classes
from tests.log.helpers import add_version, entry, found, log_state, logged_model
from tests.registry.helpers import run

NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)
THEN = NOON.timestamp()


def outcomes(do, id):
    return [each.outcome for each in do(found, id)]


def test_an_id_is_the_same_whatever_its_type():
    sevens = [7, 7.0, "7", " 7\t", "7.0 ", np.int64(7), np.float64(7), Decimal("7.00")]
    assert {id_text(cell) for cell in sevens} == {"7"}
    assert {id_text(cell) for cell in (1.5, "1.5", Decimal("1.50"))} == {"1.5"}
    assert {id_text(cell) for cell in (None, "", "  ", "?", float("nan"))} == {None}
    day = "2026-03-02"
    assert {id_text(cell) for cell in (date(2026, 3, 2), datetime.fromisoformat(day))} == {day}
    assert [id_text(cell) for cell in ("007", 2**63 + 1, -0.0)] == ["007", str(2**63 + 1), "0"]
    assert [id_text(cell) for cell in ("0.0", "-7.0", "70.0")] == ["0", "-7", "70"]
    as_written = ["1.10", "7.00", "07.0", "+7.0", "7.", "1.2.0", "v7.0", f"{2**53}.0"]
    assert [id_text(cell) for cell in as_written] == as_written


@pytest.mark.parametrize("cell", ["x" * 201, "a\0", "\ud800", 2.0**53, float("inf"), [7], b"7"])
def test_what_cannot_be_an_id_is_refused(cell):
    with pytest.raises(InputError) as refusal:
        id_text(cell)
    assert refusal.value.code == "invalid_id"


def test_a_log_is_turned_on_and_off(do):
    do(add_version, "loans")
    assert do(logs.state, "loans") == log_state(False, None, None, 0, 0)
    assert (do(found), do(read_tallies, "loans"), do(erase, "loans", "a")) == ([], [], 0)
    with pytest.raises(ConflictError, match="Turn it on"):
        do(add_outcomes, "loans", [("a", "bad")])
    for column, days in (("", 1), ("a\0", 1), ("a", 0), ("a", 10**12)):
        with pytest.raises(InputError):
            do(logs.turn_on, "loans", column, days)
    with pytest.raises(NotFoundError):
        do(logs.turn_on, "other", "customer", 1)

    before = do(load_snapshot)
    for _ in range(2):
        assert do(logs.turn_on, "loans", "customer", 9) == log_state(True, "customer", 9, 0, 0)
    on = do(load_snapshot)
    assert on.revision > before.revision
    assert on.id_columns == {"loans": "customer"}

    for _ in range(2):
        do(logs.turn_off, "loans")
    assert do(load_snapshot).revision > on.revision
    assert do(add_entries, "loans", [entry("a", THEN)]) == 1  # it was still in a spool
    assert do(add_outcomes, "loans", [("a", "bad"), ("b", "bad")]) == (1, 1)
    assert do(logs.state, "loans") == log_state(False, None, 9, 1, 1)
    actions = [event.action for event in do(history.list_events).items]
    assert actions == ["log_turned_off", "log_turned_on", "trained"]


def test_an_entry_comes_back_as_it_went_in(do):
    classes, id = ["1", "a\0'\\"], "é\t\\N\n\"'%s"
    row = {"x\0": "\\.\n\t😀", "n": 0.1 + 0.2, "gap": None}
    do(add_version, "loans", classes)
    do(logs.turn_on, "loans", "customer", 9)
    do(logged_model, "other")
    new = entry(id, THEN + 0.25, node=None, probabilities=(1 / 3, 2 / 3), row=row)
    do(add_entries, "loans", [new._replace(missing="blend")])
    do(add_entries, "other", [entry(id, THEN + 1)])
    shares = dict(zip(classes, (1 / 3, 2 / 3), strict=True))
    when, target = NOON.replace(microsecond=250_000), Classes("", tuple(classes))
    for outcome in classes:
        assert do(add_outcomes, "loans", [(id, outcome)]) == (1, 0)
        answer = (target, 1, [1 / 3, 2 / 3], None, "blend", outcome)
        assert do(found, id) == [Entry(id, when, 1, new.request_id, row, *answer)]
    assert do(found, id)[0].answer == {"class": classes[1], "probabilities": shares}
    assert do(read_tallies, "loans") == [
        Tally(1, NOON.date(), None, 1, (0.333, 0.667), classes[1], 1, target)
    ]
    assert do(read_tallies, "loans", date(2026, 3, 3)) == []
    assert do(found, id, "other")[0].outcome is None
    with pytest.raises(ValueError, match="does not fit"):
        do(add_entries, "loans", [entry("a", THEN, probabilities=(0.1, 0.1, 0.8))])


def test_pages_and_batches_hold_each_entry_once(do, monkeypatch):
    monkeypatch.setattr(entries, "ENTRIES_AT_ONCE", 70)
    do(logged_model)
    new = [entry(f"c{n % 50}", THEN + n // 7 / 10) for n in range(250)]
    do(add_entries, "loans", new[140:])
    do(add_entries, "loans", new[:140])
    do(add_outcomes, "loans", [("c3", "bad"), ("c1", "good")])

    for id in (None, "c3"):
        pages = [do(find_entries, "loans", id, None, 4 if id else 60)]
        while pages[-1].next:
            pages.append(do(find_entries, "loans", id, pages[-1].next, 60))
        wanted = [each.request_id for each in reversed(new) if id in (None, each.id)]
        assert [each.request_id for page in pages for each in page.items] == wanted
    assert do(find_entries, "loans", None, "1.0-" + "9" * 18).items == []
    for cursor in ("", "x", "nan-1", "1.0-" + "9" * 19):
        with pytest.raises(InputError, match="cursor"):
            do(find_entries, "loans", None, cursor)

    def read(**options):
        batches = read_entries(do.args[0], "loans", **options)
        return [each.request_id for batch in batches for each in batch]

    requests = [each.request_id for each in new]
    assert read() == requests
    assert read(since=NOON.replace(second=1), until=NOON.replace(second=2)) == requests[70:140]
    assert read(only_with_outcome=True) == [requests[201], requests[203]]
    reading = read_entries(do.args[0], "loans")
    first = next(reading)
    do(add_entries, "loans", [entry("late", THEN + 100)])
    assert len(first) + sum(map(len, reading)) == 250


def test_which_entry_an_outcome_belongs_to(do):
    do(logged_model)
    now = time.time()
    do(add_entries, "loans", [entry("a", now - 30), entry("a", now - 20)])
    assert do(add_outcomes, "loans", [("a", "good"), ("b", "bad"), ("a", "bad")]) == (2, 1)
    assert outcomes(do, "a") == ["bad", None]
    do(add_entries, "loans", [entry("a", now - 10), entry("a", now - 40)])  # late, from a spool
    assert outcomes(do, "a") == ["bad", None, None, None]
    do(add_entries, "loans", [entry("a", now + 500)])  # asked again after the outcome
    assert outcomes(do, "a") == [None, "bad", None, None, None]
    do(add_outcomes, "loans", [("a", "good")])
    do(add_entries, "loans", [entry("a", now - 5)])
    assert outcomes(do, "a") == ["good", None, None, None, None, None]

    do(add_entries, "loans", [entry("b", now + 600), entry("b", now + 500)])
    assert outcomes(do, "b") == [None, "bad"]
    assert do(logs.state, "loans")["waiting_outcomes"] == 0


def test_erasing_an_id_reaches_its_outcome_and_the_spools(do):
    do(logged_model)
    now = time.time()
    do(add_entries, "loans", [entry("ann", now - 2), entry("ann", now - 1), entry("bob", now)])
    do(add_outcomes, "loans", [("ann", "bad"), ("bob", "bad"), ("cy", "bad")])
    assert [do(erase, "loans", id, "admin") for id in ("ann", "cy")] == [2, 0]
    spooled = [entry("ann", now), entry("cy", now), entry(None, now), entry("ann", now + 500)]
    assert do(add_entries, "loans", spooled) == 2
    left = [(each.id, each.outcome) for each in do(found)]
    assert left == [("ann", None), (None, None), ("bob", "bad")]
    assert do(logs.state, "loans") == log_state(True, "customer", 30, 3, 0)
    event = do(history.list_events).items[1]
    assert (event.action, event.subject, event.text) == ("log_erased", None, "2 entries")


def test_an_outage_in_a_copy_is_known_for_one(postgres_server):
    database = Database(postgres_server.new_database())
    migrate(database)

    def rows(process):
        with postgres_server.connect() as other:
            other.execute("SELECT pg_terminate_backend(%s, 5000)", [process])
        yield (1, 0.0, 1, "a", 1, None, "{}", 0, "[]", None, None)

    def copy(session):
        process = session.connection().exec_driver_sql("SELECT pg_backend_pid()").scalar()
        insert_rows(session.connection(), LogEntry.__table__, rows(process))

    with pytest.raises(UnavailableError):
        run(database, copy)
    run(database, logged_model)
    assert run(database, add_entries, "loans", [entry("a", THEN)]) == 1
    database.close()


@pytest.mark.parametrize("count", [1, 2, 541])
def test_any_number_of_entries_is_stored_as_given(do, count):
    do(logged_model)
    ids = [f"c{number}" for number in range(count)]
    shares = [(n / 1000, 1 - n / 1000) for n in range(count)]
    new = [entry(id, THEN, probabilities=each) for id, each in zip(ids, shares, strict=True)]
    do(add_entries, "loans", new)
    stored = [(each.id, each.request_id, tuple(each.values)) for each in reversed(do(found))]
    assert stored == [(each.id, each.request_id, each.values) for each in new]


def test_a_file_has_the_ids_that_requests_would():
    cells = [
        "C-1",
        " 7",
        "7.0",
        "7.00",
        "?",
        "a?",
        "",
        None,
        "é\xa0",
        "a b",
        "x" * 200,
        "a\n",
        "-3.0",
    ]
    for column in (cells, [7, None, -(2**60)], [7.0, 1.5, None], [True, None]):
        grid = SimpleNamespace(columns=[pl.Series("id", column)], place=str)
        assert grid_ids(grid, "ID").to_list() == list(map(id_text, column))
        assert grid.columns[0].to_list() == column
    grid = SimpleNamespace(
        columns=[pl.Series("id", ["a", " b", "x" * 201])], place="Line {}".format
    )
    with pytest.raises(InputError, match=r"Line 2, .* at most 200"):
        grid_ids(grid, "id")


def test_a_pragma_lasts_for_one_transaction(tmp_path):
    def read(session, **pragmas):
        set_pragmas(session, **pragmas)
        return session.connection().exec_driver_sql("PRAGMA synchronous").scalar()

    with closing(Database(f"sqlite:///{tmp_path / 'graftwood.db'}")) as database:
        assert run(database, lambda session: read(session, synchronous=1)) == 1
        assert run(database, read) == 2
