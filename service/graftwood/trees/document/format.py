"""The tree document: converting a tree to JSON and back, whole or in pieces.

Documents that are read here are trusted. `validate` checks those that come from users.

Pieces are for large trees. A tree of many classes has tens of millions of counts. As Python lists
they take four times the memory of their array, and one call to parse them all would stop every
other thread for seconds.
"""

import math
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
import orjson

from graftwood.errors import InputError
from graftwood.trees.conditions import show_threshold
from graftwood.trees.document.records import FeatureJson, TreeJson, TreeReading
from graftwood.trees.estimate import Estimate
from graftwood.trees.kernels.constants import LEAF, TESTS, THRESHOLD
from graftwood.trees.reading.iso_dates import parse_date
from graftwood.trees.reading.record import PLAIN, Reading
from graftwood.trees.reading.times import parse_duration, parse_time
from graftwood.trees.table import Feature, Flags, Floats
from graftwood.trees.targets.classes.document import ClassFormat
from graftwood.trees.targets.numbers.document import NumberFormat, RateFormat
from graftwood.trees.targets.target import Target
from graftwood.trees.tree import Tree, starts


class TargetFormat(Protocol):
    """The part of a document that depends on its kind of target.

    A `head` is a document less its nodes, or a version's signature.
    """

    answer_key: str  # a node's first
    own_key: str  # the mark on an answer that a person has set
    packed_key: str | None  # a node's list of sums, if that is long enough to be read in pieces
    signature_keys: tuple[str, ...]  # those of the head that say what the target is
    lowest_format: int

    def write_head(self, tree: Tree) -> dict[str, Any]: ...
    def read_target(self, head: Mapping[str, Any]) -> Target: ...

    def write_nodes(self, tree: Tree, lean: bool) -> list[dict[str, Any]]:
        """Each node's answer and figures. With `lean`, long lists may be left as arrays."""

    def read_nodes(self, document: Mapping[str, Any], sums: Floats | None) -> dict[str, Any]:
        """The fields of `Tree` that come from those. `sums` are any that were packed."""

    def check(self, document: Mapping[str, Any]) -> None:
        """Refuse a user's document whose answers or sums do not suit its target."""

    def settle(self, tree: Tree) -> Tree:
        """Resolve any conflict between the answers that a user's document states and its rule."""

    def warnings(self, document: Mapping[str, Any], tree: Tree) -> list[str]:
        """Tell the user what `settle` made of it."""


TARGET_FORMATS: dict[str, TargetFormat] = {
    "classification": ClassFormat(),
    "regression": NumberFormat(),
    "poisson": RateFormat(),
}


def target_format(head: Mapping[str, Any]) -> TargetFormat:
    """A document that lists `classes`, or names no known `task`, is of classes."""
    task = None if "classes" in head else head.get("task")
    return TARGET_FORMATS.get(str(task), TARGET_FORMATS["classification"])


def target_of(head: Mapping[str, Any]) -> Target:
    """The target of a tree document or a signature."""
    return target_format(head).read_target(head)


# The `reading` of a tree document: how its features' cells were written in the training file.

OF_THE_FILE = ("missing", "separator")


def reading_document(features: Sequence[Feature]) -> TreeReading | None:
    """Build a document's `reading`. None if every cell was written plainly, as in format 1."""
    own: dict[str, Any] = {feature.name: _own_part(feature.reading) for feature in features}
    own = {name: part for name, part in own.items() if part}
    shared = features[0].reading if features else PLAIN
    if not own and not shared.missing:
        return None
    return {"missing": list(shared.missing), "separator": shared.separator, "features": own}


def _needs_format_3(reading: Reading) -> bool:
    """Whether a release that knows only format 2 would refuse this reading, or misread by it."""
    return (
        reading.first_year is not None
        or reading.date_order == "year_first"
        or reading.unit not in (None, *"$€£¥%")
        or not {"fractions", "codes"}.isdisjoint(reading.styles)
    )


def _with_reading(
    features: Sequence[Feature], document: Mapping[str, Any] | None
) -> tuple[Feature, ...]:
    """The features, each with its part of a `reading_document`."""
    if document is None:
        return tuple(features)
    shared, own = {key: document.get(key) for key in OF_THE_FILE}, document.get("features") or {}
    return tuple(
        replace(feature, reading=reading_from({**own.get(feature.name, {}), **shared}))
        for feature in features
    )


def reading_as_dict(reading: Reading) -> dict[str, Any]:
    """JSON with the fields that are set."""
    fields = ((name, value) for name, value in reading._asdict().items() if value)
    return {name: list(value) if isinstance(value, tuple) else value for name, value in fields}


def reading_from(stored: Mapping[str, Any]) -> Reading:
    fields: dict[str, Any] = {name: stored[name] for name in Reading._fields if stored.get(name)}
    for name, value in fields.items():
        fields[name] = tuple(value) if isinstance(value, list) else value
    return Reading(**fields)


def _own_part(reading: Reading) -> dict[str, Any]:
    return {k: v for k, v in reading_as_dict(reading).items() if k not in OF_THE_FILE}


# Writing a tree as its document.

FORMAT = 3
"""The newest format that can be read. Raise it when ignoring a new key would change an answer."""


def to_document(tree: Tree) -> dict[str, Any]:
    """The tree as JSON values, in the lowest `format` that holds it."""
    return _document(tree, lean=False)


def _document(tree: Tree, lean: bool) -> dict[str, Any]:
    """A `lean` document may hold arrays, for `OPT_SERIALIZE_NUMPY`."""
    kind = TARGET_FORMATS[tree.target.task]
    document: dict[str, Any] = {
        "format": 1,
        "target": tree.target.name,
        "missing": tree.missing,
        "features": [describe_feature(feature) for feature in tree.features],
        "nodes": _nodes(tree, kind, lean),
        **kind.write_head(tree),
    }
    if zero_one := [feature.name for feature in tree.features if feature.zero_one]:
        document["zero_one"] = zero_one
    if reading := reading_document(tree.features):
        document["reading"] = reading
    if tree.reason_codes:
        document["reason_codes"] = dict(tree.reason_codes)
    # The lowest format that holds the tree, so that older releases read all that they can.
    has_times = any(feature.type in ("time", "duration") for feature in tree.features)
    if reading or has_times or tree.takes_missing.any() or _marked(tree).any():
        document["format"] = 2
    if tree.reason_codes or any(_needs_format_3(feature.reading) for feature in tree.features):
        document["format"] = 3
    document["format"] = max(document["format"], kind.lowest_format)
    return {key: document[key] for key in TreeJson.__annotations__ if key in document}


def signature_of(tree: Tree) -> dict[str, Any]:
    """What a tree takes and answers. `target_of` and `features_of` read it."""
    kind = TARGET_FORMATS[tree.target.task]
    head = kind.write_head(tree)
    return {
        "target": tree.target.name,
        **{key: head[key] for key in kind.signature_keys},
        "features": [describe_feature(feature) for feature in tree.features],
    }


def describe_feature(feature: Feature) -> FeatureJson:
    if feature.type == "categorical":
        found = FeatureJson(name=feature.name, type=feature.type, values=list(feature.values))
        return {**found, "ordered": True} if feature.ordered else found
    return {"name": feature.name, "type": feature.type}


def _marked(tree: Tree) -> Flags:
    """The nodes whose answer must be marked as their own, or an import would apply the decision."""
    return tree.has_own_class if tree.target.decision_option else np.zeros(len(tree), np.bool_)


def _nodes(tree: Tree, kind: TargetFormat, lean: bool) -> list[dict[str, Any]]:
    nodes = kind.write_nodes(tree, lean)
    child_start, child_list = tree.child_start.tolist(), tree.child_list.tolist()
    group_start, group_values = tree.group_start.tolist(), tree.group_values.tolist()
    tests = np.flatnonzero(~tree.is_leaf)
    columns = (tree.test, tree.feature, tree.threshold, tree.gain)
    for index, test, position, threshold, gain in zip(
        tests.tolist(), *(column[tests].tolist() for column in columns), strict=True
    ):
        node, feature = nodes[index], tree.features[position]
        children = child_list[child_start[index] : child_start[index + 1]]
        node["feature"], node["test"] = feature.name, TESTS[test]
        if test == THRESHOLD:
            try:
                node["threshold"] = show_threshold(feature, threshold)
            except OverflowError:  # an estimator's frame may hold dates outside the years 1 to 9999
                node["threshold"] = threshold
        else:
            node["groups"] = [
                [feature.values[v] for v in group_values[group_start[c] : group_start[c + 1]]]
                for c in children
            ]
        node["children"] = children
        if not math.isnan(gain):
            node["gain"] = gain
    for child in np.flatnonzero(tree.common).tolist():
        parent = nodes[tree.parent[child]]
        key = "missing_child" if tree.routes_missing else "most_common"
        parent[key] = parent["children"].index(child)
    for index in np.flatnonzero(tree.grafted).tolist():
        nodes[index]["grafted"] = True
    for index in tree.answer_set.union(np.flatnonzero(_marked(tree)).tolist()):
        nodes[index][kind.own_key] = True
    for index, name in tree.names.items():
        nodes[index]["name"] = name
    for index in tree.edited:
        nodes[index]["edited"] = True
    return nodes


# Reading a tree document that Graftwood wrote.


def check_format(document: Mapping[str, Any]) -> None:
    if document["format"] > FORMAT:
        raise InputError(
            "newer_format",
            f"The tree has format {document['format']}, and this release reads up to {FORMAT}. "
            "Upgrade Graftwood to open it.",
        )


def from_document(document: Mapping[str, Any], sums: Floats | None = None) -> Tree:
    """Read a document that Graftwood wrote. Keys that this release does not know are ignored.

    `sums` are those of the nodes, if they have been taken out of them.
    """
    check_format(document)
    kind, nodes, features = target_format(document), document["nodes"], features_of(document)
    estimate = document.get("estimate")
    return Tree(
        features=features,
        grafted=np.array([node.get("grafted", False) for node in nodes], np.bool_),
        missing=document["missing"],
        estimate=Estimate(estimate["confidence"], estimate["bound"]) if estimate else Estimate(),
        routes_missing=any("missing_child" in node for node in nodes),
        names={index: node["name"] for index, node in enumerate(nodes) if "name" in node},
        edited=frozenset(index for index, node in enumerate(nodes) if node.get("edited")),
        answer_set=frozenset(index for index, node in enumerate(nodes) if node.get(kind.own_key)),
        reason_codes=document.get("reason_codes", {}),
        **kind.read_nodes(document, sums),
        **_read_tests(nodes, features),
    )


def features_of(document: Mapping[str, Any]) -> tuple[Feature, ...]:
    """The features of a tree document or a signature, each with its reading."""
    zero_one = set(document.get("zero_one", ()))
    features = [
        Feature(
            each["name"],
            each["type"],
            tuple(each.get("values", ())),
            zero_one=each["name"] in zero_one,
            ordered=each["type"] == "categorical" and each.get("ordered") is True,
        )
        for each in document["features"]
    ]
    return _with_reading(features, document.get("reading"))


def parse_threshold(kind: str, given: Any) -> float:
    """The inverse of `show_threshold`. Raises ValueError or TypeError for what it never gives."""
    if kind == "numeric":
        return float(given)
    value = {"date": parse_date, "time": parse_time, "duration": parse_duration}[kind](given)
    if value is None:
        raise ValueError(given)
    return value


def _read_tests(nodes: list[dict[str, Any]], features: tuple[Feature, ...]) -> dict[str, Any]:
    positions = {feature.name: position for position, feature in enumerate(features)}
    codes = [{value: code for code, value in enumerate(each.values)} for each in features]
    size = len(nodes)
    parent, test, feature = [-1] * size, [LEAF] * size, [-1] * size
    threshold, gain, common = [math.nan] * size, [math.nan] * size, [False] * size
    groups: list[list[int]] = [[]] * size
    for index, node in enumerate(nodes):
        if "test" not in node:
            continue
        position, children = positions[node["feature"]], node["children"]
        feature[index], test[index] = position, TESTS.index(node["test"])
        gain[index] = node.get("gain", math.nan)
        for child in children:
            parent[child] = index
        for key in node.keys() & {"missing_child", "most_common"}:
            common[children[node[key]]] = True
        if test[index] == THRESHOLD:
            given, kind = node["threshold"], features[position].type
            threshold[index] = given if isinstance(given, float) else parse_threshold(kind, given)
        else:
            for child, group in zip(children, node["groups"], strict=True):
                groups[child] = [codes[position][value] for value in group]
    return {
        "parent": np.array(parent, np.int32),
        "test": np.array(test, np.int8),
        "feature": np.array(feature, np.int32),
        "threshold": np.array(threshold, np.float64),
        "gain": np.array(gain, np.float64),
        "common": np.array(common, np.bool_),
        "group_start": starts(np.array([len(group) for group in groups])),
        "group_values": np.array([value for group in groups for value in group], np.int32),
    }


# A tree document's JSON text, written and read a piece at a time.

PIECE_COUNTS = 2**14

# How Graftwood has always laid the text out. Neither of the first two can be part of a name or a
# value, since a quote inside one is escaped. `NEXT_NODE` takes the key of a node's answer.
FIRST_NODE, NEXT_NODE = b',"nodes":[{"', b'},{"%s":'
NODES = b',"nodes":['


def write_pieces(tree: Tree) -> Iterator[bytes]:
    """The JSON of `to_document(tree)`."""
    document = _document(tree, lean=True)
    nodes, step = document["nodes"], max(PIECE_COUNTS // tree.target.sum_count, 1)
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
    kind, row = target_format(document), struct.Struct(f"{target_of(document).sum_count}d")
    nodes, sums, next_node = [], bytearray(), NEXT_NODE % kind.answer_key.encode()

    def take(parsed: list[dict[str, Any]]) -> None:
        if key := kind.packed_key:
            for node in parsed:
                sums.extend(row.pack(*node.pop(key)))
        nodes.extend(parsed)

    for piece in pieces:
        text += piece
        if (end := text.rfind(next_node)) >= 0:
            take(orjson.loads(b"[" + text[:end] + b"}]"))
            del text[: end + len(b"},")]
    document |= orjson.loads(b'{"nodes":[' + text) if text else {}
    take(document["nodes"])
    packed = np.frombuffer(sums).reshape(len(nodes), -1) if sums else None
    return from_document(document | {"nodes": nodes}, packed)


def _head(pieces: Iterator[bytes]) -> tuple[dict[str, Any], bytearray]:
    """The keys before the nodes, and the text read so far from the first node on."""
    text = bytearray()
    for piece in pieces:
        searched = max(len(text) - len(FIRST_NODE), 0)
        text += piece
        if (end := text.find(FIRST_NODE, searched)) >= 0:
            return orjson.loads(text[:end] + b"}"), text[end + len(NODES) :]
    return orjson.loads(text), bytearray()  # laid out otherwise, as a later release might
