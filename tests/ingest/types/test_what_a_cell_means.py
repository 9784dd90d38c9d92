"""Percentages, booleans, dates, codes and missing cells mean one thing through every door."""

import io
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np
import orjson
import polars as pl
import pytest
import xlsxwriter

from graftwood.errors import InputError
from graftwood.estimator import TreeClassifier
from graftwood.ingest.labelled import training_table
from graftwood.ingest.options import Limits, ReadOptions
from graftwood.ingest.read import read_grid
from graftwood.ingest.requests.batches import read_given
from graftwood.ingest.requests.bodies.arrow import ArrowColumns
from graftwood.ingest.requests.bodies.csv import read_csv
from graftwood.ingest.requests.files import batch_to_predict, cells_to_predict, labelled_by_model
from graftwood.serving.answerer import Answerer
from graftwood.trees.document.format import to_document
from graftwood.trees.document.validate import read_untrusted
from graftwood.trees.exports.formats import export
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.predictor import Predictor
from graftwood.trees.reading.categories import CategoryRule
from graftwood.trees.reading.dates import DateRule
from graftwood.trees.reading.iso_dates import parse_date
from graftwood.trees.table import UNSEEN
from graftwood.trees.targets.classes.target import Classes
from graftwood.trees.training import train

FAULTS = Path(__file__).parents[2] / "faults"
moment = datetime.fromisoformat


def fault(name):
    return (FAULTS / name).read_bytes()


def table(*cells, name="x"):
    return f"{name},b,y\n" + "".join(f'"{cell}",a,k\n' for cell in cells)


def workbook(numbers, number_format="0%"):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["rate", "risk"])
        sheet.write_column(1, 0, numbers, book.add_format({"num_format": number_format}))
        sheet.write_column(1, 1, ["low"] * 8 + ["high"] * 8)
    return file.getvalue()


@pytest.fixture
def grow(read):
    def grow(content, **options):
        cases = training_table(read(content, **options)).table
        return read_untrusted(to_document(train(cases, parse_recipe({})).pruned))

    return grow


@pytest.fixture
def grid(tmp_path):
    def grid(content):
        (path := tmp_path / "asked").write_bytes(content)
        return read_grid(path, "asked", None, ReadOptions(), Limits())

    return grid


@pytest.fixture
def scored(grid):
    def scored(tree, content):
        labels = Predictor(tree).predict(cells_to_predict(*grid(content), tree)[0]).labels
        found = [tree.target.classes[label] for label in labels]
        if not content.startswith(b"PK"):
            assert answered(tree, read_csv(content, tree.features, Limits())) == found
        return found

    return scored


def answered(tree, given):
    answerer = Answerer(tree)
    return [each["class"] for each in answerer.answer_batch(given).by_row()]


def asked(tree, name, *values):
    """The classes for JSON rows, which Arrow and the Python export must give too."""
    rows, module = [{name: value} for value in values], {}
    found = [answer["class"] for answer in Answerer(tree).answer(rows)[0]]
    exec(export(tree, "python"), module)
    assert [module["predict"](row) for row in rows] == found
    assert answered(tree, ArrowColumns([pl.Series(name, values)])) == found
    return found


RATES = [n / 100 for n in range(5, 21)]
PERCENTS = {
    "typed": (fault("percent-text.csv"), [6, 19], 2),
    "mixed": (fault("percent-mixed.xlsx"), [0.06, 0.19], 3),
    "formatted": (workbook(RATES, "0.00%"), [0.06, 0.19], 3),
    "with no sign in its reading": (workbook(RATES, "General"), [0.06, 0.19], 1),
}


@pytest.mark.parametrize("trained", PERCENTS)
def test_a_percentage_is_one_number_typed_or_formatted(grow, scored, trained):
    content, bare, form = PERCENTS[trained]
    tree = grow(content)
    classes = tuple({"no": "low", "yes": "high"}.get(name, name) for name in tree.target.classes)
    tree = replace(
        tree, features=(replace(tree.features[0], name="rate"),), target=Classes("y", classes)
    )
    assert (tree.is_leaf.sum(), to_document(tree)["format"]) == (2, form)
    assert scored(tree, fault("percent-text-ask.xlsx")) == ["low", "high"]
    assert scored(tree, b"rate,x\n12%,a\n12.5 %,a\n") == ["low", "high"]
    assert scored(tree, workbook([0.12, "13%", "12%", 0.13] * 4)) == ["low", "high"] * 8
    assert asked(tree, "rate", *bare) == ["low", "high"]
    if tree.features[0].reading.unit:
        assert asked(tree, "rate", "12%", "13%") == ["low", "high"]


def test_a_percent_sign_that_is_only_shown_scales_nothing(grow, scored):
    tree = grow(fault("percent-text.csv"))
    assert scored(tree, workbook(list(range(5, 21)), '0"%"')) == ["low"] * 8 + ["high"] * 8


def test_a_boolean_finds_the_word_for_it(grow, grid):
    tree = grow(fault("booleans-t-f.csv"))
    assert asked(tree, "insured", True, False) == ["t", "f"]
    test = labelled_by_model(*grid(b"insured,years,denied\ntrue,1,true\nno,1,false\n"), tree, None)
    assert (test.table.target.classes, test.table.y.tolist()) == (("f", "t"), [1, 0])
    numbers = grow("insured,denied\n" + "1,t\n0,f\n" * 5)
    assert asked(numbers, "insured", True, False) == ["t", "f"]


@pytest.mark.parametrize(
    ("values", "sent", "cells"),
    [
        (["N", "Y"], [False, True, "no", "TRUE"], [0, 1, 0, 1]),
        (["false", "true"], ["f", "Yes", 0, "1", "nein"], [0, 1, 0, 1, 0]),
        (["FALSCH", "WAHR"], [False, True], [0, 1]),
        (["No", "Yes", "No phone"], [False, True, "f"], [0, 1, UNSEEN]),
        (["F", "M"], [False, True], [UNSEEN, UNSEEN]),
        (["N", "S", "E"], [False], [UNSEEN]),
    ],
)
def test_only_a_pair_of_words_is_a_boolean(values, sent, cells):
    assert list(map(CategoryRule(values), sent)) == cells


def test_a_version_keeps_where_it_cut_the_century(read, grow):
    years = read(fault("birth-two-digit.csv")).frame["born"].dt.year()
    assert (years.min(), years.max()) == (1955, 1985)
    tree = grow(fault("birth-two-digit.csv"))
    assert to_document(tree)["format"] == 3
    assert asked(tree, "born", "01/13/48", "01/13/01", "1950-01-01") == ["yes", "no", "yes"]
    assert to_document(grow(fault("dotted-short-dates.csv")))["format"] == 2


@pytest.mark.parametrize(
    ("name", "years"),
    [
        ("hired", [1962, 1975, 1999, 2021]),
        ("sold", [1972, 2024]),
        ("matures", [2027, 2040, 2055]),
        ("DOB", [1931, 1940]),
    ],
)
def test_years_of_two_digits_stay_in_order(read, name, years):
    data = read(table(*(f"13-Mar-{year % 100:02}" for year in years), name=name))
    assert data.frame[name].dt.year().to_list() == years


def test_the_year_may_come_first(read, refusal, grow, scored):
    content = fault("year-first-two-digit.csv")
    assert "`date_order` to year_first" in refusal(content)
    assert read(content, date_order="year_first").frame[0, 0] == moment("2022-01-28")
    assert read(table("98/01/28", "99/12/01")).frame[0, 0] == moment("1998-01-28")
    assert "Row 9" in refusal(table(*(f"{day}/01/24" for day in range(24, 33))))
    tree = grow(content, date_order="year_first")
    assert to_document(tree)["format"] == 3
    assert asked(tree, "ordered", "22/01/28", "23/08/13") == ["no", "yes"]
    with pytest.raises(InputError, match="may start with the year"):
        scored(grow("ordered,late\n" + "2022-01-01,no\n2023-01-01,yes\n" * 4), content)


def test_a_workbook_may_count_its_days_from_1904(read, grow, grid):
    data = read(content := fault("mac-1904.xlsx"))
    assert data.frame[3, 0] == moment("2020-03-28")
    cells, _ = cells_to_predict(*grid(content), grow(content))
    assert cells[0, 3] == parse_date("2020-03-28")


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("dotted-short-dates.csv", (moment("2024-01-13"),)),
        ("sas-dates.csv", (moment("2019-01-01"), moment("2021-01-01 10:30"))),
        ("other-forms.csv", (moment("2024-03-01 08:15"), 2.5, moment("2024-03-01"))),
        ("whole-dollars.csv", (21350,)),
        ("whole-thousands.csv", (850,)),
    ],
)
def test_a_written_form_is_read_and_asked_alike(read, grow, scored, name, first):
    data = read(fault(name))
    assert data.frame.row(0)[: len(first)] == first
    assert scored(grow(fault(name)), fault(name)) == data.frame[:, -1].to_list()


@pytest.mark.parametrize(
    ("text", "iso"),
    [
        ("Fri, 01 Mar 2024 09:15:00 -0530", "2024-03-01T14:45"),
        ("01/Mar/2024:09:15:00 +0100", "2024-03-01T08:15"),
        ("01-MAR-24 09.15.00.000000 PM", "2024-03-01T21:15"),
        ("2024-03-01 09:15:00 UTC", "2024-03-01T09:15"),
        ("2024. 3. 1.", "2024-03-01"),
        ("2024-Mar-01", "2024-03-01"),
    ],
)
def test_other_forms_of_a_date(read, text, iso):
    assert DateRule()(text) == parse_date(iso)
    assert read(table(text, text)).frame[0, 0] == moment(iso)


@pytest.mark.parametrize("cells", [["1.2.10", "1.3.11", "2.1.12"], ["20-45-67", "40-11-22"]])
def test_versions_and_codes_are_no_dates(read, cells):
    assert read(table(*cells)).columns[0].type == "categorical"


@pytest.mark.parametrize("cells", [["USD 1,200.5", "USD 3"], ["R$ 1.200,50", "R$ 3"]])
def test_a_currency_may_be_a_word(read, cells):
    assert read(table(*cells)).frame["x"].to_list() == [1200.5, 3]


def test_between_commas_a_comma_parts_thousands(grow, scored):
    tree = grow("miles,sold\n" + "900,no\n20000,yes\n" * 4)
    assert scored(tree, b'miles,b\n850,a\n"20,125",a\n') == ["no", "yes"]


@pytest.mark.parametrize("name", ["row-names-gap.csv", "id-repeats.csv"])
def test_an_identifier_may_skip_or_repeat(read, name):
    assert [column.type for column in read(fault(name)).columns[:2]] == ["ignored", "numeric"]


def test_row_labels_and_words_among_identifiers_refuse_nothing(read):
    assert read(table(*range(3, 90, 4), name="")).columns[0].type == "ignored"
    assert read(table(*range(700, 790, 3), "NEW-1", name="order_id")).columns[0].type == "ignored"
    assert read(table(*[1, 2, 3, 4] * 5, name="store_id")).columns[0].type == "numeric"


@pytest.mark.parametrize(
    ("name", "codes"),
    [("diagnosis-codes.csv", ["410.1", "410.10"]), ("version-codes.csv", ["3.1", "3.10"])],
)
def test_codes_keep_their_last_zeros(grow, scored, name, codes):
    tree = grow(fault(name))
    [feature] = tree.tested_features
    assert asked(tree, feature.name, *codes) == ["no", "yes"]
    assert scored(tree, fault(name))[:2] == ["no", "yes"]
    assert CategoryRule(feature.values, feature.reading)("3.20") == UNSEEN


def test_a_measure_with_two_spellings_stays_a_number(read):
    data = read(table("2.5", "2.50", "3", name="price"))
    assert data.columns[0].type == "numeric"
    assert all(words in data.warnings[0] for words in ("'2.5' and '2.50'", "`types`"))


@pytest.mark.parametrize(
    ("content", "missing"),
    [(fault("r-inf.csv"), 2), (fault("mysql-null.tsv"), 3), (table(1, ".A", ".z", "-Inf", 2), 3)],
)
def test_other_programs_missing_numbers(read, content, missing):
    data = read(content)
    assert (data.columns[0].type, data.columns[0].missing) == ("numeric", missing)
    assert "read as missing" in data.warnings[0]


def test_a_files_null_is_missing_in_its_categories_too(read):
    text = "age,home,y\n1,own,a\nNA,NA,b\n3,rent,a\n"
    home = training_table(read(text)).table.features[1]
    assert home.values == ("own", "rent")
    assert np.isnan(CategoryRule(home.values, home.reading)("NA"))
    assert "NA" in read(text.replace("own", "DE").replace("rent", "FR")).columns[1].values
    assert "NA" in read(text.replace("NA,NA", "2,NA")).columns[1].values


def test_an_untested_cell_refuses_nothing_and_is_logged_as_sent(grow, grid):
    tree = grow("x,spare,day,y\n" + "1,5,2024-01-01,a\n9,5,2024-01-01,b\n" * 4)
    rows = [{"x": 1, "spare": "oops", "day": "soon"}, {"x": 9, "spare": None, "day": None}]
    text = b"x,spare,day,y\n1,oops,soon,a\n9,NA,,b\n"
    answerer, columns = Answerer(tree), pl.DataFrame(rows).get_columns()
    given = (rows, ArrowColumns(columns), read_csv(text, tree.features, Limits()))
    batches = [read_given(answerer.reader, each, False, "fail") for each in given]
    for batch in (*batches, batch_to_predict(*grid(text), tree)):
        cells = enumerate(batch.cells.T.tolist())
        logged = [answerer.writer.write(row, batch.value, at) for at, row in cells]
        assert list(map(orjson.loads, logged)) == rows
    assert [each["class"] for each in answerer.answer(rows, strict=True)[0]] == ["a", "b"]
    assert len(labelled_by_model(*grid(text), tree, None).table) == 2
    with pytest.raises(InputError, match="column 'x'"):
        answered(tree, [rows[0] | {"x": "oops"}] * 2)


def test_an_estimator_reads_only_the_columns_that_it_tests():
    model = TreeClassifier().fit(pl.DataFrame({"x": [1, 9] * 4, "z": [5] * 8}), ["a", "b"] * 4)
    assert model.predict(pl.DataFrame({"x": [9], "z": ["oops"]})).tolist() == ["b"]
