"""Class weights shape a tree; its counts stay true. This module goes between the two views."""

from dataclasses import replace

import numpy as np

from graftwood.trees.decision import Costs, Decision, decide
from graftwood.trees.kernels.constants import TIE
from graftwood.trees.options.recipe import ClassWeights, parse_class_weights
from graftwood.trees.resources.blocks import blocks
from graftwood.trees.table import Floats, Table
from graftwood.trees.tree import Tree


def resolve_weights(given: ClassWeights, table: Table) -> Floats | None:
    """The weight of each of the table's classes, from the option `class_weights`.

    float64 (classes,). A class that is not listed, or has no case to balance, weighs 1.
    """
    given = parse_class_weights(given, table.classes)
    if given is None:
        return None
    if isinstance(given, str):
        totals = table.class_totals()
        even = totals.sum() / np.count_nonzero(totals)
        weights: Floats = even / np.where(totals > 0, totals, even)
        return weights
    return np.array([given.get(name, 1.0) for name in table.classes])


def weigh_cases(table: Table, class_weights: Floats | None) -> Table:
    """The table with each case's weight multiplied by that of its class.

    Test data may list further classes after the tree's. They weigh 1.
    """
    if class_weights is None:
        return table
    padded = np.append(class_weights, np.ones(len(table.classes) - len(class_weights)))
    return replace(table, weights=table.case_weights() * padded[table.labels])


def weighted_view(tree: Tree) -> Tree:
    """The tree as pruners see it: weighted counts, and the heaviest class at every node."""
    if tree.class_weights is None and tree.decision is None:
        return tree
    counts = tree.counts if tree.class_weights is None else tree.counts * tree.class_weights
    return replace(tree, counts=counts, label=decide(counts), decision=None, class_weights=None)


def true_view(weighted: Tree, class_weights: Floats | None) -> Tree:
    """The tree with true counts, and the cost decision that the class weights amount to."""
    if class_weights is None:
        return weighted
    counts = true_counts(weighted.counts, class_weights)
    costs = dict(zip(weighted.classes, class_weights.tolist(), strict=True))
    tree = replace(weighted, counts=counts, class_weights=class_weights)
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
    """The tree with every node's class as the decision has it. None changes nothing."""
    if decision is None:
        return tree
    return replace(tree, decision=decision, label=tree.decided(decision))
