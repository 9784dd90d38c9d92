import csv
import io

import pytest

from graftwood.ingest.options import Limits


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(("separator", "end"), [(",", "\n"), ("\t", "\r\n"), (";", "\r")])
def test_encodings_separators_and_line_ends(read, encoding, separator, end):
    text = "país,n\nEspaña,1.5\n\nPerú,2\n\n".replace(",", separator).replace("\n", end)
    dataset = read(text.encode(encoding))
    assert dataset.frame.to_dict(as_series=False) == {"país": ["España", "Perú"], "n": [1.5, 2]}
    assert (dataset.reading.format, dataset.reading.separator) == ("csv", separator)


def test_names_and_values_stay_as_written(read):
    rows = [["age (years)", "*", "^a.*$", "x,y"], ["a,b", 'say "hi"', "two\nlines", "東京"]]
    file = io.StringIO()
    csv.writer(file).writerows(rows)
    frame = read(file.getvalue()).frame
    assert [frame.columns, list(frame.row(0))] == rows


def test_inch_marks_do_not_join_rows(read):
    assert read('a,b\nx,5" disk\ny,8" disk\n').frame["b"].to_list() == ['5" disk', '8" disk']


def test_doubtful_headers_get_a_warning(read):
    dataset = read(",a\n1,x\n")
    assert dataset.frame.columns == ["column_1", "a"]
    assert "has no name" in dataset.warnings[0]
    assert "first row is mostly numbers" in read("1,2,x\n3,4,y\n").warnings[0]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", "empty_file: The file is empty"),
        (" \r\n", "empty_file: The file is empty"),
        ("a,b\n", "empty_file: The file has no rows"),
        ("a,b", "empty_file: The file has no rows"),
        ('""', "empty_file: The file has no rows"),
        ("a,b,c\n1,2,3\n\n1,x\n", "row_too_short: Row 2 (line 4) is too short: it has 2 cells"),
        ("a,b\n1,2\n1,2,3\n", "row_too_long: Row 2 (line 3)"),
        ("a,b\n1,2,\n1\n", "row_too_short: Row 2 (line 3)"),
        ('a,b\n"x\ny",2\n"1,2"\n', "row_too_short: Row 2 (line 4)"),
        ('a,b\n1,2\n3,"cut', "malformed_file: The row that starts on line 3"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), "unreadable_file"),
    ],
)
def test_refusals(refusal, content, expected):
    assert refusal(content).startswith(expected)


@pytest.mark.parametrize("text", ["a,b\n1,x\n2,y\n3,z\n", "a,b\n1,x\n\n2,y\n3,z"])
@pytest.mark.parametrize(("limit", "most"), [("rows", 3), ("columns", 2), ("upload_bytes", 16)])
def test_limits(read, refusal, text, limit, most):
    assert read(text, limits=Limits(**{limit: most})).rows == 3
    expected = f"limit of {most - 1} {limit.replace('_', ' ')}"
    assert expected in refusal(text, limits=Limits(**{limit: most - 1}))
