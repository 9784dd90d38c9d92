"""A tree document's JSON text, written and read a piece at a time.

A tree of many classes has tens of millions of counts. As Python lists they take four times the
memory of their array, and one call to parse them all would stop every other thread for seconds.
"""

import struct
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import orjson

from graftwood.trees.document.read import check_format, from_document
from graftwood.trees.document.write import lean_document
from graftwood.trees.tree import Tree

PIECE_COUNTS = 2**14

# How Graftwood has always laid the text out. Neither can be part of a name or a value, since a
# quote inside one is escaped.
FIRST_NODE, NEXT_NODE = b',"nodes":[{"class":', b'},{"class":'
NODES = b',"nodes":['


def write_pieces(tree: Tree) -> Iterator[bytes]:
    """The JSON of `to_document(tree)`."""
    document = lean_document(tree)
    nodes, step = document["nodes"], max(PIECE_COUNTS // len(tree.classes), 1)
    head, _, tail = orjson.dumps(document | {"nodes": []}).partition(NODES + b"]")
    yield head + NODES
    for start in range(0, len(nodes), step):
        listed = orjson.dumps(nodes[start : start + step], option=orjson.OPT_SERIALIZE_NUMPY)
        yield (b"," if start else b"") + listed[1:-1]
    yield b"]" + tail


def read_head(pieces: Iterable[bytes]) -> dict[str, Any]:
    """What comes before the nodes in a document that Graftwood wrote, such as its `decision`."""
    return _head(iter(pieces))[0]


def read_pieces(pieces: Iterable[bytes]) -> Tree:
    """Read a document that Graftwood wrote, from its text cut at any places."""
    pieces = iter(pieces)
    document, text = _head(pieces)
    check_format(document)
    row = struct.Struct(f"{len(document['classes'])}d")
    nodes, counts = [], bytearray()

    def take(parsed: list[dict[str, Any]]) -> None:
        for node in parsed:
            counts.extend(row.pack(*node.pop("counts")))
        nodes.extend(parsed)

    for piece in pieces:
        text += piece
        if (end := text.rfind(NEXT_NODE)) >= 0:
            take(orjson.loads(b"[" + text[:end] + b"}]"))
            del text[: end + len(b"},")]
    document |= orjson.loads(b'{"nodes":[' + text) if text else {}
    take(document["nodes"])
    return from_document(document | {"nodes": nodes}, np.frombuffer(counts).reshape(len(nodes), -1))


def _head(pieces: Iterator[bytes]) -> tuple[dict[str, Any], bytearray]:
    """The keys before the nodes, and the text read so far from the first node on."""
    text = bytearray()
    for piece in pieces:
        searched = max(len(text) - len(FIRST_NODE), 0)
        text += piece
        if (end := text.find(FIRST_NODE, searched)) >= 0:
            return orjson.loads(text[:end] + b"}"), text[end + len(NODES) :]
    return orjson.loads(text), bytearray()  # laid out otherwise, as a later release might
