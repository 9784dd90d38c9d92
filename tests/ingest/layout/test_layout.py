import random

import polars as pl
import pytest

from graftwood.errors import InputError
from graftwood.ingest.formats import csv
from graftwood.ingest.options import Limits, ReadOptions
from graftwood.ingest.read import read_grid

HEAD, ROWS = "city,age,buys\n", "Lima,31,yes\nOslo,47,no\nLima,25,no\n"
TABLE = {"city": ["Lima", "Oslo", "Lima"], "age": [31, 47, 25], "buys": ["yes", "no", "no"]}


def cells(dataset):
    return dataset.frame.to_dict(as_series=False)


@pytest.mark.parametrize(
    ("text", "repair"),
    [
        ("sep=;\n" + (HEAD + ROWS).replace(",", ";"), "separator: line 1"),
        ("Sales, by city\n\n" + HEAD + ROWS, "above the table: line 1"),
        ("Sales,,\n,,\n" + HEAD + ROWS, "above the table: line 1"),
        ("Report\nMade,2024-01-05\nBy,Ann\n" + HEAD + ROWS, "above the table: lines 1, 2, 3"),
        (",Customer,\n" + HEAD + ROWS, "above the table: line 1"),
        (HEAD + ",(years),\n" + ROWS, "units: line 2"),
        (HEAD + ROWS.replace("yes\n", "yes\n\n , ,\n"), "empty: lines 3, 4"),
        (HEAD + ROWS + ",,\n", "empty: line 5"),
        (HEAD + ROWS.replace("yes\n", "yes\n" + HEAD), "repeated header: line 3"),
        (HEAD + ROWS + "Total,103,\n", "totals: line 5"),
        (HEAD + ROWS + "\nGrand total:,103\n", "totals: line 6"),
        (HEAD + ROWS + "\nSource: our survey\n", "notes below the table: line 6"),
        ((HEAD + ROWS).replace("\n", ",\n"), "no name and no values: column 4"),
        (HEAD + ROWS.replace("\n", ",\n"), "after the last column are ignored: lines 2, 3, 4"),
        (HEAD.replace("\n", ",\n") + ROWS, "no name and no values: column 4"),
    ],
)
def test_a_repaired_file_is_its_clean_twin(read, text, repair):
    dataset = read(text)
    assert cells(dataset) == TABLE
    assert repair in " ".join(dataset.warnings)
    assert cells(read(text, **dataset.reading.as_dict())) == TABLE


@pytest.mark.parametrize(
    "text",
    [
        HEAD + ROWS + "Total,60,yes\n",
        HEAD + "Total,1,no\nOslo,2,no\nTotal,3,no\n",
        HEAD + ROWS + "New York,,\n",
        HEAD + "Oslo,unknown,no\n" + ROWS,
        ",a\nx,y\nz,w\n",
        ",a,b\nx,NA,NA\ny,1,2\nz,3,4\n",
        "country,2020,2021\nPeru,5,3\nChad,1,2\n",
    ],
)
def test_real_rows_are_kept(text):
    grid, _ = csv.read_csv(text, ReadOptions(), Limits())
    assert list(grid.lines) == list(range(2, text.count("\n") + 1))


def test_no_header(read):
    dataset = read(ROWS)
    assert list(cells(dataset).values()) == list(TABLE.values())
    assert dataset.frame.columns == ["column_1", "column_2", "column_3"]
    assert "set `header` to 1" in dataset.warnings[0]
    assert read(ROWS, header=1).frame.columns == ["Lima", "31", "yes"]
    assert read("a,b\nc,d\n", header="none").rows == 2
    assert read("a,x\nb,x\na,y\n").rows == 3


def test_header_option(read, refusal):
    assert cells(read("a,b,c\n" + HEAD + ROWS, header=2)) == TABLE
    assert "no row starts on line 9" in refusal(HEAD + ROWS, header=9)


def test_names_are_made_distinct(read):
    dataset = read("a,,a,a_2\n1,5,3,4\n")
    assert dataset.frame.columns == ["a", "column_2", "a_2_", "a_2"]
    assert "Column 3 repeats the name 'a'" in dataset.warnings[1]


def test_decimal_commas_are_not_separators(read):
    assert read("1,5;2,5;a\n3,5;0,5;a\n").reading.separator == ";"
    assert read("Prices, 2024\nx;y;z\n1,5;2,5;a\n").frame.columns == ["x", "y", "z"]


def test_a_short_last_row_is_not_a_note(refusal):
    assert refusal(HEAD + ROWS + "New Yo").startswith("row_too_short: Row 4 (line 5)")


def test_the_fast_and_careful_readers_agree(monkeypatch):
    def outcome(text):
        try:
            grid, _ = csv.read_csv(text, ReadOptions(separator=",", header=1), Limits())
        except InputError as error:
            return error.detail
        return list(grid.lines), [[(cell or "").strip() for cell in c] for c in grid.columns]

    rng = random.Random(0)
    choices = ["", "", "a", " b", "1", '"x,y"', '""', '"q""r"'] * 8 + ['"l\nm"', '5"', ' "s"', '"']
    texts = []
    for _ in range(500):
        widths = rng.choices([3, 2, 4, 0], [12, 1, 1, 1], k=rng.randint(1, 5))
        lines = ["a,b,c", *(",".join(rng.choices(choices, k=width)) for width in widths)]
        end = rng.choice(["\n", "\n", "\r\n", "\r"])
        texts.append(end.join(lines) + end * rng.randrange(3))
    monkeypatch.setattr(csv, "_BLOCK_BYTES", 16)
    fast = [outcome(text) for text in texts]
    assert sum(bool(csv.read_regular(t.encode(), 1, ",", 3, (), Limits())) for t in texts) > 99
    monkeypatch.setattr(csv, "read_regular", lambda *_: None)
    for text, got in zip(texts, fast, strict=True):
        assert got == outcome(text), text


@pytest.fixture
def large(tmp_path):
    def large(tail, **options):
        path = tmp_path / "large.csv"
        path.write_bytes(b"x,n,label\n" + b'0.123456789012,10,"a b"\n' * 50_000 + tail)
        return read_grid(path, "large.csv", None, ReadOptions(**options), Limits())[0].columns

    return large


def test_a_large_file_has_its_numbers_parsed_by_polars(large):
    assert [column.dtype for column in large(b"1,,b\n\n")] == [pl.Float64, pl.Float64, pl.String]
    assert large(b"", types={"n": "categorical"})[1].dtype == pl.String


@pytest.mark.parametrize("cell", ["007", " 007", '"007"', "inf", "NaN", "ten", "9007199254740993"])
def test_a_late_odd_cell_keeps_its_text(large, cell):
    assert large(f"1,{cell},b\n".encode())[1][-1] == cell.strip('"')


@pytest.mark.parametrize("tail", [b"1,b\n", b"1,b\n1,2,b,c\n", b"1,b\n1,2,b,\n", b"1,b\n1,2,b,"])
def test_a_late_short_row_that_does_not_fit_is_refused(large, tail):
    with pytest.raises(InputError, match=r"Row 50001 \(line 50002\) is too short"):
        large(tail)


def test_a_late_byte_settles_the_encoding(large):
    assert large("1,2,España\n".encode("cp1252"))[2][-1] == "España"
