"""How long a log is kept: expiry, deleting its versions and its model, and backups."""

import threading
import time
from contextlib import closing
from functools import partial
from zipfile import ZipFile

import pytest
from sqlalchemy import event, func, select, update

from graftwood.backend import Backend
from graftwood.errors import ConflictError
from graftwood.jobs.sweeper import Sweeper
from graftwood.log.store import expiry, logs
from graftwood.log.store.entries import add_entries, erase, find_entries, read_entries
from graftwood.log.store.logs import DAY_SECONDS
from graftwood.log.store.outcomes import add_outcomes
from graftwood.log.store.tallies import read_tallies
from graftwood.registry.aliases import Canary, set_alias
from graftwood.registry.backup import restore_backup, write_backup
from graftwood.registry.deletion import delete_model, delete_version
from graftwood.registry.records import LogErasure, LogOutcome
from graftwood.registry.versions import get_version, read_tree
from graftwood.settings import Settings
from tests.jobs.helpers import open_backend
from tests.log.helpers import add_version, entry, found, log_state, logged_model
from tests.registry.helpers import run
from tests.releases.record import FOLDER
from tests.support.machine import wait_until


def days_ago(days):
    return time.time() - days * DAY_SECONDS


def expire(do):
    return expiry.expire(do.args[0], threading.Event())


def rows_stored(session):
    return [session.scalar(select(func.count()).select_from(part)) for part in expiry.PARTS]


def test_old_entries_expire_even_when_the_log_is_off(do, monkeypatch):
    monkeypatch.setattr(expiry, "ROWS_AT_ONCE", 3)
    do(logged_model)
    do(logged_model, "longer", 60)
    old = days_ago(31)
    for model in ("loans", "longer"):
        do(add_entries, model, [entry(f"c{n}", old) for n in range(10)])
    do(add_entries, "loans", [entry("c1", days_ago(29))])
    do(add_outcomes, "loans", [(id, "bad") for id in ("c0", "c1", *"abcde")])
    do(erase, "loans", "gone")
    for part in (LogOutcome, LogErasure):
        do(lambda session, part=part: session.execute(update(part).values(time=old)))
    do(add_outcomes, "loans", [("recent", "bad")])
    do(logs.turn_off, "loans")

    assert [expire(do), expire(do)] == [10, 0]
    assert [(each.id, each.outcome) for each in do(found)] == [("c1", "bad")]
    assert do(logs.state, "loans") == log_state(False, None, 30, 1, 1)
    assert do(rows_stored) == [11, 2, 2, 0, 2, 0]


def test_the_cleaner_expires_entries(tmp_path):
    with open_backend(home=tmp_path) as backend:
        do = partial(run, backend.database)
        do(logged_model)
        do(add_entries, "loans", [entry("old", days_ago(31)), entry("new", days_ago(1))])
        sweeper = Sweeper(backend)
        sweeper.start()
        try:
            wait_until(lambda: [each.id for each in do(found)] == ["new"], "expiry")
        finally:
            sweeper.stop()


def test_a_version_in_the_log_needs_force_and_a_canary_is_never_deleted(do):
    do(logged_model)
    for _ in range(3):
        do(add_version, "loans", ["no", "yes"])
    do(set_alias, "loans", "production", 3, canary=Canary(4, 0.1))
    with pytest.raises(ConflictError, match="canary of the alias production"):
        do(delete_version, "loans", 4, force=True)

    do(add_entries, "loans", [entry("a", days_ago(1))])
    assert [do(logs.entries_of, "loans", number) for number in (1, 2)] == [1, 0]
    with pytest.raises(ConflictError, match="has 1 entry in the prediction log"):
        do(delete_version, "loans", 1)
    do(delete_version, "loans", 1, force=True)
    do(delete_version, "loans", 2)
    do(add_entries, "loans", [entry("b", days_ago(0), version=2)])  # it was still in a spool
    assert [(each.version, each.predicted) for each in do(found)] == [(2, "yes"), (1, "good")]
    assert [each.target.classes[each.label] for each in do(read_tallies, "loans")] == [
        "good",
        "yes",
    ]


def test_a_deleted_model_leaves_no_log_to_the_next_of_its_name(do, monkeypatch):
    monkeypatch.setattr(expiry, "ROWS_AT_ONCE", 3)
    do(logged_model)
    do(add_entries, "loans", [entry(f"c{n}", days_ago(n)) for n in range(10)])
    do(add_outcomes, "loans", [(f"c{n}", "bad") for n in range(12)])
    with pytest.raises(ConflictError, match="has 10 entries"):
        do(delete_model, "loans")
    do(delete_model, "loans", force=True)
    assert do(add_entries, "loans", [entry("late", days_ago(0))]) == 0

    do(add_version, "loans")
    assert do(logs.state, "loans") == log_state(False, None, None, 0, 0)
    do(logs.turn_on, "loans", "customer", 30)
    new = [entry("late", days_ago(0)), entry("c11", days_ago(0), version=2)]
    assert do(add_entries, "loans", new) == 1
    assert [(each.id, each.outcome) for each in do(found)] == [("c11", None)]
    expire(do)
    assert do(rows_stored) == [1, 0, 1, 0, 1, 0]


def test_a_log_is_restored_into_either_database_and_goes_on(database_url, tmp_path):
    path, before = tmp_path / "backup.zip", days_ago(0)

    def contents(backend):
        uses = (partial(found, model="loans"), partial(logs.state, model="loans"))
        tallies = run(backend.database, read_tallies, "loans")
        return [run(backend.database, use) for use in uses], sorted(map(repr, tallies))

    with open_backend(home=tmp_path / "first") as first:
        do = partial(run, first.database)
        do(logged_model)
        new = [entry(f"c\t{n}", days_ago(n / 99), row={"x": "\0\\"}) for n in range(2100)]
        do(add_entries, "loans", [*new, entry(None, before, node=None)])
        do(add_outcomes, "loans", [("c\t1", "bad"), ("c\t2", "1"), ("waiting", "bad")])
        do(erase, "loans", "erased")
        write_backup(first.database, first.storage, path)
        expected = contents(first)
    for name, url in (("second", {"database_url": database_url}), ("third", {})):
        with closing(Backend(Settings(tmp_path / name, **url))) as backend:
            restore_backup(backend.database, backend.storage, path)
            write_backup(backend.database, backend.storage, path)
            assert contents(backend) == expected
            late = [entry("waiting", before), entry("erased", before)]
            assert run(backend.database, add_entries, "loans", late) == 1
            assert run(backend.database, found, "waiting")[0].outcome == "bad"


def test_a_store_of_the_first_release_takes_a_log(tmp_path):
    with ZipFile(FOLDER / "0.1.0" / "home.zip") as archive:
        archive.extractall(tmp_path)
    with open_backend(home=tmp_path) as backend:
        do = partial(run, backend.database)
        assert do(logs.state, "loans") == log_state(False, None, None, 0, 0)
        do(logs.turn_on, "loans", "customer", 30)
        classes = do(read_tree, do(get_version, "loans", 1).id).target.classes
        shares = (1.0, *[0.0] * (len(classes) - 1))
        do(add_entries, "loans", [entry("a", days_ago(0), probabilities=shares)])
        assert do(found, "a")[0].answer["probabilities"] == dict(zip(classes, shares, strict=True))


def test_sqlite_scans_no_log_to_do_a_little(tmp_path, monkeypatch):
    """It has no statistics to plan by, so a query can easily take the wrong index."""
    monkeypatch.setattr(expiry, "ROWS_AT_ONCE", 10)
    with open_backend(home=tmp_path) as backend:
        database, steps = backend.database, []
        do = partial(run, database)
        do(logged_model)
        at_once = days_ago(1)  # as a score job's are
        do(add_entries, "loans", [entry(f"c{n % 3000}", at_once) for n in range(6000)])
        do(add_entries, "loans", [entry("often", days_ago(2)) for _ in range(3000)])
        do(add_outcomes, "loans", [(f"c{n}", "bad") for n in range(6000)])
        do(add_entries, "loans", [entry("old", days_ago(40))])

        @event.listens_for(database.engine, "checkout")
        def count_steps(connection, *_):
            connection.set_progress_handler(lambda: steps.append(None), 100)

        def read_some(**options):
            next(read_entries(database, "loans", **options))

        for action in (
            partial(do, find_entries, "loans", "c7"),
            partial(do, find_entries, "loans", "often", None, 10),
            partial(do, find_entries, "loans", None, f"{days_ago(1.5)}-1", 10),
            partial(do, add_entries, "loans", [entry("c8", days_ago(0))]),
            partial(do, add_outcomes, "loans", [("c9", "good"), ("often", "bad")]),
            partial(do, erase, "loans", "c10"),
            partial(read_some),
            partial(read_some, only_with_outcome=True),
            partial(expire, do),
            partial(do, delete_model, "loans", force=True),
        ):
            steps.clear()
            action()
            # Hundreds of steps. A page of 100 entries takes about 86, and any scan over 270.
            assert len(steps) < 100, action
