"""Checking and reading a tree document from a user, which may have been written by hand.

A document states each node's class, and may also state a `decision`. Where the two disagree, either
the decision is new, or a leaf was given a class of its own. `apply_decision` works out which.
"""

import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import replace
from sys import float_info
from typing import Any, NoReturn, get_args

import numpy as np

from graftwood.errors import InputError
from graftwood.trees.decision import Cutoff, class_label, decide, disagrees, parse_decision
from graftwood.trees.document.format import (
    OF_THE_FILE,
    check_format,
    from_document,
    parse_threshold,
)
from graftwood.trees.kernels.constants import MISSING_RULES
from graftwood.trees.options.pruning import PRUNING_OPTIONS
from graftwood.trees.options.recipe import CLASS_WEIGHT
from graftwood.trees.reading.dates import DATE_ORDERS
from graftwood.trees.reading.iso_dates import format_date
from graftwood.trees.reading.numbers import MARKS, UNITS
from graftwood.trees.reading.record import SPACES
from graftwood.trees.table import FeatureType, Flags
from graftwood.trees.tree import Tree
from graftwood.trees.wording import listed

# Settling the classes of a tree that someone may have changed by hand.

MOST_LISTED = 10


def apply_decision(tree: Tree, marked: Flags) -> Tree:
    """Give each node the class that the decision has for it, unless its class is its own.

    That is so if it is `marked`, or if it is a leaf whose class nothing else explains.
    """
    if tree.decision is None:
        return tree
    kept = marked | ~tree.has_own_class
    if not _follows_a_cutoff(tree, ~marked):
        kept |= tree.is_leaf & disagrees(tree.probabilities, None, tree.label)
    return replace(
        tree, label=np.where(kept, tree.label, decide(tree.probabilities, tree.decision))
    )


def class_warnings(document: Mapping[str, Any], tree: Tree) -> list[str]:
    """Warn of classes that the decision changed on import, and of those kept in spite of it."""
    stated = np.array([node["class"] for node in document["nodes"]], object)
    changed = stated != np.array(tree.classes, object)[tree.label]
    warnings = []
    if changed.any():
        warnings.append(
            f"The `decision` changed the class of {_named(changed)}. To keep a node's class, "
            'mark it with "own_class": true.'
        )
    if tree.has_own_class.any():
        rule = "the `decision`" if tree.decision else "the counts"
        warnings.append(
            f"The class of {_named(tree.has_own_class)} does not follow from {rule}. It is kept, "
            "in blends too."
        )
    return warnings


def _follows_a_cutoff(tree: Tree, among: Flags) -> bool:
    """Whether some other value of the decision's cutoff gives these nodes their classes."""
    if not isinstance(tree.decision, Cutoff):
        return False
    shares, answered = tree.probabilities[:, tree.decision.label], tree.label == tree.decision.label
    return bool(shares[among & answered].min(initial=2) > shares[among & ~answered].max(initial=-1))


def _named(which: Flags) -> str:
    nodes = np.flatnonzero(which).tolist()
    return f"{'nodes' if len(nodes) > 1 else 'node'} {listed(nodes, MOST_LISTED)}"


# Checking a document's structure.

MOST_CASES = 1e30
LONGEST_NAME = 100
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
Features = dict[str, tuple[str, set[str]]]


def read_untrusted(document: Any) -> Tree:
    """Check a document and read it, so that it can be predicted with, drawn and exported.

    Unknown keys are dropped, and its `decision` is applied to its nodes.
    """
    _object("The tree", document)
    _require(type(document.get("format")) is int and document["format"] > 0, "format", "1 or more")
    check_format(document)
    target, classes = document.get("target"), _texts("classes", document.get("classes"))
    _require(isinstance(target, str), "target", "text")
    _require(classes, "classes", "a list of one or more")
    _one_of("missing", document.get("missing"), MISSING_RULES)
    estimate = _object("estimate", document.get("estimate"))
    for name in ("confidence", "bound"):
        PRUNING_OPTIONS[name].check(f"estimate.{name}", estimate.get(name))
    parse_decision(document.get("decision"), classes)
    if document.get("class_weights") is not None:
        weights = _object("class_weights", document["class_weights"])
        for name in classes:
            CLASS_WEIGHT.check(f"class_weights[{name!r}]", weights.get(name))
    features = _features(document.get("features"), target)
    for name in _texts("zero_one", document.get("zero_one", [])):
        is_numeric = name in features and features[name][0] == "numeric"
        _require(is_numeric, "zero_one", "a list of numeric features")
    if document.get("reading") is not None:
        _reading(document["reading"], features)
    _nodes(document.get("nodes"), classes, features)
    marked = np.array([node.get("own_class", False) for node in document["nodes"]])
    return apply_decision(from_document(document), marked)


def is_segment_name(given: object) -> bool:
    """Whether it is one short line of text, which every page and export can show."""
    if not isinstance(given, str) or not given.strip() or len(given) > LONGEST_NAME:
        return False
    return not any(unicodedata.category(each) in ("Cc", "Cs", "Cn", "Zl", "Zp") for each in given)


def _reading(given: Any, features: Features) -> None:
    """Check `reading`. Unknown keys are refused, since ignoring one would misread cells."""
    _known_keys("reading", given, (*OF_THE_FILE, "features"))
    tokens = _texts("reading.missing", given.get("missing", []))
    _require(all(t == t.strip(SPACES) for t in tokens), "reading.missing", "without outer spaces")
    if given.get("separator") is not None:
        is_character = isinstance(given["separator"], str) and len(given["separator"]) == 1
        _require(is_character, "reading.separator", "one character")
    for name, own in _object("reading.features", given.get("features", {})).items():
        place = f"reading.features[{name!r:.100}]"
        _require(name in features, place, "one of the features")
        _own_reading(place, own, features[name][0])


def _own_reading(place: str, given: Any, kind: str) -> None:
    choices: dict[str, Collection[str]] = {"styles": ("codes",)}
    if kind != "categorical":
        own = READING_CHOICES[kind]
        choices = own | {"styles": (*own["styles"], "missing_words"), "unreadable": ("missing",)}
    for key, value in _known_keys(place, given, choices).items():
        if key == "styles":
            for style in _texts(f"{place}.styles", value):
                _one_of(f"{place}.styles", style, choices[key])
        elif key == "first_year":
            _require(type(value) is int and 0 < value <= 9900, f"{place}.{key}", "a year")
        elif value is not None:
            _one_of(f"{place}.{key}", value, choices[key])


def _known_keys(place: str, given: Any, known: Collection[str]) -> dict[str, Any]:
    for key in _object(place, given):
        if key not in known:
            _refuse(f"{place} has no key {key!r:.100}. It takes {', '.join(known) or 'none'}.")
    return dict(given)


def _features(given: Any, target: str) -> Features:
    _require(isinstance(given, list), "features", "a list")
    features: Features = {}
    for index, feature in enumerate(given):
        name = _object(place := f"features[{index}]", feature).get("name")
        is_new = isinstance(name, str) and name and name != target and name not in features
        _require(is_new, f"{place}.name", "text that names no other feature, nor the target")
        _one_of(f"{place}.type", feature.get("type"), get_args(FeatureType))
        values = _texts(f"{place}.values", feature.get("values", []))
        features[feature["name"]] = feature["type"], set(values)
    return features


def _nodes(nodes: Any, classes: list[str], features: Features) -> None:
    _require(isinstance(nodes, list) and nodes, "nodes", "a list of one or more")
    due = [0]  # in pre-order, each node is the one that was named last and has not yet come
    for index, node in enumerate(nodes):
        _object(place := f"nodes[{index}]", node)
        _require(due and due.pop() == index, place, "the child that comes next in pre-order")
        class_label(f"{place}.class", node.get("class"), classes)
        counts = node.get("counts")
        are_counts = isinstance(counts, list) and all(_is_number(n, 0, MOST_CASES) for n in counts)
        is_whole = are_counts and len(counts) == len(classes) and sum(counts) > 1 / MOST_CASES
        _require(is_whole, f"{place}.counts", "a weight for each class, none below 0 and not all 0")
        for flag in ("grafted", "own_class", "edited"):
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


def _is_number(value: Any, least: float = -float_info.max, most: float = float_info.max) -> bool:
    return type(value) in (int, float) and least <= value <= most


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


def _texts(place: str, given: Any) -> list[str]:
    are_texts = isinstance(given, list) and all(isinstance(each, str) for each in given)
    _require(are_texts and len(set(given)) == len(given), place, "a list of texts, none repeated")
    return list(given)


def _object(place: str, given: Any) -> dict[str, Any]:
    _require(isinstance(given, dict), place, "an object")
    found: dict[str, Any] = given
    return found


def _one_of(place: str, given: Any, choices: Collection[str]) -> None:
    _require(isinstance(given, str) and given in choices, place, " or ".join(choices))


def _require(holds: object, place: str, wanted: str) -> None:
    if not holds:
        _refuse(f"{place} must be {wanted}.")


def _refuse(detail: str) -> NoReturn:
    raise InputError("invalid_tree", detail)
