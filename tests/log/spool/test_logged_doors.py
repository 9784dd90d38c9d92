"""Every door logs what it answered, and a logged row gives that answer again."""

import itertools
import json
import random

import numpy as np
import orjson
import polars as pl
import pytest

from graftwood.client.predicting import grid_to_send
from graftwood.ingest.grid import Grid
from graftwood.ingest.options import ReadOptions
from graftwood.ingest.requests.rows import RowReader
from graftwood.log.live.lookup import for_logged_rows
from graftwood.log.spool.entries import RowWriter, written_rules
from graftwood.serving.answerer import Answerer
from graftwood.trees.document.format import from_document
from graftwood.trees.reading.record import Reading
from graftwood.trees.table import Feature
from graftwood.web.predicting import ARROW_STREAM, CSV, PLAIN_ROWS_BYTES
from tests.serving.doors import DOORS, FIRST, SECOND, Model, open_app, some_rows, succeeded

GROUNDS = {"explain": True, "reasons": 3}
ROW = {"kind": "a", "^size$": 1, "day": None, "note": "x", "age": 3}
NUMERIC = SECOND | {"features": [{"name": name, "type": "numeric"} for name in ("debt", "age")]}


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    with open_app(tmp_path_factory.mktemp("logged"), max_predict_bytes=200_000) as app:
        yield app


@pytest.fixture
def model(app):
    return Model(app, FIRST)


@pytest.mark.parametrize("door", DOORS)
def test_an_entry_is_the_answer_and_its_row_gives_the_answer_again(model, door, size):
    rng, ids = random.Random(0), (f"c{number}" for number in itertools.count())
    answerer, asked = Answerer(from_document(FIRST)), {}
    for count in [1, 3, 40] * size(1, 20):
        rows = some_rows(rng, count, ids)
        missing = None if door is Model.mlflow_csv else rng.choice([None, "stop", "most_common"])
        reply = door(model, rows, **({"missing": missing} if missing else {}))
        assert reply.warnings == []
        for row, answer in zip(rows, reply.answers, strict=True):
            asked[row.pop("who")] = row, answer, missing, reply.request_id
    entries = model.entries()
    assert [entry.id for entry in entries] == list(asked)
    for entry in entries:
        row, answer, missing, request_id = asked[entry.id]
        assert (entry.row, entry.missing, entry.request_id) == (row, missing, request_id)
        logged = {
            **entry.answer,
            "node": entry.node,
        }
        assert "version" not in answer
        assert all(answer[name] == logged[name] for name in logged.keys() & answer.keys())
        [again], _ = for_logged_rows(answerer).answer([entry.row], missing=entry.missing, **GROUNDS)
        assert again.items() >= logged.items()
        assert [again] == answerer.answer([row], missing=missing, **GROUNDS)[0]


@pytest.mark.parametrize("door", DOORS)
def test_a_row_with_no_id_is_logged_with_a_warning(model, door):
    [warning] = door(model, [ROW | {"who": None}, ROW | {"who": " 007 "}]).warnings
    assert warning.startswith("1 row had no 'who'")
    [warning] = door(model, [ROW, ROW]).warnings
    assert warning.startswith("2 rows had no 'who'")
    assert [entry.id for entry in model.entries()] == [None, "007", None, None]


@pytest.mark.parametrize("door", [Model.rows, Model.columns, Model.csv, Model.arrow])
@pytest.mark.parametrize("times", [1, 10])
def test_a_failed_row_is_no_entry_and_the_id_is_no_unknown_name(model, door, times):
    rows = [ROW | {"day": "old", " WHO": "bad"}, ROW | {" WHO": "good"}] * times
    assert door(model, rows, on_error="row", strict=True).warnings == []
    assert model.predict(rows=rows).status_code == 422
    assert [entry.id for entry in model.entries()] == ["good"] * times


@pytest.mark.parametrize("bad", ["x" * 201, "a\0b", ["a"], 2.0**60])
def test_an_id_that_cannot_be_stored_refuses_the_request(model, bad):
    rows = [ROW | {"who": "fine"}, ROW | {"who": bad}]
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    for body in ({"rows": rows}, {"rows": rows * 10}, {"columns": columns}):
        refusal = model.predict(**body, on_error="row").json
        assert refusal["code"] == "invalid_id"
        assert refusal["detail"].startswith("Row 2, column 'who': ")
    assert model.entries() == []


def test_the_id_may_be_a_feature(app):
    model = Model(app, FIRST, log="age")
    for door in DOORS:
        assert door(model, [ROW, ROW]).warnings == []
    assert {(entry.id, entry.row["age"]) for entry in model.entries()} == {("3", 3)}


def test_a_body_of_plain_numbers_keeps_long_ids_exact(app):
    model, ids = Model(app, NUMERIC), range(2**62, 2**62 + 700)
    rows = [{"debt": 1, "age": 2, "who": each} for each in ids]
    assert len(orjson.dumps(rows)) > PLAIN_ROWS_BYTES
    for door in (Model.rows, Model.csv, Model.arrow, Model.score):
        door(model, rows)
    model.arrow([{"debt": 1.0, "age": 2.0, "who": 7.0}])
    assert [entry.id for entry in model.entries()] == [*map(str, ids)] * 4 + ["7"]


def test_a_tensor_of_all_features_may_come_with_one_of_ids(app):
    model = Model(app, NUMERIC)
    inputs = [
        {"name": "who", "shape": [2], "datatype": "INT64", "data": [7, 8]},
        {"name": "all", "shape": [2, 2], "datatype": "FP64", "data": [1, 2, 30, 4]},
    ]
    succeeded(model.client.post(f"/v2/models/{model.name}/infer", json={"inputs": inputs}))
    logged = [(entry.id, entry.row) for entry in model.entries()]
    assert logged == [("7", {"debt": 1, "age": 2}), ("8", {"debt": 30, "age": 4})]


def test_a_table_is_logged_as_it_was_read_not_as_it_was_written(model):
    body = "who;kind;^size$;day;age\n1; A ;1,2;31.01.2024;1.200,5\n"
    succeeded(model.client.post(f"{model.path}/predict", data=body, content_type=CSV))
    [entry] = model.entries()
    assert entry.row == {
        "kind": "a",
        "^size$": 1.2,
        "day": "2024-01-31",
        "note": None,
        "age": 1200.5,
    }


@pytest.mark.parametrize(
    ("feature", "cells"),
    [
        (Feature("x", "numeric", reading=Reading(decimal=",")), [1.2, 1200.0, 1e300, 5e-324]),
        (Feature("x", "date", reading=Reading(date_order="day_first")), [0.0, 1.0, -86_400_000.0]),
        (Feature("x", "date"), [1e15, -1e15, -62_150_000_000_000.0, -6.3e13]),
        (Feature("x", "time"), [0.0, 1.0, 86_400_000.0]),
        (Feature("x", "duration"), [0.0, -1.0, 3_599_999.0, 4e15 + 1, -4e15]),
        (Feature("x", "categorical", ("?", " a", "NA"), Reading(("NA",))), [0.0, 1.0, 2.0]),
    ],
)
def test_a_written_cell_is_read_back_exactly(feature, cells):
    reader, writer = RowReader([feature]), RowWriter([feature])
    rows = [json.loads(writer.write([cell], None, 0)) for cell in [*cells, np.nan]]
    again = reader.with_rules(written_rules([feature], reader.rules)).read(rows).cells
    np.testing.assert_array_equal(np.ravel(again), [*cells, np.nan])


def test_any_unseen_value_is_logged_as_text(model):
    sent = {"a\0b": "a\0b", " new ": "new", 2.5: "2.5", 12: "12", False: "false"}
    model.rows([ROW | {"who": 1, "note": value} for value in sent])
    assert [entry.row["note"] for entry in model.entries()] == list(sent.values())
    written = RowWriter([Feature("x", "categorical")]).write([-1.0], lambda *_: "\ud800", 0)
    assert json.loads(written) == {"x": "\\ud800"}


def test_entries_far_larger_than_their_request_are_refused(model):
    notes = pl.Series("note", ["long " * 200] * 5000, pl.Categorical)
    body = notes.to_frame().write_ipc_stream(None).getvalue()
    response = model.client.post(f"{model.path}/predict", data=body, content_type=ARROW_STREAM)
    assert response.status_code == 413
    assert "log entries" in response.json["detail"]
    assert model.entries() == []


def test_the_request_id_is_the_callers_own_with_or_without_the_shortcut(model):
    for name, kind in (("short", "application/json"), ("long", "application/json; charset=utf-8")):
        request = {"data": json.dumps({"rows": [ROW]}), "headers": {"X-Request-Id": name}}
        succeeded(model.client.post(f"{model.path}/predict", content_type=kind, **request))
    assert [entry.request_id for entry in model.entries()] == ["short", "long"]


def test_nothing_is_logged_while_the_log_is_off(app):
    model = Model(app, FIRST, log=None)
    [warning] = model.rows([ROW | {"who": 1}]).warnings
    assert "'who' is not a feature" in warning
    assert model.score([ROW, ROW]).warnings == []
    assert model.entries() == []
    assert "id_column" not in model.client.get(f"{model.path}/features").json


def test_a_score_job_that_does_not_succeed_adds_no_entry(model):
    rows = [ROW | {"who": "a"}, ROW | {"who": "b"}]
    cancelled = model.submit_score(rows)
    succeeded(model.client.post(f"/api/v1/jobs/{cancelled.json['id']}/cancel"))
    assert model.finish(cancelled)["state"] == "cancelled"
    failed = model.finish(model.submit_score([*rows, ROW | {"who": "x" * 201}]))
    assert failed["error"]["detail"].startswith("Row 3 (line 4), column 'who'")
    assert model.entries() == []
    twice = model.submit_score(rows)
    assert model.finish(twice)["state"] == model.finish(twice)["state"] == "succeeded"
    assert [entry.id for entry in model.entries()] == ["a", "b"]


def test_a_score_job_needs_no_untested_feature_to_be_readable(model):
    needed = {"kind": "a", "^size$": 1, "day": None}
    model.score([needed | {"age": "old"}, needed | {"age": "4"}])
    assert [(each.row["age"], each.row["note"]) for each in model.entries()] == [
        ("old", None),
        (4, None),
    ]


@pytest.mark.parametrize("door", [Model.rows, Model.columns, Model.csv, Model.arrow])
@pytest.mark.parametrize("times", [1, 10])
def test_an_unreadable_cell_of_an_untested_feature_is_logged_as_sent(model, door, times):
    door(model, [ROW | {"age": "old"}, ROW | {"age": "3"}] * times)
    assert [entry.row["age"] for entry in model.entries()] == ["old", 3] * times


def test_the_command_sends_a_logged_model_its_ids_and_untested_features(model):
    signature = model.client.get(f"{model.path}/features").json
    texts = {"Who": "007", "kind": "a", "^size$": "1", "day": "2024-01-01", "age": "4"}
    grid = Grid([pl.Series(name, [text]) for name, text in texts.items()])
    model.arrow(grid_to_send(grid, ReadOptions(), signature, print).to_dicts())
    [entry] = model.entries()
    assert (entry.id, entry.row["age"]) == ("007", 4)
