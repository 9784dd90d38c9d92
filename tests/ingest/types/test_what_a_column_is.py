"""Ordered values as people write them, words among them, identifiers, and the default target."""

from pathlib import Path

import numpy as np
import pytest

from graftwood.errors import GraftwoodError
from graftwood.ingest.labelled import training_table
from graftwood.ingest.options import Limits, ReadOptions
from graftwood.ingest.read import read_grid, read_upload
from graftwood.ingest.requests.batches import read_columns
from graftwood.ingest.requests.bodies.csv import read_csv
from graftwood.ingest.requests.files import cells_to_predict
from graftwood.ingest.requests.rows import RowReader
from graftwood.trees.conditions import as_written, condition_of
from graftwood.trees.document.format import to_document
from graftwood.trees.document.validate import read_untrusted
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.reading.iso_dates import parse_date
from graftwood.trees.training import train

FAULTS = Path(__file__).parents[2] / "faults"
MINUTE, HOUR = 60_000, 3_600_000


def table(*cells):
    return "x,y\n" + "".join(f'"{cell}",k\n' for cell in cells)


def grown(name, **options):
    data = read_upload(FAULTS / name, name, options=ReadOptions(**options))
    return data, train(training_table(data).table, parse_recipe({})).pruned


@pytest.mark.parametrize(
    ("cells", "kind", "values", "written"),
    [
        (["9:30", "23:59:30"], "time", [9.5 * HOUR, 24 * HOUR - 30_000], ["09:30", "23:59:30"]),
        (["12:05 AM", "12pm", "1:30 p.m."], "time", [5 * MINUTE, 12 * HOUR, 13.5 * HOUR],
         ["12:05 AM", "12:00 PM", "1:30 PM"]),
        (["36:00:00", "-0:00:01.5"], "duration", [36 * HOUR, -1500], ["36:00:00", "-0:00:01.500"]),
        (["58:30", "75:00"], "duration", [58.5 * MINUTE, 75 * MINUTE], ["58:30", "75:00"]),
        (["19:30", "1:02:00"], "duration", [19.5 * MINUTE, 62 * MINUTE], ["0:19:30", "1:02:00"]),
        (["1h 30m", "45m", "PT2H", "1 day, 0:00:00"], "duration",
         [1.5 * HOUR, 45 * MINUTE, 2 * HOUR, 24 * HOUR],
         ["1:30:00", "0:45:00", "2:00:00", "24:00:00"]),
        (["($7.30)", "$1,200.50"], "numeric", [-7.3, 1200.5], ["($7.30)", "$1200.50"]),
        (["7,5-", "3"], "numeric", [-7.5, 3], ["(7,5)", "3"]),
        (["$7.3M", "$450k", "$1.1bn", "$9"], "numeric", [7.3e6, 450e3, 1.1e9, 9],
         ["$7.3M", "$450K", "$1.1B", "$9"]),
        (["Jan-2011", "March 2012"], "date", ["2011-01-01", "2012-03-01"],
         ["Jan-2011", "Mar-2012"]),
        (["2015-03-01", "42200.5"], "date", ["2015-03-01", "2015-07-15T12:00"],
         ["2015-03-01", "2015-07-15T12:00:00"]),
    ],
)  # fmt: skip
def test_an_ordered_column_is_read_shown_and_asked_alike(read, cells, kind, values, written):
    labelled = training_table(read(table(*cells))).table
    [feature], due = labelled.features, [parse_date(v) if kind == "date" else v for v in values]
    assert (feature.type, labelled.cells[0].tolist()) == (kind, due)
    assert [as_written(feature, value) for value in due] == written
    for texts in (cells, written):
        assert np.ravel(RowReader([feature]).read([{"x": t} for t in texts]).cells).tolist() == due
        body = read_csv(table(*texts).encode(), [feature], Limits())
        assert read_columns(RowReader([feature]), body, False, "fail").cells[0].tolist() == due


@pytest.mark.parametrize(
    "cells",
    [
        ["1B", "2B", "3B"],
        ["(1)", "(2)"],
        ["16:10", "16:9", "4:3"],
        ["5m", "10m"],
        ["20s", "30s"],
        ["P1", "P2"],
        [f"{year}-{(year + 1) % 100:02}" for year in range(2000, 2014)],
    ],
)
def test_labels_that_resemble_ordered_values_stay_labels(read, cells):
    assert read(table(*cells)).columns[0].type == "categorical"


@pytest.mark.parametrize(
    ("name", "test"),
    [
        ("time-of-day.csv", "time ≤ 11:30"),
        ("accounting-negatives.csv", "balance ≤ ($7.30)"),
        ("mixed-dates.xlsx", "≤ 2017-09-22"),
        ("unknown-age.csv", "age ≤ 32"),
        ("near-identifier.csv", "cabin_class = first"),
    ],
)
def test_a_faults_tree_tests_the_right_column_and_reads_its_own_file(name, test):
    data, tree = grown(name)
    tree = read_untrusted(to_document(tree))
    assert str(condition_of(tree, 1)).endswith(test)
    cells, warnings = cells_to_predict(
        *read_grid(FAULTS / name, name, None, data.reading, Limits()), tree
    )
    tested = tree.feature[0]
    np.testing.assert_array_equal(cells[tested], training_table(data).table.cells[tested])
    assert not warnings


def test_words_that_plainly_mean_missing_are_missing(read):
    data, tree = grown("unknown-age.csv")
    assert "'Unknown' read as missing" in data.warnings[0]
    assert np.isnan(RowReader(tree.features).read([{"age": "refused"}]).cells[0][0])
    assert read(table("1", "TBD", ".", "Refused")).columns[0].missing == 3
    assert read(table("2024-01-01", "unknown")).columns[0].type == "date"
    assert read(table("north", "unknown")).columns[0].values == ("north", "unknown")


def test_other_words_get_one_refusal_and_one_remedy(read, refusal):
    rows = [f"{n}.5,2024-01-{n + 1:02},k" for n in range(30)]
    rows += ["low,2024-02-01,k", "high,Still open,k", "high,2024-02-30,k"]
    text = "\n".join(["size,day,y", *rows])
    for words in ("Row 31", "'high' (2), 'low' (1)", "'2024-02-30' (1), 'Still open' (1)"):
        assert words in refusal(text)
    data = read(text, unreadable="missing")
    assert [column.missing for column in data.columns] == [3, 2, 0]
    assert "'high' (2), 'low' (1)" in data.warnings[0]
    reader = RowReader(training_table(data).table.features)
    assert np.isnan(reader.read([{"size": "high", "day": "Still open"}]).cells).all()


def test_a_word_among_dates_is_refused_with_the_remedy():
    with pytest.raises(GraftwoodError, match=r"'Still open' \(1\).*`unreadable` to missing"):
        grown("word-in-dates.csv")


def test_long_whole_numbers_are_codes(read):
    data, _ = grown("long-codes.csv")
    assert data.columns[0].values == ("12345678901234567891", "12345678901234567892")
    assert read(table("1e300", "9007199254740991")).columns[0].type == "numeric"


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *((name, "ignored") for name in ("EmployeeNumber", "customer_no", "Order No.", "ID_loan")),
        *((name, "ignored") for name in ("CUSTID", "CLIENTNUM", "userid")),
        *((name, "numeric") for name in ("number of visits", "paid", "casino", "income")),
    ],
)
def test_an_identifier_is_known_by_its_name(read, name, kind):
    rows = "".join(f"{700 + 13 * n},a,k\n" for n in range(20))
    assert read(f"{name},b,y\n{rows}").columns[0].type == kind


def test_an_identifier_is_found_despite_a_gap(read):
    assert grown("id-with-gap.csv")[0].columns[0].type == "ignored"
    rows = "".join(f"{n or ''},a,k\n" for n in range(20))
    assert read(f"n,b,y\n{rows}").columns[0].type == "ignored"


def test_a_category_that_can_only_be_memorised_is_left_out_unless_asked_for():
    data, tree = grown("near-identifier.csv")
    assert "'ticket'" in data.warnings[0]
    assert tree.loss[tree.is_leaf].sum() == 7
    assert grown("near-identifier.csv", types={"ticket": "categorical"})[0].columns[0].values


def test_an_unlikely_default_target_gets_suggestions(read):
    rows = "".join(f"{n % 2},{n % 7},{'ab'[n % 2] if n else ''},{n * 1.37}\n" for n in range(40))
    data = read(f"BAD,years,reason,debt\n{rows}")
    with pytest.raises(GraftwoodError, match=r"continuous.*Name a `target`, such as 'BAD' or"):
        training_table(data, limits=Limits(classes=30))
    assert "such as 'BAD' or" in training_table(data).warnings[0]


def test_serial_numbers_alone_are_dates_only_when_asked(read):
    text = "start date,y\n45364,a\n45365,b\n"
    assert "spreadsheet's dates" in read(text).warnings[0]
    assert "spreadsheet's dates" in read(text.replace("start date", "opened")).warnings[0]
    assert str(read(text, types={"start date": "date"}).frame[0, 0]) == "2024-03-13 00:00:00"
