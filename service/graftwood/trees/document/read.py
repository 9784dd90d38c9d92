"""Reading a tree document that Graftwood wrote."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from graftwood.errors import InputError
from graftwood.trees.decision import parse_decision
from graftwood.trees.document.feature_readings import with_reading
from graftwood.trees.document.write import FORMAT
from graftwood.trees.estimate import Estimate
from graftwood.trees.kernels.constants import LEAF, TESTS, THRESHOLD
from graftwood.trees.reading.iso_dates import parse_date
from graftwood.trees.reading.times import parse_duration, parse_time
from graftwood.trees.table import Feature, Floats
from graftwood.trees.tree import Tree, starts


def check_format(document: Mapping[str, Any]) -> None:
    if document["format"] > FORMAT:
        raise InputError(
            "newer_format",
            f"The tree has format {document['format']}, and this release reads up to {FORMAT}. "
            "Upgrade Graftwood to open it.",
        )


def from_document(document: Mapping[str, Any], counts: Floats | None = None) -> Tree:
    """Read a document that Graftwood wrote. Keys that this release does not know are ignored.

    `counts` are those of the nodes, if they have been taken out of them.
    """
    check_format(document)
    classes, nodes = tuple(document["classes"]), document["nodes"]
    features = features_of(document)
    labels = {name: label for label, name in enumerate(classes)}
    weights, estimate = document.get("class_weights"), document["estimate"]
    if counts is None:
        counts = np.array([node["counts"] for node in nodes], np.float64)
    return Tree(
        features=features,
        target=document["target"],
        classes=classes,
        label=np.array([labels[node["class"]] for node in nodes], np.int32),
        counts=counts,
        grafted=np.array([node.get("grafted", False) for node in nodes], np.bool_),
        missing=document["missing"],
        estimate=Estimate(estimate["confidence"], estimate["bound"]),
        decision=parse_decision(document.get("decision"), classes),
        class_weights=np.array([weights[name] for name in classes], float) if weights else None,
        routes_missing=any("missing_child" in node for node in nodes),
        names={index: node["name"] for index, node in enumerate(nodes) if "name" in node},
        edited=frozenset(index for index, node in enumerate(nodes) if node.get("edited")),
        class_set=frozenset(index for index, node in enumerate(nodes) if node.get("own_class")),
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
        )
        for each in document["features"]
    ]
    return with_reading(features, document.get("reading"))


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
            threshold[index] = parse_threshold(features[position].type, node["threshold"])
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
