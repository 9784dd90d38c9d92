"""The compound file ([MS-CFB]) that holds the streams of an old or locked Office document."""

import struct

_LAST_SECTOR = 0xFFFFFFFA
_ENTRY_BYTES, _SMALL_SECTOR_BYTES, _SMALL_STREAM_BYTES = 128, 64, 4096


class CompoundFile:
    """Damage raises LookupError, ValueError or struct.error."""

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
