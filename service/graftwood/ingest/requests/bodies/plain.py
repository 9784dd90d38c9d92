"""Fast paths for a CSV, Arrow or JSON request body that holds nothing but plain numbers.

They raise no errors. On any doubt they return None, and the body is parsed as usual.
"""

import re
import struct
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import orjson

from graftwood.ingest.names import match_names
from graftwood.ingest.options import Limits
from graftwood.ingest.requests.batches import list_cells, packed, without_tokens
from graftwood.ingest.requests.bodies.arrow_sizes import whole_columns
from graftwood.ingest.types.rules import Rule
from graftwood.trees.reading.numbers import NumberRule
from graftwood.trees.table import Feature, Floats

_NAME = rb"[A-Za-z_](?:[\w. -]*[\w.-])?"
_HEADER = re.compile(rb"(%s(?:,%s)+)(\r?\n)" % (_NAME, _NAME))
_IN_NUMBERS = b"0123456789.+-eE"
_KEPT_SCHEMA_BYTES = 1 << 16


class NumberColumns:
    """Columns of float64 with no nulls."""

    warnings: Sequence[str] = ()

    def __init__(self, names: Sequence[str], columns: Iterable[Floats]) -> None:
        self.names = names
        self._columns = dict(zip(names, columns, strict=True))
        self.height = len(self._columns[names[0]])

    def own_rules(self, features: Mapping[str, Feature]) -> Mapping[str, Rule]:
        return {}

    def texts(self, name: str) -> Iterable[object]:
        return ()

    def cells(self, name: str, rule: Rule) -> Floats:
        if isinstance(rule, NumberRule):
            return without_tokens(self._columns[name], rule)
        return list_cells(self._columns[name].tolist(), rule)

    def value(self, name: str, index: int) -> Any:
        return self._columns[name].item(index) if name in self._columns else None


def plain_csv(content: bytes, features: Sequence[Feature], limits: Limits) -> NumberColumns | None:
    """Commas between simple names, and then between numbers as JSON would write them."""
    if not (header := _HEADER.match(content)) or header[1].count(b",") >= limits.columns:
        return None
    names, line_end = header[1].decode().split(","), header[2]
    if len(set(names)) < len(names) or not are_plain_features(names, features):
        return None
    body = content[header.end() :].removesuffix(line_end)
    # With the numbers gone, what is left shows each row's width and any other character.
    marks, row = body.translate(None, _IN_NUMBERS) + line_end, b"," * (len(names) - 1) + line_end
    if marks != row * (len(marks) // len(row)):
        return None
    if line_end != b"\n" and body.count(b"\r") != body.count(line_end):
        return None
    try:
        numbers = orjson.loads(b"[%s]" % body.replace(b"\n", b","))
    except orjson.JSONDecodeError:
        return None
    return NumberColumns(names, packed(numbers).reshape(-1, len(names)).T)


def are_plain_features(names: Sequence[str], features: Sequence[Feature]) -> bool:
    """Whether these columns can take the fast path.

    Two must match features, which confirms the separator. A feature with a missing token or a
    decimal comma needs its cells' text.
    """
    matches = match_names(names, (feature.name for feature in features))
    return len(matches) > 1 and all(
        each.type == "numeric" and each.reading.decimal != "," and not each.reading.missing
        for each in features
        if each.name in matches
    )


def plain_arrow(content: bytes, most_bytes: int) -> NumberColumns | None:
    """A stream of one uncompressed batch, in which every column is float64 with no nulls.

    For 1,000 rows by 20 columns this takes under a third of the time that Polars does.
    """
    if len(content) > most_bytes or not (found := whole_columns(content)):
        return None
    schema, rows, starts = found
    names = _float_names(schema) if len(schema) <= _KEPT_SCHEMA_BYTES else ()
    if len(names) != len(starts):
        return None
    return NumberColumns(names, (np.frombuffer(content, "<f8", rows, at) for at in starts))


@lru_cache(32)
def _float_names(schema: bytes) -> tuple[str, ...]:
    """Cached, since a client repeats its schema."""
    from graftwood.ingest.requests.bodies.arrow import float_names  # JSON has no need of Polars

    return float_names(schema)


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
    """Parse a JSON body of only `rows`, all with the same names in one order and only numbers.

    The names are checked and blanked out in bulk, which leaves one list of numbers to parse.
    """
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
    """Each name's lead in the first rows: the bytes between the previous value and its own."""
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
