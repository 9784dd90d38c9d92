"""Exporting a tree as an ONNX model, with a small protobuf writer for the purpose.

The model is a loop in which every row, or every fraction of a blended row, tries one edge at a
time.

ONNX's own tree operators have only two-way tests, and can neither blend nor stop at a test.
"""

from collections.abc import Sequence
from itertools import accumulate, count
from typing import Any

import numpy as np

from graftwood.errors import InputError
from graftwood.trees.exports.common import (
    DATE_NOTE,
    SPELLING_NOTE,
    Edge,
    TargetExport,
    edges_by_test,
    missing_note,
    missing_numbers,
    missing_values,
    other_spellings,
)
from graftwood.trees.kernels.constants import TIE
from graftwood.trees.table import Feature, Floats
from graftwood.trees.tree import Tree

# The few ONNX messages that an export needs. The field numbers are those of onnx.proto.

FLOAT64, INT64, TEXT, BOOL = 11, 7, 8, 9
_TYPES = {"f": (FLOAT64, "<f8"), "i": (INT64, "<i8"), "b": (BOOL, "?")}


class Graph(bytes):
    """An encoded graph. It has its own type so that an attribute can tell it from other bytes."""


def message(*fields: tuple[int, int | str | bytes | Sequence[Any]]) -> bytes:
    parts = []
    for number, given in fields:
        for value in [given] if isinstance(given, int | str | bytes) else given:
            if isinstance(value, int):
                parts += [_varint(number << 3), _varint(value % 2**64)]
            else:
                content = value.encode() if isinstance(value, str) else value
                parts += [_varint(number << 3 | 2), _varint(len(content)), content]
    return b"".join(parts)


def _varint(number: int) -> bytes:
    digits = bytearray()
    while number > 127:
        digits.append(number & 127 | 128)
        number >>= 7
    return bytes([*digits, number])


def tensor(name: str, values: Any) -> bytes:
    """Encode a tensor from a tuple of strings, or from anything that NumPy makes an array of."""
    if isinstance(values, tuple):
        return message((1, len(values)), (2, TEXT), (6, values), (8, name))
    array = np.asarray(values)
    kind, layout = _TYPES[array.dtype.kind]
    return message((1, array.shape), (2, kind), (8, name), (9, array.astype(layout).tobytes()))


def port(name: str, kind: int, *shape: int | str) -> bytes:
    """Encode a graph's input or output. A dimension given as text is named, and of any size."""
    sizes = [message((1 if isinstance(size, int) else 2, size)) for size in shape]
    return message((1, name), (2, message((1, message((1, kind), (2, message((1, sizes))))))))


def operation(op: str, inputs: Sequence[str], outputs: list[str], **attributes: Any) -> bytes:
    domain, _, op = op.rpartition(".")
    described = [_attribute(name, value) for name, value in attributes.items()]
    return message((1, inputs), (2, outputs), (4, op), (5, described), (7, domain))


def _attribute(name: str, value: Any) -> bytes:
    if isinstance(value, int):
        field, kind = 3, 2
    elif isinstance(value, Graph):
        field, kind = 6, 5
    elif isinstance(value, str):
        field, kind = 4, 3
    else:
        field, kind = (9, 8) if isinstance(value[0], str) else (8, 7)
    return message((1, name), (field, value), (20, kind))


def graph(
    name: str,
    inputs: list[bytes],
    operations: list[bytes],
    outputs: list[bytes],
    tensors: list[bytes],
) -> Graph:
    return Graph(message((1, operations), (2, name), (5, tensors), (11, inputs), (12, outputs)))


def model(body: Graph, about: str, opset: int) -> bytes:
    opsets = [message((1, ""), (2, opset)), message((1, "ai.onnx.ml"), (2, 2))]
    return message(
        (1, 9 if opset > 18 else 8), (2, "Graftwood"), (6, about), (7, body), (8, opsets)
    )


# The model of a tree.

ENCODER = "ai.onnx.ml.LabelEncoder"
UNSEEN, GAP = -1, -2  # the codes of a category that is not among the values, and of a missing one
PARTS = {"row": INT64, "place": INT64, "share": FLOAT64, "blended": FLOAT64}
"""The loop's state for a fraction of a row. Its place is an edge to try, or its final node."""


class _Builder:
    """Collects a graph's operations, and names their values with a prefix that no feature has."""

    def __init__(self, prefix: str) -> None:
        self._names = (f"{prefix}{number}" for number in count())
        self.tensors: list[bytes] = []
        self.operations: list[bytes] = []

    def name(self) -> str:
        return next(self._names)

    def constant(self, values: Any) -> str:
        self.tensors.append(tensor(name := self.name(), values))
        return name

    def do(self, op: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        """Add an operation. Each input is the name of a value, or else a constant."""
        return self.do_many(op, inputs, [output or self.name()], **attributes)[0]

    def do_many(self, op: str, inputs: Any, outputs: list[str], **attributes: Any) -> list[str]:
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.operations.append(operation(op, names, outputs, **attributes))
        return outputs


def write(tree: Tree) -> bytes:
    if not tree.features:
        raise InputError("not_exportable", "An ONNX model needs an input, and this has no feature.")
    taken, inner, outer = {feature.name for feature in tree.features}, "_", ""
    while any(name.startswith(inner) for name in taken):
        inner += "_"
    while taken & {outer + output.name for output in tree.target.outputs}:
        outer += "predicted_"

    b, inputs, columns = _Builder(inner), [], []
    for feature in tree.features:
        is_text = feature.type == "categorical"
        inputs.append(port(feature.name, TEXT if is_text else FLOAT64, "rows"))
        columns += [_cells(feature, b)] if feature in tree.tested_features else []
    size = b.do("Shape", tree.features[0].name)
    rows = b.do("Range", 0, b.do("Squeeze", size), 1)
    ends = [rows, *(b.do("Expand", first, size) for first in (0, 1.0, 0.0))]
    if columns:
        body = _one_edge(tree, b.do("Concat", *columns, axis=0), size, _Builder(f"{inner}edge_"))
        none = [np.zeros(0, int if kind == INT64 else float) for kind in PARTS.values()]
        results = [b.name() for _ in range(2 * len(PARTS))]
        ends = b.do_many("Loop", ["", True, *ends, *none], results, body=body)[len(PARTS) :]
    outputs, main = _answer(tree, ends, size, outer, b), tree.target.outputs[0]
    no_answer = f"No answer is {f'an empty {main.name}' if main.labels else 'NaN'}."
    notes = missing_note(tree), SPELLING_NOTE, no_answer, DATE_NOTE
    about = f"A missing number is NaN, and missing text is empty. {' '.join(notes)}"
    # Only a category needs the newer set of operators, for its regular expression.
    opset = 20 if any(each.type == "categorical" for each in tree.tested_features) else 17
    return model(graph("tree", inputs, b.operations, outputs, b.tensors), about, opset)


def _cells(feature: Feature, b: _Builder) -> str:
    """A feature's cells as `Edge` has them: NaN if missing, and infinite if they cannot be read."""
    cells, tokens = feature.name, missing_numbers(feature)
    tokens = tokens + [x for x in (np.inf, -np.inf) if feature.reading.is_missing(str(x))]
    if feature.type == "categorical":
        codes = {value: code for code, value in enumerate(feature.values)}
        codes |= dict.fromkeys(missing_values(feature), GAP)
        table: dict[str, Any] = {"keys_strings": [*codes], "values_int64s": [*codes.values()]}
        found = b.do(ENCODER, cells, **table, default_int64=UNSEEN)
        is_alike = b.do("RegexFullMatch", cells, pattern=f"(?i){other_spellings(feature)}")
        is_doubtful = b.do("And", b.do("Equal", found, UNSEEN), is_alike)
        cells = b.do("Where", is_doubtful, np.inf, b.do("Cast", found, to=FLOAT64))
        tokens = [float(GAP)]
    for token in tokens:
        cells = b.do("Where", b.do("Equal", cells, token), np.nan, cells)
    return cells


def _one_edge(tree: Tree, cells: str, size: str, b: _Builder) -> Graph:
    """Build the loop's body, in which each fraction of a row takes its edge or tries the next.

    With a missing value, it does both.
    """
    tests = edges_by_test(tree)
    edges = [edge for each in tests.values() for edge in each]
    sizes = [len(each) for each in tests.values()]
    first = dict(zip(tests, accumulate(sizes, initial=0), strict=False))
    turn, going = b.name(), b.name()
    row, place, share, blended = moving = [b.name() for _ in PARTS]
    ended = [b.name() for _ in PARTS]

    def of_test(values: Any) -> str:
        return b.do("Gather", np.repeat(values, sizes), place)

    def of_edge(field: str) -> str:
        column = np.array(
            [getattr(edge, field) for edge in edges], bool if field == "ends" else float
        )
        return b.do("Gather", column, place)  # None is NaN, which no cell is above or below

    column = of_test(np.unique(tree.feature[[*tests]], return_inverse=True)[1])
    cell = b.do("Gather", cells, b.do("Add", b.do("Mul", column, size), row))
    is_gap, gap_share = b.do("IsNaN", cell), of_edge("gap_share")
    is_below = b.do("LessOrEqual", cell, of_edge("above"))
    is_outside = b.do("Or", is_below, b.do("Greater", cell, of_edge("up_to")))
    takes = b.do("Not", b.do("Or", is_outside, b.do("And", is_gap, b.do("IsNaN", gap_share))))
    is_last = np.isin(np.arange(1, len(edges) + 1), np.cumsum(sizes))
    tries_next = b.do("And", b.do("Or", is_outside, is_gap), b.do("Gather", ~is_last, place))

    # An infinite cell less itself is NaN, which spreads to its row's answer.
    factor = b.do("Where", is_gap, gap_share, b.do("Add", b.do("Sub", cell, cell), 1.0))
    divides = of_test([_divides(each) for each in tests.values()])
    places = [edge.to if edge.ends else first[edge.to] for edge in edges]
    taken = [row, b.do("Gather", places, place), b.do("Mul", share, factor)]
    taken.append(b.do("Where", b.do("And", is_gap, divides), 1.0, blended))
    ends = b.do("And", takes, of_edge("ends"))
    goes_on = b.do("Xor", takes, ends)

    def only(parts: list[str], chosen: str) -> list[str]:
        indexes = b.do("Squeeze", b.do("NonZero", chosen), [0])
        return [b.do("Gather", part, indexes) for part in parts]

    waiting = only([row, b.do("Add", place, 1), share, blended], tries_next)
    pairs = zip([*waiting, *ended], [*only(taken, goes_on), *only(taken, ends)], strict=True)
    results = [b.do("Concat", *pair, axis=0) for pair in pairs]
    more = b.do("Greater", b.do("Size", results[0]), 0)

    def ports(names: list[str]) -> list[bytes]:
        kinds = zip(names, 2 * [*PARTS.values()], strict=True)
        return [port(name, kind, f"{name}_size") for name, kind in kinds]

    inputs = [port(turn, INT64), port(going, BOOL), *ports([*moving, *ended])]
    outputs = [port(more, BOOL), *ports(results)]
    return graph("edge", inputs, b.operations, outputs, b.tensors)


def _divides(edges: list[Edge]) -> bool:
    """Whether a missing value takes more than one of a test's edges."""
    return sum(edge.gap_share is not None for edge in edges) > 1


def _answer(tree: Tree, ends: list[str], size: str, prefix: str, b: _Builder) -> list[bytes]:
    """Add up each row's parts into the target's outputs, and return the graph's ports for them."""
    row, node, share, _ = ends

    def total(by_node: Floats) -> str:
        terms = b.do("Mul", b.do("Unsqueeze", share, [1]), b.do("Gather", by_node, node))
        rows = b.do("Expand", b.do("Unsqueeze", row, [1]), b.do("Shape", terms))
        zeros = b.do("Expand", 0.0, b.do("Concat", size, [by_node.shape[1]], axis=0))
        return b.do("ScatterElements", zeros, rows, terms, reduction="add")

    values, ports = total(tree.values), []
    for output in tree.target.outputs:
        name, labels = prefix + output.name, output.labels
        if labels:
            target = TargetExport.of(tree)
            label = _label(target, total(target.merits()), ends, b)
            is_doubtful = b.do("IsNaN", b.do("Gather", values, 0, axis=1))
            b.do(
                "Gather", (*labels, ""), b.do("Where", is_doubtful, len(labels), label), output=name
            )
            ports.append(port(name, TEXT, "rows"))
        else:
            places = np.array(output.places[0] if output.is_scalar else output.places)
            b.do("Gather", values, places, axis=1, output=name)
            ports.append(port(name, FLOAT64, "rows", *places.shape))
    return ports


def _label(target: TargetExport, merits: str, ends: list[str], b: _Builder) -> str:
    """Choose each row's label: a blend's by its merits, and any other's by its node."""
    tree, (row, node, _, blended) = target.tree, ends
    if target.cutoff:
        own, cutoff = target.cutoff
        reached = b.do("Where", b.do("GreaterOrEqual", merits, cutoff - TIE), 2.0, -1.0)
        merits = b.do(
            "Where", np.arange(len(tree.target.outputs[0].labels)) == own, reached, merits
        )
    best = b.do("GatherElements", merits, b.do("ArgMax", merits, axis=1), axis=1)
    is_best = b.do("Cast", b.do("GreaterOrEqual", merits, b.do("Sub", best, TIE)), to=FLOAT64)
    label = b.do("ArgMax", is_best, axis=1, keepdims=0)
    of_blend, of_node = b.do("Gather", label, row), b.do("Gather", tree.label, node)
    chosen = b.do("Where", b.do("Cast", blended, to=BOOL), of_blend, of_node)
    return b.do("ScatterElements", label, row, chosen)
