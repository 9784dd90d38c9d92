"""A tree and its leaves as rows of a table, which can run over any number of pages."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from graftwood.trees.conditions import Condition, all_conditions, condition_of
from graftwood.trees.decision import Cutoff
from graftwood.trees.evaluation.population import leaf_rate
from graftwood.trees.evaluation.report import Report
from graftwood.trees.tree import Tree

MOST_GUIDES = 20  # a deeper branch is not indented further, so that its words keep their room


class BranchRow(NamedTuple):
    """`guides` draw the lines to its left: each is `through`, `blank`, `fork` or `last`."""

    node: int
    condition: str
    guides: list[str]
    levels_hidden: int


class LeafRow(NamedTuple):
    """Where rows end, with a report's figures. A `node` of None sums up those it does not list."""

    node: int | None
    conditions: list[str]
    rows: float | None = None
    rate: float | None = None
    interval: list[float] | None = None


def focus_class(tree: Tree) -> int | None:
    """The class whose rate every node shows: that of the cutoff, or the rarer of two."""
    if isinstance(tree.decision, Cutoff):
        return tree.decision.label
    return int(np.argmin(tree.counts[0])) if len(tree.classes) == 2 else None


def branch_rows(tree: Tree) -> Iterator[BranchRow]:
    yield BranchRow(0, "All rows", [], 0)
    above: list[str] = []
    for node in range(1, len(tree)):
        del above[tree.depth[node] - 1 :]
        is_last = tree.end[node] == tree.end[tree.parent[node]]
        guides = [*above[1 - MOST_GUIDES :], "last" if is_last else "fork"]
        hidden = int(tree.depth[node]) - len(guides)
        yield BranchRow(node, _words(condition_of(tree, node)), guides, hidden)
        above.append("blank" if is_last else "through")


def leaf_rows(tree: Tree, report: Report | None) -> Iterator[LeafRow]:
    """Every leaf, and each test at which some of the report's rows stop."""
    tested = {each["node"]: each for each in (report.get("leaves") if report else None) or []}
    focus = focus_class(tree)
    for node, path in enumerate(all_conditions(tree)):
        if leaf := tested.get(node):
            label = int(tree.label[node]) if focus is None else focus
            yield LeafRow(node, list(map(_words, path)), leaf["rows"], *leaf_rate(leaf, label))
        elif tree.is_leaf[node]:
            yield LeafRow(node, list(map(_words, path)))
    if rest := tested.get(None):
        yield LeafRow(None, [], rest["rows"])


def _words(condition: Condition) -> str:
    """As a picture labels it, but with every value of a category."""
    return condition.label() if condition.values is None else str(condition)
