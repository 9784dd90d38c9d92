"""The quick ways through a frame's columns give what reading it cell by cell does."""

import subprocess
import sys
from datetime import date, datetime, time, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from graftwood.errors import InputError
from graftwood.estimator import TreeClassifier
from graftwood.ingest.requests import frames
from graftwood.ingest.requests.frames import frame_cells, frame_columns, frame_features, spell
from graftwood.ingest.types.rules import in_order, rule_for
from graftwood.trees.table import Feature

TEXTS = ["a", " a", "A ", "b", "a\0b", "a\0c", "é", "", " ", "?", "3", "3.0", "007", "long" * 9]
GAPS = [None, np.nan, pd.NA, pd.NaT]
OTHERS = [7, 2.5, False, np.float32(0.1), np.int64(12)]


@pytest.fixture(params=[1, 10**9], ids=["kernel", "library"])
def either_coder(request, monkeypatch):
    monkeypatch.setattr(frames, "KERNEL_ROWS", request.param)


def draw(rng, pool, rows=1300):
    """Cells whose last rows bring values that the first do not have."""
    pool = [pool[at] for at in rng.permutation(len(pool))[: rng.integers(2, len(pool) + 1)]]
    picks = np.r_[rng.integers(len(pool) // 2, size=rows - 50), rng.integers(len(pool), size=50)]
    return [pool[at] for at in picks]


def of_pandas(cells, dtype):
    return pd.DataFrame({"x": pd.Series(cells, dtype=dtype)})


def text_frames(cells):
    stored = ["str", "string[python]", "string[pyarrow]", object, pd.ArrowDtype(pa.string())]
    yield from (of_pandas(cells, dtype) for dtype in stored)
    yield of_pandas([cell and cell.encode().decode() for cell in cells], object)  # none shared
    parts = of_pandas(["cut off", *cells[:700]], "str")[1:], of_pandas(cells[700:], "str")
    yield pd.concat(parts)
    yield of_pandas(["cut off", *cells], "str")[1:]
    yield pl.DataFrame({"x": cells})
    yield pl.DataFrame({"x": cells}, {"x": pl.Categorical})
    yield np.array(cells, object)[:, None]


def plain_cells(cells, feature):
    rule = rule_for(feature)
    return [rule(None if pd.isna(cell) else spell(cell)) for cell in cells]


def check(frame, cells, values=None):
    found = {spell(cell) for cell in cells if not pd.isna(cell)} - {"", " ", "?"}
    own = Feature("x", "categorical", values or in_order(found))
    assert frame_features(frame_columns(frame), ["x"]) == (own,)
    for feature in (own, Feature("x", "categorical", ("b", "a", "3", "a\0c", "false"))):
        quick = frame_cells(frame_columns(frame), [feature])[0]
        np.testing.assert_array_equal(quick, plain_cells(cells, feature))


@pytest.mark.parametrize("seed", range(8))
def test_text_reads_the_same_however_it_is_held(seed, either_coder):
    cells = draw(np.random.default_rng(seed), [*TEXTS, None, None])
    for frame in text_frames(cells):
        check(frame, cells)
    declared = ("unused", *TEXTS)
    check(of_pandas(cells, pd.CategoricalDtype(declared)), cells, declared)
    check(pl.DataFrame({"x": cells}, {"x": pl.Enum(declared)}), cells, declared)


@pytest.mark.parametrize("count", [1, 900, 3000])
def test_many_texts_that_differ_late_or_in_length_stay_apart(count, either_coder):
    cells = ["x" * (n % 19) + str(n // 57) + "\0" * (n % 3) for n in range(count)] * 2
    for frame in (of_pandas(cells, "str"), pl.DataFrame({"x": cells})):
        check(frame, cells)


def test_a_column_of_blanks_has_no_values(either_coder):
    for frame in text_frames(["", None, ""]):
        check(frame, ["", None, ""])


@pytest.mark.parametrize("seed", range(8))
def test_mixed_objects_read_as_they_do_one_by_one(seed):
    cells = [*draw(np.random.default_rng(seed), TEXTS + GAPS + OTHERS), "a"]
    check(of_pandas(cells, object), cells)


@pytest.mark.parametrize("cells", [[True, None], [None, False], [True, False, None]])
def test_booleans_are_the_values_that_occur(cells):
    check(of_pandas(cells, "boolean"), cells)
    check(pl.DataFrame({"x": cells}), cells)


def test_text_with_no_value_is_a_numeric_column():
    for frame in (of_pandas([None], "str"), pl.DataFrame({"x": [None]}, {"x": pl.String})):
        assert frame_features(frame_columns(frame), ["x"]) == (Feature("x", "numeric"),)


def test_the_first_bad_row_is_refused_unless_no_node_tests_its_column():
    cells, numeric = ["1", None, "z", "b", "z"], [Feature("x", "numeric")]
    for frame in (*text_frames(cells), of_pandas(cells, pd.CategoricalDtype([*"ab1z"]))):
        with pytest.raises(InputError, match=r"Row 3, column .x.: .z. "):
            frame_cells(frame_columns(frame), numeric)
        assert frames.answer_blocks(np.shape, frame_columns(frame), numeric, ()) == [(1, 5)]
    with pytest.raises(InputError, match=r"Row 2.*not a finite number"):
        frame_cells(frame_columns(of_pandas([1, np.inf], float)), numeric)


@pytest.mark.usefixtures("either_coder")
@pytest.mark.parametrize("longest", [1, 4, 5, 12, 13])
def test_polars_texts_that_differ_only_at_their_end(longest):
    stem = "x" * (longest - 1)
    cells = draw(np.random.default_rng(longest), [stem + "a", stem + "b", stem + "\0", "x", None])
    check(pl.DataFrame({"x": ["cut off", None, "y", *cells]})[3:], cells)


@pytest.mark.parametrize(
    ("kind", "value", "cell"),
    [
        ("duration", timedelta(hours=-36), -129_600_000),
        ("time", time(9, 30, 0, 250_000), 34_200_250),
        ("date", date(1970, 1, 3), 172_800_000),
        ("date", datetime(1970, 1, 1, 3, tzinfo=timezone(timedelta(hours=2))), 3_600_000),
    ],
)
def test_days_times_and_durations_are_milliseconds(kind, value, cell):
    cells = [None, value, value]
    for frame in (of_pandas(cells, None), of_pandas(cells, object), pl.DataFrame({"x": cells})):
        columns = frame_columns(frame)
        features = frame_features(columns, ["x"])
        assert features == (Feature("x", kind),)
        np.testing.assert_array_equal(frame_cells(columns, features), [[np.nan, cell, cell]])


def test_leaving_out_untested_columns_changes_no_answer():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({name: rng.choice([*"pqr", None], 30_000) for name in "abc"})
    frame["n"] = rng.normal(size=len(frame))
    labels = pd.Series(np.where(frame["b"] == "p", "yes", "no"))
    model = TreeClassifier(max_depth=1).fit(frame, labels)
    predictor = model._predictor
    assert [feature.name for feature in predictor.tree.tested_features] == ["b"]
    assert model.classes_.tolist() == ["no", "yes"]
    cells = np.array([plain_cells(frame[f.name], f) for f in predictor.tree.features])
    np.testing.assert_array_equal(model.predict_proba(frame), predictor.predict(cells).values)


def test_pyarrow_is_not_needed():
    program = """
import sys
sys.modules["pyarrow"] = None
import pandas as pd, polars as pl
from graftwood.ingest.requests.frames import frame_columns, frame_features
for library in (pd, pl):
    columns = frame_columns(library.DataFrame({"x": ["b", None, "a"] * 10_000}))
    assert frame_features(columns, ["x"])[0].values == ("a", "b")
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_estimator_leaves_the_settings_of_polars_alone():
    program = """
import os
os.environ.pop("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", None)
import graftwood.estimator
assert "POLARS_IGNORE_TIMEZONE_PARSE_ERROR" not in os.environ
"""
    subprocess.run([sys.executable, "-c", program], check=True)
