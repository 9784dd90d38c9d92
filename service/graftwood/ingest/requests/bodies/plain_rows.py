"""A quick way through JSON rows that all have the same names, in one order, and only numbers.

The names are checked and blanked out in bulk, which leaves one list of numbers to parse.
On any doubt it gives None, and the body is parsed as usual.
"""

import re
import struct

import numpy as np
import orjson

from graftwood.ingest.requests.batches import packed
from graftwood.ingest.requests.bodies.plain_tables import NumberColumns

_GAP = rb"[ \t\r\n]{0,40}+"
_KEY = rb'~"([^"\\:{}\x00-\x1f]*+)"~:'
# In these patterns a tilde stands for JSON's white space.
_START, _NEXT_CELL, _NEXT_ROW, _END = (
    re.compile(pattern.replace(b"~", _GAP))
    for pattern in (
        rb'~\{~"rows"~:~\[~\{' + _KEY,
        rb"~[-+.\deE]++(~,%s)" % _KEY,
        rb"~[-+.\deE]++(~\}~,~\{%s)" % _KEY,
        rb"\}~\]~\}~\Z",
    )
)
_MOST_NAMES = 5000
_COLON = ord(":")


def plain_rows(content: bytes) -> NumberColumns | None:
    """The rows of a body that has `rows` and nothing else."""
    start, end = _START.match(content), _END.search(content, max(0, len(content) - 200))
    if not start or not end or not (leads := _leads(content, start)):
        return None
    text = bytearray().join([leads[start[1]], memoryview(content)[start.end() : end.start()], b"]"])
    cells = _blank_out(text, list(leads.values()))
    if not cells or b"t" in text or b"f" in text:  # True and false would pack as numbers.
        return None
    text[text.index(b",")] = ord("[")
    try:
        names, numbers = [name.decode() for name in leads], packed(orjson.loads(text))
    except (ValueError, struct.error):
        return None
    return (
        NumberColumns(names, numbers.reshape(-1, len(names)).T) if len(numbers) == cells else None
    )


def _leads(content: bytes, start: re.Match[bytes]) -> dict[bytes, bytes] | None:
    """By name, all that stands between its value and the one before, as the first rows show."""
    leads, place = {start[1]: b""}, start.end()
    while found := _NEXT_CELL.match(content, place):
        if found[2] in leads or len(leads) == _MOST_NAMES:
            return None
        leads[found[2]], place = found[1], found.end()
    found = _NEXT_ROW.match(content, place)
    return leads | {start[1]: found[1]} if found and found[2] == start[1] else None


def _blank_out(text: bytearray, leads: list[bytes]) -> int:
    """Turns each lead into a comma, and counts them. Gives 0 unless every row has them all."""
    colons = np.flatnonzero(np.frombuffer(text, np.uint8) == _COLON)
    if len(colons) % len(leads):
        return 0
    for lead, ends in zip(leads, colons.reshape(-1, len(leads)).T, strict=True):
        size = len(lead)
        if size * len(ends) > len(text):
            return 0
        # Item i of this view is the `size` bytes that start at byte i.
        spans = np.ndarray(len(text) - size + 1, f"V{size}", text, strides=(1,))
        starts = ends - (size - 1)
        if spans[starts].tobytes() != lead * len(ends):
            return 0
        spans[starts] = np.void(b",".ljust(size))
    return len(colons)
