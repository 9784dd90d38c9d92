import io
import json
import math

import numpy as np
import pytest

from graftwood.errors import GraftwoodError, InputError
from graftwood.ingest.labelled import choose_columns, feature_cells, labelled_like, training_table
from graftwood.ingest.options import Limits
from graftwood.ingest.stored import dump, load
from graftwood.ingest.typed import Column
from graftwood.trees.table import UNSEEN, Feature

TABLE = "*,^kind$,day,empty,y\n1.5,b,2024-01-01,,10\n2,a,,,\n,b,2024-01-02,,9.0\n4,,,,9\n"


def test_training_table(read):
    labelled = training_table(read(TABLE), ignore=["day"])
    table = labelled.table
    assert table.features == (Feature("*", "numeric"), Feature("^kind$", "categorical", ("a", "b")))
    assert (table.target.name, table.target.classes, table.y.tolist()) == (
        "y",
        ("9", "10"),
        [1, 0, 0],
    )
    np.testing.assert_array_equal(table.cells, [[1.5, math.nan, 4], [1, 1, math.nan]])
    assert table.cells.flags.c_contiguous
    assert (labelled.rows.tolist(), labelled.rows_without_target) == ([0, 2, 3], 1)
    assert labelled.warnings == ["Left out 1 row with no value for 'y'."]


@pytest.mark.parametrize(
    ("target", "ignore", "expected"),
    [
        ("Y", [], "`target`: the dataset has no column 'Y'. Did you mean 'y'?"),
        (None, ["dya"], "`ignore`: the dataset has no column 'dya'"),
        (None, ["y"], "also in `ignore`"),
        ("empty", [], "no value in any row"),
        ("day", [], "has the type date"),
        ("*", [], "past the limit of 2 classes"),
        (None, ["*", "^kind$", "day"], "No column is left"),
    ],
)
def test_bad_choices_are_refused_without_the_cells(read, target, ignore, expected):
    with pytest.raises(GraftwoodError) as caught:
        choose_columns(read(TABLE).columns, target, ignore, Limits(classes=2))
    assert expected in caught.value.detail


def test_test_data_follows_the_training_types(read):
    train = training_table(read("code,n,y\n1,5,a\nx,6,b\ny,7,b\n")).table
    about = (train.features, train.target)
    labelled = labelled_like(read("y,extra,n,code\nc,0,07,1.0\nb,0,8,2\n"), *about)
    np.testing.assert_array_equal(labelled.table.cells, [[0, UNSEEN], [7, 8]])
    assert (labelled.table.target.classes, labelled.table.y.tolist()) == (("a", "b", "c"), [2, 1])
    assert "such as 'c'" in labelled.warnings[0]
    with pytest.raises(InputError, match="Row 2, column 'n': 'six' is not a number"):
        labelled_like(read("code,n,y\n1,5,a\nx,six,b\n"), *about)
    with pytest.raises(InputError, match="no column 'n'"):
        labelled_like(read("code,y\n1,a\n"), *about)


def test_a_lost_spelling_is_not_guessed(read):
    versions = [Feature("v", "categorical", ("1.1", "1.10", "beta"))]
    with pytest.raises(InputError, match="several spellings"):
        feature_cells(read("v\n1.10\n"), versions)
    assert feature_cells(read("v\n1.10\n", types={"v": "categorical"}), versions).tolist() == [[1]]


@pytest.mark.parametrize(
    "text", [TABLE, "@relation r\n@attribute a {z,unused,b}\n@attribute s string\n@data\nb,?\nz,?"]
)
def test_a_stored_dataset_comes_back_the_same(read, text):
    dataset, file = read(text), io.BytesIO()
    dump(dataset, file)
    file.seek(0)
    stored = json.loads(json.dumps([column.as_dict() for column in dataset.columns]))
    loaded = load(file, [Column.from_dict(column) for column in stored])
    assert (loaded.columns, loaded.frame.schema) == (dataset.columns, dataset.frame.schema)
    assert loaded.frame.rows() == dataset.frame.rows()


def test_a_weight_is_no_feature_and_rows_that_weigh_nothing_are_counted(read):
    labelled = training_table(read("x,w,y\n1,2.5,a\n2,0,a\n3,,\n4,1,b\n"), weight="w")
    table = labelled.table
    assert (table.cells.tolist(), table.weights.tolist()) == ([[1, 4]], [2.5, 1])
    assert (labelled.rows.tolist(), labelled.rows_without_weight) == ([0, 3], 1)
    test = labelled_like(read("x,y\n1,a\n"), table.features, table.target, "w")
    assert test.table.weights is None
    assert "every row weighs 1" in test.warnings[0]


@pytest.mark.parametrize(
    ("weights", "words"),
    [
        (("1", "-2"), "Row 2, column 'w': the weight is -2"),
        (("", "1"), "Row 1, column 'w': the weight is missing"),
        (("1", "1e300"), "Row 2"),
        (("0", "0"), "0 in every row"),
        (("low", "high"), "not numeric"),
    ],
)
def test_a_bad_weight_is_refused(read, weights, words):
    with pytest.raises(InputError, match=words):
        training_table(read("x,w,y\n1,{},a\n2,{},b\n".format(*weights)), weight="w")


@pytest.mark.parametrize("own", ["Paid\nlate", "Paid\r\nlate"])
@pytest.mark.parametrize("asked", ["Paid\nlate", "Paid\r\nlate"])
def test_a_name_with_a_line_break_can_be_the_target(read, own, asked):
    assert training_table(read(f'"{own}",x\na,1\nb,2\n'), asked).table.target.name == own
