"""Replaying a version over a log."""

import json
import random
import threading
from collections import Counter
from datetime import UTC, datetime

import pytest
from scipy.stats import binomtest

from graftwood.datasets.stored import delete_dataset
from graftwood.errors import GraftwoodError
from graftwood.jobs import ledger
from graftwood.jobs.kinds import replay
from graftwood.jobs.submit import submit
from graftwood.log.live import replay as replaying
from graftwood.log.store import entries, logs
from graftwood.log.store.expiry import expire
from graftwood.registry import aliases, deletion, versions
from graftwood.serving.answerer import Answerer
from graftwood.trees.monitor import Monitor, StoppedError
from tests.jobs.helpers import open_backend
from tests.log.logged import DAY, START, Logged, as_csv

COLUMNS = ("debt", "income", "job", "repaid")
on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def customers(count, seed):
    draw, rows = random.Random(seed), []
    for at in range(count):
        debt, income = round(draw.uniform(0, 50), 3), round(draw.uniform(10, 90), 3)
        is_bad = (debt > 25 and income < 60) != (draw.random() < 0.1)
        row = {"customer": f"c{seed}-{at}", "debt": debt if at % 9 else None, "income": income}
        rows.append(row | {"job": draw.choice("ab"), "repaid": "no" if is_bad else "yes"})
    return rows


def truth(rows):
    return {row["customer"]: row["repaid"] for row in rows}


def time_of(day):
    return datetime.fromtimestamp(START + day * DAY, UTC).isoformat()


@pytest.fixture
def loans(backend):
    """Version 1 has two leaves, and version 2 is better."""
    loans = Logged(backend)
    for most in (2, 8):
        loans.train(as_csv(customers(300, 0), *COLUMNS), max_leaves=most)
    return loans


def test_it_agrees_with_asking_the_version_about_each_row(loans, monkeypatch):
    monkeypatch.setattr(entries, "ENTRIES_AT_ONCE", 70)
    rows, old, new = customers(400, 1), [], []
    for day, (number, missing) in enumerate([(1, None), (1, "stop"), (2, None), (1, None)]):
        part = rows[100 * day : 100 * day + 100]
        loans.answer(number, part, day, missing)
        old += [each["class"] for each in Answerer(loans.tree(1)).answer(part, missing=missing)[0]]
        new += [each["class"] for each in Answerer(loans.tree(2)).answer(part, missing=missing)[0]]
    loans.outcomes(truth(rows[50:]))

    result = loans.run("replay", version=2)
    moves = Counter(pair for pair in zip(old, new, strict=True) if pair[0] != pair[1])
    assert (result["rows"], result["changed"]) == (400, moves.total())
    assert [((m["from"], m["to"]), m["rows"]) for m in result["moves"]] == moves.most_common()
    for move in result["moves"]:
        moved = [at for at in range(400) if (old[at], new[at]) == (move["from"], move["to"])]
        assert set(move["ids"]) <= {rows[at]["customer"] for at in moved}
        assert len(move["ids"]) == min(5, len(moved))
        known = [rows[at]["repaid"] for at in moved if at >= 50]
        right = [len(known), known.count(move["from"]), known.count(move["to"])]
        assert [move["rows_with_outcome"], move["from_right"], move["to_right"]] == right

    right = Counter(
        (old[at] == r["repaid"], new[at] == r["repaid"]) for at, r in enumerate(rows) if at >= 50
    )
    losses, wins = right[True, False], right[False, True]
    assert result["paired"] == {
        "rows": 350,
        "both_right": right[True, True],
        "only_from_right": losses,
        "only_to_right": wins,
        "better": "to",
        "p_value": pytest.approx(binomtest(wins, wins + losses).pvalue),
        "could_be_chance": False,
        "from_accuracy": (right[True, True] + losses) / 350,
        "to_accuracy": (right[True, True] + wins) / 350,
    }
    by_version = [(each["version"], each["rows"], each["changed"]) for each in result["versions"]]
    logged_by_first = sum(old[at] != new[at] for at in range(400) if at // 100 != 2)
    assert by_version == [(2, 100, 0), (1, 300, logged_by_first)]
    assert (result["held_out"], result["training_rows"], result["warnings"]) == (True, 0, [])

    part = loans.run("replay", version=1, since=time_of(1), until=time_of(2))
    assert (part["rows"], part["changed"], part["paired"]["better"]) == (100, 0, None)


@on_sqlite
@pytest.mark.parametrize("most_judged", [500_000, 100])
def test_rows_that_the_version_learned_from_are_flagged(loans, monkeypatch, most_judged):
    monkeypatch.setattr(replaying, "MOST_JUDGED", most_judged)
    rows = [*customers(300, 0)[:120], *customers(200, 1)]
    loans.answer(1, rows)
    assert loans.run("replay", version=2)["paired"] is None
    loans.outcomes(truth(rows))
    result = loans.run("replay", version=2)
    assert (result["held_out"], result["training_rows"]) == (False, 120)
    assert result["paired_unseen"]["rows"] == 200
    assert "120 of the 320" in result["warnings"][0]


@on_sqlite
def test_beating_an_older_version_is_not_beating_production(loans, do):
    middling = loans.train(as_csv(customers(40, 5), *COLUMNS), max_leaves=3)
    rows = customers(900, 1)
    loans.answer(1, rows[:800])
    loans.answer(middling, rows[800:], day=1)
    loans.outcomes(truth(rows))
    do(aliases.set_alias, "loans", "production", 2)
    result = loans.run("replay", version=middling)
    answers = Answerer(loans.tree(2)).answer(rows)[0]
    right = sum(each["class"] == row["repaid"] for each, row in zip(answers, rows, strict=True))
    assert (result["against"], result["paired"]["better"]) == (2, "from")
    assert result["paired"]["from_accuracy"] == right / 900
    assert loans.run("replay", version=middling, against=1)["paired"]["better"] == "to"

    do(aliases.delete_alias, "loans", "production")
    logged = loans.run("replay", version=middling)
    assert (logged["against"], logged["changed"]) == (None, result["versions"][1]["changed"])


@on_sqlite
def test_rows_that_production_learned_from_are_left_out_too(loans):
    challenger = loans.train(as_csv(customers(300, 5), *COLUMNS))
    loans.answer(1, rows := [*customers(300, 0)[:120], *customers(200, 1)])
    loans.outcomes(truth(rows))
    result = loans.run("replay", version=challenger)
    assert (result["held_out"], result["against_held_out"]) == (True, False)
    assert result["paired_unseen"]["rows"] == 200


@on_sqlite
def test_it_says_when_the_training_rows_are_gone(loans, backend, do):
    loans.answer(1, rows := customers(30, 1))
    loans.outcomes(truth(rows))
    delete_dataset(backend, do(versions.get_version, "loans", 2).dataset, force=True)
    do(aliases.set_alias, "loans", "production", 2)
    do(deletion.delete_version, "loans", 1, force=True)
    result = loans.run("replay", version=2)
    assert (result["rows"], result["held_out"], result["training_rows"]) == (30, None, None)
    assert "not stored" in result["warnings"][0]


@on_sqlite
def test_a_version_with_other_features_classes_and_target(loans):
    rows = customers(60, 1)
    loans.answer(1, rows)
    loans.outcomes(truth(rows))
    other = [
        {"DEBT": row["debt"], "age": at % 50, "paid": "YES" if at % 50 < 30 else "late"}
        for at, row in enumerate(customers(200, 2))
    ]
    result = loans.run("replay", version=loans.train(as_csv(other, "DEBT", "age", "paid")))
    assert result["absent_features"] == ["age"]
    assert [(move["from"], move["to"]) for move in result["moves"]] == [("no", "YES")]
    assert (result["paired"], result["outcomes_left_out"]) == (None, 60)
    assert result["held_out"] is None
    told = " ".join(result["warnings"])
    for words in ("lacks 'age' in 60 rows. Version 3 tests it", "predicts 'paid'", "such as 'no'"):
        assert words in told


@on_sqlite
def test_unreadable_rows_are_left_out_and_not_quoted(loans):
    rows = customers(60, 1)
    numbered = [row | {"job": at % 7 + 10 * (row["repaid"] == "no")} for at, row in enumerate(rows)]
    challenger = loans.train(as_csv(numbered, *COLUMNS))
    loans.answer(1, [row | {"job": "astronaut"} for row in rows[:10]])
    failed = loans.attempt("replay", version=challenger)
    assert failed.error["code"] == "log_unreadable"
    loans.answer(1, numbered[10:], day=1)
    result = loans.run("replay", version=challenger)
    assert (result["rows"], result["rows_unreadable"]) == (50, 10)
    assert "takes 'job' as numeric" in result["warnings"][0]
    assert "astronaut" not in json.dumps([result, failed.error])


def test_an_erased_id_leaves_the_samples(loans, backend, do):
    loans.answer(1, customers(200, 1))
    done = loans.attempt("replay", version=2)
    first, second, *rest = done.result["moves"][0]["ids"]
    do(entries.erase, "loans", first)
    assert do(ledger.get_job, done.id).result["moves"][0]["ids"] == [second, *rest]

    store = replay.work(backend, done, replay.ReplayRequest(version=2), Monitor())
    do(entries.erase, "loans", second)  # while the job runs
    assert do(store)["moves"][0]["ids"][: len(rest)] == rest

    do(aliases.delete_alias, "loans", "production")
    do(deletion.delete_model, "loans", force=True)
    assert not any(move["ids"] for move in do(ledger.get_job, done.id).result["moves"])


def test_an_expired_id_leaves_the_samples(loans, backend, do):
    rows = customers(200, 1)
    loans.answer(1, rows)
    old, kept, *_ = loans.run("replay", version=2)["moves"][0]["ids"]
    fresh = [row | {"customer": "fresh"} for row in rows if row["customer"] == kept]
    loans.answer(1, fresh, day=15)
    done = loans.attempt("replay", version=2)
    late = loans.attempt("replay", version=2, since=time_of(14))
    assert old in done.result["moves"][0]["ids"]

    do(logs.turn_on, "loans", "customer", 10)
    assert expire(backend.database, threading.Event()) == 200
    left = {id for move in do(ledger.get_job, done.id).result["moves"] for id in move["ids"]}
    assert left <= {"fresh"}
    assert do(ledger.get_job, late.id).result["moves"][0]["ids"] == ["fresh"]


def test_refusals_and_stopping(tmp_path):
    with open_backend(home=tmp_path) as backend:
        loans = Logged(backend)
        loans.train(as_csv(customers(50, 0), *COLUMNS))

        def refusal(**body):
            with pytest.raises(GraftwoodError) as caught:
                submit(backend, "replay", "loans", {"version": 1, **body})
            return caught.value.code

        assert refusal() == "log_empty"
        loans.answer(1, customers(5, 1))
        assert refusal(version=2) == "version_not_found"
        assert refusal(since=time_of(1)) == refusal(until="0001-01-01") == "log_empty"
        for since in ("yesterday", "0001-01-01T00:00+05:00", time_of(2)):
            assert refusal(since=since, until=time_of(1)) == "invalid_option"
        late = loans.attempt("replay", version=1, since=time_of(0.5))
        assert late.error["code"] == "log_empty"
        assert submit(backend, "replay", "loans", late.request).request == late.request

        (stopped := Monitor()).stop()
        with pytest.raises(StoppedError):
            replay.work(backend, late, replay.ReplayRequest(version=1), stopped)
