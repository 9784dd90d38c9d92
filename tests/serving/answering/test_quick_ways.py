"""Each quick way to read or answer a request gives the very bytes that the plain way does."""

import io
import json
import random
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import orjson
import polars as pl
import pytest

from graftwood.errors import GraftwoodError, LimitError
from graftwood.ingest.names import suggestion
from graftwood.ingest.requests.batches import ListColumns
from graftwood.ingest.requests.bodies.arrow import read_arrow
from graftwood.output.answers import _csv, write_arrow
from graftwood.serving.answerer import Answerer
from graftwood.serving.results import RequestAnswers
from graftwood.serving.routing import LoadedVersion, RoutingPlan
from graftwood.trees.document.format import from_document
from graftwood.trees.targets.classes.target import with_target
from graftwood.web import predicting
from graftwood.web.predicting import ARROW_STREAM, CSV, JSON, PredictionHandler
from tests.serving.answering.test_batches import DOCUMENT, POOLS, TREE

GOOD = ["0", "-0", "1", "-2.5", "0.1", "1e-3", "-1E+2", "0.30000000000000004", "9" * 25]
ODD = ["", "007", "+1", ".5", "1.", "1e999", "true", "null", '"1"', "[1]", "1,2", "1 2", "-", "1\r"]
NAMES = [["x0", "x1", "x2"], ["x2", "X0", "other"], ["x1", "x0"], ["x0", "x0", "x1"], ["x0", "k"]]


def full_tree(depth):
    nodes = []

    def grow(level):
        at, size = len(nodes), 2 ** (depth - level)
        nodes.append({"class": "ok", "counts": [size, at % 3, 2 * size]})
        if level < depth:
            test = {"feature": f"x{level}", "test": "threshold", "threshold": 0.1}
            nodes[at] |= test | {"children": [grow(level + 1), grow(level + 1)]}
        return at

    grow(0)
    features = [{"name": f"x{level}", "type": "numeric"} for level in range(depth)]
    features.append({"name": "k", "type": "categorical", "values": ["1", "0.1"]})
    return from_document(DOCUMENT | {"features": features, "nodes": nodes})


def handler_for(tree):
    plan = plan_of(tree)
    catalog = SimpleNamespace(routing_plan=lambda *_: plan)
    settings = SimpleNamespace(max_columns=50, max_predict_bytes=2**20)
    return PredictionHandler(catalog, settings, spool=None)


def plan_of(tree):
    return RoutingPlan("m", LoadedVersion(1, "id", Answerer(tree)))


def outcome(handler, kind, body, query=None):
    try:
        return handler.reply("m", query or {}, kind, body)
    except GraftwoodError as error:
        return type(error), error.code, error.detail


def some_body(kind, rng):
    names, height = rng.choice(NAMES), rng.choice([1, 2, 3, 20])
    rows = [rng.choices(GOOD, k=len(names)) for _ in range(height)]
    if kind == ARROW_STREAM:
        odd = rng.choice([0.0, 0.0, None, np.nan, np.inf])
        columns = {n: [odd, *(float(row[at]) for row in rows)] for at, n in enumerate(names)}
        frame = pl.DataFrame(columns).cast(rng.choice([pl.Float64] * 4 + [pl.Int64]), strict=False)
        body = frame.write_ipc_stream(None, compression=rng.choice(["uncompressed"] * 4 + ["lz4"]))
        return rng.choice([body.getvalue()] * 6 + [body.getvalue()[:-12], body.getvalue() * 2])
    if rng.random() < 0.3:
        rng.choice(rows)[rng.randrange(len(names))] = rng.choice(ODD)
    if kind == CSV:
        end = rng.choice(["\n", "\r\n"])
        text = end.join(map(",".join, [names, *rows])) + end * rng.choice([0, 1, 1, 2])
    else:
        comma, colon = rng.choice([(",", ":"), (", ", ": ")])
        cells = (
            comma.join(f'"{n}"{colon}{v}' for n, v in zip(names, r, strict=True)) for r in rows
        )
        text = '{"rows":[' + comma.join(f"{{{each}}}" for each in cells) + "]}"
    if rng.random() < 0.4:
        at = rng.randrange(len(text))
        text = text[:at] + rng.choice(["", *',:"{}[]\n\r 1e;']) + text[at + rng.randrange(2) :]
    return text.encode()


@pytest.mark.parametrize(
    ("kind", "reader"), [(JSON, "plain_rows"), (CSV, "plain_csv"), (ARROW_STREAM, "plain_arrow")]
)
def test_plain_numbers_are_read_as_the_full_reader_does(kind, reader, monkeypatch, size):
    rng, handler, quick = random.Random(0), handler_for(full_tree(3)), getattr(predicting, reader)
    taken = []

    def watched(*arguments):
        taken.append(quick(*arguments))
        return taken[-1]

    monkeypatch.setattr(predicting, "PLAIN_ROWS_BYTES", 0)
    for _ in range(size(200, 2000)):
        body = some_body(kind, rng)
        query = {} if kind == JSON else rng.choice([{}, {"strict": True}, {"on_error": "row"}])
        monkeypatch.setattr(predicting, reader, lambda *_: None)
        due = outcome(handler, kind, body, query)
        monkeypatch.setattr(predicting, reader, watched)
        assert outcome(handler, kind, body, query) == due, body
    assert 0.1 < np.mean([each is not None for each in taken]) < 0.9


def test_parts_and_shared_answers_are_those_of_rows_answered_alone(monkeypatch):
    tree = replace(TREE, names={1: 'two\n"lines"'})
    rng, handler, answerer = random.Random(0), handler_for(tree), Answerer(tree)
    texts = {name: [v for v in pool if isinstance(v, str | None)] for name, pool in POOLS.items()}
    for _ in range(25):
        rows = [{name: rng.choice(pool) for name, pool in texts.items()} for _ in range(20)] * 2
        options = rng.choice([{}, {}, {"reasons": 2}, {"explain_limit": 1}]) | {"on_error": "row"}
        frame = pl.DataFrame(rows, dict.fromkeys(texts, pl.String))
        columns, arrow = frame.to_dict(as_series=False), frame.write_ipc_stream(None).getvalue()
        as_columns, csv = json.dumps({"columns": columns} | options), frame.write_csv().encode()
        whole = [
            outcome(handler, JSON, as_columns.encode()),
            outcome(handler, ARROW_STREAM, arrow, options),
        ]
        table = handler.read_table(plan_of(tree), CSV, csv)
        whole_csv = _csv(answerer.answer_batch(table, **options), has_header=True)
        with monkeypatch.context() as patch:
            patch.setattr("graftwood.serving.results.PART_CELLS", 100)
            assert outcome(handler, JSON, as_columns.encode()) == whole[0]
            assert outcome(handler, CSV, csv, options)[0] == whole_csv
            parts = pl.read_ipc_stream(outcome(handler, ARROW_STREAM, arrow, options)[0])
            assert parts.equals(pl.read_ipc_stream(whole[1][0]))
            body, _ = outcome(handler, JSON, orjson.dumps({"rows": rows} | options))
        for row, answer in zip(rows, json.loads(body)["predictions"], strict=True):
            [alone], _ = answerer.answer([row], **options)
            assert answer.keys() == alone.keys()
            assert "error" in answer or answer == alone


@pytest.mark.parametrize("option", ["reasons", "explain_limit"])
def test_like_blends_share_their_work_and_too_many_others_are_refused(option):
    answerer, options = Answerer(full_tree(8)), {option: 1, "most_bytes": 500_000}
    alike = ListColumns({"x7": [1] * 50, "k": ["1", "0.1"] * 25})
    assert len(answerer.answer_batch(alike, **options)) == 50
    with pytest.raises(LimitError, match="more than 976 leaves"):
        answerer.answer_batch(ListColumns({"x7": list(range(50))}), **options)


def test_the_nearest_of_thousands_of_names_is_found():
    names = [f"sensor_reading_{n}" for n in range(5000)]
    assert suggestion("Sensor_raeding_4321", names) == " Did you mean 'sensor_reading_4321'?"


def test_only_ten_unknown_names_get_a_suggestion():
    rows = [{"kind": "a", f"day{n % 12}": 1} for n in range(13)]
    answers, warnings = Answerer(TREE).answer(rows, strict=True, on_error="row")
    hinted = ["Did you mean" in each["error"]["detail"] for each in answers]
    assert (hinted, warnings) == ([True] * 10 + [False, False, True], [])


def test_long_text_that_arrow_repeats_is_not_made_for_each_row():
    column = pl.Series("kind", ["x" * 10_000]).new_from_index(0, 1000)
    content = io.BytesIO()
    column.to_frame().write_ipc_stream(content, compat_level=pl.CompatLevel.newest())
    with pytest.raises(LimitError, match="unpacks"):
        read_arrow(content.getvalue(), 2**20)
    coded = column.cast(pl.Categorical).to_frame().write_ipc_stream(None).getvalue()
    columns = read_arrow(coded, 2**20)
    assert columns.value("kind", 0) is columns.value("kind", 999)


def test_a_filled_arrow_form_is_the_table_that_would_be_written():
    tree = with_target(TREE, classes=("é", "a longer class name", "ok"))
    rng, answerer = random.Random(0), Answerer(tree)
    pools = {"kind": ["a", "3", "true"], "^size$": [0, 1], "day": ["2023-01-01", "2025-01-01"]}
    for rows in [1, 7, 300] * 5:
        columns = {name: rng.choices(pool, k=rows) for name, pool in pools.items()}
        results = answerer.answer_batch(ListColumns(columns))
        assert not results.unusual().any()
        filled = pl.read_ipc_stream(write_arrow(RequestAnswers(1, [results], []), False))
        written = pl.read_ipc(write_arrow(RequestAnswers(1, [results], []), True))
        assert (filled.schema, filled.rows()) == (written.schema, written.rows())
