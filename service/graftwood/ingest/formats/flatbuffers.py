"""Reading FlatBuffers, in which Arrow describes its data. Damage raises struct.error."""

import struct
from collections.abc import Iterator


class FlatTable:
    """A table, found through the offset that is stored at `pointer`. Slots number its fields."""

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
