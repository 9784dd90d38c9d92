"""Scanning an xlsx workbook for the facts in `Sheet`, before fastexcel reads it.

openpyxl knows the same facts, but takes six times as long as these patterns on 100,000 cells.
"""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZIP_DEFLATED, ZipFile

import polars as pl

from graftwood.errors import InputError
from graftwood.ingest.formats.workbook.sheet import (
    BUILT_IN_FORMATS,
    DAYS_BEFORE_1904,
    Area,
    Sheet,
    Styles,
    Tally,
    choose_sheet,
    open_archive,
)
from graftwood.ingest.options import Limits

_BLOCK_BYTES = 1 << 22
_PREFIX = r"(?:\w+:)?"
_FORMULA = rf"\s*<{_PREFIX}f(?:\s[^>]*)?(?:/>|>[^<]*</{_PREFIX}f>)"
_VALUE = rf"\s*<{_PREFIX}v(?:\s[^>]*[^/>])?>"
# A cell's tag, and any formula with its result. A cell that closes itself has only a style.
_CELL = rf"<{_PREFIX}c(?:\s[^>]*[^/>])?>(?:{_FORMULA}(?:{_VALUE}[^<]*)?)?"
_REFERENCE = r"""^[^>]*?\sr=["']([A-Za-z]+[0-9]+)"""
_MERGED = rf"""<{_PREFIX}mergeCell\s[^>]*?ref=["'][A-Z]+[0-9]+:[A-Z]+[0-9]+"""
_ERROR = re.compile(rf"""(\st=["']e["'][^<>]*>(?:{_FORMULA})?{_VALUE})[^<]*""".encode())


def survey_xlsx(path: Path, asked: str | None, limits: Limits) -> tuple[Sheet, list[str], bytes]:
    """The chosen sheet, warnings, and the workbook for fastexcel to read."""
    with open_archive(path, "xlsx", limits) as archive:
        sheets, parts = _list_sheets(archive)
        styles = _styles(archive)

        def measure(sheet: Sheet) -> None:
            for block in _blocks(archive, parts[sheet.name]):
                _measure(sheet, pl.Series([block.decode("latin-1")]), styles, limits)

        sheet, warnings = choose_sheet(sheets, asked, measure)
        if sheet.errors.count:
            return sheet, warnings, _with_plain_errors(archive, parts, sheet.name)
    return sheet, warnings, path.read_bytes()


def _list_sheets(archive: ZipFile) -> tuple[list[Sheet], dict[str, str]]:
    """The sheets, not yet measured, and each one's part of the archive."""
    if "xl/workbook.xml" not in archive.namelist():
        detail = "The file is a zip archive, but not an xlsx workbook. Send the table unpacked."
        raise InputError("unreadable_file", detail)
    relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    targets = {relation.get("Id"): relation.attrib["Target"] for relation in relations}
    is_1904 = any(each.get("date1904") in ("1", "true") for each in book.iterfind("{*}workbookPr"))
    sheets, parts = [], {}
    for sheet in book.iterfind("{*}sheets/{*}sheet"):
        key = next((value for name, value in sheet.items() if name.endswith("}id")), "")
        parts[sheet.attrib["name"]] = "xl/" + re.sub("^/?xl/", "", targets[key])
        sheets.append(Sheet(sheet.attrib["name"], sheet.get("state", "visible") == "visible"))
        sheets[-1].day_offset = DAYS_BEFORE_1904 * is_1904
    return sheets, parts


def _styles(archive: ZipFile) -> Styles:
    try:
        styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    except (KeyError, SyntaxError):  # the cells can be read without them
        return Styles.of([])
    formats = {str(number): code for number, code in BUILT_IN_FORMATS.items()}
    for each in styles.iterfind("{*}numFmts/{*}numFmt"):
        formats[each.get("numFmtId", "")] = each.get("formatCode", "")
    used = (style.get("numFmtId", "") for style in styles.iterfind("{*}cellXfs/{*}xf"))
    return Styles.of([formats.get(number, "") for number in used])


def _blocks(archive: ZipFile, part: str) -> Iterator[bytes]:
    """A sheet's XML, cut between cells, or between tags where there are no cells."""
    rest = b""
    with archive.open(part) as file:
        while block := file.read(_BLOCK_BYTES):
            block = rest + block
            last_cell = max(block.rfind(b"/c>"), block.rfind(b":c>"))
            end = block.rfind(b">") + 1 if last_cell < 0 else last_cell + len(b"/c>")
            yield block[:end]
            rest = block[end:]
    yield rest


def _measure(sheet: Sheet, xml: pl.Series, styles: Styles, limits: Limits) -> None:
    cells = xml.str.extract_all(_CELL)[0]
    rows, columns = _positions(cells.str.extract(_REFERENCE))
    if len(rows):
        sheet.reach(rows.top_k(1)[0] + 1, columns.top_k(1)[0] + 1, limits)
    sheet.cells += len(cells)
    _tally(sheet.errors, cells.filter(_attribute(cells, "t") == "e"))
    _measure_formulas(sheet, cells.filter(cells.str.contains(r">\s*<")))
    if styles.elapsed:
        for row, column in zip(*_numbers_styled(cells, styles.elapsed), strict=True):
            sheet.elapsed[column].append(row)
    if styles.percent:
        sheet.percents.update(_numbers_styled(cells, styles.percent)[1].unique())
    areas = xml.str.extract_all(_MERGED)[0]
    starts, ends = (_positions(areas.str.extract(end)) for end in (r"(\w+):\w+$", r"(\w+)$"))
    sheet.merged += map(Area, *starts, *ends)


def _numbers_styled(cells: pl.Series, styles: set[int]) -> tuple[pl.Series, pl.Series]:
    """The rows and columns of the numbers that have one of these styles."""
    styled = cells.filter(_attribute(cells, "s").is_in(list(map(str, styles))))
    numbers = styled.filter(_attribute(styled, "t").fill_null("n").is_in(["n", "d"]))
    return _positions(numbers.str.extract(_REFERENCE))


def _measure_formulas(sheet: Sheet, formulas: pl.Series) -> None:
    results = formulas.str.extract(rf"{_VALUE}([^<]*)$").fill_null("")
    # A formula whose result is text may well give an empty one.
    is_text = _attribute(formulas, "t").eq_missing("str")
    sheet.formulas += len(formulas)
    _tally(sheet.uncalculated, formulas.filter((results == "") & ~is_text))
    _tally(sheet.zeros, formulas.filter(results == "0"))


def _attribute(cells: pl.Series, name: str) -> pl.Series:
    return cells.str.extract(rf"""^[^>]*?\s{name}=["'](\w*)""")


def _tally(tally: Tally, cells: pl.Series) -> None:
    tally.add(len(cells), next(iter(cells.head(1).str.extract(_REFERENCE)), None))


def _positions(references: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The rows and columns of references such as B3."""
    references = references.drop_nulls()
    letters = references.str.strip_chars_end("0123456789")
    numbers = {each: _column_number(each) for each in letters.unique()}
    rows = references.str.extract("([0-9]{1,18})").cast(pl.Int64) - 1
    return rows, letters.replace_strict(numbers, return_dtype=pl.Int64)


def _column_number(letters: str) -> int:
    number = 0
    for letter in letters[:8].upper():
        number = 26 * number + ord(letter) - ord("A") + 1
    return number - 1


def _with_plain_errors(archive: ZipFile, parts: dict[str, str], name: str) -> bytes:
    """A copy with every error cell as #N/A, since fastexcel refuses some, such as #SPILL!."""
    content = io.BytesIO()
    with ZipFile(content, "w", ZIP_DEFLATED, compresslevel=1) as copy:
        for part in dict.fromkeys(archive.namelist()):
            with copy.open(part, "w", force_zip64=True) as file:
                for block in _blocks(archive, part):
                    file.write(_ERROR.sub(rb"\1#N/A", block) if part == parts[name] else block)
    return content.getvalue()
