"""Helpers that several export formats share."""

import json
import pkgutil
import re
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from graftwood.errors import InputError
from graftwood.trees.conditions import Condition
from graftwood.trees.kernels.constants import THRESHOLD
from graftwood.trees.predictor import lay_routes
from graftwood.trees.reading.categories import CategoryRule
from graftwood.trees.reading.numbers import PLAIN_NUMBER, NumberRule
from graftwood.trees.reading.record import MISSING_TEXT
from graftwood.trees.table import Feature, Floats
from graftwood.trees.tree import Tree

SPELLING_NOTE = (
    "A category must match exactly. Text that may be another spelling of one gets no answer."
)
DATE_NOTE = (
    "A date is a number of milliseconds since 1970 in UTC, a time is milliseconds since midnight, "
    "and a duration is milliseconds."
)
# The control characters that XML cannot hold even when escaped.
NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")

TARGET_EXPORTS = {
    "classification": "classes:ClassExport",
    "regression": "numbers:NumberExport",
    "poisson": "numbers:NumberExport",
}
"""For each target's `task`, its `TargetExport` as `module:class` in this folder."""


class TargetExport(ABC):
    """What the exports need to know of a tree's target, beyond its outputs and its values."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree

    @staticmethod
    def of(tree: Tree) -> "TargetExport":
        kind: type[TargetExport] = pkgutil.resolve_name(
            f"{__package__}.{TARGET_EXPORTS[tree.target.task]}"
        )
        return kind(tree)

    def merits(self) -> Floats:
        """float64 (nodes, labels). A blend takes the first label whose blended merit is highest."""
        return np.empty((len(self.tree), 0))

    @property
    def cutoff(self) -> tuple[int, float] | None:
        """A label that is chosen exactly when its merit reaches a cutoff, and that cutoff."""
        return None

    @abstractmethod
    def python_functions(self) -> str:
        """The source of the Python export's `predict` and its like, which may call `_ends(row)`."""

    @abstractmethod
    def python_constants(self) -> dict[str, Any]:
        """The constants that those functions read."""

    @abstractmethod
    def python_figures(self) -> Floats:
        """The numbers that they read of each node."""

    @abstractmethod
    def tally(self, node: int) -> str:
        """A node's figures in words, such as "12 cases, 1 error"."""

    @abstractmethod
    def short_tally(self, node: int) -> str:
        """The same for a listing, such as "12.0/1.0"."""

    @abstractmethod
    def colour(self, node: int) -> str:
        """The colour of a leaf in a picture."""

    @abstractmethod
    def legend(self) -> list[tuple[str, str]]:
        """Colours, and what they stand for."""

    @abstractmethod
    def bar(self, node: int) -> list[tuple[float, str]]:
        """The parts of the bar at the foot of a node's box: each one's share of it, and colour."""

    def distribution(self, node: int) -> Floats:
        """The weight of each label among a node's training cases."""
        return np.empty(0)


def answer_at(tree: Tree, node: int) -> Any:
    """What a node answers, exactly: text such as a class, or a number."""
    return tree.target.outputs[0].of_row(tree.label[node], tree.values[node].tolist())


def quoted(text: str) -> str:
    """Quote text as a JSON string, on one line."""
    escaped = json.dumps(text, ensure_ascii=False)
    return re.sub("[\x7f-\x9f\u2028\u2029\ufffe\uffff]", lambda c: f"\\u{ord(c[0]):04x}", escaped)


def plain(text: str) -> str:
    """Quote text only if it would otherwise break its line or control a terminal."""
    return text if text.isprintable() else quoted(text)


def comparison(condition: Condition) -> tuple[str, float]:
    """The sign and threshold of one branch of a test on an ordered feature."""
    if condition.up_to is not None:
        return "<=", condition.up_to
    assert condition.above is not None
    return ">", condition.above


def is_routed(tree: Tree, node: int) -> bool:
    """Whether this test has a `missing_child`, so that no `missing` rule applies to it."""
    return bool(tree.takes_missing[tree.children(node)].any())


def can_blend(tree: Tree) -> bool:
    """Whether some row could get a blend of several nodes."""
    return tree.missing == "blend" and bool(tree.takes_missing.sum() < (~tree.is_leaf).sum())


def can_stop(tree: Tree, node: int) -> bool:
    """Whether a row may end at this test: with a category that has no branch, or by `stop`."""
    return tree.test[node] != THRESHOLD or (tree.missing == "stop" and not is_routed(tree, node))


def missing_note(tree: Tree, blend: str = "blends the branches") -> str:
    """What an export does with a missing value. `blend` is what it does where the tree blends."""
    stops = f"gets the {tree.target.outputs[0].name} of the test where it stops"
    usual = blend if tree.missing == "blend" else stops
    routed = "takes the branch that its test names for it"
    if tree.takes_missing.sum() == (~tree.is_leaf).sum():
        usual = routed
    elif tree.takes_missing.any():
        usual = f"{routed}. At a test that names none it {usual}"
    return f"A missing value {usual}. A value with no branch {stops}."


class Edge(NamedTuple):
    """One branch of a test, for the formats that store the tree as a table of edges.

    A cell takes it if it lies `above` one bound and `up_to` the other, where None is no bound. A
    category's cell is its index, or -1 if it is unseen. A missing cell sends `gap_share` of its
    row along it, unless that is None. It leads to the node `to`, where the row `ends` or goes on.
    """

    above: float | None
    up_to: float | None
    gap_share: float | None
    to: int
    ends: bool


def edges_by_test(tree: Tree) -> dict[int, list[Edge]]:
    """The edges of each test. Every known cell takes exactly one of them."""
    routes, table = lay_routes(tree), {}
    for node in (node for node in range(len(tree)) if not tree.is_leaf[node]):
        children = tree.children(node).tolist()
        gaps: dict[int, float] = {node: 1.0}
        if routes.routed[node]:
            gaps = {int(routes.common[node]): 1.0}
        elif tree.missing == "blend":
            gaps = dict(zip(children, routes.share[children].tolist(), strict=True))
        bounds, targets = [float(tree.threshold[node])], children
        if tree.test[node] != THRESHOLD:
            # Each run of values that lead the same way. One with no branch stays at the test.
            branch = {code: child for child in children for code in tree.group(child).tolist()}
            codes = sorted({code + step for code in branch for step in (0, 1)})
            starts = [code for code in codes if branch.get(code) != branch.get(code - 1)]
            bounds = [code - 1.0 for code in starts]
            targets = [node, *(branch.get(code, node) for code in starts)]
        spans = list(zip([None, *bounds], [*bounds, None], targets, strict=True))
        spans += [(0.0, 0.0, to) for to in gaps if to not in targets]  # for a missing cell alone
        table[node] = [
            Edge(above, up_to, gaps.pop(to, None), to, to == node or bool(tree.is_leaf[to]))
            for above, up_to, to in spans
        ]
    return table


def other_spellings(feature: Feature) -> str:
    """Build a regex for all lower-case text that the service might read as a category or missing.

    Text that does not fit it is surely unseen. It suits both Java's and RE2's expressions.
    """
    keys = [*CategoryRule(feature.values, feature.reading).alike]
    words = {key for key in keys if isinstance(key, str)}
    words |= {text.lower() for text in (*feature.values, *missing_values(feature))}
    # Beyond ASCII, the service also folds ligatures and the like, which no pattern here can do.
    forms = [
        re.sub(r"[][\\.^$|?*+(){}]", r"\\\g<0>", word) for word in sorted(words) if word.isascii()
    ]
    if any(isinstance(key, float) for key in keys):
        forms.append(PLAIN_NUMBER.pattern)
    return rf"\s*({'|'.join(forms)})\s*|[\s\S]*[^\s -~][\s\S]*"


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
    for text in (tree.target.name, *tree.target.outputs[0].labels, *names):
        if forbidden.search(text):
            detail = f"{text!r:.80} holds a control character that {format} cannot."
            raise InputError("not_exportable", detail)
