"""Encoding answers quickly, as JSON or as an Arrow stream.

Most rows get a leaf's plain answer, so each leaf is encoded once and its bytes are reused. Large
results are encoded a chunk of rows at a time, to bound memory.
"""

import io
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
import orjson

from graftwood.ingest.requests.bodies.arrow_sizes import buffer_starts
from graftwood.serving.results import Answer, Results
from graftwood.trees.tree import Tree

_KEPT_PROBABILITIES = 100_000


class Columnar(Protocol):
    """Answers that can be turned into columns, a chunk of rows at a time."""

    @property
    def is_one_part(self) -> bool: ...

    def parts(self) -> Iterable["Columnar"]: ...

    def by_column(self) -> Answer: ...


class LeafTexts:
    """A cache of the encoded answer of each leaf of a tree, in one format. Threads may share it."""

    def __init__(self, tree: Tree) -> None:
        self._is_kept = len(tree) * len(tree.classes) <= _KEPT_PROBABILITIES
        size = len(tree) if self._is_kept else 0
        self._texts, self._known = np.empty(size, object), np.zeros(size, np.bool_)

    def rows(self, results: Results, encode: Callable[[Results], list[bytes]]) -> list[bytes]:
        """The bytes of each row, just as `encode` would give them."""
        nodes, unusual = results.predictions.nodes, results.unusual()
        if not self._is_kept or unusual.all():
            return encode(results)
        if len(new := np.flatnonzero(~(self._known[nodes] | unusual))):
            leaves, first = np.unique(nodes[new], return_index=True)
            self._texts[leaves] = np.array(encode(results.take(new[first])), object)
            self._known[leaves] = True
        texts = self._texts[nodes]
        if len(rows := np.flatnonzero(unusual)):
            texts[rows] = np.array(encode(results.take(rows)), object)
        encoded: list[bytes] = texts.tolist()
        return encoded


def json_rows(head: Answer, parts: Iterable[list[bytes]], warnings: list[str]) -> bytes:
    """A JSON object with the fields of `head`, the encoded `predictions`, and `warnings`."""
    content = io.BytesIO()
    content.write(orjson.dumps(head)[:-1] + b',"predictions":')
    _write_list(content, map(b",".join, parts))
    content.write(b',"warnings":%s}' % orjson.dumps(warnings))
    return content.getvalue()


def json_columns(head: Answer, results: Columnar) -> bytes:
    """A JSON object with the fields of `head`, and the answers under `columns`."""
    if results.is_one_part:
        return _dumps(head | {"columns": results.by_column()})
    content = io.BytesIO()
    content.write(orjson.dumps(head)[:-1] + b',"columns":')
    _write_joined(content, [_encoded(part.by_column()) for part in results.parts()])
    content.write(b"}")
    return content.getvalue()


def _dumps(value: object) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)


def _encoded(columns: Any) -> Any:
    """The same nesting, with each list's items as bytes."""
    if isinstance(columns, dict):
        return {name: _encoded(column) for name, column in columns.items()}
    return _dumps(columns)[1:-1]


def _write_joined(content: io.BytesIO, parts: list[Any]) -> None:
    if not isinstance(parts[0], dict):
        _write_list(content, parts)
        return
    for at, name in enumerate(list(parts[0])):
        content.write((b"," if at else b"{") + orjson.dumps(name) + b":")
        _write_joined(content, [part.pop(name) for part in parts])
    content.write(b"}")


def _write_list(content: io.BytesIO, pieces: Iterable[bytes]) -> None:
    content.write(b"[")
    for at, piece in enumerate(pieces):
        content.writelines((b"," if at else b"", piece))
    content.write(b"]")


_KEPT_TEMPLATES, _CLASS_CHARACTERS = 16, 64
_TEMPLATES: dict[tuple[tuple[str, ...], int], "_ArrowTemplate"] = {}


class _ArrowTemplate:
    """An Arrow stream that is written once, then copied and overwritten with each new answer.

    Writing a stream takes longer than predicting, and streams of plain leaf answers with the same
    number of rows differ only in their classes, probabilities and nodes. The template has the
    longest class name in every row, so that any other name fits.
    """

    def __init__(self, results: Results, write: Callable[[Results], bytes]) -> None:
        names = [name.encode() for name in results.tree.classes]
        self._lengths = np.array(list(map(len, names)), "<i8")
        self._names = np.array(names, object)
        labels = np.full_like(results.predictions.labels, self._lengths.argmax())
        self._blank = write(
            replace(results, predictions=results.predictions._replace(labels=labels))
        )
        self._starts = buffer_starts(self._blank)

    def filled(self, results: Results) -> bytes:
        found, content = results.predictions, bytearray(self._blank)

        def put(start: int, values: bytes) -> None:
            content[start : start + len(values)] = values

        # A column starts with a buffer for nulls. Text then has its offsets, from 0, and bytes.
        put(self._starts[1] + 8, self._lengths.take(found.labels).cumsum().tobytes())
        put(self._starts[2], b"".join(self._names.take(found.labels).tolist()))
        numbers = (*found.probabilities.T, found.nodes)
        for start, column in zip(self._starts[4::2], numbers, strict=False):
            put(start, column.tobytes())
        return bytes(content)


def arrow_stream(results: Results, write: Callable[[Results], bytes]) -> bytes:
    """The Arrow stream that `write` would give, made from a template when that is possible."""
    has_more = results.reports_errors or results.segments is not None or results.version is not None
    if has_more or not len(results) or not results.is_one_part or results.unusual().any():
        return write(results)
    key = results.tree.classes, len(results)
    if (template := _TEMPLATES.get(key)) is None:
        if max(map(len, results.tree.classes)) > _CLASS_CHARACTERS:
            return write(results)
        if len(_TEMPLATES) >= _KEPT_TEMPLATES:
            _TEMPLATES.clear()
        template = _TEMPLATES[key] = _ArrowTemplate(results, write)
    return template.filled(results)
