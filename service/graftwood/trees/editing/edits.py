"""Validating edits and describing them in words.

Neither needs a tree, so edits are checked before a job is queued.
"""

from collections.abc import Callable, Mapping
from sys import float_info
from typing import Any, NamedTuple, get_args

from graftwood.errors import InputError
from graftwood.trees.conditions import ABOVE_ALL, show_threshold
from graftwood.trees.document.validate import LONGEST_NAME, is_segment_name
from graftwood.trees.options.choices import MAX_LEAVES
from graftwood.trees.table import Feature, FeatureType
from graftwood.trees.wording import listed

Edit = dict[str, Any]
"""`{op, node, ...}`, where `node` is an id in the tree as the earlier edits left it."""

MOST_EDITS = 200
EDITED_NEEDS_ALPHA = (
    "An edited tree needs pruning.alpha, since cross-validation would choose one for trees "
    "without the edits. The version's pruning path lists the alphas."
)


class Keys(NamedTuple):
    """The keys that an `op` takes, besides `node`."""

    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()


TEST_KEYS = ("threshold", "groups", "missing_child")
KEYS = {
    "split": Keys(("feature",), TEST_KEYS),
    "retest": Keys((), ("feature", *TEST_KEYS)),
    "merge": Keys(("children",)),
    "prune": Keys(),
    "graft": Keys(("child",)),
    "grow": Keys((), ("max_leaves",)),
    "set_class": Keys(("class",)),
    "name": Keys(("text",)),
}
MAY_BE_NULL = ("class", "text")  # which takes back an earlier edit


def parse_edits(given: object) -> list[Edit]:
    """Check that each edit has the keys of its `op`, with values of the right types."""
    if not isinstance(given, list) or len(given) > MOST_EDITS:
        raise refusal(f"`edits` must be a list of at most {MOST_EDITS} edits.")
    return [_parse(f"edits[{index}]", edit) for index, edit in enumerate(given)]


def refusal(detail: str) -> InputError:
    return InputError("invalid_edit", detail)


def _parse(place: str, edit: object) -> Edit:
    if not isinstance(edit, Mapping):
        raise refusal(f"{place} must be an object with `op` and `node`.")
    if not isinstance(op := edit.get("op"), str) or op not in KEYS:
        raise refusal(f"{place}.op must be one of {', '.join(KEYS)}.")
    required, optional = ("node", *KEYS[op].required), KEYS[op].optional
    if unknown := [key for key in edit if key not in ("op", *required, *optional)]:
        takes = ", ".join((*required, *optional))
        raise refusal(f"{place} has no key {unknown[0]!r:.100}: {op} takes {takes}.")
    for key in (*required, *optional):
        is_valid, wanted = VALUES[key]
        may_lack = key in optional or (key in MAY_BE_NULL and key in edit)
        if not (is_valid(edit.get(key)) or (may_lack and edit.get(key) is None)):
            raise refusal(f"{place}.{key} must be {wanted}.")
    if edit.get("threshold") is not None and edit.get("groups") is not None:
        raise refusal(f"{place} takes `threshold` or `groups`, not both.")
    if op == "retest" and "missing_child" not in edit and not _has_test(edit):
        raise refusal(f"{place} needs `threshold`, `groups` or `missing_child`.")
    return dict(edit)


def _has_test(edit: Mapping[str, Any]) -> bool:
    return edit.get("threshold") is not None or edit.get("groups") is not None


def _is_index(value: object) -> bool:
    return type(value) is int and 0 <= value < 2**31


def _is_text(value: object) -> bool:
    return isinstance(value, str) and "\0" not in value


def _is_threshold(value: Any) -> bool:
    return _is_text(value) or (type(value) in (int, float) and abs(value) <= float_info.max)


def _are_groups(value: object) -> bool:
    if not isinstance(value, list) or len(value) < 2:
        return False
    return all(isinstance(group, list) and all(map(_is_text, group)) for group in value)


def _are_children(value: object) -> bool:
    if not isinstance(value, list) or not all(map(_is_index, value)):
        return False
    return len(set(value)) == len(value) > 1


def _is_budget(value: Any) -> bool:
    return type(value) is int and 1 <= value <= MAX_LEAVES.most


VALUES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "node": (_is_index, "a node's id"),
    "child": (_is_index, "a node's id"),
    "children": (_are_children, "a list of two or more nodes' ids, none repeated"),
    "feature": (_is_text, "a feature's name"),
    "threshold": (_is_threshold, "a finite number, or an amount, date, time or duration as text"),
    "groups": (_are_groups, "two or more lists of values, each value as text"),
    "missing_child": (_is_index, "a place among the branches, from 0"),
    "max_leaves": (_is_budget, f"a whole number from 1 to {MAX_LEAVES.most:,}"),
    "class": (_is_text, "a class as text, or null"),
    "text": (
        lambda text: text == "" or is_segment_name(text),
        f"one line of at most {LONGEST_NAME} characters, or null",
    ),
}


# Edits in words.

KNOWN_OR_NOT = {
    show_threshold(Feature("", kind), ABOVE_ALL[kind])
    for kind in get_args(FeatureType)
    if kind != "categorical"
}
"""The thresholds that only separate known values from missing ones."""


def describe_edit(edit: Mapping[str, Any]) -> str:
    """Describe a stored edit in a sentence. Node ids are those after the earlier edits."""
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
