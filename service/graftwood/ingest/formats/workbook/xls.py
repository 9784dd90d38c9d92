"""Scanning an xls workbook for the facts in `Sheet`, before fastexcel reads it.

xlrd knows the same facts, but loads a whole sheet before its size can be checked.
"""

import struct
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path

from olefile import OleFileIO

from graftwood.errors import InputError
from graftwood.ingest.formats.workbook.sheet import (
    BUILT_IN_FORMATS,
    DAYS_BEFORE_1904,
    Area,
    Sheet,
    Styles,
    check_together,
    choose_sheet,
    damaged,
    locked,
    reference,
)
from graftwood.ingest.options import Limits

# The workbook's records, as [MS-XLS] describes them.

_END, _PASSWORD, _SHEET, _STYLE, _FORMAT, _MERGED = 0x0A, 0x2F, 0x85, 0xE0, 0x41E, 0xE5
_FORMULA, _NUMBERS, _BOOLEAN_OR_ERROR = 0x06, 0xBD, 0x205
_NUMERIC, _DATES_FROM_1904 = {_FORMULA, _NUMBERS, 0x203, 0x27E}, 0x22
_CELLS = {*_NUMERIC, _BOOLEAN_OR_ERROR, 0xD6, 0xFD, 0x204}
_EXCEL_97 = b"\x00\x06"


def survey_xls(path: Path, asked: str | None, limits: Limits) -> tuple[Sheet, list[str], bytes]:
    """The chosen sheet, warnings, and the workbook for fastexcel to read."""
    content = path.read_bytes()
    try:
        stream = _workbook_stream(content)
        starts, styles = _list_sheets(stream)
        for start, sheet in starts.items():
            _measure(sheet, _records(stream, start), styles, limits)
    except InputError:
        raise
    except (AttributeError, LookupError, OSError, RecursionError, struct.error, ValueError):
        raise damaged("xls") from None
    sheets = list(starts.values())
    check_together(sheets, limits)
    return *choose_sheet(sheets, asked), content


class _Metered(BytesIO):
    """A file that cannot be read many times over, since olefile follows a loop of sectors."""

    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        self._left = 4 * len(content)

    def read(self, size: int | None = -1) -> bytes:
        part = super().read(size)
        self._left -= max(len(part), size or 0)
        if self._left < 0:
            raise ValueError("a loop of sectors")
        return part


def _workbook_stream(content: bytes) -> bytes:
    """The workbook in the container that holds an old or an encrypted Office document."""
    file = OleFileIO(_Metered(content))
    # A name ends at its first NUL for fastexcel, whatever length it declares.
    names = {
        part.name_raw.decode("utf-16-le", "replace").partition("\0")[0] for part in file.root.kids
    }
    if "EncryptedPackage" in names:
        raise locked()
    for name in ("Workbook", "Book"):
        if name in names and "WordDocument" not in names:
            return bytes(file.openstream(name).read())
    kind = "a Word document" if "WordDocument" in names else "an Office file"
    raise InputError("unreadable_file", f"The file is {kind}, not a workbook.")


def _records(stream: bytes, at: int) -> Iterator[tuple[int, bytes]]:
    while True:
        kind, size = struct.unpack_from("<HH", stream, at)
        if kind == _END:
            return
        yield kind, stream[at + 4 : at + 4 + size]
        at += 4 + size


def _list_sheets(stream: bytes) -> tuple[dict[int, Sheet], Styles]:
    """The sheets by where they start, and the workbook's styles."""
    sheets, styles, formats, is_1904 = {}, [], dict(BUILT_IN_FORMATS), False
    has_unicode = stream[4:6] == _EXCEL_97
    for kind, data in _records(stream, 0):
        if kind == _PASSWORD:
            raise locked()
        if kind == _SHEET:
            start, state, length = struct.unpack_from("<IBxB", data)
            sheets[start] = Sheet(_text(data[7:], length, has_unicode), not state & 3)
        elif kind == _STYLE:
            styles.append(struct.unpack_from("<H", data, 2)[0])
        elif kind == _FORMAT:
            number, length = struct.unpack_from("<HH" if has_unicode else "<HB", data)
            formats[number] = _text(data[4 if has_unicode else 3 :], length, has_unicode)
        elif kind == _DATES_FROM_1904:
            is_1904 = bool(data[0])
    for sheet in sheets.values():
        sheet.day_offset = DAYS_BEFORE_1904 * is_1904
    return sheets, Styles.of([formats.get(number, "") for number in styles])


def _text(data: bytes, length: int, has_unicode: bool) -> str:
    if not has_unicode:
        return data[:length].decode("cp1252", "replace")
    if data[0] & 1:
        return data[1 : 1 + 2 * length].decode("utf-16-le", "replace")
    return data[1 : 1 + length].decode("latin-1")


def _measure(
    sheet: Sheet, records: Iterator[tuple[int, bytes]], known: Styles, limits: Limits
) -> None:
    for kind, data in records:
        if kind == _MERGED:
            for top, bottom, left, right in struct.iter_unpack("<4H", data[2:]):
                sheet.merged.append(Area(top, left, bottom, right))
        elif kind in _CELLS:
            row, left, *styles = struct.unpack_from("<3H", data)
            if kind == _NUMBERS:
                styles = [style for (style,) in struct.iter_unpack("<H4x", data[4:-2])]
            sheet.cells += len(styles)
            sheet.reach(row + 1, left + len(styles), limits)
            for column, style in enumerate(styles, left):
                if style in known.elapsed:
                    sheet.elapsed[column].append(row)
                elif style in known.percent and kind in _NUMERIC:
                    sheet.percents.add(column)
            if _is_error(kind, data):
                sheet.errors.add(1, reference(row, left))


def _is_error(kind: int, data: bytes) -> bool:
    if kind == _FORMULA:
        return data[6] == 2 and data[12:14] == b"\xff\xff"
    return kind == _BOOLEAN_OR_ERROR and data[7] == 1
