"""New data is read as the model's was, and a table that would mislead a tree is warned of."""

import numpy as np
import pytest

from graftwood.errors import InputError, LimitError
from graftwood.ingest.labelled import feature_cells, training_table
from graftwood.ingest.names import match_names
from graftwood.ingest.options import Limits, ReadOptions
from graftwood.ingest.read import read_grid, read_upload
from graftwood.ingest.requests.batches import ListColumns, read_columns
from graftwood.ingest.requests.bodies.csv import read_csv
from graftwood.ingest.requests.files import read_by_model
from graftwood.ingest.requests.rows import RowReader
from graftwood.trees.reading.iso_dates import parse_date
from graftwood.trees.reading.record import Reading
from graftwood.trees.table import UNSEEN, Feature

FEATURES = (Feature("Age", "numeric"), Feature("plan", "categorical", ("1.1", "1.10", "A")))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new.csv"


def cells_of(path, text, features=FEATURES):
    path.write_text(text)
    grid, options = read_grid(path, path.name, None, ReadOptions(), Limits())
    return feature_cells(read_by_model(grid, options, features), features)


def test_codes_that_look_like_numbers_stay_codes_in_any_column_order(path):
    cells = cells_of(path, "id,PLAN,age\nx,1.10,30\ny,1.1,007\nz,2,\n")
    np.testing.assert_array_equal(cells, [[30, 7, np.nan], [1, 0, UNSEEN]])


def test_the_training_files_missing_tokens_and_date_order_hold(path):
    reading = Reading(missing=("-999",), date_order="day_first")
    features = (Feature("age", "numeric", (), reading), Feature("seen", "date", (), reading))
    cells = cells_of(path, "age,seen\n-999,01/02/2024\n4,03/02/2024\n", features)
    days = [parse_date("2024-02-01"), parse_date("2024-02-03")]
    np.testing.assert_array_equal(cells, [[np.nan, 4], days])


@pytest.mark.parametrize(
    ("text", "words"),
    [("Age,plan\n3,A\nold,A\n", "Row 2.*'Age'.*'old'"), ("Age,plans\n3,A\n", "no column 'plan'")],
)
def test_what_cannot_be_read_is_named(path, text, words):
    with pytest.raises(InputError, match=words):
        cells_of(path, text)


@pytest.mark.parametrize(
    ("given", "wanted", "matches"),
    [
        ([" AGE "], ["age"], {"age": " AGE "}),
        (["AGE", "age"], ["age"], {"age": "age"}),
        (["AGE", "Age"], ["age"], {}),
        (["AGE"], ["age", "Age"], {}),
    ],
)
def test_names_match_only_where_that_is_unambiguous(given, wanted, matches):
    assert match_names(given, wanted) == matches


def test_rows_and_columns_take_a_name_in_another_case():
    reader = RowReader(FEATURES)
    assert reader.read([{"age ": 3, "PLAN": "a"}], strict=True) == ([[3, 2]], {}, [])
    batch = read_columns(reader, ListColumns({"age ": [3], "PLAN": ["b"]}), True, "fail")
    assert (batch.cells.tolist(), batch.value("plan", 0)) == ([[3], [UNSEEN]], "b")


def warnings_of(path, rows):
    path.write_text("\n".join(",".join(map(str, row)) for row in rows))
    return training_table(read_upload(path, path.name)).warnings


def test_a_continuous_target_is_warned_of(path):
    [warning] = warnings_of(path, [("x", "price"), *((i % 4, i * 1.37) for i in range(40))])
    assert "'price' looks continuous" in warning


def test_only_a_feature_that_restates_the_target_is_warned_of(path):
    rows = [(i % 3, i % 2, ["no", "yes"][i % 2]) for i in range(40)]
    [warning] = warnings_of(path, [("x", "paid", "outcome"), *rows])
    assert "'paid' restates the target 'outcome'" in warning


GERMAN = (Feature("amount", "numeric", (), Reading(separator=";", decimal=",")),)
PLAIN_AMOUNT = (Feature("amount", "numeric"),)


@pytest.mark.parametrize(
    ("features", "text", "numbers", "warned"),
    [
        (GERMAN, "amount;site\n1.200;a\n", [1200], False),
        (GERMAN, "amount;release\n1.200;2.5\n", [1200], False),
        (GERMAN, "amount;site\n1.200;a\n2.5;b\n", [1.2, 2.5], True),
        (GERMAN, "amount,site\n1.200,a\n", [1.2], True),
        (GERMAN, 'amount,site\n1.200,a\n"2,5",b\n', [1200, 2.5], False),
        (PLAIN_AMOUNT, "amount;site\n1.200;a\n", [1.2], False),
        (PLAIN_AMOUNT, "amount;other\n1.200;2,5\n", [1200], True),
        (PLAIN_AMOUNT, "amount,site\n$15.50,a\n", [15.5], True),
    ],
)
def test_a_file_and_a_body_settle_the_notation_alike(path, features, text, numbers, warned):
    path.write_text(text)
    data = read_by_model(*read_grid(path, path.name, None, ReadOptions(), Limits()), features)
    body = read_csv(text.encode(), features, Limits())
    batch = read_columns(RowReader(features), body, False, "fail")
    assert data.frame["amount"].to_list() == batch.cells[0].tolist() == numbers
    assert bool(data.warnings) == warned
    assert list(data.warnings) == [each for each in batch.warnings if "training file" in each]


def test_another_unit_than_trainings_is_refused(path):
    features = (Feature("fee", "numeric", (), Reading(unit="$")),)
    with pytest.raises(InputError, match=r"Row 1.*'fee'.*€"):
        cells_of(path, "fee,site\n€15,a\n", features)


def test_a_body_gets_the_separator_that_an_upload_does(read):
    text = "weight, kg;height\n1,5;2\n"
    features = [Feature(c.name, c.type, c.values, c.reading) for c in read(text).columns]
    body = read_csv(text.encode(), features, Limits())
    assert read_columns(RowReader(features), body, True, "fail").cells.tolist() == [[1.5], [2]]


def test_a_file_with_both_marks_can_be_read_again(read, path):
    text = 'a,b,y\n"1,5",1.5,x\n"2,5",2.5,z\n'
    data = read(text)
    assert read(text, **data.reading.as_dict()).frame.equals(data.frame)
    features = training_table(data).table.features
    assert cells_of(path, text, features).tolist() == [[1.5, 2.5], [1.5, 2.5]]


def test_a_body_is_held_to_the_limit_on_columns():
    with pytest.raises(LimitError, match="limit of 2 columns"):
        read_csv(b"amount,b,c\n1,2,3\n", PLAIN_AMOUNT, Limits(columns=2))
