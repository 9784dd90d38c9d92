"""Writing a tree as its document."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from graftwood.trees.conditions import show_threshold
from graftwood.trees.document.feature_readings import needs_format_3, reading_document
from graftwood.trees.kernels.constants import TESTS, THRESHOLD
from graftwood.trees.table import Feature, Flags
from graftwood.trees.tree import Tree

FORMAT = 3
"""The newest that this release reads. It rises when ignoring a new key would change an answer."""


def to_document(tree: Tree) -> dict[str, Any]:
    """The tree as JSON values, in the lowest `format` that holds it."""
    return _document(tree, tree.counts.tolist())


def lean_document(tree: Tree) -> dict[str, Any]:
    """The document with each node's `counts` left as an array, for `OPT_SERIALIZE_NUMPY`."""
    return _document(tree, np.ascontiguousarray(tree.counts))


def _document(tree: Tree, counts: Iterable[object]) -> dict[str, Any]:
    document = {
        "format": 1,
        "target": tree.target,
        "classes": list(tree.classes),
        "missing": tree.missing,
        "estimate": {"confidence": tree.estimate.confidence, "bound": tree.estimate.bound},
        "decision": tree.decision.as_dict() if tree.decision else None,
        "features": [describe_feature(feature) for feature in tree.features],
        "nodes": _nodes(tree, counts),
    }
    if tree.class_weights is not None:
        weights = tree.class_weights.tolist()
        document["class_weights"] = dict(zip(tree.classes, weights, strict=True))
    if zero_one := [feature.name for feature in tree.features if feature.zero_one]:
        document["zero_one"] = zero_one
    if reading := reading_document(tree.features):
        document["reading"] = reading
    # The lowest format that holds the tree, so that older releases read all that they can.
    has_times = any(feature.type in ("time", "duration") for feature in tree.features)
    if reading or has_times or tree.takes_missing.any() or _marked(tree).any():
        document["format"] = 2
    if any(needs_format_3(feature.reading) for feature in tree.features):
        document["format"] = 3
    return document


def describe_feature(feature: Feature) -> dict[str, Any]:
    values = {"values": list(feature.values)} if feature.type == "categorical" else {}
    return {"name": feature.name, "type": feature.type, **values}


def _marked(tree: Tree) -> Flags:
    """The nodes whose class must be marked as their own, or an import would apply the decision."""
    return tree.has_own_class if tree.decision else np.zeros(len(tree), np.bool_)


def _nodes(tree: Tree, counts: Iterable[object]) -> list[dict[str, Any]]:
    nodes: list[dict[str, Any]] = [
        {"class": tree.classes[label], "counts": row}
        for label, row in zip(tree.label.tolist(), counts, strict=True)
    ]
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
            node["threshold"] = show_threshold(feature, threshold)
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
    for index in tree.class_set.union(np.flatnonzero(_marked(tree)).tolist()):
        nodes[index]["own_class"] = True
    for index, name in tree.names.items():
        nodes[index]["name"] = name
    for index in tree.edited:
        nodes[index]["edited"] = True
    return nodes
