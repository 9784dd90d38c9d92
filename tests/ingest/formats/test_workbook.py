"""`shifts.xls`, written with xlwt, holds SHIFTS from cell B2 and a fuller hidden sheet."""

import io
import random
import struct
from datetime import date
from pathlib import Path
from zipfile import ZipFile

import pytest
import xlsxwriter

from graftwood.errors import GraftwoodError
from graftwood.ingest.labelled import training_table
from graftwood.ingest.options import Limits, ReadOptions
from graftwood.ingest.read import read_grid

XLS = Path(__file__).with_name("shifts.xls").read_bytes()
SHIFTS = {
    "region": ["north", "north", "south"],
    "start": ["00:00:00", "12:00:00", "18:00:00"],
    "length": ["36:00:00", "2400:00:00", "-6:00:00"],
    "day": ["2024-01-31", "2024-03-01", "2023-05-06"],
    "size": ["0.1234567890123", None, "3"],
    "ok": ["true", "false", "true"],
}


@pytest.fixture
def cells(tmp_path):
    def cells(content, **options):
        (path := tmp_path / "upload").write_bytes(content)
        grid, _ = read_grid(path, "upload", None, ReadOptions(**options), Limits())
        return {column.name: column.to_list() for column in grid.columns}, " ".join(grid.warnings)

    return cells


def xlsx(columns, formats=None, merge=(), replace=(b"", b""), **options):
    """The table starts at B2."""
    file, changed = io.BytesIO(), io.BytesIO()
    with xlsxwriter.Workbook(file, options) as book:
        sheet = book.add_worksheet()
        for area in merge:
            sheet.merge_range(area, "")
        for at, (name, values) in enumerate(columns.items(), 1):
            style = book.add_format({"num_format": (formats or {}).get(name, "General")})
            sheet.write_column(1, at, [name, *values], style)
    with ZipFile(file) as old, ZipFile(changed, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(*replace))
    return changed.getvalue()


def shifts_xlsx(error="#DIV/0!", **options):
    columns = {
        "region": ["north", None, "south"],
        "start": [0, 0.5, 0.75],
        "length": [1.5, 100, -0.25],
        "day": [date(2024, 1, 31), date(2024, 3, 1), date(2023, 5, 6)],
        "size": [0.1234567890123, "=1/0", 3],
        "ok": [True, False, True],
    }
    formats = {"start": "h:mm", "length": "[h]:mm", "day": "dd/mm/yyyy"}
    failed = (b"><f>1/0</f><v>0<", f' t="e"><f>1/0</f><v>{error}<'.encode())
    return xlsx(columns, formats, ["B3:B4"], failed, **options)


def ods(rows, kind="spreadsheet", manifest=""):
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    calc = "urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0"
    body = "".join(f"<table:table-row>{repeated(1)}{''.join(r)}</table:table-row>" for r in rows)
    file = io.BytesIO()
    with ZipFile(file, "w") as archive:
        archive.writestr("mimetype", f"application/vnd.oasis.opendocument.{kind}")
        archive.writestr("META-INF/manifest.xml", f"<manifest>{manifest}</manifest>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {spaces} xmlns:calcext="{calc}"><office:body>'
            f'<office:spreadsheet><table:table table:name="Data">{body}'
            f'<table:table-row table:number-rows-repeated="1048000">{repeated(16384)}'
            "</table:table-row></table:table></office:spreadsheet></office:body>"
            "</office:document-content>",
        )
    return file.getvalue()


def repeated(count):
    return f'<table:table-cell table:number-columns-repeated="{count}"/>'


def cell(value, kind="string", more=""):
    name = "value" if kind == "float" else f"{kind}-value"
    return (
        f'<table:table-cell office:value-type="{kind}" office:{name}="{value}" {more}>'
        f"<text:p>{value}</text:p></table:table-cell>"
    )


def shifts_ods():
    north = cell("north", more='table:number-rows-spanned="2"')
    error = cell("#DIV/0!", more='calcext:value-type="error"')
    columns = [
        [north, "<table:covered-table-cell/>", cell("south")],
        [cell(time, "time") for time in ("PT00H00M00S", "PT12H00M00S", "PT18H00M00S")],
        [cell(time, "time") for time in ("PT36H00M00S", "P100DT0H", "-PT06H00M00S")],
        [cell(day, "date") for day in SHIFTS["day"]],
        [cell("0.1234567890123", "float"), error, cell(3, "float")],
        [cell(ok, "boolean") for ok in SHIFTS["ok"]],
    ]
    return ods([[], map(cell, SHIFTS), *zip(*columns, strict=True)])


BOOKS = {
    "xlsx": shifts_xlsx(),
    "xlsx from 1904": shifts_xlsx(date_1904=True),
    "xlsx with a spill": shifts_xlsx("#SPILL!"),
    "xlsx with a calc error": shifts_xlsx("#CALC!"),
    "xls": XLS,
    "ods": shifts_ods(),
}


@pytest.mark.parametrize("book", BOOKS)
def test_times_durations_merged_cells_and_errors(cells, read, book):
    columns, warnings = cells(BOOKS[book])
    assert columns == SHIFTS
    assert "1 cell with an error such as #DIV/0!, the first at F4" in warnings
    assert "Repeated in each row that it spans: 1 merged cell, the first at B3" in warnings
    assert read(BOOKS[book]).reading.format == book.split()[0]


@pytest.mark.parametrize(
    ("style", "values", "expected"),
    [
        ("h:mm", [0, 0], ["00:00:00", "00:00:00"]),
        ("h:mm:ss.000", [0.50001, "late"], ["12:00:00.864", "late"]),
        ("h:mm", [0.25, 1.5], ["6:00:00", "36:00:00"]),
        ("[mm]:ss", [0.25, 0.5], ["6:00:00", "12:00:00"]),
        (46, [1, 2], ["24:00:00", "48:00:00"]),
        ("yyyy-mm-dd", [1, 2], ["1900-01-01", "1900-01-02"]),
        ("yyyy-mm-dd", [0, 45000.25], ["1899-12-31", "2023-03-15 06:00:00"]),
        ("General", [0.25, 1.5], ["0.25", "1.5"]),
    ],
)
def test_a_serial_number_is_read_by_its_format_and_its_column(cells, style, values, expected):
    assert cells(xlsx({"x": values, "y": [1, 5]}, {"x": style}))[0]["x"] == expected


@pytest.mark.parametrize("result", [b"", b"<v/>", b"<v></v>"])
def test_formulas_with_no_result_are_reported(cells, result):
    book = xlsx({"x": [1, "=1+1", "=2+2"], "y": "abc"}, replace=(b"</f><v>0</v>", b"</f>" + result))
    columns, warnings = cells(book, header=2)
    assert columns["x"] == ["1", None, None]
    assert "2 formulas with no stored result, the first at B4" in warnings


def test_formulas_that_all_give_zero_are_doubted(cells):
    table = {"x": ["=1+1", "=2+2"], "y": [1, 5]}
    assert "from B3 on, has the stored result 0" in cells(xlsx(table))[1]
    assert not cells(xlsx(table, replace=(b"1+1</f><v>0", b"1+1</f><v>2")))[1]


def test_a_cell_merged_across_columns_is_reported(cells):
    columns, warnings = cells(xlsx({"x": [1, 2, 4], "y": [3, None, 5]}, merge=["B4:C4"]))
    assert columns["y"] == ["3", None, "5"]
    assert "missing in the rest: 1 merged cell, the first at B4" in warnings


@pytest.mark.parametrize("written", [b"_x000D_\n", b"\r\n", b"&#13;&#10;", b"_x000D_\r\n"])
def test_a_line_break_in_a_header_is_a_line_feed(read, written):
    book = xlsx({"x": [1, 5], "Paid|late": "ab"}, replace=(b"Paid|", b"Paid" + written))
    assert training_table(read(book), "Paid\nlate").table.target.classes == ("a", "b")


def renamed_stream(name):
    return XLS.replace(
        "Workbook".encode("utf-16-le").ljust(40, b"\0"), name.encode("utf-16-le").ljust(40, b"\0")
    )


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (renamed_stream("EncryptedPackage"), "password-protected"),
        (renamed_stream("WordDocument"), "a Word document"),
        (XLS.replace(b"\xe1\x00\x02\x00", b"\x2f\x00\x02\x00"), "password-protected"),
        (XLS[:2000], "not a whole xls workbook"),
        (ods([], manifest="<encryption-data/>"), "password-protected"),
        (ods([], "text"), "not a workbook"),
        (BOOKS["ods"][:-30], "not a whole ods workbook"),
        (ods([[repeated(10**9), cell("x")]]), "limit of 5,000 columns"),
        (ods([[repeated(4000), cell("x")], *[[]] * 40_000, [cell("x")]]), "unpacked bytes"),
        (
            XLS.replace(
                struct.pack("<4H", 0x205, 8, 4, 6), struct.pack("<4H", 0x205, 8, 65535, 4000)
            ),
            "unpacked bytes",
        ),
    ],
    ids=range(10),
)
def test_refusals(refusal, content, expected):
    assert expected in refusal(content)


def test_a_loop_of_sectors_is_refused(refusal):
    content = bytearray(XLS)
    (table,) = struct.unpack_from("<I", content, 76)
    struct.pack_into("<I", content, 512 * (table + 1), 0)  # the first sector follows itself
    struct.pack_into("<I", content, content.index("Workbook".encode("utf-16-le")) + 120, 2**31)
    assert "not a whole xls workbook" in refusal(bytes(content))


def test_a_damaged_xls_is_read_or_refused(cells):
    chance, refused = random.Random(0), 0
    for _ in range(60):
        content = bytearray(XLS)
        for _ in range(8):
            content[chance.randrange(8, len(content))] = chance.randrange(256)
        try:
            cells(bytes(content))
        except GraftwoodError:
            refused += 1
    assert refused
