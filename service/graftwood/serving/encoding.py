"""Encoding answers as JSON, a chunk of rows at a time, to bound memory."""

import io
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from itertools import repeat
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import orjson

from graftwood.serving.results import Answer, RequestAnswers, Results
from graftwood.trees.predictor import KEPT_PROBABILITIES
from graftwood.trees.tree import Tree

Made = TypeVar("Made")
RowEncoder = Callable[[Results], list[bytes]]
_KEPT = WeakKeyDictionary[Tree, dict[Hashable, Any]]()


def kept(results: Results, name: Hashable, make: Callable[[], Made]) -> Made:
    """What `make` gives, made once for all of a tree's results that have the same columns."""
    made, key = _KEPT.setdefault(results.tree, {}), (name, results.layout)
    found: Made = made[key] if key in made else made.setdefault(key, make())
    return found


def encoded_rows(
    answers: RequestAnswers, encode: RowEncoder, expected: bytes, no_expected: bytes
) -> Iterator[list[bytes]]:
    """Each row's bytes as `encode` gives them, a chunk of rows at a time.

    A rate's `expected` differs from row to row, so it is put into the leaf's bytes afterwards, at
    the comma that ends the rate. The last two arguments replace that comma, the first as a format.
    """

    def texts_of(results: Results) -> list[bytes]:
        if results.expected is None:
            return _encode_by_leaf(results, encode)
        texts = _encode_by_leaf(replace(results, expected=None), encode)
        if no_expected == b"," and np.isnan(results.expected).all():
            return texts
        # All at once, since a loop in Python would add a tenth to the request's time.
        before, after = expected.split(b"%b")
        numbers = _dumps(results.expected)[1:-1].replace(b",", after + b"\n" + before)
        inserts = (expected % numbers).replace(expected % b"null", no_expected).split(b"\n")
        return list(map(bytes.replace, texts, repeat(b","), inserts, repeat(1)))

    return (part.merged(texts_of) for part in answers.parts())


def _encode_by_leaf(results: Results, encode: RowEncoder) -> list[bytes]:
    """Encode each leaf's plain answer once, and reuse its bytes.

    Most rows get such an answer, and this halves the time of a request of 1,000 rows.
    """
    tree, nodes, unusual = results.tree, results.predictions.nodes, results.unusual()
    if tree.values.size > KEPT_PROBABILITIES or unusual.all():
        return encode(results)
    by_node, known = kept(
        results, encode, lambda: (np.empty(len(tree), object), np.zeros(len(tree), np.bool_))
    )
    if len(new := np.flatnonzero(~(known[nodes] | unusual))):
        leaves, first = np.unique(nodes[new], return_index=True)
        by_node[leaves] = np.array(encode(results.take(new[first])), object)
        known[leaves] = True  # only now, since other threads may be reading
    texts = by_node[nodes]
    if len(rows := np.flatnonzero(unusual)):
        texts[rows] = np.array(encode(results.take(rows)), object)
    encoded: list[bytes] = texts.tolist()
    return encoded


def json_few(model: str, version: int, answers: list[Answer], warnings: list[str]) -> bytes:
    """The same as `json_rows`, from answers that were made one at a time."""
    return _dumps(
        {"model": model, "version": version, "predictions": answers, "warnings": warnings}
    )


def json_rows(model: str, answers: RequestAnswers) -> bytes:
    content = io.BytesIO()
    content.write(_dumps({"model": model, "version": answers.version})[:-1] + b',"predictions":')
    parts = encoded_rows(answers, _json_objects, b',"expected":%b,', b",")
    _write_list(content, map(b",".join, parts))
    content.write(b',"warnings":%s}' % _dumps(answers.warnings))
    return content.getvalue()


def _json_objects(results: Results) -> list[bytes]:
    # The copy drops the spare kilobytes that orjson leaves at the end of its bytes.
    return [bytes(memoryview(orjson.dumps(each))) for each in results.by_row()]


def json_columns(model: str, answers: RequestAnswers) -> bytes:
    head = {"model": model, "version": answers.version, "warnings": answers.warnings}
    content = io.BytesIO()
    content.write(_dumps(head)[:-1] + b',"columns":')
    _write_joined(content, [_encoded(part.by_column()) for part in answers.parts()])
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
