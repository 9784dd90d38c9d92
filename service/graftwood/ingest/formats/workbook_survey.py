"""A workbook's sheets and their sizes, checked before fastexcel believes them.

It allocates every cell between a sheet's corners, and a failed allocation ends the process.
"""

import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

import polars as pl

from graftwood.errors import InputError
from graftwood.ingest.limits import Limits
from graftwood.ingest.wording import shown

_BLOCK_BYTES = 1 << 22
_BYTES_PER_CELL = 32
_MOST_LISTED = 10
# A cell that closes itself has a style but no value.
_CELL = r"<(?:\w+:)?c(?:\s[^>]*[^/>])?>"
_REFERENCE = r"""\sr=["']([A-Za-z]+[0-9]+)"""


class Sheet(NamedTuple):
    """`errors` counts the cells such as #DIV/0!, which fastexcel reads as empty."""

    name: str
    cells: int
    errors: int
    first_error: str | None


def choose_sheet(path: Path, asked: str | None, limits: Limits) -> tuple[Sheet, list[str]]:
    """The sheet that is asked for by name or number, or else the fullest visible one."""
    try:
        with ZipFile(path) as archive:
            limits.check("unpacked_bytes", sum(part.file_size for part in archive.infolist()))
            # This also shows that no part is larger than it says.
            if archive.testzip():
                raise BadZipFile
            parts, visible = _list_sheets(archive)
            names = visible if asked is None else [_find(str(asked), list(parts))]
            sheets = (_measure(archive, name, parts[name], limits) for name in names)
            sheet = max(sheets, key=lambda sheet: sheet.cells, default=None)
    except (BadZipFile, EOFError, KeyError, OSError, RuntimeError, SyntaxError, zlib.error):
        detail = "The file is not a whole xlsx workbook: it is cut short, damaged or locked."
        raise InputError("malformed_file", detail) from None
    if sheet is None or not sheet.cells:
        subject = "The workbook" if asked is None else f"Sheet {shown(asked)}"
        raise InputError("empty_file", f"{subject} is empty.")
    others = [name for name in visible if name != sheet.name and asked is None]
    warning = f"Sheet {shown(sheet.name)} was read. `sheet` chooses another: {_listed(others)}."
    return sheet, [warning] if others else []


def _list_sheets(archive: ZipFile) -> tuple[dict[str, str], list[str]]:
    """Each sheet's part of the archive, and the names of those that are not hidden."""
    if "xl/workbook.xml" not in archive.namelist():
        detail = "The file is a zip archive, but not an xlsx workbook. Send the table unpacked."
        raise InputError("unreadable_file", detail)
    relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    targets = {relation.get("Id"): relation.attrib["Target"] for relation in relations}
    parts, visible = {}, []
    for sheet in book.iterfind("{*}sheets/{*}sheet"):
        key = next((value for name, value in sheet.items() if name.endswith("}id")), "")
        parts[sheet.attrib["name"]] = "xl/" + re.sub("^/?xl/", "", targets[key])
        if sheet.get("state", "visible") == "visible":
            visible.append(sheet.attrib["name"])
    return parts, visible


def _find(asked: str, names: list[str]) -> str:
    known = {str(number): name for number, name in enumerate(names, 1)}
    known |= {name.casefold(): name for name in names}
    if asked.casefold() not in known:
        detail = f"`sheet`: the workbook has no sheet {shown(asked)}, only {_listed(names)}."
        raise InputError("invalid_option", detail)
    return known[asked.casefold()]


def _listed(names: list[str]) -> str:
    return ", ".join(map(shown, names[:_MOST_LISTED])) + (", …" if names[_MOST_LISTED:] else "")


def _measure(archive: ZipFile, name: str, part: str, limits: Limits) -> Sheet:
    subject = f"Sheet {shown(name)}"
    count = errors = height = width = 0
    first_error = None
    for cells in _cell_tags(archive, part):
        references = cells.str.extract(_REFERENCE).drop_nulls()
        for letters in references.str.strip_chars_end("0123456789").unique():
            width = max(width, _column_number(letters))
        rows = references.str.extract("([0-9]{1,18})").cast(pl.Int64)
        height = max([height, *rows.top_k(1)])
        limits.check("columns", width, subject)
        limits.check("unpacked_bytes", height * width * _BYTES_PER_CELL, subject)
        failed = cells.filter(cells.str.contains(r"""\st=["']e["']""")).str.extract(_REFERENCE)
        first_error = first_error or next(iter(failed), None)
        count, errors = count + len(cells), errors + len(failed)
    return Sheet(name, count, errors, first_error)


def _cell_tags(archive: ZipFile, part: str) -> Iterator[pl.Series]:
    rest = b""
    with archive.open(part) as file:
        while block := file.read(_BLOCK_BYTES):
            whole, end, rest = (rest + block).rpartition(b">")
            yield pl.Series([(whole + end).decode("latin-1")]).str.extract_all(_CELL)[0]


def _column_number(letters: str) -> int:
    number = 0
    for letter in letters[:8].upper():
        number = 26 * number + ord(letter) - ord("A") + 1
    return number
