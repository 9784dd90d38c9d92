"""Edits in words."""

from collections.abc import Mapping
from typing import Any, get_args

from graftwood.trees.conditions import ABOVE_ALL, show_threshold
from graftwood.trees.table import Feature, FeatureType
from graftwood.trees.wording.lists import listed

KNOWN_OR_NOT = {
    show_threshold(Feature("", kind), ABOVE_ALL[kind])
    for kind in get_args(FeatureType)
    if kind != "categorical"
}
"""The thresholds that only part known values from missing ones."""


def describe_edit(edit: Mapping[str, Any]) -> str:
    """A stored edit in a sentence. Its nodes are numbered as the earlier edits left them."""
    node = f"node {edit['node']}"
    match edit["op"]:
        case "split":
            return f"Split {node} on {edit['feature']}{_test(edit, 'into')}."
        case "retest":
            feature = f" of {edit['feature']}" if edit.get("feature") else ""
            return f"Changed the test{feature} at {node}{_test(edit, 'to')}."
        case "merge":
            return f"Merged the branches {listed(edit['children'])} of {node}."
        case "prune":
            return f"Made {node} a leaf."
        case "graft":
            return f"Put the branch {edit['child']} in the place of {node}."
        case "grow":
            most = edit.get("max_leaves")
            limit = f", to at most {most} {'leaf' if most == 1 else 'leaves'}" if most else ""
            return f"Let the learner grow below {node}{limit}."
        case "set_class":
            if edit["class"] is None:
                return f"Let the counts decide the answer of {node}."
            return f"Made {node} answer “{edit['class']}”."
        case "name":
            return f"Named {node} “{edit['text']}”." if edit["text"] else f"Unnamed {node}."
    return f"Applied {edit['op']} to {node}."  # a later release made it


def _test(edit: Mapping[str, Any], preposition: str) -> str:
    threshold, groups, missing = (edit.get(key) for key in ("threshold", "groups", "missing_child"))
    if threshold in KNOWN_OR_NOT and missing == 1:
        return f" {preposition} known and missing values"
    if threshold is not None:
        shown = repr(threshold).removesuffix(".0") if isinstance(threshold, float) else threshold
        text = f" {'at' if preposition == 'into' else 'to'} {shown}"
    elif groups is not None:
        text = f" {preposition} " + listed([f"{{{listed(group)}}}" for group in groups])
    else:
        text = ""
    return text if missing is None else f"{text}, with missing values in branch {missing + 1}"
