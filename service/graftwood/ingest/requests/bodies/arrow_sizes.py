"""The sizes that Arrow IPC bytes declare, checked before Polars believes them.

Polars allocates what a message asks for, and a failed allocation ends the process. The slots
named here are those of Arrow's `Message.fbs` and `File.fbs`.
"""

import struct
from collections.abc import Iterator
from itertools import islice
from operator import add

from graftwood.errors import LimitError
from graftwood.ingest.formats.arrow_schema import FlatTable, number_at

FILE_MAGIC = b"ARROW1"
_CONTINUATION = -1
_SCHEMA, _DICTIONARY, _RECORDS = 1, 2, 3
_END = struct.pack("<iI", _CONTINUATION, 0)


def check_sizes(content: bytes, most_bytes: int) -> None:
    """Raises ValueError if the bytes are damaged, and LimitError if they unpack to too many."""
    unpacked = 0
    try:
        for message, body in _file(content) if content.startswith(FILE_MAGIC) else _stream(content):
            kind = message.number(1, "<B")
            if kind in (_DICTIONARY, _RECORDS):
                batch = message.table(2).table(1) if kind == _DICTIONARY else message.table(2)
                unpacked += _unpacked_size(batch, body, message.number(3, "<Q"))
            if unpacked > most_bytes:
                raise LimitError(
                    "body_too_large",
                    f"The body unpacks to more than {most_bytes:,} bytes, "
                    "the limit set by GRAFTWOOD_MAX_PREDICT_BYTES.",
                )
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


def find_schema(content: bytes) -> tuple[FlatTable, int]:
    """The schema of a stream or a file, and where its bytes stop. Damage raises struct.error."""
    if content.startswith(FILE_MAGIC):
        footer, end = _footer(content)
        return footer.table(1), end
    message, body = next(_stream(content))
    return message.table(2), body


def _unpacked_size(batch: FlatTable, body: int, body_size: int) -> int:
    buffers = batch.words(2, 2)
    spans = list(zip(buffers[::2], buffers[1::2], strict=True))
    if max(map(sum, spans), default=0) > body_size or sum(batch.words(4, 1)) > len(spans):
        raise ValueError("a buffer lies outside its message")
    size = sum(buffers[1::2])
    if batch.place(3):  # Compressed: each buffer starts with its full size.
        size += sum(max(0, number_at(batch.content, "<q", body + at)) for at, n in spans if n)
    # A column of nulls has no buffer, so each value counts for a byte at least.
    return max(size, batch.number(0, "<Q"), sum(batch.words(1, 2)[::2]))


def _stream(content: bytes) -> Iterator[tuple[FlatTable, int]]:
    start = 0
    while start < len(content) and (found := _message(content, start)):
        yield found
        start = found[1] + found[0].number(3, "<Q")
    if not start:
        raise ValueError("it holds no message")
    if len(content) > start + 8:
        raise ValueError("more bytes follow the end of its stream")


def _file(content: bytes) -> Iterator[tuple[FlatTable, int]]:
    footer, end = _footer(content)
    blocks = footer.words(2, 3) + footer.words(3, 3)
    for start, head, size in zip(blocks[::3], blocks[1::3], blocks[2::3], strict=True):
        found = _message(content, start) if start < end else None
        if not found or (found[1], found[0].number(3, "<Q")) != (start + head % 2**32, size):
            raise ValueError("its footer does not match its messages")
        yield found


def _footer(content: bytes) -> tuple[FlatTable, int]:
    end = len(content) - len(FILE_MAGIC) - 4
    return FlatTable(content, end - number_at(content, "<I", end)), end


def _message(content: bytes, start: int) -> tuple[FlatTable, int] | None:
    """A message and where its body starts, or None at the mark that ends a stream."""
    if number_at(content, "<i", start) == _CONTINUATION:
        start += 4
    if not (size := number_at(content, "<I", start)):
        return None
    message, body = FlatTable(content, start + 4), start + 4 + size
    if body + message.number(3, "<Q") > len(content):
        raise ValueError("it is cut short or damaged")
    return message, body
