import gzip
import io
import json
from datetime import date
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import polars as pl
import pytest
import xlsxwriter

from graftwood.ingest.options import Limits

FRAME = pl.DataFrame(
    {
        "país": ["España", "NA", "España"],
        "size": [1e-12, 0.1234567890123, None],
        "code": ["007", "010", "007"],
        "day": [date(2024, 1, 31), date(2024, 3, 1), date(2023, 5, 6)],
        "ok": [True, False, True],
    }
)
WEKA = Path("/usr/share/doc/weka/examples")


def workbook(corner=(0, 0), **sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(corner[0] + index, corner[1], row)
    return file.getvalue()


def parquet(frame=FRAME):
    file = io.BytesIO()
    frame.write_parquet(file)
    return file.getvalue()


def repacked(change):
    file = io.BytesIO()
    with ZipFile(io.BytesIO(FILES["xlsx"])) as old, ZipFile(file, "w", ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if "sheet1" in name else old.read(name))
    return file.getvalue()


FILES = {
    "csv": FRAME.write_csv().encode(),
    "json": FRAME.write_json().encode(),
    "jsonl": FRAME.write_ndjson().encode(),
    "parquet": parquet(),
    "xlsx": workbook(Data=[FRAME.columns, *FRAME.rows()]),
}
PACKED = [(form, gzip.compress(FILES[form], mtime=0)) for form in ("csv", "json", "jsonl")]
EVERY = [*FILES.items(), *PACKED]
IDS = [*FILES, "csv.gz", "json.gz", "jsonl.gz"]


@pytest.mark.parametrize(("form", "content"), EVERY, ids=IDS)
def test_each_format_is_known_by_its_content(read, form, content):
    dataset = read(content, name="export")
    assert dataset.reading.format == form
    assert dataset.frame["size"].to_list() == FRAME["size"].to_list()
    assert dataset.frame.rows() == read(FILES["csv"]).frame.rows()
    assert read(content, **dataset.reading.as_dict()).frame.equals(dataset.frame)


@pytest.mark.parametrize(("form", "content"), EVERY, ids=IDS)
def test_a_cut_file_is_refused(refusal, form, content):
    assert refusal(content[:-12]).startswith(("malformed_file", "row_too_short"))


@pytest.mark.parametrize("form", FILES)
@pytest.mark.parametrize(("limit", "most"), [("rows", 2), ("columns", 4)])
def test_limits(refusal, form, limit, most):
    assert f"limit of {most} {limit}" in refusal(FILES[form], limits=Limits(**{limit: most}))


def test_bombs(refusal):
    for bomb in [
        gzip.compress(b"a,b\n" * 1_000_000),
        repacked(lambda sheet: sheet + b" " * 4_000_000),
        parquet(pl.DataFrame({"a": pl.zeros(500_000, eager=True)})),
    ]:
        assert "unpacked bytes" in refusal(bomb, limits=Limits(unpacked_bytes=1_000_000))
    far_corner = repacked(lambda sheet: sheet.replace(b'r="E4"', b'r="FAA1048576"'))
    assert "unpacked bytes" in refusal(far_corner)


@pytest.mark.parametrize("symbol", "\u2713\u20b9\u2212\xd7")
def test_utf_8_is_never_taken_for_another_encoding(read, symbol):
    dataset = read("v,k,y\n" + f"{symbol},p,a\n" * 24)
    assert (dataset.reading.encoding, dataset.frame["v"][0]) == ("utf-8", symbol)


def test_named_encodings(read, refusal):
    content = "город,n\nМосква,1\n".encode("cp1251")  # noqa: RUF001
    assert read(content, encoding="cp1251").frame.row(0) == ("Москва", 1)
    assert "from byte 1" in refusal(content, encoding="utf-8")
    assert read("a,b\nx,1\n".encode("utf-8-sig"), encoding="utf-8").frame.columns == ["a", "b"]


def test_sheets(read, refusal):
    book = workbook((2, 1), Empty=[], One=[["Title"], [], ["a", "b"], ["x", 1]], Two=[["c"], [2]])
    dataset = read(book)
    assert (dataset.reading.sheet, dataset.reading.header) == ("One", 5)
    assert dataset.frame.to_dicts() == [{"a": "x", "b": 1}]
    assert "'Two'" in dataset.warnings[0]
    assert "sheet row 3" in dataset.warnings[1]
    assert read(book, sheet="two").frame.columns == read(book, sheet="3").frame.columns == ["c"]
    assert "only 'Empty', 'One', 'Two'" in refusal(book, sheet="Three")
    assert "`sheet` is for xlsx" in refusal(FILES["csv"], sheet="One")


def test_error_cells_are_reported(read):
    dataset = read(
        repacked(lambda s: s.replace(b'r="B3"><v>0.1234567890123', b'r="B3" t="e"><v>#N/A'))
    )
    assert dataset.frame["size"].null_count() == 2
    assert "the first at B3" in dataset.warnings[0]


def test_parquet_types(read):
    frame = pl.DataFrame({"f": pl.Series([0.1], dtype=pl.Float32), "list": [[1, 2]], "n": [3]})
    assert read(parquet(frame)).frame.row(0) == (0.1, "[1,2]", 3)


def test_json_rows_need_not_be_alike(read):
    dataset = read(json.dumps({"data": [{"a": 1, "b": "x"}, {"c": 2.5, "a": "3"}], "page": 1}))
    assert dataset.frame.rows() == [(1, "x", None), (3, None, 2.5)]
    assert "under 'data'" in dataset.warnings[0]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('{"a": 1}\n\n{"a": }\n', "Line 3, character 7"),
        ('[{"a": 1}, 2]', "Row 2 is not an object"),
        ('[{"a": 1, "a": 2}]', "the key 'a' twice"),
        (r'[{"a": "\ud800"}]', "half of a character"),
        (r'[{"\ud800": 1}]', "half of a character"),
        ("[" * 5000, "nested too deeply"),
        ("[]", "no rows"),
        (b"\xff\xd8\xff\xe0", "a JPEG picture"),
        ("<!DOCTYPE html>\n<p>Sign in", "a web page"),
    ],
    ids=range(9),
)
def test_refusals(refusal, content, expected):
    assert expected in refusal(content)


@pytest.mark.skipif(not WEKA.exists(), reason="needs Debian's weka package")
def test_wekas_examples(read):
    rows = {path.stem: read(path.read_bytes(), path.name).rows for path in WEKA.glob("*.arff")}
    assert (rows["iris"], rows["supermarket"], rows["ReutersCorn-train"]) == (150, 4627, 1554)
