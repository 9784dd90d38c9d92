"""Finding each case's branch at a node that has its test, and weighing the children."""

from graftwood.trees.kernels.arrays import Array
from graftwood.trees.kernels.compiler import inline, step
from graftwood.trees.kernels.constants import EPSILON, THRESHOLD, TIE
from graftwood.trees.kernels.growing.state import CASE_MASK, Division, EncodedTable, Nodes, Rules
from graftwood.trees.kernels.vectors import add, clear, heaviest, total


@step
def mark_branches(
    node: int, columns: EncodedTable, cases: Array, weights: Array, nodes: Nodes, division: Division
) -> int:
    """Find each case's branch, and each branch's size and share. Return how many are unknown."""
    first, count, low = nodes.first_child[node], nodes.child_count[node], nodes.low[node]
    column, is_threshold = columns.cells[nodes.feature[node]], nodes.test[node] == THRESHOLD
    for branch in range(count):
        division.sizes[branch], division.shares[branch] = 0, 0.0
        start = nodes.group_start[first + branch]
        for place in range(start, start + nodes.group_size[first + branch]):
            division.route[nodes.values[place]] = branch
    unknowns, common, cells = 0, nodes.common[node], division.weights
    for index in range(len(cases)):  # a loop of its own, so that the cache misses overlap
        cells[index] = column[cases[index] & CASE_MASK]
    for index in range(len(cases)):
        cell, branch = cells[index], common
        if cell == cell:
            branch = int(cell > low) if is_threshold else division.route[int(cell) & CASE_MASK]
        division.branches[index] = branch
        if branch < 0:
            unknowns += 1
        else:
            division.sizes[branch] += 1
            division.shares[branch] += weights[index]
    known = total(division.shares[:count])
    for branch in range(count):
        division.shares[branch] /= known
    return unknowns


@step
def weigh_children(
    counts: Array, labels: Array, cases: Array, weights: Array, division: Division, unknown: Array
) -> None:
    """Add each case's weight to its child's counts, and share the unknown cases out.

    counts: float64 (children, classes), all zero. unknown: float64 (classes,), scratch.
    """
    clear(unknown)
    label_of = division.cases  # borrowed as scratch
    for index in range(len(cases)):
        label_of[index] = labels[cases[index] & CASE_MASK]
    for index in range(len(cases)):
        if division.branches[index] < 0:
            unknown[label_of[index]] += weights[index]
        else:
            counts[division.branches[index], label_of[index] & CASE_MASK] += weights[index]
    for branch in range(len(counts)):
        add(unknown, counts[branch], division.shares[branch])


@inline
def may_split(counts: Array, depth: int, rules: Rules) -> bool:
    """Whether a node is mixed, heavy and shallow enough to look for a test."""
    weight = total(counts)
    # C4.5 would collapse whatever it grew from a node with errors as slight as EPSILON.
    mixed = weight - counts[heaviest(counts, 0)] > (EPSILON if rules.c45 else TIE)
    return bool(mixed and weight >= 2 * rules.min_cases - TIE and depth < rules.max_depth)
