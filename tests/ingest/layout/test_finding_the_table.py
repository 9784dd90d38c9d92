from pathlib import Path

import pytest

from graftwood.ingest.options import Limits, ReadOptions
from graftwood.ingest.read import read_grid, read_upload
from graftwood.ingest.requests.bodies.csv import read_csv
from graftwood.trees.table import Feature

FAULTS = Path(__file__).parents[2] / "faults"
HEAD = "city,age,buys\n"
ROWS = "Lima,31,yes\nOslo,47,no\nLima,25,no\nOslo,52,yes\nLima,38,no\nOslo,29,no\n"
NAMES, UNNAMED = ["city", "age", "buys"], ["column_1", "column_2", "column_3"]
SURVEY = ["RespondentID", "Do you cycle?", "Do you own a car?"]
IMPORT_IDS = ",".join(['"{""ImportId"":""Q""}"'] * 3) + "\n"


def cells(grid):
    return {column.name: [(cell or "").strip() for cell in column] for column in grid.columns}


@pytest.fixture
def grid(tmp_path):
    def grid(text, name="table.csv", **options):
        (path := tmp_path / "upload").write_text(text)
        first, settled = read_grid(path, name, None, ReadOptions(**options), Limits())
        again, _ = read_grid(path, "x", None, settled, Limits())
        assert cells(again) == cells(first)
        return first

    return grid


@pytest.mark.parametrize(
    ("name", "rows", "names", "classes", "warning"),
    [
        ("survey-subheader.csv", 14, SURVEY, {"Yes", "No"}, "line 2"),
        ("orange-header.tab", 12, ["deck", "group", "saved"], {"no", "yes"}, "line 3"),
        ("units-row.csv", 10, ["item", "amount", "state"], {"a", "b"}, "units: line 2"),
        ("section-title.csv", 12, ["day", "temp", "state"], {"wet", "dry"}, "lines 10, 11"),
        ("notes-around.xlsx", 10, ["item", "shelf", "weight", "fragile"], {"no", "yes"}, "below"),
        ("trailing-commas.csv", 8, ["day", "level", "state"], {"low", "high"}, "Stray"),
        ("single-quotes.csv", 6, ["hair colour", "grade", "result"], {"well", "not well"}, "quot"),
        ("no-header.data", 10, UNNAMED, {2, 4}, "looks like data"),
        ("spaces.data", 10, UNNAMED, {"a", "b"}, "spaces"),
    ],
)  # fmt: skip
def test_faults(name, rows, names, classes, warning):
    dataset = read_upload(FAULTS / name, name)
    assert (dataset.rows, dataset.frame.columns) == (rows, names)
    assert set(dataset.frame[names[-1]]) == classes
    assert warning in " ".join(dataset.warnings)
    assert read_upload(FAULTS / name, name, options=dataset.reading).frame.equals(dataset.frame)


def test_repaired_columns_get_their_types():
    assert read_upload(FAULTS / "single-quotes.csv", "a.csv").columns[1].type == "numeric"
    assert read_upload(FAULTS / "survey-subheader.csv", "a.csv").columns[0].type == "ignored"


def test_an_odd_byte_is_placed(refusal):
    message = refusal((FAULTS / "one-odd-byte.csv").read_bytes(), encoding="utf-8")
    assert "line 8" in message
    assert "`encoding`" in message


@pytest.mark.parametrize(
    "text",
    [
        HEAD + ",-,\n" + ROWS,
        HEAD + "name,%,\n" + ROWS,
        HEAD + ",years,\n" + ROWS,
        HEAD + 'Where?,How old?,Did you buy?\n' + IMPORT_IDS + ROWS,
        HEAD + "Lima Oslo,continuous,no yes\nmeta,ignore,class\n" + ROWS,
        HEAD + "d,c,d\n,,\n" + ROWS,
        HEAD + "string,c,d\nm\n" + ROWS,
        HEAD + ROWS + "Source: our survey\n",
        HEAD + ROWS + "\nNotes\n1. Ages are rounded down to whole years\n",
        HEAD + ROWS + "Source: ONS, 2020, table 3, part 1\n",
        HEAD + ROWS + "Updated:,2024-01-05,\n",
        HEAD + ROWS + "\nPrices\nitem,cost\ntea,3\n",
        HEAD + ROWS + "\nPrices\nitem,cost,tax,shop\ntea,3,1,a\n",
        HEAD + ",(y),\n" + ROWS[:34] + "\nSouth\n" + HEAD + ",(y),\n" + ROWS[34:],
        (HEAD + ROWS).replace(",", ";").replace("\n", ",,\n"),
        (HEAD + ROWS).replace(",", "  ").replace("\n", " \n  "),
        (HEAD + ROWS).replace("Lima", "'Lima'").replace(",", " "),
    ],
)  # fmt: skip
def test_a_repaired_file_is_its_clean_twin(grid, text):
    assert cells(grid(text)) == cells(grid(HEAD + ROWS))
    assert grid(text).warnings


@pytest.mark.parametrize(
    "row",
    ["Rome,,maybe", "Rome,,", ",,maybe", "Rome,unknown,maybe", ",TBD,", "Rome,<5,maybe", "c,,no",
     "Lima,old,no", "'s-Hertogenbosch,3,no", "Rome,..,"],
)  # fmt: skip
def test_an_odd_first_or_last_row_is_data(grid, row):
    for text in (f"{HEAD}{row}\n{ROWS}", f"{HEAD}{ROWS}{row}\n"):
        assert list(cells(grid(text))) == NAMES
        assert len(grid(text).lines) == 7


def test_a_survey_has_its_questions_joined_to_their_parts(grid):
    head = "Id,Rank these fruits,,,Pets,,Happy?\n,Apple,Pear,Fig,Cat,Dog,Response\n"
    found = cells(grid(head + "71,1,2,3,Cat,,Yes\n75,2,1,3,,Dog,No\n79,3,2,1,Cat,Dog,No\n"))
    fruits = [f"Rank these fruits: {fruit}" for fruit in ("Apple", "Pear", "Fig")]
    assert list(found) == ["Id", *fruits, "Pets: Cat", "Pets: Dog", "Happy?"]
    assert found["Id"] == ["71", "75", "79"]


def test_years_below_notes_are_names(grid):
    notes = '"Data Source","Indicators",\n\n"Last Updated","2024-01-05",\n\n'
    table = "Country,Code,2019,2020,2021,\nPeru,PE,5,3,4,\nChad,TD,,2,8,\nFiji,FJ,1,2,7,\n"
    assert cells(grid(notes + table)) == cells(grid(table))


def test_figures_with_letters(grid):
    rows = "9:30 AM,$7.3M,a\n1:15 PM,$2.1M,b\n4:00 PM,$9.9M,c\n"
    assert list(cells(grid(rows))) == UNNAMED
    assert len(grid("at,sum,k\nlocal,USD,\n" + rows).lines) == 3
    assert "Jan-2011" in cells(grid("k,Jan-2011,Feb-2011\na,1,2\nb,3,5\n"))


def test_data_files(grid, refusal):
    assert cells(grid("1,2,3\n4,?,6\n", "a.data"))["column_1"] == ["1", "4"]
    assert list(cells(grid(HEAD + ROWS, "a.data"))) == NAMES
    cars = cells(grid('18.0  8  307.0\t"big car"\n25.0  4  98.0\t"van"\n', "a.data"))
    assert cars["column_4"] == ["big car", "van"]
    assert "needs its names file" in refusal("a, b.\nx: continuous.\n", "a.names")
    assert "needs its names file" in refusal("1,a\n", "a.data", format="c45")


@pytest.mark.parametrize(
    "text",
    [
        "city,age;;;\nLa Paz,31;;;\nLima,40;;;\nOslo,9;;;\n",
        "city;age,,,\nLa Paz;31,,,\nLima;40,,,\nOslo;9,,,\n",
        '"city" "age"\n"La Paz" 31\n"Lima" 40\n"Oslo" 9\n',
    ],
)
def test_neither_padding_nor_quotes_hide_the_separator(grid, text):
    assert cells(grid(text)) == {"city": ["La Paz", "Lima", "Oslo"], "age": ["31", "40", "9"]}


def test_single_quotes_may_hold_separators_and_apostrophes(grid):
    found = cells(grid("a,b\n'x, y','O'Brien'\n'it''s','5\" \\'disk'\n'',\"'kept'\"\n"))
    assert found == {"a": ["x, y", "it's", ""], "b": ["O'Brien", "5\" 'disk", "'kept'"]}


@pytest.mark.parametrize("text", ["full name\nAnn Lee\nBob Ray\n", "day\n3 May 2024\n4 May 2024\n"])
def test_one_column_is_not_divided_at_its_spaces(grid, text):
    assert len(grid(text).columns) == 1


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ('<svg width="3">\n<path d="M1,2"/>\n</svg>\n', "SVG"),
        ("P3\n# a dot\n1 2\n255\n0 0 0\n9 9 9\n", "Netpbm"),
        ("%!PS-Adobe-3.0 EPSF-3.0\n0 0 moveto\n", "PostScript"),
        ("{\\rtf1\\ansi\nHello\\par\n}", "RTF"),
        ("Dear Sam,\n\nThank you for the parcel, which came today.\nYours,\nAnn\n", "running"),
        ("Dear Sam, thank you for the parcel.\nIt came today, and we like it.\n", "running"),
        ("Dear Sam\nWe hope that you are well.\nAnn\n", "running"),
    ],
)
def test_pictures_and_letters_are_refused(refusal, text, kind):
    assert refusal(text).startswith("unreadable_file")
    assert kind in refusal(text)


def test_a_table_of_sentences_is_no_letter(grid):
    assert (
        len(grid("text, label\nit was very good indeed, up\nwe did not like it, down\n").lines) == 2
    )


@pytest.mark.parametrize("body", [b"city   age\n Lima  31\n", b"'city';'age'\n'Lima';'31'\n"])
def test_a_body_may_be_written_as_its_training_file_was(body):
    features = [Feature("city", "categorical", ("Lima",)), Feature("age", "numeric")]
    assert cells(read_csv(body, features, Limits())._grid) == {"city": ["Lima"], "age": ["31"]}
