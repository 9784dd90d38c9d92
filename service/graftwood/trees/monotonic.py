"""Checking monotonic constraints: that a value only rises, or only falls, with a feature."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from graftwood.trees.conditions import Condition, both, condition_of, conditions
from graftwood.trees.kernels.constants import TIE
from graftwood.trees.options.recipe import Monotonic
from graftwood.trees.table import Feature, Flags, Floats, Ints
from graftwood.trees.targets.target import Target
from graftwood.trees.tree import Tree


def directions_of(
    rule: Monotonic | None, features: Sequence[Feature], target: Target
) -> tuple[int, Ints]:
    """Encode a constraint as its place among a node's values (-1 if none), and directions.

    A feature's direction is 1 where the value must rise, -1 where it must fall, and otherwise 0.
    """
    if rule is None:
        return -1, np.zeros(len(features), np.int64)
    types = {each.name: "ordered" if each.ordered else each.type for each in features}
    place = target.learning.monotonic_place(rule, types)
    signs = [(f.name in rule.increasing) - (f.name in rule.decreasing) for f in features]
    return place, np.array(signs, np.int64)


def keeps_sides_apart(tree: Tree, directions: Ints, rates: Floats) -> Flags:
    """Check that, at each constrained test, all leaves on one side have lower rates than the other.

    That is more than the rule asks, but it still holds after any test is made a leaf.
    `rates` is float64 (variants, leaves), and there is an answer for each variant.
    """
    holds, leaves = np.ones(len(rates), np.bool_), np.flatnonzero(tree.is_leaf)
    for node in ordering_tests(tree, directions):
        first, second, end = np.searchsorted(leaves, [node + 1, tree.end[node + 1], tree.end[node]])
        signed = rates * directions[tree.feature[node]]
        holds &= signed[:, first:second].max(axis=1) <= signed[:, second:end].min(axis=1) + TIE
    return holds


def ordering_tests(tree: Tree, directions: Ints) -> Iterator[int]:
    """The tests that separate low values of a monotonic feature from high ones."""
    for node in np.flatnonzero(~tree.is_leaf).tolist():
        takes_values = (not condition_of(tree, each).is_no_value for each in tree.children(node))
        if directions[tree.feature[node]] and sum(takes_values) > 1:
            yield node


def breach_of(tree: Tree, rule: Monotonic | None) -> str | None:
    """Describe two leaves that break the monotonic constraint, or return None.

    They break it if a row can move from one to the other by a change in one constrained feature
    alone, and the rate goes the wrong way. Where a class was set by hand, the predicted class must
    not go the wrong way either.
    """
    if rule is None:
        return None
    place, directions = directions_of(rule, tree.features, tree.target)
    for node in ordering_tests(tree, directions):
        if (feature := tree.features[tree.feature[node]]).ordered and not _cuts_in_order(
            tree, node
        ):
            return (
                f"By the `monotonic` rule, node {node} must cut {feature.name!r} in two in its "
                "order, with the lower values first."
            )
    rates, answers = tree.values[:, place], (tree.label == place).astype(float)
    leaves, own = np.flatnonzero(tree.is_leaf & (tree.weight > 0)), tree.has_own_class
    paths = cache(lambda leaf: {each.feature.name: each for each in conditions(tree, leaf)})
    for node in ordering_tests(tree, directions):
        first, second, end = np.searchsorted(leaves, [node + 1, tree.end[node + 1], tree.end[node]])
        name, sign = tree.features[tree.feature[node]].name, directions[tree.feature[node]]
        highs = leaves[second:end]
        for low in leaves[first:second].tolist():
            by_rate = sign * (rates[low] - rates[highs]) > TIE
            by_answer = (sign * (answers[low] - answers[highs]) > 0) & (own[low] | own[highs])
            for high in highs[by_rate | by_answer].tolist():
                if _differ_only_in(name, paths(low), paths(high)):
                    return _in_words(tree, place, name, int(sign), low, high)
    return None


def _cuts_in_order(tree: Tree, node: int) -> bool:
    first, *others = map(tree.group, tree.children(node))
    return len(others) == 1 and bool(first.max() < others[0].min())


def _differ_only_in(name: str, low: dict[str, Condition], high: dict[str, Condition]) -> bool:
    """Whether two rows that differ only in this feature's value can meet `low` and `high`."""
    if low[name].is_no_value or high[name].is_no_value:
        return False
    shared = (both(low[other], high[other]) for other in (low.keys() & high.keys()) - {name})
    return all(each.or_missing or not each.is_no_value for each in shared)


def _in_words(tree: Tree, place: int, name: str, sign: int, low: int, high: int) -> str:
    subject, what, form = tree.target.learning.describe_value(place)
    rates, way = tree.values[:, place], "fall" if sign > 0 else "rise"
    before, after = format(rates[low], form), format(rates[high], form)
    if sign * (rates[low] - rates[high]) <= TIE:
        what, before, after = "the answer", repr(tree.title(low)), repr(tree.title(high))
    return (
        f"By the `monotonic` rule, {subject} may not {way} as {name!r} rises, but "
        f"{what} would go from {before} at node {low} to {after} at node {high}. Change or `prune` "
        "a test above them."
    )
