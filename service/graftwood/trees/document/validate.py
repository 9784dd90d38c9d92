"""Checking and reading a tree document from a user, which may have been written by hand.

Its head is loaded as a `TreeJson`, and what a record cannot say is checked here. So are the nodes'
types, since loading 131,071 nodes as records takes about ten times as long.
"""

from collections.abc import Collection, Mapping
from sys import float_info
from typing import Any, NoReturn

from graftwood.declaration import Invalid
from graftwood.errors import InputError
from graftwood.schemas import load
from graftwood.trees.document.format import (
    check_format,
    from_document,
    parse_threshold,
    target_format,
)
from graftwood.trees.document.records import (
    FeatureJson,
    TreeJson,
    TreeReading,
    distinct_texts,
    is_segment_name,
)
from graftwood.trees.reading.dates import DATE_ORDERS
from graftwood.trees.reading.iso_dates import format_date
from graftwood.trees.reading.numbers import MARKS, UNITS
from graftwood.trees.reading.record import SPACES
from graftwood.trees.tree import Tree

READING_CHOICES: dict[str, dict[str, Collection[str]]] = {
    "numeric": {"decimal": MARKS, "unit": UNITS, "styles": ("brackets", "scaled", "fractions")},
    "date": {"date_order": DATE_ORDERS, "first_year": (), "styles": ("months", "serials")},
    "time": {"styles": ("am_pm",)},
    "duration": {"styles": ("minutes",)},
}
THRESHOLDS = {
    "numeric": "a number",
    "date": "an ISO 8601 date",
    "time": "a time such as 14:30:00",
    "duration": "a duration such as 36:00:00",
}
OPTION_PLACES = ("estimate.", "class_weights[", "decision")
"""Values that a request can also give. A bad one has the same error code here as there."""
Features = dict[str, tuple[str, set[str]]]


def read_untrusted(document: Any) -> Tree:
    """Check a document and read it, so that it can be predicted with, drawn and exported.

    Unknown keys are dropped, and its `decision` is applied to its nodes.
    """
    _require(isinstance(document, dict), "The tree", "an object")
    _require(type(document.get("format")) is int, "format", "1 or more")
    check_format(document)
    head, kind = _head(document), target_format(document)
    features = _features(head["features"], head["target"])
    for name in head.get("zero_one", ()):
        is_numeric = name in features and features[name][0] == "numeric"
        _require(is_numeric, "zero_one", "a list of numeric features")
    for name in head.get("reason_codes", ()):
        _require(name in features, f"reason_codes[{name!r:.100}]", "for one of the features")
    # `reading` and `decision` keep their unknown keys, and so are refused: ignoring one would
    # change answers.
    if document.get("reading") is not None:
        _reading(load(TreeReading, document["reading"], "reading", code="invalid_tree"), features)
    _nodes(document.get("nodes"), kind.own_key, features)
    checked = {**head, "nodes": document["nodes"], "decision": document.get("decision")}
    kind.check(checked)
    return kind.settle(from_document(checked))


def import_warnings(document: Mapping[str, Any], tree: Tree) -> list[str]:
    """Say where the tree that `read_untrusted` gave answers otherwise than one might expect."""
    return target_format(document).warnings(document, tree)


def _head(document: dict[str, Any]) -> TreeJson:
    try:
        return load(TreeJson, document | {"nodes": []}, whole="tree", drop_unknown=True)
    except InputError as error:
        if error.detail.startswith(OPTION_PLACES):
            raise
        _refuse(error.detail)


def _features(given: list[FeatureJson], target: str) -> Features:
    features: Features = {}
    for index, feature in enumerate(given):
        is_new = feature["name"] not in ("", target) and feature["name"] not in features
        wanted = "text that names no other feature, nor the target"
        _require(is_new, f"features[{index}].name", wanted)
        features[feature["name"]] = feature["type"], set(feature.get("values", ()))
    return features


def _reading(reading: TreeReading, features: Features) -> None:
    are_trimmed = all(token == token.strip(SPACES) for token in reading.get("missing", ()))
    _require(are_trimmed, "reading.missing", "without outer spaces")
    separator = reading.get("separator")
    _require(separator is None or len(separator) == 1, "reading.separator", "one character")
    for name, own in reading.get("features", {}).items():
        place = f"reading.features[{name!r:.100}]"
        _require(name in features, place, "one of the features")
        _own_reading(place, own, features[name][0])


def _own_reading(place: str, given: Mapping[str, Any], kind: str) -> None:
    choices: dict[str, Collection[str]] = {"styles": ("codes",)}
    if kind != "categorical":
        own = READING_CHOICES[kind]
        choices = own | {"styles": (*own["styles"], "missing_words"), "unreadable": ("missing",)}
    for key, value in given.items():
        if key not in choices:
            _refuse(f"{place} has no key {key!r}. It takes {', '.join(choices)}.")
        for each in value if key == "styles" else [value]:
            if isinstance(each, str):
                _one_of(f"{place}.{key}", each, choices[key])


def _nodes(nodes: Any, own_key: str, features: Features) -> None:
    _require(isinstance(nodes, list) and nodes, "nodes", "a list of one or more")
    due = [0]  # in pre-order, each node is the one that was named last and has not yet come
    for index, node in enumerate(nodes):
        _require(isinstance(node, dict), place := f"nodes[{index}]", "an object")
        _require(due and due.pop() == index, place, "the child that comes next in pre-order")
        for flag in ("grafted", own_key, "edited"):
            _require(type(node.get(flag, False)) is bool, f"{place}.{flag}", "true or false")
        if not is_segment_name(node.get("name")):
            node.pop("name", None)  # release 0.1.0 ignored this key, whatever it held
        if node.keys() & {"test", "children", "feature"}:
            due += reversed(_test(place, node, features))
    if all(any(key in node for node in nodes) for key in ("most_common", "missing_child")):
        _refuse("A tree's nodes may have most_common or missing_child, but not both.")
    if due:
        _refuse(f"A test names the child {due[-1]}, but the nodes end at {len(nodes) - 1}.")


def _test(place: str, node: dict[str, Any], features: Features) -> list[int]:
    """Check a node's test, and return its children."""
    name, children = node.get("feature"), node.get("children")
    _require(isinstance(name, str) and name in features, f"{place}.feature", "one of the features")
    kind, values = features[node["feature"]]
    tests = ("value", "subset") if kind == "categorical" else ("threshold",)
    _one_of(f"{place}.test", node.get("test"), tests)
    if not isinstance(children, list) or {type(child) for child in children} != {int}:
        _refuse(f"{place}.children must be a list of nodes' numbers.")
    _require(_is_number(node.get("gain", 0)), f"{place}.gain", "a number")
    for key in ("most_common", "missing_child"):
        is_child = type(node.get(key, 0)) is int and 0 <= node.get(key, 0) < len(children)
        _require(is_child, f"{place}.{key}", "a place among its children")
    if kind == "categorical":
        groups = node.get("groups")
        if not isinstance(groups, list) or len(groups) != len(children):
            _refuse(f"{place}.groups must list the values of each child.")
        filled = all(group or at == node.get("missing_child") for at, group in enumerate(groups))
        _require(filled and any(groups), f"{place}.groups", "a list of values for each child")
        listed = [value for group in groups for value in _texts(f"{place}.groups", group)]
        _texts(f"{place}.groups", listed)
        _require(values.issuperset(listed), f"{place}.groups", "among the feature's values")
    else:
        _require(len(children) == 2, f"{place}.children", "two")
        _require(is_threshold(node.get("threshold"), kind), f"{place}.threshold", THRESHOLDS[kind])
    return children


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) <= float_info.max


def is_threshold(value: Any, kind: str) -> bool:
    """Whether a document may give this as the threshold of a feature of this type."""
    if kind == "numeric":
        return _is_number(value)
    try:
        threshold = parse_threshold(kind, value)
        if kind == "date":
            format_date(threshold)  # overflows if its zone put it outside the calendar
    except (TypeError, ValueError, OverflowError):
        return False
    return True


def _texts(place: str, given: object) -> list[str]:
    try:
        return distinct_texts(given)
    except Invalid as error:
        _refuse(f"{place} {error.fault}.")


def _one_of(place: str, given: Any, choices: Collection[str]) -> None:
    _require(isinstance(given, str) and given in choices, place, " or ".join(choices))


def _require(holds: object, place: str, wanted: str) -> None:
    if not holds:
        _refuse(f"{place} must be {wanted}.")


def _refuse(detail: str) -> NoReturn:
    raise InputError("invalid_tree", detail)
