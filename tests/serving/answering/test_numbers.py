"""Trees of amounts and of rates give one answer at every door and in every export."""

import io
import json
import random
from functools import partial

import numpy as np
import onnxruntime
import polars as pl
import pytest

from graftwood.errors import InputError
from graftwood.serving.answerer import Answerer
from graftwood.serving.routing import LoadedVersion
from graftwood.trees.document.format import from_document
from graftwood.trees.exports.formats import export
from graftwood.web.predicting import ARROW_FILE, ARROW_STREAM, CSV, JSON
from tests.serving.answering.test_quick_ways import handler_for
from tests.serving.doors import Model, open_app, succeeded
from tests.trees.exports import consumers

AGE = {"feature": "age", "test": "threshold", "threshold": 30, "children": [1, 4]}
ZONE = {"feature": "zone", "test": "value", "groups": [["a"], ["b"]], "children": [2, 3]}
HEAD = {
    "format": 3,
    "target": "y",
    "missing": "blend",
    "features": [
        {"name": "age", "type": "numeric"},
        {"name": "zone", "type": "categorical", "values": ["a", "b", "c"]},
    ],
}


def document(task, figures, **more):
    tests = [AGE, ZONE, {}, {}, {}]
    return HEAD | {
        "task": task,
        **more,
        "nodes": [a | b for a, b in zip(figures, tests, strict=True)],
    }


def amount(cases, value):
    return {"cases": cases, "value": value, "range": [value - 10, value + 20], "sd": 50}


def rate(cases, events):
    return {"cases": cases, "events": events, "exposure": cases, "value": events / cases}


AMOUNTS = document("regression", map(amount, [100, 40, 10, 30, 60], [220, 100, 40, 120, 300]))
RATES = document(
    "poisson",
    (each | {"deviance": 9} for each in map(rate, [100, 40, 10, 30, 60], [22, 16, 1, 15, 6])),
    exposure="years",
)
TREES = {"amounts": from_document(AMOUNTS), "rates": from_document(RATES)}
# Three leaves, a blend, and a category with no branch, which falls back.
ROWS = [
    {"age": age, "zone": zone}
    for age, zone in [(20.0, "a"), (20.0, "b"), (50.0, "a"), (None, "a"), (20.0, "c")]
]
VALUES = {"amounts": [40, 120, 300, 196, 100], "rates": [0.1, 0.5, 0.1, 0.1, 0.4]}


@pytest.fixture(params=list(TREES))
def kind(request):
    return request.param


def at_every_door(handler, rows, **options):
    """Each door's answers, as a table."""
    frame = pl.DataFrame(rows, infer_schema_length=None)

    def ask(media_type, body, query=None):
        return handler.reply("m", query or {}, media_type, body)[0]

    def ask_json(**body):
        return json.loads(ask(JSON, json.dumps(body | options).encode()))

    by_row = ask_json(rows=rows)["predictions"]
    yield pl.DataFrame(
        {name: [each.get(name) for each in by_row] for name in ("value", "expected")}
    )
    yield pl.DataFrame(ask_json(columns=frame.to_dict(as_series=False))["columns"])
    yield pl.read_csv(ask(CSV, frame.write_csv().encode(), options), infer_schema_length=None)
    yield pl.read_ipc_stream(ask(ARROW_STREAM, frame.write_ipc_stream(None).getvalue(), options))
    yield pl.read_ipc(io.BytesIO(ask(ARROW_FILE, frame.write_ipc(None).getvalue(), options)))


@pytest.mark.parametrize("times", [1, 5])  # a few rows, and a batch
@pytest.mark.parametrize("count", [3, 5])  # leaves alone come from cached bytes
def test_every_door_gives_the_value(kind, count, times):
    for table in at_every_door(handler_for(TREES[kind]), ROWS[:count] * times):
        assert table["value"].to_list() == pytest.approx(VALUES[kind][:count] * times)


def test_an_amount_has_a_range_and_says_when_it_falls_back():
    answers, _ = Answerer(TREES["amounts"]).answer(ROWS)
    assert answers[0] == {
        "value": 40,
        "range": [30, 60],
        "node": 2,
        "missing": [],
        "fallback": None,
    }
    assert answers[3]["range"] == pytest.approx([186, 216])
    assert (answers[4]["node"], answers[4]["fallback"]["reason"]) == (1, "no_branch")
    *_, table = at_every_door(handler_for(TREES["amounts"]), ROWS)
    assert table.row(0)[:3] == (40, 30, 60)


@pytest.mark.parametrize("pool", [[0.0, 0.5, 3.0], [None], [0.5, None]])
@pytest.mark.parametrize(("count", "times"), [(3, 1), (3, 10), (5, 1), (5, 10)])
def test_expected_is_given_to_each_row_that_has_its_exposure(pool, count, times):
    handler, rng = handler_for(TREES["rates"]), random.Random(0)
    for _ in range(2):  # the second request meets what the first has cached
        rows = [row | {"years": rng.choice(pool)} for row in ROWS[:count] * times]
        rates = VALUES["rates"][:count] * times
        due = [row["years"] and row["years"] * x for row, x in zip(rows, rates, strict=True)]
        for table in at_every_door(handler, rows):
            assert table["expected"].to_list() == pytest.approx(due)


@pytest.mark.parametrize("times", [1, 10])
def test_an_exposure_is_optional_but_must_be_a_number_from_zero_up(times):
    answerer = Answerer(TREES["rates"])
    answers, warnings = answerer.answer(ROWS[:2] * times, strict=True)
    assert ("expected" in answers[0], warnings) == (False, [])
    assert answerer.answer([ROWS[1] | {"Years": "2"}] * times)[0][0]["expected"] == 1
    for bad, words in ((-1, "is negative"), ("long", "'long'")):
        rows = [ROWS[0] | {"years": 1}, ROWS[0] | {"years": bad}] * times
        with pytest.raises(InputError, match=f"Row 2, column 'years'.*{words}"):
            answerer.answer(rows)
    rows = [ROWS[0] | {"years": 2.0}, ROWS[0] | {"years": -1.0}] * times
    for table in at_every_door(handler_for(TREES["rates"]), rows, on_error="row"):
        assert table.select("value", "expected").rows()[:2] == [(0.1, 0.2), (None, None)]


def test_a_canary_may_have_no_exposure():
    handler = handler_for(TREES["rates"])
    plan, other = handler._catalog.routing_plan(), from_document(RATES | {"exposure": None})
    plan.canary, plan.share = LoadedVersion(2, "other", Answerer(other)), 0.5
    rows = [{"age": 40.0 + at, "zone": "a", "years": 2.0} for at in range(30)]
    first, *others = (table["expected"].to_list() for table in at_every_door(handler, rows))
    assert set(first) == {0.2, None}
    assert others == [first] * 4


def test_reasons_add_up_to_the_value_less_the_roots(kind):
    tree = TREES[kind]
    answers, _ = Answerer(tree).answer(ROWS, reasons=5, explain=True)
    for answer in answers:
        moves = [each["contribution"] for each in answer["reasons"]]
        assert sum(moves) == pytest.approx(answer["value"] - tree.values[0, 0])
        assert sorted(moves, key=abs, reverse=True) == moves
    assert answers[0]["explain"]["nodes"][0]["value"] == VALUES[kind][0]
    assert "zone is a (lowers the value)" in [each["text"] for each in answers[0]["reasons"]]


def test_a_value_set_by_hand_is_a_reason_of_its_own():
    nodes = [*AMOUNTS["nodes"]]
    nodes[2] = nodes[2] | {"value": 540, "mean": 40, "own_value": True}
    tree = from_document(AMOUNTS | {"nodes": nodes})
    (whole, blend), _ = Answerer(tree).answer([ROWS[0], ROWS[3]], reasons=5)
    assert whole["reasons"][0]["text"].startswith("The answer is set by hand to “540”")
    assert [each["contribution"] for each in whole["reasons"]] == [500, -120, -60]
    assert (blend["reasons"][0]["feature"], blend["reasons"][0]["contribution"]) == (None, 200)
    assert sum(each["contribution"] for each in blend["reasons"]) == blend["value"] - 220
    for run in (consumers.run_python, consumers.run_sqlite):
        assert run(tree, [ROWS[0], ROWS[3]]) == pytest.approx([540, 396])


@pytest.fixture(scope="module", params=["sqlite", "postgresql", "duckdb"])
def run_sql(request, postgres_server):
    if request.param != "postgresql":
        yield getattr(consumers, f"run_{request.param}")
        return
    with postgres_server.connect() as connection:
        yield partial(consumers.run_postgresql, connection)


@pytest.mark.parametrize("missing", ["blend", "stop", "most_common"])
def test_sql_gives_the_services_answers(run_sql, kind, missing):
    tree = TREES[kind]
    answers, _ = Answerer(tree).answer(ROWS, missing=missing)
    assert run_sql(tree, ROWS, missing=missing) == pytest.approx([a["value"] for a in answers])
    if kind == "amounts":
        due = [(each["value"], *each["range"]) for each in answers]
        np.testing.assert_allclose(run_sql(tree, ROWS, missing=missing, outputs="range"), due)


def test_sql_refuses_an_output_that_the_tree_lacks():
    with pytest.raises(InputError, match=r"no 'probabilities'\. It has range"):
        export(TREES["amounts"], "sql", outputs="probabilities")


def test_the_other_exports_give_the_services_answers(kind):
    tree, due = TREES[kind], VALUES[kind]
    assert consumers.run_python(tree, ROWS) == pytest.approx(due)
    inputs = {"age": np.array([r["age"] for r in ROWS], float), "zone": np.array([*"abaac"])}
    [values, *ranges] = onnxruntime.InferenceSession(export(tree, "onnx")).run(None, inputs)
    assert values.tolist() == pytest.approx(due)
    assert [each[0].tolist() for each in ranges] == [[30, 60]] * (kind == "amounts")
    unblended = pytest.approx([*due[:3], None, due[4]])
    assert consumers.run_pmml(tree, ROWS) == unblended
    assert consumers.run_rules(tree, ROWS) == unblended
    for form in ("text", "svg", "dot"):
        assert tree.title(3) in export(tree, form).decode()


def test_the_python_module_has_the_range_or_the_expected_count():
    amounts, rates = {}, {}
    exec(export(TREES["amounts"], "python"), amounts)
    exec(export(TREES["rates"], "python"), rates)
    assert amounts["value_range"](ROWS[3]) == pytest.approx([186, 216])
    assert [rates["expected"](ROWS[1] | more) for more in ({"years": 3}, {})] == [1.5, None]


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    with open_app(tmp_path_factory.mktemp("numbers")) as app:
        yield app


@pytest.mark.parametrize("times", [1, 5])
def test_the_other_protocols_and_a_score_job_give_value_and_expected(app, times):
    model = Model(app, RATES, log=None)
    rows = [ROWS[1] | {"years": 3.0}, ROWS[4] | {"years": None}] * times
    values, expected = [0.5, 0.4] * times, [1.5, None] * times

    def invoke(rows):
        return model.client.post(f"{model.path}/invocations", json={"instances": rows}).json

    assert invoke(rows) == {"predictions": values, "expected": expected}
    assert invoke(ROWS[1:2]) == {"predictions": [0.5]}

    def infer(names):
        inputs = [
            {"name": name, "shape": [len(rows)], "datatype": kind, "data": [r[name] for r in rows]}
            for name, kind in names.items()
        ]
        answer = succeeded(
            model.client.post(f"/v2/models/{model.name}/infer", json={"inputs": inputs})
        )
        return {each["name"]: each["data"] for each in answer.json["outputs"]}

    features = {"age": "FP64", "zone": "BYTES"}
    assert infer(features | {"years": "FP64"}) == {"value": values, "expected": expected}
    assert infer(features) == {"value": values}
    assert model.client.get(f"/v2/models/{model.name}").json["parameters"] == {"exposure": "years"}
    assert model.client.get(f"{model.path}/features").json["exposure"] == "years"

    job = model.finish(model.submit_score(rows, reasons=1))
    with model.client.get(f"/api/v1/jobs/{job['id']}/download") as file:
        scores = pl.read_parquet(file.data)
    assert (scores["value"].to_list(), scores["expected"].to_list()) == (values, expected)
    refused = model.finish(model.submit_score([ROWS[1] | {"years": -1.0}]))
    assert "is negative" in refused["error"]["detail"]
