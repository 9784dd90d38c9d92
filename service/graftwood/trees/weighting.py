"""Row weights and class weights. Class weights shape a tree, but are not in its stored counts."""

from dataclasses import replace

import numpy as np

from graftwood.trees.decision import Costs, Decision, decide
from graftwood.trees.kernels.constants import TIE
from graftwood.trees.options.recipe import ClassWeights, parse_class_weights
from graftwood.trees.resources import blocks
from graftwood.trees.table import Floats, Table
from graftwood.trees.targets.classes.target import with_target
from graftwood.trees.tree import Tree


def as_cases(table: Table) -> Table:
    """Rescale row weights to numbers of cases, the unit of limits such as `min_cases`.

    Whole numbers count repeated rows. Any others say only which rows matter more, so they are
    scaled to a mean of 1.
    """
    if table.weights is None:
        return table
    if _are_counts(table.weights):
        return replace(table, weights=table.weights.round(), weights_are_rows=True)
    relative = table.weights / table.weights.max()  # first, so that equal weights become exactly 1
    return replace(table, weights=_evened(relative / relative.mean()))


def _are_counts(weights: Floats) -> bool:
    is_whole = np.abs(weights - weights.round()) <= TIE
    return bool((is_whole & (weights > 0.5) & (weights < 2**53)).all())  # all larger are whole


def _evened(weights: Floats) -> Floats:
    """Round away the last bits of the weights, which depend on the scale that they came in."""
    fractions, exponents = np.frexp(weights)
    evened: Floats = np.ldexp(np.round(fractions * 2**40), exponents - 40)
    return evened


def resolve_weights(given: ClassWeights, table: Table, as_given: bool = False) -> Floats | None:
    """The weight of each of the table's classes, from the option `class_weights`.

    float64 (classes,). A class that is not listed, or has no case to balance, weighs 1. Unless they
    are whole numbers, or wanted `as_given`, they are scaled so that the lightest class weighs 1.
    """
    given = parse_class_weights(given, table.classes)
    if given is None:
        return None
    if isinstance(given, str):
        totals = table.class_totals()
        even = totals.sum() / np.count_nonzero(totals)
        weights: Floats = even / np.where(totals > 0, totals, even)
        return weights
    weights = np.array([given.get(name, 1.0) for name in table.classes])
    return weights if as_given or _are_counts(weights) else weights / weights.min()


def weigh_cases(table: Table, class_weights: Floats | None) -> Table:
    """The table with each case's weight multiplied by that of its class.

    Test data may list further classes after the tree's. They weigh 1.
    """
    if class_weights is None:
        return table
    padded = np.append(class_weights, np.ones(len(table.classes) - len(class_weights)))
    weights = table.case_weights() * padded[table.labels]
    return replace(table, weights=weights, weights_are_rows=False)


def weighted_view(tree: Tree) -> Tree:
    """The tree as pruners see it: weighted counts, and the heaviest class at every node."""
    if tree.class_weights is None and tree.decision is None:
        return tree
    counts = tree.counts if tree.class_weights is None else tree.counts * tree.class_weights
    return replace(
        with_target(tree, decision=None, weights=None), sums=counts, label=decide(counts)
    )


def true_view(weighted: Tree, class_weights: Floats | None) -> Tree:
    """Undo `weighted_view`: true counts, and the cost decision that the class weights amount to."""
    if class_weights is None:
        return weighted
    counts = true_counts(weighted.counts, class_weights)
    costs = dict(zip(weighted.classes, class_weights.tolist(), strict=True))
    tree = replace(with_target(weighted, weights=class_weights), sums=counts)
    return with_decision(tree, Costs(weighted.classes, costs))


def true_counts(weighted: Floats, class_weights: Floats | None) -> Floats:
    """Take the class weights out of counts, float64 (nodes, classes)."""
    if class_weights is None:
        return weighted
    counts = weighted / class_weights
    for nodes in blocks(*counts.shape):
        part = counts[nodes]
        whole = part.round()  # nine cases should not come back as 8.999999999999998
        np.copyto(part, whole, where=np.abs(part - whole) <= TIE * whole)
    return counts


def with_decision(tree: Tree, decision: Decision | None) -> Tree:
    """Relabel every node by a decision rule. None changes nothing."""
    if decision is None:
        return tree
    return replace(with_target(tree, decision=decision), label=tree.decided(decision))
