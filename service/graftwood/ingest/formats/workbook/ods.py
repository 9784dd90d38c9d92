"""Scanning an OpenDocument workbook for the facts in `Sheet`, before fastexcel reads it."""

import re
from pathlib import Path
from typing import IO
from xml.etree.ElementTree import Element, iterparse

from graftwood.errors import InputError
from graftwood.ingest.formats.workbook.sheet import (
    DAYS_BEFORE_1904,
    Area,
    Sheet,
    check_together,
    choose_sheet,
    locked,
    open_archive,
    reference,
)
from graftwood.ingest.options import Limits

_MIME_TYPE = b"application/vnd.oasis.opendocument.spreadsheet"
_OFFICE, _STYLE, _TABLE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}"
    for name in ("office", "style", "table", "text")
)
_CALC = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}"
_DURATION = re.compile(r"(-?)P(?:(\d+)D)?T?(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?")
_UNITS = (86_400_000, 3_600_000, 60_000, 1000)
_LONGEST = 2**53


def survey_ods(path: Path, asked: str | None, limits: Limits) -> tuple[Sheet, list[str], bytes]:
    """The chosen sheet, warnings, and the workbook for fastexcel to read."""
    with open_archive(path, "ods", limits) as archive:
        if not archive.read("mimetype").startswith(_MIME_TYPE):
            detail = "The file is a document, but not a workbook. Send the table as a sheet or CSV."
            raise InputError("unreadable_file", detail)
        if b"encryption-data" in archive.read("META-INF/manifest.xml"):
            raise locked()
        with archive.open("content.xml") as content:
            sheets = _measure(content, limits)
    return *choose_sheet(sheets, asked), path.read_bytes()


def _measure(content: IO[bytes], limits: Limits) -> list[Sheet]:
    sheets: list[Sheet] = []
    hidden, row, spaces, offset = set(), 0, 0, 0
    for event, element in iterparse(content, ("start", "end")):
        if event == "start":
            if element.tag == f"{_TABLE}table":
                visible = element.get(f"{_TABLE}style-name", "") not in hidden
                sheets.append(Sheet(element.get(f"{_TABLE}name", ""), visible, day_offset=offset))
                row = 0
        elif element.tag == f"{_TABLE}table-row":
            rows = range(row, row + _count(element, "rows-repeated"))
            _measure_row(sheets[-1], element, rows, limits)
            row = rows.stop
            element.clear()
        elif element.tag == f"{_TABLE}table":
            check_together(sheets, limits)
        elif element.tag == f"{_TABLE}null-date":
            offset = DAYS_BEFORE_1904 * element.get(f"{_TABLE}date-value", "").startswith("1904")
        elif element.tag == f"{_TEXT}s":  # a run of spaces, of any length
            spaces += abs(int(element.get(f"{_TEXT}c", 1)))
            limits.check("unpacked_bytes", spaces)
        elif element.tag == f"{_STYLE}style" and any(
            part.get(f"{_TABLE}display") == "false" for part in element
        ):
            hidden.add(element.get(f"{_STYLE}name"))
    return sheets


def _measure_row(sheet: Sheet, row: Element, rows: range, limits: Limits) -> None:
    columns = range(0)
    for cell in row:
        columns = range(columns.stop, columns.stop + _count(cell, "columns-repeated"))
        if f"{_OFFICE}value-type" in cell.attrib or f"{_TABLE}formula" in cell.attrib:
            sheet.reach(rows.stop, columns.stop, limits)
            _measure_cell(sheet, cell, rows, columns, limits)


def _measure_cell(sheet: Sheet, cell: Element, rows: range, columns: range, limits: Limits) -> None:
    """One element stands for the same cell in all these rows and columns."""
    count, top, left = len(rows) * len(columns), rows.start, columns.start
    kind = cell.get(f"{_OFFICE}value-type")
    sheet.cells += count
    if count > 1:
        limits.check("unpacked_bytes", count * sum(map(len, cell.itertext())))
    height, width = _count(cell, "rows-spanned"), _count(cell, "columns-spanned")
    if height * width > 1:
        sheet.merged.append(Area(top, left, top + height - 1, left + width - 1))
    is_error = cell.get(f"{_CALC}value-type") == "error"
    if is_error:
        sheet.errors.add(count, reference(top, left))
    elif kind is None and not len(cell):
        sheet.uncalculated.add(count, reference(top, left))
    if kind == "percentage":
        sheet.percents.update(columns)
    if is_error or kind == "time":
        value = None if is_error else _milliseconds(cell.attrib[f"{_OFFICE}time-value"])
        for column in columns:
            sheet.overrides[column].update(dict.fromkeys(rows, value))


def _count(element: Element, name: str) -> int:
    if (count := int(element.get(f"{_TABLE}number-{name}", 1))) < 1:
        raise ValueError(name)
    return count


def _milliseconds(duration: str) -> int:
    """Of a time such as PT36H00M00S."""
    if not (match := _DURATION.fullmatch(duration)):
        raise ValueError(duration)
    sign, *parts = match.groups()
    length = sum(float(part or 0) * unit for part, unit in zip(parts, _UNITS, strict=True))
    if length > _LONGEST:
        raise ValueError(duration)
    return round(-length if sign else length)
