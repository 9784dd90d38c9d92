"""Every format writes a target from its outputs alone, as a made-up target of numbers shows."""

import io
import json
import sqlite3
from dataclasses import dataclass, replace

import numpy as np
import onnxruntime
import polars as pl
import pytest

from graftwood.output.scores import ExtraColumns, score_columns
from graftwood.serving.answerer import Answerer
from graftwood.trees.exports.common import TARGET_EXPORTS
from graftwood.trees.exports.formats import export
from graftwood.trees.targets.classes.target import Classes
from graftwood.trees.targets.outputs import Output
from graftwood.trees.targets.target import Target
from graftwood.web.predicting import ARROW_STREAM, CSV, JSON
from tests.serving.answering.test_quick_ways import full_tree, handler_for


@dataclass(frozen=True)
class Amount(Classes):
    """Takes a node's three counts for a value and its range. Only answering needs to work."""

    task = "amount"
    outputs = (
        Output("value", ("value",), places=(0,)),
        Output("range", ("low", "high"), places=(1, 2)),
    )
    choose, disagrees, evidence = Target.choose, Target.disagrees, Target.evidence
    caption = Target.caption

    def values(self, sums):
        return sums

    def title(self, label, values):
        return f"{values[0]:g}"


SUMS = np.array([[20.0, 5, 35], [10, 5, 10], [30, 10, 35]])  # the leaves weigh 25 and 75
TREE = replace(full_tree(1), target=Amount("y", ()), sums=SUMS, label=np.zeros(3, np.int32))
X, VALUES, RANGES = [0.0, 1.0, None], [10, 30, 25], [[5, 10], [10, 35], [8.75, 28.75]]


def reply(kind, body):
    return handler_for(TREE).reply("m", {}, kind, body)[0]


@pytest.mark.parametrize("times", [1, 10])
def test_json_has_the_outputs(times):
    rows = json.loads(reply(JSON, json.dumps({"rows": [{"x0": x} for x in X * times]}).encode()))
    columns = json.loads(reply(JSON, json.dumps({"columns": {"x0": X * times}}).encode()))
    for name, due in ("value", VALUES * times), ("range", RANGES * times):
        assert [each[name] for each in rows["predictions"]] == columns["columns"][name] == due


@pytest.mark.parametrize("rows", [2, 3])  # without the blend, Arrow comes from a template
def test_tables_have_the_outputs_columns(rows):
    frame = pl.DataFrame({"x0": X[:rows], "k": "1"})
    cells = np.array([X[:rows], [0] * rows], float)
    for table in (
        pl.read_csv(reply(CSV, frame.write_csv().encode())),
        pl.read_ipc_stream(
            io.BytesIO(reply(ARROW_STREAM, frame.write_ipc_stream(None).getvalue()))
        ),
        pl.DataFrame(score_columns(TREE, cells, None, ExtraColumns())),
    ):
        assert table.columns[:3] == ["value", "low", "high"]
        assert table[:, :3].rows() == [(VALUES[at], *RANGES[at]) for at in range(rows)]


def test_reasons_add_up_to_the_value_less_the_roots():
    answers, _ = Answerer(TREE).answer([{"x0": x} for x in X], reasons=3, explain=True)
    assert [sum(r["contribution"] for r in each["reasons"]) for each in answers] == [-10, 10, 5]
    assert answers[0]["explain"]["nodes"][0]["value"] == 10


def test_exports_give_the_value(monkeypatch):
    monkeypatch.setitem(TARGET_EXPORTS, "amount", "numbers:NumberExport")
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE data AS VALUES (0.0), (1.0), (NULL)")
    database.execute("ALTER TABLE data RENAME column1 TO x0")
    assert [row[-1] for row in database.execute(export(TREE, "sql").decode())] == VALUES
    database.close()
    inputs = {"x0": np.array(X, float), "k": np.array([""] * 3)}
    found = onnxruntime.InferenceSession(export(TREE, "onnx")).run(["value", "range"], inputs)
    assert [each.tolist() for each in found] == [VALUES, RANGES]
    assert b'score="30.0"' in export(TREE, "pmml")
    assert b"x0 > 0.1: 30 (75.0)" in export(TREE, "text")
    assert all(b"30" in export(TREE, form) for form in ("rules", "svg", "dot"))
