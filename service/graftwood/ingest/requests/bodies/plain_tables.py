"""A quick way through a CSV or Arrow body that holds nothing but plain numbers.

It refuses nothing. On any doubt it gives None, and the full reader takes the body.
"""

import re
import struct
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import orjson

from graftwood.ingest.formats.arrow_schema import without_odd_offsets
from graftwood.ingest.limits import Limits
from graftwood.ingest.requests.batches import list_cells, packed, without_tokens
from graftwood.ingest.requests.bodies.arrow_sizes import find_schema, whole_columns
from graftwood.ingest.requests.names import match_names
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
    """Two features settle the separator. A token or a decimal comma needs a cell's own text."""
    matches = match_names(names, (feature.name for feature in features))
    return len(matches) > 1 and all(
        each.type == "numeric" and each.reading.decimal != "," and not each.reading.missing
        for each in features
        if each.name in matches
    )


def plain_arrow(content: bytes, most_bytes: int) -> NumberColumns | None:
    """A stream of one uncompressed batch, in which every column is float64 with no nulls."""
    if len(content) > most_bytes or not (found := whole_columns(content)):
        return None
    schema, rows, starts = found
    names = _float_names(schema) if len(schema) <= _KEPT_SCHEMA_BYTES else ()
    if len(names) != len(starts):
        return None
    return NumberColumns(names, (np.frombuffer(content, "<f8", rows, at) for at in starts))


@lru_cache(32)
def _float_names(schema: bytes) -> tuple[str, ...]:
    """The columns' names if all are float64, or else none. A client repeats its schema."""
    import polars as pl  # It is slow to import, and JSON has no need of it.

    try:
        types = pl.read_ipc_stream(without_odd_offsets(*find_schema(schema))).schema
    except (
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        OSError,
        ValueError,
        struct.error,
    ):
        return ()
    return tuple(types) if all(kind == pl.Float64 for kind in types.values()) else ()
