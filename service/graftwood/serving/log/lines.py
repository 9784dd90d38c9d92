"""How entries are written in a spool: a line with a length, a checksum and some JSON.

A spool may outlive an upgrade, so later releases must go on reading these lines.
"""

import re
from collections.abc import Sequence
from zlib import crc32

import orjson

from graftwood.registry.log.entries import NewEntry

ENTRIES_A_LINE = 500
"""Bounds what one damaged byte can spoil, and how much the shipper must read at once."""

_HEAD = re.compile(rb"([0-9a-f]{8}) [0-9a-f]{8} ")
_HEAD_BYTES = 18
_ROW = NewEntry._fields.index("row")

Line = tuple[str, list[str], list[NewEntry]]
"""A model, the ids of the versions that answered, and the entries."""


def encode(model: str, version_ids: Sequence[str], entries: Sequence[NewEntry]) -> bytes:
    if len(entries) > ENTRIES_A_LINE:
        starts = range(0, len(entries), ENTRIES_A_LINE)
        parts = (entries[start : start + ENTRIES_A_LINE] for start in starts)
        return b"".join(encode(model, version_ids, part) for part in parts)
    cells = [
        (id, time, version, request, row.decode(), label, shares, node, missing, origin)
        for id, time, version, request, row, label, shares, node, missing, origin in entries
    ]
    body = orjson.dumps((model, version_ids, cells), option=orjson.OPT_SERIALIZE_NUMPY)
    return b"%08x %08x %b\n" % (len(body), crc32(body), body)


def decode(text: bytes) -> Line | None:
    """None if the line is not as it was written."""
    body = text[_HEAD_BYTES:-1]
    if text[:_HEAD_BYTES] != b"%08x %08x " % (len(body), crc32(body)) or not body:
        return None
    model, version_ids, cells = orjson.loads(body)
    for place, entry in enumerate(cells):
        entry[_ROW] = entry[_ROW].encode()
        cells[place] = NewEntry(*entry)  # A line of 0.2.0 has no origin, and takes the default.
    return model, version_ids, cells


def is_torn(text: bytes) -> bool:
    """Whether this is the start of a line, as a process leaves it when it is killed mid-write."""
    if b"\n" in text or b"\0" in text:
        return False
    head = _HEAD.match(text)
    return len(text) <= _HEAD_BYTES + (int(head[1], 16) if head else -1)
