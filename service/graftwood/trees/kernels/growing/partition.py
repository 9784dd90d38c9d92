"""Moving a node's run into its children's runs, keeping every row in order."""

import numpy as np

from graftwood.trees.kernels.arrays import Array
from graftwood.trees.kernels.compiler import step
from graftwood.trees.kernels.growing.entries import case_of
from graftwood.trees.kernels.growing.state import CASE_MASK, CLASS_BITS, Arena, Division
from graftwood.trees.kernels.vectors import copy


@step
def partition_cases(start: int, end: int, taking: Array, arena: Arena, division: Division) -> None:
    """Copy a node's cases and weights into its children's runs.

    taking: int32, the branches that get a run, which starts at `division.starts[branch]`.
    """
    cursors, starts = division.cursors, division.starts
    copy(arena.cases[start:end], division.cases)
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
    start: int, end: int, taking: Array, entries: Array, division: Division, buffer: Array
) -> None:
    """Copy each numeric feature's sorted entries into any number of children's runs."""
    cursors, starts = division.cursors, division.starts
    for index in range(end - start):
        division.branch_of[division.cases[index] & CASE_MASK] = division.branches[index]
    for feature in range(len(entries)):
        row = entries[feature]
        copy(row[start:end], buffer)
        for branch in taking:
            cursors[branch] = starts[branch]
        for index in range(end - start):
            entry = buffer[index]
            own = division.branch_of[case_of(entry)]
            if own < 0:
                for branch in taking:
                    row[cursors[branch]] = entry
                    cursors[branch] += 1
            elif starts[own] >= 0:
                row[cursors[own]] = entry
                cursors[own] += 1


@step
def partition_two_ways(
    start: int, end: int, taking: Array, entries: Array, division: Division, buffer: Array
) -> None:
    """Do what `partition_many_ways` does, faster.

    For one or two runs that replace their parent's. The loop has no branch to mispredict.
    """
    sides, first, second = division.sides, taking[0], taking[1] if len(taking) > 1 else -2
    for index in range(end - start):
        case = division.cases[index] & CASE_MASK
        own, shift = division.branches[index], 2 * (case & 3)
        # Bit 0: the first child takes the case. Bit 1: the second does. An unknown goes to both.
        side = (own == first) + 2 * (own == second) + (own < 0) * (3 if second >= 0 else 1)
        sides[case >> 2] = sides[case >> 2] & ~(3 << shift) | side << shift
    for feature in range(len(entries)):
        row = entries[feature][start:]
        left = right = np.uint64(0)  # unsigned, so that Numba adds no test for a negative index
        for index in range(end - start):
            entry = row[index]
            side = sides[case_of(entry) >> 2] >> 2 * (entry >> CLASS_BITS & 3)
            row[left], buffer[right] = entry, entry
            left += np.uint64(side & 1)
            right += np.uint64(side >> 1 & 1)
        copy(buffer[:right], row[left:])
