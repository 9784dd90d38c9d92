"""Answers as bytes: a part of the rows at a time, and each leaf's answer encoded only once."""

import io
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import numpy as np
import orjson

from graftwood.serving.answering.results import Answer, Results
from graftwood.trees.tree import Tree

_KEPT_PROBABILITIES = 100_000


class Columnar(Protocol):
    """Answers that can be made into columns, a part at a time."""

    @property
    def is_one_part(self) -> bool: ...

    def parts(self) -> Iterable["Columnar"]: ...

    def by_column(self) -> Answer: ...


class LeafTexts:
    """The encoded answers of one tree's leaves, in one format. Threads may share it."""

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
    """The object `head` with `predictions`, which come encoded, and `warnings`."""
    content = io.BytesIO()
    content.write(orjson.dumps(head)[:-1] + b',"predictions":')
    _write_list(content, map(b",".join, parts))
    content.write(b',"warnings":%s}' % orjson.dumps(warnings))
    return content.getvalue()


def json_columns(head: Answer, results: Columnar) -> bytes:
    """The object `head` with `columns`."""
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
