import math
import random

import numpy as np
import pandas as pd
import polars as pl
import pytest

from graftwood.errors import InputError
from graftwood.ingest.labelled import feature_cells
from graftwood.ingest.requests.batches import list_cells
from graftwood.ingest.requests.bodies.arrow import ArrowColumns
from graftwood.ingest.requests.frames import frame_columns
from graftwood.ingest.requests.rows import RowReader
from graftwood.ingest.types.convert import column_cells
from graftwood.trees.reading.numbers import NumberRule
from graftwood.trees.reading.record import Reading
from graftwood.trees.table import UNSEEN, Feature

SIZE = Feature("size", "numeric")
KIND = Feature("kind", "categorical", ("TRUE", "3", "007", "Yes", "yes", "NA", "1.5"))
DAY = Feature("day", "date")
READER = RowReader([SIZE, KIND, DAY])
NAN = math.nan


@pytest.mark.parametrize(
    ("feature", "values", "cells"),
    [
        (SIZE, [3, 3.0, " 3 ", "007", 10**30], [3, 3, 3, 7, 1e30]),
        (SIZE, [None, "", "?", "n/a", NAN], [NAN] * 5),
        (KIND, [True, "true", 3, 3.0, "3.0", "007", " yes", "NA"], [0, 0, 1, 1, 1, 2, 4, 5]),
        (KIND, [7, 1, False, "YES", "other"], [UNSEEN] * 5),
        (KIND, [None, "", " ? "], [NAN] * 3),
        (Feature("a", "categorical", ("x", "?")), ["?", None], [1, NAN]),
        (DAY, ["1970-01-02", None], [86_400_000, NAN]),
    ],
)
def test_values(feature, values, cells):
    got = RowReader([feature]).read([{feature.name: value} for value in values]).cells
    np.testing.assert_array_equal(np.ravel(got), cells)


@pytest.mark.parametrize(
    "bad",
    [{"size": value} for value in ("big", True, [1], math.inf, 10**400, "1_0", "1,5")]
    + [{"kind": {}}, {"kind": ["3"]}, {"day": 5}, {"day": "01/02/2024"}],
)
def test_a_bad_cell_names_its_row_and_column(bad):
    rows = [{"size": 1}, bad, {"size": 3}]
    with pytest.raises(InputError, match=f"Row 2, column '{next(iter(bad))}'"):
        READER.read(rows)
    answer = READER.read(rows, on_error="row")
    assert list(answer.errors) == [1]
    np.testing.assert_array_equal([cells[0] for cells in answer.cells], [1, NAN, 3])


def test_names():
    answer = READER.read([{"sise": 1, "kind": "3"}] * 2)
    np.testing.assert_array_equal(answer.cells, [[NAN, 1, NAN]] * 2)
    assert answer.warnings == ["'sise' is not a feature and was ignored. Did you mean 'size'?"]
    full = {"day": None, "size": 1, "kind": "3"}
    assert READER.read([full], strict=True).cells[0][:2] == [1, 1]
    for row, strict, expected in [
        ({}, False, "names none of the features"),
        ({"other": 1}, False, "names none of the features"),
        ([1, 2], False, "must be an object"),
        ({"size": 1}, True, "lacks the feature 'kind'"),
        (full | {"id": 1}, True, "'id' is not a feature"),
    ]:
        with pytest.raises(InputError, match=expected):
            READER.read([row], strict)


def outcome(convert, *args):
    try:
        return repr(np.ravel(convert(*args)).tolist())
    except InputError as error:
        return error.detail


@pytest.mark.parametrize("feature", [SIZE, KIND, DAY])
def test_scalar_and_bulk_conversion_agree(feature):
    rng, reader = random.Random(0), RowReader([feature])
    parts = [*"0013579..eE+-_, ?\t\xa0\x1f٣xdf", "inf", "nan", "NA", "yes", "1e308", "2024-02-29"]

    def scalar(texts):
        return reader.read([{feature.name: text} for text in texts]).cells

    for _ in range(1000):
        texts = [repr(rng.random() * 10.0 ** rng.randint(-300, 300))] * (feature != DAY)
        texts += [None, "".join(rng.choices(parts, k=rng.randrange(5)))]
        column = pl.Series(feature.name, texts, pl.String)
        assert outcome(scalar, texts) == outcome(column_cells, column, feature), texts


def test_a_file_and_its_rows_as_json_agree_whatever_types_the_file_gets(read):
    rng = random.Random(1)
    pools = {
        "size": [1, 2.5, "007", "NA", None, "?", -1e-9],
        "kind": [True, 3, 3.0, "007", 7, 1.5, "1.50", " yes", None, "new"],
        "day": ["2024-02-29", "2024-02-29T10:00:00.250Z", "?"],
    }
    for _ in range(60):
        rows = [{name: rng.choice(pool) for name, pool in pools.items()} for _ in range(3)]
        lines = [",".join("" if v is None else str(v) for v in row.values()) for row in rows]
        dataset = read("\n".join(["size,kind,day", *lines]))
        bulk = feature_cells(dataset, [SIZE, KIND, DAY])
        np.testing.assert_array_equal(bulk.T, READER.read(rows).cells)


@pytest.mark.parametrize("as_in_file", [False, True])
@pytest.mark.parametrize("decimal", [None, ".", ","])
def test_scalar_and_bulk_conversion_agree_for_any_reading(decimal, as_in_file):
    rng, parts = random.Random(0), [*"0119..,,- $%\u2212\xa0e", "200", "200", "-999", "gone"]
    for unit, missing in [(None, ()), ("$", ("-999", "gone", "1.200"))]:
        rule = NumberRule(Reading(missing, None, decimal, unit), as_in_file)
        texts = ["".join(rng.choices(parts, k=rng.randrange(5))) for _ in range(4000)]
        bulk = ArrowColumns([pl.Series("x", texts)]).cells("x", rule)
        np.testing.assert_array_equal(bulk, list_cells(texts, rule))
        assert np.isfinite(bulk).sum() > 300


@pytest.mark.parametrize("kind", [np.float32, np.float16])
def test_a_narrow_float_keeps_the_number_that_was_written(kind):
    array = np.array([[0.1], [0.7], [np.nan]], kind)
    objects = np.array([[cell] for cell in array[:, 0]], object)
    for frame in (array, objects, pd.DataFrame(array), pl.DataFrame(array)):
        np.testing.assert_array_equal(frame_columns(frame)[0].cells, [0.1, 0.7, NAN])
