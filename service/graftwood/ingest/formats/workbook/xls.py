"""Scanning an xls workbook for the facts in `Sheet`, before fastexcel reads it."""

import struct
from collections.abc import Iterator
from pathlib import Path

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

# The container, as [MS-CFB] describes it.

_LAST_SECTOR = 0xFFFFFFFA
_ENTRY_BYTES, _SMALL_SECTOR_BYTES, _SMALL_STREAM_BYTES = 128, 64, 4096


class CompoundFile:
    """The container that holds the named streams of an old or encrypted Office document.

    Damage raises LookupError, ValueError or struct.error.
    """

    def __init__(self, content: bytes) -> None:
        (shift,) = struct.unpack_from("<H", content, 30)
        if shift not in (9, 12):
            raise ValueError("sector size")
        size = 1 << shift
        self._sectors = _cut(memoryview(content)[size:], size)
        directory, self._small_table, more = struct.unpack_from("<I8xI4xI", content, 48)
        self._table = self._read_table(_numbers(content[76:512]), more)
        self._entries: dict[str, tuple[int, int]] = {}
        for entry in _cut(memoryview(self._chain(directory)), _ENTRY_BYTES):
            name = bytes(entry[:64]).decode("utf-16-le", "replace").partition("\0")[0]
            self._entries.setdefault(name, struct.unpack_from("<II", entry, 116))

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    def read(self, name: str) -> bytes:
        start, size = self._entries[name]
        if size >= _SMALL_STREAM_BYTES:
            return self._chain(start)[:size]
        root, _ = next(iter(self._entries.values()))
        sectors = _cut(memoryview(self._chain(root)), _SMALL_SECTOR_BYTES)
        return _follow(sectors, _numbers(self._chain(self._small_table)), start)[:size]

    def _read_table(self, places: list[int], more: int) -> list[int]:
        """Each sector's successor. The header lists the table's first sectors, `more` the rest."""
        while more <= _LAST_SECTOR and len(places) <= len(self._sectors):
            *further, more = _numbers(self._sectors[more])
            places += further
        return _numbers(b"".join(self._sectors[at] for at in places if at <= _LAST_SECTOR))

    def _chain(self, start: int) -> bytes:
        return _follow(self._sectors, self._table, start)


def _follow(sectors: list[memoryview], table: list[int], at: int) -> bytes:
    chain: list[memoryview] = []
    while at <= _LAST_SECTOR:
        if len(chain) > len(sectors):
            raise ValueError("a loop of sectors")
        chain.append(sectors[at])
        at = table[at]
    return b"".join(chain)


def _cut(content: memoryview, size: int) -> list[memoryview]:
    return [content[at : at + size] for at in range(0, len(content), size)]


def _numbers(content: bytes | memoryview) -> list[int]:
    return [number for (number,) in struct.iter_unpack("<I", content)]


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
        stream = _workbook_stream(CompoundFile(content))
        starts, styles = _list_sheets(stream)
        for start, sheet in starts.items():
            _measure(sheet, _records(stream, start), styles, limits)
    except InputError:
        raise
    except (LookupError, struct.error, ValueError):
        raise damaged("xls") from None
    sheets = list(starts.values())
    check_together(sheets, limits)
    return *choose_sheet(sheets, asked), content


def _workbook_stream(file: CompoundFile) -> bytes:
    if "EncryptedPackage" in file:
        raise locked()
    names = [name for name in ("Workbook", "Book") if name in file]
    # A document may have a workbook embedded in it.
    if not names or "WordDocument" in file:
        kind = "a Word document" if "WordDocument" in file else "an Office file"
        raise InputError("unreadable_file", f"The file is {kind}, not a workbook.")
    return file.read(names[0])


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
