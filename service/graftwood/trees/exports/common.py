"""What several exports say or check."""

import json
import re

from graftwood.errors import InputError
from graftwood.trees.conditions import Condition
from graftwood.trees.kernels.constants import THRESHOLD
from graftwood.trees.reading.numbers import NumberRule
from graftwood.trees.reading.record import MISSING_TEXT
from graftwood.trees.table import Feature
from graftwood.trees.tree import Tree

EXACT_NOTE = "Categories must match exactly."
DATE_NOTE = (
    "A date is a number of milliseconds since 1970 in UTC, a time is milliseconds since midnight, "
    "and a duration is milliseconds."
)
# The control characters that XML cannot hold even when escaped.
NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def quoted(text: str) -> str:
    """As a JSON string on one line."""
    escaped = json.dumps(text, ensure_ascii=False)
    return re.sub("[\x7f-\x9f\u2028\u2029\ufffe\uffff]", lambda c: f"\\u{ord(c[0]):04x}", escaped)


def plain(text: str) -> str:
    """Quoted only if it would otherwise break its line or steer a terminal."""
    return text if text.isprintable() else quoted(text)


def tally(tree: Tree, node: int) -> str:
    """A node's figures in words, such as "12 cases, 1 error"."""
    cases, errors = (f"{x[node]:,.1f}".removesuffix(".0") for x in (tree.weight, tree.errors))
    return (
        f"{cases} case{'' if cases == '1' else 's'}, {errors} error{'' if errors == '1' else 's'}"
    )


def comparison(condition: Condition) -> tuple[str, float]:
    """The sign and threshold of one branch of a test on an ordered feature."""
    if condition.up_to is not None:
        return "<=", condition.up_to
    assert condition.above is not None
    return ">", condition.above


def can_stop(tree: Tree, node: int) -> bool:
    """Whether a row may find no branch at this test. A threshold that routes gaps takes all."""
    if tree.test[node] != THRESHOLD:
        return True
    return not (tree.takes_missing[node + 1] or tree.takes_missing[tree.end[node + 1]])


def missing_numbers(feature: Feature) -> list[float]:
    """The numbers that stand for a missing value in this feature."""
    return NumberRule(feature.reading).missing_numbers if feature.type == "numeric" else []


def missing_values(feature: Feature) -> list[str]:
    """The texts that stand for a missing value in a category."""
    if feature.type != "categorical":
        return []
    usual = sorted(gap for gap in MISSING_TEXT if gap not in feature.values)
    return list(dict.fromkeys([*feature.reading.missing, *usual]))


def too_deep(tree: Tree, format: str, limit: str) -> InputError:
    return InputError(
        "tree_too_deep",
        f"The tree is {tree.depth.max():,} levels deep, and {format} takes {limit}. Prune it "
        "harder, or export it as json, python or onnx, which have no such limit.",
    )


def check_characters(tree: Tree, format: str, forbidden: re.Pattern[str]) -> None:
    names = [text for feature in tree.features for text in (feature.name, *feature.values)]
    for text in (tree.target, *tree.classes, *names):
        if forbidden.search(text):
            detail = f"{text!r:.80} holds a control character that {format} cannot."
            raise InputError("not_exportable", detail)
