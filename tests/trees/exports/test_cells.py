"""Cells in every way of writing, read by the SQL and Python exports and by the service."""

import math
import random
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import duckdb
import psycopg
import pytest

from graftwood.trees.exports.formats import export
from graftwood.trees.exports.sql.cells import cell
from graftwood.trees.exports.sql.dialects import DIALECTS
from graftwood.trees.reading.categories import CategoryRule
from graftwood.trees.reading.dates import DateRule
from graftwood.trees.reading.numbers import NumberRule
from graftwood.trees.reading.record import Reading
from graftwood.trees.reading.times import DurationRule, TimeRule
from graftwood.trees.table import Feature
from tests.trees.exports.test_sql import tree_on

ERRORS = (sqlite3.Error, psycopg.Error, duckdb.Error)


@pytest.fixture(params=DIALECTS)
def read(request, postgres_server):
    """Reads texts as a feature's cells, in one database."""
    sql = DIALECTS[request.param]
    connect = {"sqlite": lambda: sqlite3.connect(":memory:"), "duckdb": duckdb.connect}

    def read(feature, texts):
        with closing(connect.get(request.param, postgres_server.connect)()) as database:
            database.execute("CREATE TEMPORARY TABLE data (n integer, x text)")
            rows = ", ".join(f"({n}, {sql.text(text)})" for n, text in enumerate(texts))
            database.execute(f"INSERT INTO data VALUES {rows}")
            query = f"SELECT {cell(feature, 'data', sql)} FROM data AS t ORDER BY n"
            return [row[0] for row in database.execute(query).fetchall()]

    return read


def cells(rule, texts):
    return [None if math.isnan(x) else x for x in map(rule, texts)]


def number_texts(reading):
    """Numbers with and without each thing that may adorn one, and near misses."""
    rng, unit = random.Random(0), reading.unit or "$"
    wholes = ["", "0", "7", "850", "1,200", "1.200", "21 350", "1'234'567", "1\u202f200", "12,34"]
    wholes += ["0,123", "1234,567", "1,,200", "1.234.567", "1,234,567", "Inf", ".A", "\\N", "999"]
    parts = [
        ["", "", "", "-", "+", "\u2212", "(", " "],
        ["", "", unit, f"{unit} "],
        wholes,
        ["", "", ".5", ",25", ".", ",125", "e2"],
        ["", "", "", "", "k", " M", "bn", "x"],
        ["", "", unit, f"\xa0{unit}"],
        ["", "", "", "", ")", "-"],
    ]
    return ["".join(map(rng.choice, parts)) for _ in range(3000)]


@pytest.mark.parametrize(
    "reading",
    [
        Reading(),
        Reading(decimal=".", unit="$", missing=("-999",)),
        Reading(decimal=",", unit="EUR", styles=("missing_words",)),
        Reading(decimal=",", unit="kr.", styles=("brackets",)),
        Reading(decimal=".", unit="R$", styles=("brackets", "scaled")),
        Reading(unit="%"),
        Reading(decimal=".", unit="%", styles=("fractions",)),
    ],
)
def test_numbers_are_read_as_the_service_reads_them(read, reading):
    reading = reading._replace(unreadable="missing")
    feature, texts = Feature("x", "numeric", (), reading), number_texts(reading)
    expected, found = cells(NumberRule(reading), texts), read(feature, texts)
    assert sum(x is not None for x in expected) > 15
    wrong = [
        (text, x, y)
        for text, x, y in zip(texts, found, expected, strict=True)
        if x != y and not ("e2" in text and x == pytest.approx(y))
    ]
    assert wrong == []
    module = {}
    exec(export(tree_on(feature), "python"), module)
    assert cells(module["RULES"]["x"], texts) == expected


def test_a_column_of_text_has_its_training_files_thousands_unless_it_shows_a_point(read):
    feature = Feature("x", "numeric", (), Reading(decimal=","))
    assert read(feature, ["1.200", "850", "2,5"]) == [1200, 850, 2.5]
    assert read(feature, ["1.200", "2.5"]) == [1.2, 2.5]


def test_a_zero_one_column_takes_true_and_false(read):
    feature = Feature("x", "numeric", zero_one=True)
    assert read(feature, ["TRUE", " false", "1"]) == [1, 0, 1]


@pytest.mark.parametrize(
    ("reading", "forms"),
    [
        (Reading(), ["%Y-%m-%dT%H:%M:%S+05:30", "%Y/%m/%d", "%b %d, %Y", "%d%b%Y", "%d-%B-%y"]),
        (Reading(date_order="day_first"), ["%d/%m/%Y", "%d.%m.%y", "%d/%m/%Y %H:%M", "%Y-%m-%d"]),
        (Reading(date_order="month_first", first_year=1930), ["%m/%d/%y", "%m-%d-%Y %I:%M:%S %p"]),
        (Reading(date_order="year_first"), ["%y/%m/%d", "%y-%m-%d", "%Y-%m-%d %H:%M:%S"]),
        (Reading(styles=("months",)), ["%b-%Y", "%B %y", "%Y-%m", "%m/%Y", "%d %b %Y"]),
        (Reading(styles=("serials",)), ["4%j%w", "3%j1.25", "%Y-%m-%d"]),
    ],
)
def test_dates_are_read_as_the_service_reads_them(read, reading, forms):
    rng = random.Random(1)
    moments = [
        datetime(1935, 1, 1, tzinfo=UTC) + timedelta(seconds=rng.randrange(3 * 10**9))
        for _ in range(80)
    ]
    texts = [moment.strftime(form) for moment in moments for form in forms]
    assert read(Feature("x", "date", (), reading), texts) == cells(DateRule(reading), texts)


@pytest.mark.parametrize("text", ["01/02/2024", "30/02/2024", "now", "12:30", "45000"])
def test_a_date_that_the_service_refuses_is_an_error(read, text):
    with pytest.raises(ERRORS):
        read(Feature("x", "date"), [text])


def test_times_and_durations_are_read_as_the_service_reads_them(read):
    times = ["09:30", "9:30:15.5", "2:30 PM", "12:05 am", "12 p.m.", "7pm", "24:00", "NA"]
    assert read(Feature("x", "time"), times) == cells(TimeRule(), times)
    lengths = ["36:00:00", "-1:02:03.25", "58:12", "9999:00:00", "0:07.5"]
    assert read(Feature("x", "duration"), lengths) == cells(DurationRule(), lengths)


@pytest.mark.parametrize(
    ("values", "styles"),
    [
        (("t", "f"), ()),
        (("Yes", "No", "Maybe"), ()),
        (("410.1", "410.10", "V12", "3"), ("codes",)),
        (("Été", "Straße", "Москва", "New York", "3"), ()),
    ],
)
def test_categories_are_matched_as_the_service_matches_them(read, values, styles):
    reading = Reading(styles=styles)
    texts = ["true", "FALSE", "y", "1", "0.0", "Sí", "ДА", "410.100", "410.10 ", "v12", "3.0", "?"]
    texts += [
        "ÉTÉ",
        "e\u0301te\u0301",
        "STRASSE",
        "straße",
        "Москва".upper(),
        "new\xa0york",
        "Zürich",
    ]
    texts += ["\uff2eew York", *values]
    expected = [
        None if code is None else values[int(code)] if code >= 0 else "unseen"
        for code in cells(CategoryRule(values, reading), texts)
    ]
    found = read(Feature("x", "categorical", values, reading), texts)
    assert [x if x is None or x in values else "unseen" for x in found] == expected
