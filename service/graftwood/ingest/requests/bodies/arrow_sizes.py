"""The sizes and places of the buffers in Arrow IPC bytes, read without unpacking any.

Polars and pyarrow allocate what a message asks for before they report anything, so neither can hold
a body to its limit (`test_a_small_body_may_not_unpack_past_the_limit`). Messages are FlatBuffers,
and the slots here are those of Arrow's `Message.fbs`, `File.fbs` and `Schema.fbs`.
"""

import struct
from collections.abc import Iterator
from itertools import islice
from operator import add
from typing import Literal, get_args

FILE_MAGIC = b"ARROW1"
_CONTINUATION = -1
_SCHEMA, _DICTIONARY, _RECORDS = 1, 2, 3
_DURATION = 18
Unit = Literal["s", "ms", "us", "ns"]
_UNITS: tuple[Unit, ...] = get_args(Unit)
_END = struct.pack("<iI", _CONTINUATION, 0)


class _Table:
    """A FlatBuffers table, found through the offset at `pointer`. A slot is a field's number."""

    def __init__(self, content: bytes, pointer: int) -> None:
        self.content = content
        self._start = pointer + _number(content, "<I", pointer)
        self._slots = self._start - _number(content, "<i", self._start)
        self._size = _number(content, "<H", self._slots)

    def place(self, slot: int) -> int:
        """Where a field is, or 0 if it is absent."""
        entry = 4 + 2 * slot
        offset = _number(self.content, "<H", self._slots + entry) if entry < self._size else 0
        return self._start + offset if offset else 0

    def number(self, slot: int, layout: str, default: int = 0) -> int:
        place = self.place(slot)
        return _number(self.content, layout, place) if place else default

    def table(self, slot: int) -> "_Table":
        return _Table(self.content, self.place(slot))

    def tables(self, slot: int) -> Iterator["_Table"]:
        start, count = self._vector(slot)
        return (_Table(self.content, start + 4 * index) for index in range(count))

    def words(self, slot: int, each: int) -> tuple[int, ...]:
        """A vector of structs, as `each` unsigned 64-bit numbers for every one."""
        start, count = self._vector(slot)
        return struct.unpack_from(f"<{each * count}Q", self.content, start)

    def _vector(self, slot: int) -> tuple[int, int]:
        """Where its items start, and how many there are."""
        if not (place := self.place(slot)):
            return 0, 0
        place += _number(self.content, "<I", place)
        return place + 4, _number(self.content, "<I", place)


def _number(content: bytes, layout: str, place: int) -> int:
    number: int = struct.unpack_from(layout, content, place)[0]
    return number


def batch_sizes(content: bytes) -> Iterator[int]:
    """The bytes that each batch of a stream or a file unpacks to. Damage raises ValueError."""
    try:
        for message, body in _file(content) if content.startswith(FILE_MAGIC) else _stream(content):
            kind = message.number(1, "<B")
            if kind in (_DICTIONARY, _RECORDS):
                batch = message.table(2).table(1) if kind == _DICTIONARY else message.table(2)
                yield _unpacked_size(batch, body, message.number(3, "<Q"))
    except struct.error:
        raise ValueError("it is cut short or damaged") from None


def whole_columns(content: bytes) -> tuple[bytes, int, list[int]] | None:
    """A stream of the schema alone, the number of rows, and where each column's values start.

    None unless this is one uncompressed, little-endian batch of 8-byte values with no nulls.
    """
    try:
        (schema, schema_end), (records, body) = islice(_stream(content), 3)
        if (schema.number(1, "<B"), records.number(1, "<B")) != (_SCHEMA, _RECORDS):
            return None
        batch, size = records.table(2), records.number(3, "<Q")
        rows, nodes, buffers = batch.number(0, "<Q"), batch.words(1, 2), batch.words(2, 2)
        if schema.number(3, "<Q") or schema.table(2).number(0, "<H") or batch.place(3):
            return None
        if batch.words(4, 1) or content[body + size :] != _END:
            return None
    except (ValueError, struct.error):
        return None
    starts, width = buffers[2::4], len(buffers) // 4
    if not rows or not width or len(buffers) % 4 or nodes != (rows, 0) * width:
        return None
    sizes = buffers[1::2]
    if min(buffers[3::4]) < 8 * rows or sum(sizes) > size:
        return None
    if max(map(add, buffers[::2], sizes)) > size:
        return None
    return content[:schema_end] + _END, rows, [body + start for start in starts]


def buffer_starts(content: bytes) -> list[int]:
    """Where each buffer starts, in a sound stream of one batch."""
    _, (records, body) = _stream(content)
    return [body + start for start in records.table(2).words(2, 2)[::2]]


def duration_units(content: bytes) -> dict[int, Unit]:
    """The unit of each column of durations in a schema's message, by its position."""
    message, _ = next(_stream(content))
    return {
        at: _UNITS[field.table(3).number(0, "<H", _UNITS.index("ms"))]
        for at, field in enumerate(message.table(2).tables(1))
        if field.number(2, "B") == _DURATION
    }


def ordered_columns(content: bytes) -> list[int]:
    """The positions of the dictionaries whose order has a meaning, in a schema's message."""
    message, _ = next(_stream(content))
    fields = enumerate(message.table(2).tables(1))
    return [at for at, field in fields if field.place(4) and field.table(4).number(2, "B")]


def _unpacked_size(batch: _Table, body: int, body_size: int) -> int:
    buffers = batch.words(2, 2)
    spans = list(zip(buffers[::2], buffers[1::2], strict=True))
    if max(map(sum, spans), default=0) > body_size or sum(batch.words(4, 1)) > len(spans):
        raise ValueError("a buffer lies outside its message")
    size = sum(buffers[1::2])
    if batch.place(3):  # Compressed: each buffer starts with its full size.
        size += sum(max(0, _number(batch.content, "<q", body + at)) for at, n in spans if n)
    # A column of nulls has no buffer, so each value counts for a byte at least.
    return max(size, batch.number(0, "<Q"), sum(batch.words(1, 2)[::2]))


def _stream(content: bytes) -> Iterator[tuple[_Table, int]]:
    start = 0
    while start < len(content) and (found := _message(content, start)):
        yield found
        start = found[1] + found[0].number(3, "<Q")
    if not start:
        raise ValueError("it holds no message")
    if len(content) > start + 8:
        raise ValueError("more bytes follow the end of its stream")


def _file(content: bytes) -> Iterator[tuple[_Table, int]]:
    end = len(content) - len(FILE_MAGIC) - 4
    footer = _Table(content, end - _number(content, "<I", end))
    blocks = footer.words(2, 3) + footer.words(3, 3)
    for start, head, size in zip(blocks[::3], blocks[1::3], blocks[2::3], strict=True):
        found = _message(content, start) if start < end else None
        if not found or (found[1], found[0].number(3, "<Q")) != (start + head % 2**32, size):
            raise ValueError("its footer does not match its messages")
        yield found


def _message(content: bytes, start: int) -> tuple[_Table, int] | None:
    """A message and where its body starts, or None at the mark that ends a stream."""
    if _number(content, "<i", start) == _CONTINUATION:
        start += 4
    if not (size := _number(content, "<I", start)):
        return None
    message, body = _Table(content, start + 4), start + 4 + size
    if body + message.number(3, "<Q") > len(content):
        raise ValueError("it is cut short or damaged")
    return message, body
