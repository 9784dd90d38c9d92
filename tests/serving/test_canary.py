"""A canary takes the same rows at every door, and each row gets its own version's answer."""

import itertools
import random

import pytest

from graftwood.serving.answerer import Answerer
from graftwood.serving.routing import goes_to_canary
from graftwood.trees.document.format import from_document
from tests.serving.doors import DOORS, FIRST, SECOND, Model, open_app, some_rows, succeeded

ANSWERERS = {1: Answerer(from_document(FIRST)), 2: Answerer(from_document(SECOND))}
NONE_OF_ANY = dict.fromkeys(["no", "maybe", "ok", "never"], 0)


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    with open_app(tmp_path_factory.mktemp("canary")) as app:
        yield app


@pytest.fixture
def model(app):
    model = Model(app, FIRST, SECOND)
    model.canary(0.5)
    return model


def rows_for_both(count, with_ids=True):
    ids = (f"c{number}" for number in itertools.count()) if with_ids else None
    return some_rows(random.Random(0), count, ids, debt=[5.0, 50.0, None])


def versions_of(reply):
    return [answer["version"] for answer in reply.answers]


def test_a_share_is_met_and_a_larger_one_keeps_its_ids():
    def taken(share, canary=2):
        return {n for n in range(10_000) if goes_to_canary("loans", canary, share, b"%d" % n)}

    tenth, half = taken(0.1), taken(0.5)
    assert len(tenth) == pytest.approx(1000, abs=100)
    assert len(half) == pytest.approx(5000, abs=200)
    assert tenth < half < taken(1) == set(range(10_000))
    assert len(tenth & taken(0.1, canary=3)) == pytest.approx(100, abs=40)


@pytest.mark.parametrize("door", DOORS)
def test_each_row_gets_the_answer_of_the_version_that_it_names(model, door, monkeypatch):
    monkeypatch.setattr("graftwood.serving.results.PART_CELLS", 200)  # several parts
    rows = rows_for_both(40)
    due = [1 + goes_to_canary(model.name, 2, 0.5, row["who"].encode()) for row in rows]
    reply = door(model, rows)
    assert (versions_of(reply), reply.version, reply.warnings) == (due, 1, [])
    entries = {entry.id: entry for entry in model.entries()}
    assert len(entries) == len(rows)
    for row, answer, version in zip(rows, reply.answers, due, strict=True):
        [own], _ = ANSWERERS[version].answer([row])
        entry = entries[row["who"]]
        assert entry.row == {name: row[name] for name in ANSWERERS[version].feature_names}
        assert (entry.version, entry.answer["probabilities"]) == (version, own["probabilities"])
        if door is not Model.rows:
            own = own | {
                "probabilities": NONE_OF_ANY | own["probabilities"],
                "segment": own.get("segment"),
            }
        for name in {"class", "probabilities", "node", "segment"} & answer.keys():
            assert answer[name] == own[name]


@pytest.mark.parametrize("door", DOORS)
def test_a_lone_row_gets_the_version_and_columns_that_it_had_among_many(model, door):
    rows = rows_for_both(30)
    many = door(model, rows).answers
    for version in (1, 2):
        at = [answer["version"] for answer in many].index(version)
        alone = door(model, [rows[at]])
        if door is Model.score:  # Its file has the row too, and its result names the alias's own.
            assert alone.answers[0]["probabilities"] == many[at]["probabilities"]
            assert versions_of(alone) == [version]
        else:
            assert (alone.answers, alone.version) == ([many[at]], version)


@pytest.mark.parametrize("log", ["who", None])
def test_a_row_with_no_id_gets_one_version_at_every_door(app, log):
    model, rows = Model(app, FIRST, SECOND, log=log), rows_for_both(30, with_ids=False)
    model.canary(0.5)
    due = [model.rows([row]).version for row in rows]
    assert set(due) == {1, 2}
    for door in DOORS:
        assert versions_of(door(model, rows)) == due
    assert versions_of(model.rows([dict(reversed(row.items())) for row in rows])) == due


def test_only_the_alias_has_the_canary_and_promoting_ends_it(model):
    rows = rows_for_both(20)
    for query in ("?version=1", "?alias=latest"):
        assert not any(
            "version" in each for each in model.predict(query, rows=rows).json["predictions"]
        )
    assert "version" not in model.score(rows, version=1).answers[0]
    succeeded(model.client.put(f"{model.path}/aliases/production", json={"version": 2}))
    reply = model.csv(rows)
    assert reply.version == 2
    assert "version" not in reply.answers[0]


def test_a_row_fails_only_by_its_own_version_and_under_its_own_number(model):
    rows = rows_for_both(30)
    due = versions_of(model.rows(rows, strict=True))
    ours, theirs = due.index(1, 5), due.index(2, 5)
    rows[ours]["debt"] = "much"
    assert versions_of(model.rows(rows)) == due
    rows[theirs]["debt"] = "much"
    assert model.predict(rows=rows).json["detail"].startswith(f"Row {theirs + 1}, column 'debt'")
    before, due[theirs] = len(model.entries()), None
    assert versions_of(model.columns(rows, on_error="row")) == due
    assert model.rows(rows, on_error="row").answers[theirs].keys() == {"error"}
    assert model.rows([rows[theirs]], on_error="row").answers[0].keys() == {"error"}
    assert len(model.entries()) == before + 2 * 29


@pytest.mark.parametrize("door", [Model.rows, Model.columns, Model.arrow, Model.mlflow])
def test_reasons_are_those_of_each_rows_version(model, door):
    rows = rows_for_both(20)
    for row, answer in zip(rows, door(model, rows, reasons=2).answers, strict=True):
        [own], _ = ANSWERERS[answer["version"]].answer([row], reasons=2)
        assert answer["reasons"] == own["reasons"]


def test_a_whole_share_or_no_rows_leave_one_version_with_nothing(model):
    model.canary(1)
    for door in DOORS:
        assert versions_of(door(model, rows_for_both(3))) == [2, 2, 2]
    assert versions_of(model.score(rows_for_both(3), reasons=2, segment=True)) == [2, 2, 2]
    assert model.rows([])[:2] == ([], 1)


def test_each_version_counts_its_own_traffic(model):
    due = versions_of(model.rows(rows_for_both(30)))
    model.service.recorder.flush()
    for version in (1, 2):
        traffic = model.client.get(f"{model.path}/versions/{version}/traffic").json
        assert traffic["rows"] == due.count(version)
