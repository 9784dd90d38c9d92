"""Reading time zones and durations from an Arrow schema, before Polars can panic at them.

Arrow describes its data in FlatBuffers, for which `FlatTable` is a small reader. The numbers of
slots and types are those of Arrow's `Schema.fbs`. Damage raises struct.error.
"""

import re
import struct
from collections.abc import Iterator


class FlatTable:
    """A FlatBuffers table, found through the offset at `pointer`. A slot is a field's number."""

    def __init__(self, content: bytes, pointer: int) -> None:
        self.content = content
        self.start = pointer + number_at(content, "<I", pointer)
        self._slots = self.start - number_at(content, "<i", self.start)
        self._size = number_at(content, "<H", self._slots)

    def place(self, slot: int) -> int:
        """Where a field is, or 0 if it is absent."""
        entry = 4 + 2 * slot
        offset = number_at(self.content, "<H", self._slots + entry) if entry < self._size else 0
        return self.start + offset if offset else 0

    def number(self, slot: int, layout: str, default: int = 0) -> int:
        place = self.place(slot)
        return number_at(self.content, layout, place) if place else default

    def table(self, slot: int) -> "FlatTable":
        return FlatTable(self.content, self.place(slot))

    def vector(self, slot: int) -> tuple[int, int]:
        """Where the items of a vector or a text start, and how many there are."""
        if not (place := self.place(slot)):
            return 0, 0
        place += number_at(self.content, "<I", place)
        return place + 4, number_at(self.content, "<I", place)

    def text(self, slot: int) -> str:
        start, size = self.vector(slot)
        return self.content[start : start + size].decode(errors="replace")

    def tables(self, slot: int) -> Iterator["FlatTable"]:
        start, count = self.vector(slot)
        return (FlatTable(self.content, start + 4 * index) for index in range(count))

    def words(self, slot: int, each: int) -> tuple[int, ...]:
        """A vector of structs, as `each` unsigned 64-bit numbers for every one."""
        start, count = self.vector(slot)
        return struct.unpack_from(f"<{each * count}Q", self.content, start)


def number_at(content: bytes, layout: str, place: int) -> int:
    number: int = struct.unpack_from(layout, content, place)[0]
    return number


_FIELDS = 1
_NAME, _TYPE_ID, _TYPE, _CHILDREN = 0, 2, 3, 5
_TIMESTAMP, _DURATION = 10, 18
_UNIT, _ZONE = 0, 1
_UNITS = ("s", "ms", "us", "ns")
_ODD_OFFSET = re.compile(rb"[+-]\d\d:?(?!00)\d\d")
_UTC = struct.pack("<I", 3) + b"UTC\0"  # a text as FlatBuffers stores it


def duration_units(schema: FlatTable) -> dict[str, str]:
    """The unit of each column of durations."""
    return {
        field.text(_NAME): _UNITS[field.table(_TYPE).number(_UNIT, "<H", _UNITS.index("ms"))]
        for field in schema.tables(_FIELDS)
        if field.number(_TYPE_ID, "B") == _DURATION
    }


def time_zones(schema: FlatTable, end: int) -> set[str]:
    """Every zone that is named, at any depth. The schema's bytes stop at `end`."""
    return {timestamp.text(_ZONE) for timestamp in _timestamps(schema, end)} - {""}


def without_odd_offsets(schema: FlatTable, end: int) -> bytes:
    """All of the content, with UTC for each zone such as +05:30. Polars takes only whole hours.

    The moments stay the same, since Arrow counts them in UTC whatever their zone.
    """
    if not _ODD_OFFSET.search(schema.content, schema.start, end):
        return schema.content
    content = bytearray(schema.content)
    for timestamp in _timestamps(schema, end):
        start, size = timestamp.vector(_ZONE)
        if _ODD_OFFSET.fullmatch(schema.content, start, start + size):
            content[start - 4 : start + 4] = _UTC
    return bytes(content)


def _timestamps(schema: FlatTable, end: int) -> Iterator[FlatTable]:
    # Damaged fields may share their children, but a sound one needs four bytes at least.
    room = (end - schema.start) // 4
    waiting = [schema.tables(_FIELDS)]
    while waiting:
        for field in waiting.pop():
            if (room := room - 1) < 0:
                raise struct.error("more fields than fit in the schema")
            if field.number(_TYPE_ID, "B") == _TIMESTAMP:
                yield field.table(_TYPE)
            waiting.append(field.tables(_CHILDREN))
