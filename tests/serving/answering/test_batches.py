"""Every shape of request, with and without the kernel, against rows answered one at a time."""

import csv
import io
import json
import random
import threading
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import orjson
import polars as pl
import pyarrow as pa
import pytest

from graftwood.errors import GraftwoodError, InputError, LimitError
from graftwood.ingest.options import Limits
from graftwood.ingest.requests.batches import ListColumns
from graftwood.ingest.requests.bodies.arrow import read_arrow
from graftwood.ingest.requests.bodies.csv import read_csv
from graftwood.ingest.requests.bodies.plain import plain_arrow
from graftwood.output.answers import write_arrow, write_csv
from graftwood.serving import answerer as answerer_module
from graftwood.serving.answerer import Kernel
from graftwood.serving.results import RequestAnswers
from graftwood.trees.document.format import from_document
from graftwood.trees.predictor import Predictor

CLASSES = ["=1+1", "-1", "ok"]
DOCUMENT = {
    "format": 1, "target": "y", "classes": CLASSES, "missing": "blend", "decision": None,
    "estimate": {"confidence": 0.25, "bound": "c45"},
    "features": [
        {"name": "kind", "type": "categorical", "values": ["a", "3", "true", "rare"]},
        {"name": "^size$", "type": "numeric"},
        {"name": "day", "type": "date"},
    ],
    "nodes": [
        {"class": "ok", "counts": [5, 5, 9], "feature": "kind", "test": "value",
         "groups": [["a"], ["3"], ["true"]], "children": [1, 4, 7]},
        {"class": "=1+1", "counts": [4, 3, 1], "feature": "^size$", "test": "threshold",
         "threshold": 0.1, "children": [2, 3]},
        {"class": "=1+1", "counts": [4, 0, 1]},
        {"class": "-1", "counts": [0, 3, 0]},
        {"class": "ok", "counts": [1, 2, 3], "feature": "day", "test": "threshold",
         "threshold": "2024-01-01", "children": [5, 6]},
        {"class": "-1", "counts": [1, 2, 0]},
        {"class": "ok", "counts": [0, 0, 3]},
        {"class": "ok", "counts": [0, 0, 5]},
    ],
}  # fmt: skip
TREE = from_document(DOCUMENT)
ANSWERER = answerer_module.Answerer(TREE)
POOLS = {
    "kind": ["a", "3", "true", "rare", 3, 3.0, True, None, " a", "new", "?", ["a"]],
    "^size$": [0.1, 0.2, -5, 0, 1, None, True, "0.05", " 7 ", "NA", "big", "1e999", 10**30],
    "day": ["2024-01-01", "2024-01-01T00:00:01Z", None, "?", "soon", 5],
    "sise": [1, "x"],
}
MOST = 2**20


@pytest.fixture(params=["kernel", "no kernel"])
def kernel(request, monkeypatch):
    kernel = Kernel()
    if request.param == "kernel":
        kernel.predict(Predictor(TREE), np.zeros((3, 100)), None)
        assert kernel.loaded.wait(120)
    else:
        monkeypatch.setattr("graftwood.serving.answerer.FEWEST_ROWS", 10**9)
    monkeypatch.setattr(answerer_module, "KERNEL", kernel)


def requests(count):
    for seed in range(count):
        rng = random.Random(seed)
        names = [name for name in POOLS if rng.random() < 0.8] or ["sise"]
        pools = {name: rng.sample(POOLS[name], rng.randint(1, 2)) for name in names}
        pools |= {name: POOLS[name][: rng.randint(2, 13)] for name in names if rng.random() < 0.6}
        rows = [{name: rng.choice(pools[name]) for name in names} for _ in range(20)]
        options = {
            "missing": rng.choice([None, "stop", "most_common"]),
            "strict": rng.random() < 0.2,
            "on_error": rng.choice(["fail", "row", "row"]),
            "explain": rng.random() < 0.1,
        }
        yield rows, options


def outcome(answer, *arguments, **options):
    try:
        return json.loads(json.dumps(answer(*arguments, **options)))
    except InputError as error:
        return error.code, error.detail


def one_by_one(rows, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(answerer_module, "FEWEST_ROWS", 10**9)
        return answerer_module.Answerer(TREE).answer(rows, **options)


def by_column(columns, **options):
    results = ANSWERER.answer_batch(columns, **options)
    table = orjson.loads(orjson.dumps(results.by_column(), option=orjson.OPT_SERIALIZE_NUMPY))
    chances, errors = table.pop("probabilities"), table.pop("error", [None] * len(results))
    rows = [
        {"error": error}
        if error
        else {name: column[i] for name, column in table.items()}
        | {"probabilities": {name: column[i] for name, column in chances.items()}}
        for i, error in enumerate(errors)
    ]
    return rows, results.batch.warnings


def whole(results):
    return RequestAnswers(1, [results], [])


def transposed(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}


def from_csv(content):
    return read_csv(content, TREE.features, Limits())


def arrow(frame, **options):
    return frame.write_ipc_stream(None, **options).getvalue()


def test_json_rows_and_columns_agree_with_single_rows(kernel):
    for rows, options in requests(150):
        expected = outcome(one_by_one, rows, **options)
        assert outcome(ANSWERER.answer, rows, **options) == expected
        assert outcome(by_column, ListColumns(transposed(rows)), **options) == expected
        rows = [*rows, {"kind": "a", "other": 1}, 5]
        assert outcome(ANSWERER.answer, rows, **options) == outcome(one_by_one, rows, **options)


def test_csv_and_arrow_agree_with_single_rows(kernel):
    for rows, options in requests(100):
        rows = [{k: "?" if v is None else str(v).strip() for k, v in row.items()} for row in rows]
        expected = outcome(one_by_one, rows, **options)
        frame = pl.DataFrame(transposed(rows))
        assert outcome(by_column, from_csv(frame.write_csv().encode()), **options) == expected
        assert outcome(by_column, read_arrow(arrow(frame), MOST), **options) == expected


def test_a_table_holds_what_json_does():
    for rows, options in requests(60):
        options["on_error"] = "row"
        results = whole(ANSWERER.answer_batch(ListColumns(transposed(rows)), **options))
        table = pl.read_ipc_stream(write_arrow(results, False))
        assert pl.read_ipc(write_arrow(results, True)).equals(table)
        assert pl.read_csv(write_csv(results)).shape == table.shape
        for got, want in zip(table.to_dicts(), one_by_one(rows, **options)[0], strict=True):
            for field in ("class", "node", "missing"):
                assert got[field] == want.get(field)
            assert got["probability_ok"] == want.get("probabilities", {}).get("ok")
            assert got["fallback_reason"] == (want.get("fallback") or {}).get("reason")
            assert got["error_detail"] == want.get("error", {}).get("detail")


@pytest.mark.parametrize(
    ("name", "column", "like"),
    [
        ("^size$", pl.Series([0.1, None, np.nan, np.inf]), [0.1, None, None, np.inf]),
        ("^size$", pl.Series([0.1, None, np.inf], dtype=pl.Float32), [0.1, None, np.inf]),
        ("^size$", pl.Series([0, None, 9], dtype=pl.UInt8), [0, None, 9]),
        ("^size$", pl.Series([Decimal("0.10"), None]), [0.1, None]),
        ("^size$", pl.Series([True, None]), [True, None]),
        ("^size$", pl.Series([date(2024, 1, 1)]), ["2024-01-01"]),
        ("^size$", pl.Series([None, None]), [None, None]),
        ("kind", pl.Series(["a", None, "x"], dtype=pl.Categorical), ["a", None, "x"]),
        ("kind", pl.Series([3, 4]), [3, 4]),
        ("kind", pl.Series([[1]]), [[1]]),
        ("day", pl.Series([date(2024, 1, 1), date(2024, 1, 2)]), ["2024-01-01", "2024-01-02"]),
        (
            "day",
            pl.Series([datetime(2024, 1, 1, tzinfo=UTC)]).dt.convert_time_zone("Asia/Tokyo"),
            ["2024-01-01"],
        ),
    ],
)
def test_an_arrow_type_is_read_like_its_json(name, column, like):
    others = {"kind": ["3" if name == "day" else "a"] * len(like)}
    body = arrow(pl.DataFrame(others | {name: column}), compression="zstd")
    assert outcome(by_column, read_arrow(body, MOST), on_error="row") == outcome(
        by_column, ListColumns(others | {name: like}), on_error="row"
    )


@pytest.mark.parametrize("form", [pa.ipc.new_stream, pa.ipc.new_file])
def test_arrow_moments_may_be_half_an_hour_from_utc(form, capfd):
    moments = pa.array([datetime(2024, 1, 1, 6, 30, tzinfo=UTC)], pa.timestamp("us", "+05:30"))
    table, body = pa.table({"day": moments, "-03:30": [1.0]}), io.BytesIO()
    with form(body, table.schema) as writer:
        writer.write_table(table)
    columns = read_arrow(body.getvalue(), MOST)
    assert columns.names == ["day", "-03:30"]
    assert datetime.fromisoformat(columns.value("day", 0)) == moments[0].as_py()
    assert plain_arrow(body.getvalue(), MOST) is None
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("form", ["write_ipc", "write_ipc_stream"])
@pytest.mark.parametrize("compression", ["uncompressed", "lz4"])
def test_damaged_arrow_is_answered_or_refused(form, compression):
    frame = pl.DataFrame(
        {"kind": ["a", "a much longer value", None], "^size$": [1.0, None, 3], "e": ["x"] * 3},
        schema_overrides={"e": pl.Categorical},
    )
    body, rng, refused = (
        getattr(frame, form)(None, compression=compression).getvalue(),
        random.Random(0),
        0,
    )
    for _ in range(400):
        damaged = bytearray(body)
        damaged[rng.randrange(len(body))] = rng.randrange(256)
        try:
            write_arrow(whole(ANSWERER.answer_batch(read_arrow(bytes(damaged), MOST))), False)
        except GraftwoodError:
            refused += 1
    assert refused > 40
    with pytest.raises(InputError, match="not Arrow"):
        read_arrow(body[:-30], MOST)


@pytest.mark.parametrize("value", [None, 1.0])
def test_a_small_body_may_not_unpack_past_the_limit(value):
    body = arrow(pl.select(x=pl.repeat(value, 2 * MOST)), compression="zstd")
    with pytest.raises(LimitError, match="unpacks"):
        read_arrow(body, MOST)


def test_csv_keeps_text_from_becoming_a_formula():
    columns = ListColumns({"kind": ["a", "a", " @SUM(A1)", "-2+3"], "^size$": [0, 1, 0, 0]})
    text = write_csv(whole(ANSWERER.answer_batch(columns))).decode()
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [row["class"] for row in rows] == ["'=1+1", "-1", "ok", "ok"]
    assert [row["fallback_value"] for row in rows] == ["", "", "' @SUM(A1)", "'-2+3"]


def test_a_blank_line_in_a_single_column_keeps_its_place():
    rows, _ = by_column(from_csv(b'kind\ntrue\n\n""\ntrue\n'))
    assert [row["node"] for row in rows] == [7, None, None, 7]


def test_columns_must_be_lists_of_one_length():
    with pytest.raises(InputError, match="'size' has 1 value, but 'kind' has 2"):
        ListColumns({"kind": ["3", "NA"], "size": [5]})
    with pytest.raises(InputError, match="'kind' must be a list"):
        ListColumns({"kind": "3"})


def test_no_request_waits_for_the_kernel():
    compiled = threading.Event()

    class Compiling(Predictor):
        def predict(self, cells, missing=None):
            compiled.wait(60)

    kernel = Kernel()
    assert kernel.predict(Compiling(TREE), np.zeros((3, 99)), None).nodes.tolist() == [2] * 99
    assert not kernel.loaded.is_set()
    compiled.set()
    assert kernel.loaded.wait(60)
