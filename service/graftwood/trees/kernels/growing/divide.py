"""Dividing a node's cases among its children."""

import numpy as np

from graftwood.trees.kernels.compiler import Array, inline, step
from graftwood.trees.kernels.constants import EPSILON, POSITIVE, THRESHOLD, TIE
from graftwood.trees.kernels.growing.entries import slot_of
from graftwood.trees.kernels.growing.state import (
    CASE_BITS,
    CASE_MASK,
    CLASS_BITS,
    Arena,
    Division,
    EncodedTable,
    Nodes,
    Rules,
)
from graftwood.trees.kernels.vectors import add, clear, copy, heaviest, total

# Finding each case's branch at a node that has its test, and weighing the children.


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


# Moving a node's run into its children's runs, keeping every row in order.

NO_RUN = -2
"""Stands for the branch of a case whose child gets no run."""


@step
def partition_cases(start: int, end: int, taking: Array, arena: Arena, division: Division) -> None:
    """Copy a node's cases, from `division.cases`, and its weights into its children's runs.

    taking: int32, the branches that get a run, which starts at `division.starts[branch]`.
    """
    cursors, starts = division.cursors, division.starts
    copy(arena.weights[start:end], division.weights)
    for branch in taking:
        cursors[branch] = starts[branch]
    for index in range(end - start):
        case, weight = division.cases[index], division.weights[index]
        own = division.branches[index]
        if own < 0:
            for branch in taking:
                arena.cases[cursors[branch]] = case
                arena.weights[cursors[branch]] = weight * division.shares[branch]
                cursors[branch] += 1
        elif starts[own] >= 0:
            arena.cases[cursors[own]], arena.weights[cursors[own]] = case, weight
            cursors[own] += 1


@step
def partition_many_ways(
    start: int,
    end: int,
    taking: Array,
    unknowns: int,
    entries: Array,
    division: Division,
    buffer: Array,
) -> None:
    """Copy each numeric feature's sorted entries into any number of children's runs.

    The cases get new slots. The unknown ones take the first, which are the same in every child.
    """
    cursors, starts, owners, shared = division.cursors, division.starts, division.owners, 0
    for branch in taking:
        cursors[branch] = unknowns
    for index in range(end - start):
        own, case, slot = division.branches[index], division.cases[index], shared
        if own < 0:
            shared += 1
        else:
            slot = cursors[own] & CASE_MASK
            cursors[own] = slot + 1
            own = own if starts[own] >= 0 else NO_RUN
        division.moves[case >> CASE_BITS & CASE_MASK] = own << CASE_BITS | slot
        division.cases[index] = slot << CASE_BITS | case & CASE_MASK
    for feature in range(len(entries)):
        row, kept = entries[feature], 0
        run = row[start:end]
        for index in range(len(run)):  # apart from the moving, so that cache misses overlap
            entry = run[index]
            move = division.moves[slot_of(entry)]
            own = owners[kept & POSITIVE] = move >> CASE_BITS
            buffer[kept & POSITIVE] = entry + ((move & CASE_MASK) - slot_of(entry) << CLASS_BITS)
            kept += own != NO_RUN
        for branch in taking:
            cursors[branch] = starts[branch]
        for index in range(kept):
            entry, own = buffer[index], owners[index]
            if own < 0:
                for branch in taking:
                    place = cursors[branch & POSITIVE]
                    row[place & POSITIVE], cursors[branch & POSITIVE] = entry, place + 1
            else:
                place = cursors[own]
                row[place & POSITIVE], cursors[own] = entry, place + 1


@step
def partition_two_ways(
    start: int, end: int, taking: Array, entries: Array, division: Division, buffer: Array
) -> None:
    """Do what `partition_many_ways` does, faster, and leave the slots as they are.

    For one or two runs that replace their parent's. The loop has no branch to mispredict.
    """
    sides, first, second = division.sides, taking[0], taking[1] if len(taking) > 1 else -2
    for index in range(end - start):
        slot = division.cases[index] >> CASE_BITS & CASE_MASK
        own, shift = division.branches[index], 2 * (slot & 3)
        # Bit 0: the first child takes the case. Bit 1: the second does. An unknown goes to both.
        side = (own == first) + 2 * (own == second) + (own < 0) * (3 if second >= 0 else 1)
        sides[slot >> 2] = sides[slot >> 2] & ~(3 << shift) | side << shift
    for feature in range(len(entries)):
        row = entries[feature][start:]
        left = right = np.uint64(0)  # unsigned, so that Numba adds no test for a negative index
        for index in range(end - start):
            entry = row[index]
            side = sides[slot_of(entry) >> 2] >> 2 * (entry >> CLASS_BITS & 3)
            row[left], buffer[right] = entry, entry
            left += np.uint64(side & 1)
            right += np.uint64(side >> 1 & 1)
        copy(buffer[:right], row[left:])
