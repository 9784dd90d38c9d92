"""A tree as an ONNX model: a loop that moves every row down one level at a time.

ONNX's own tree operators have only two-way tests, and cannot stop at one to fall back.
"""

from itertools import count
from typing import Any

import numpy as np

from graftwood.errors import InputError
from graftwood.trees.exports import protobuf as pb
from graftwood.trees.exports.common import DATE_NOTE, EXACT_NOTE, missing_numbers, missing_values
from graftwood.trees.predictor import lay_routes
from graftwood.trees.table import Feature
from graftwood.trees.tree import Tree

ENCODER = "ai.onnx.ml.LabelEncoder"
GAP = -1  # the code of a missing category


class _Builder:
    """Names its values with a prefix that no feature has."""

    def __init__(self, prefix: str) -> None:
        self._names = (f"{prefix}{number}" for number in count())
        self.tensors: list[bytes] = []
        self.operations: list[bytes] = []

    def name(self) -> str:
        return next(self._names)

    def constant(self, values: Any) -> str:
        self.tensors.append(pb.tensor(name := self.name(), values))
        return name

    def do(self, op: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        self.operations.append(
            pb.operation(op, inputs, name := output or self.name(), **attributes)
        )
        return name


def write(tree: Tree, note: str) -> bytes:
    if not tree.features:
        raise InputError("not_exportable", "An ONNX model needs an input, and this has no feature.")
    taken, inner, outer = {feature.name for feature in tree.features}, "_", ""
    while any(name.startswith(inner) for name in taken):
        inner += "_"
    while taken & {f"{outer}class", f"{outer}probabilities"}:
        outer += "predicted_"

    main, inputs, rows = _Builder(inner), [], []
    for feature in tree.features:
        is_text, row = feature.type == "categorical", feature.name
        inputs.append(pb.port(row, pb.TEXT if is_text else pb.FLOAT64, "rows"))
        if is_text:
            row = _codes(feature, row, main)
        for number in [float(GAP)] if is_text else missing_numbers(feature):
            is_token = main.do("Equal", row, main.constant(number))
            row = main.do("Where", is_token, main.constant(np.nan), row)
        rows.append(main.do("Unsqueeze", row, main.constant([0])))
    cells = main.do("Concat", *rows, axis=0)
    roots = main.do("Expand", main.constant(0), main.do("Shape", tree.features[0].name))
    levels = main.constant(max(1, int(tree.depth.max())))
    body = _one_level(tree, cells, _Builder(f"{inner}level_"))
    ends = main.do("Loop", levels, main.constant(True), roots, body=body)

    label = main.do("Gather", main.constant(tree.label), ends)
    main.do("Gather", main.constant(tree.classes), label, output=f"{outer}class")
    main.do("Gather", main.constant(tree.probabilities), ends, output=f"{outer}probabilities")
    outputs = [
        pb.port(f"{outer}class", pb.TEXT, "rows"),
        pb.port(f"{outer}probabilities", pb.FLOAT64, "rows", len(tree.classes)),
    ]
    about = f"A missing number is NaN, and missing text is empty. {note} {EXACT_NOTE} {DATE_NOTE}"
    return pb.model(pb.graph("tree", inputs, main.operations, outputs, main.tensors), about)


def _codes(feature: Feature, texts: str, b: _Builder) -> str:
    """A category's values are numbered from 1, so that 0 is any other text."""
    codes = {value: code for code, value in enumerate(feature.values, 1)}
    codes |= dict.fromkeys(missing_values(feature), GAP)
    table: dict[str, Any] = {"keys_strings": [*codes], "values_int64s": [*codes.values()]}
    return b.do("Cast", b.do(ENCODER, texts, **table, default_int64=0), to=pb.FLOAT64)


def _one_level(tree: Tree, cells: str, b: _Builder) -> pb.Graph:
    """A row at a leaf, or with nowhere to go, stays where it is."""
    routes, (turn, going, node) = lay_routes(tree), (b.name() for _ in range(3))

    def of_node(values: Any) -> str:
        return b.do("Gather", b.constant(values), node)

    axis = b.constant([0])
    features = b.do("Unsqueeze", of_node(np.maximum(tree.feature, 0)), axis)
    cell = b.do("Squeeze", b.do("GatherElements", cells, features, axis=0), axis)

    # One key for each pair of a node and a value, so that one table holds every category's branch.
    stride = max(len(feature.values) for feature in tree.features) + 1
    groups = np.diff(routes.start)
    keys = np.repeat(np.arange(len(tree)), groups) * stride + routes.values + 1
    is_known = b.do("Equal", cell, cell)
    is_code = b.do("And", is_known, of_node(groups > 0))
    code = b.do("Cast", b.do("Where", is_code, cell, b.constant(0.0)), to=pb.INT64)
    key = b.do("Add", b.do("Mul", node, b.constant(stride)), code)
    branches: dict[str, Any] = {
        "keys_int64s": [-1, *keys.tolist()],
        "values_int64s": [0, *routes.children.tolist()],
    }
    # Children come after their parent, so the larger of the two is the child, if there is one.
    moved = b.do("Max", node, b.do(ENCODER, key, **branches, default_int64=0))

    threshold = of_node(routes.threshold)  # NaN unless it is a threshold test
    moved = b.do("Where", b.do("Greater", cell, threshold), of_node(routes.sides[1::2]), moved)
    first = b.do("Add", node, b.constant(1))
    moved = b.do("Where", b.do("LessOrEqual", cell, threshold), first, moved)
    if_missing = np.where(routes.routed, routes.common, np.arange(len(tree)))
    moved = b.do("Where", is_known, moved, of_node(if_missing))
    inputs = [pb.port(turn, pb.INT64), pb.port(going, pb.BOOL), pb.port(node, pb.INT64, "rows")]
    outputs = [pb.port(b.do("Identity", going), pb.BOOL), pb.port(moved, pb.INT64, "rows")]
    return pb.graph("level", inputs, b.operations, outputs, b.tensors)
