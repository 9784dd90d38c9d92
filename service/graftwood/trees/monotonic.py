"""Whether a class's rate only rises, or only falls, with a feature."""

from collections.abc import Iterator, Sequence

import numpy as np

from graftwood.trees.conditions import condition_of
from graftwood.trees.kernels.constants import TIE
from graftwood.trees.options.monotonic import Monotonic
from graftwood.trees.table import Feature, Flags, Floats, Ints
from graftwood.trees.tree import Tree


def directions_of(
    rule: Monotonic | None, features: Sequence[Feature], classes: Sequence[str]
) -> tuple[int, Ints]:
    """The class's index or -1, and by feature 1 where its rate must rise, -1 where fall, else 0."""
    if rule is None:
        return -1, np.zeros(len(features), np.int64)
    rule.check({feature.name: feature.type for feature in features}, classes)
    signs = [(f.name in rule.increasing) - (f.name in rule.decreasing) for f in features]
    return classes.index(rule.class_name), np.array(signs, np.int64)


def keeps_sides_apart(tree: Tree, directions: Ints, rates: Floats) -> Flags:
    """Whether every leaf on the lower side of each such test is below every leaf on the other.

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
    """The tests that part low values of a monotonic feature from high ones."""
    for node in np.flatnonzero(~tree.is_leaf).tolist():
        if directions[tree.feature[node]] and not condition_of(tree, node + 1).is_any_value:
            yield node
