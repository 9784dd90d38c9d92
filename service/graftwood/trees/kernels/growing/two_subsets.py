"""CART's test of a category: the two subsets of its values with the highest Gini gain."""

from graftwood.trees.kernels.arrays import Array
from graftwood.trees.kernels.compiler import inline, step
from graftwood.trees.kernels.constants import TIE
from graftwood.trees.kernels.growing.state import CANDIDATE, SMALL_BRANCHES, Groups, Rules, Tally
from graftwood.trees.kernels.impurity import bits, impurity, impurity_of_parts
from graftwood.trees.kernels.sorting import sort_by
from graftwood.trees.kernels.vectors import add, clear, copy, total

MOST_TO_ENUMERATE = 10


@step
def best_two_subsets(
    rows: int, weight: float, rules: Rules, tally: Tally, groups: Groups
) -> tuple[int, float, float]:
    """The status, gain and split. `tally.group_of` gets the subsets; the first value is in 0."""
    if rows <= MOST_TO_ENUMERATE:
        gain = try_every_pair(rows, TIE * weight, rules, tally, groups.counts[0])
    else:
        gain = try_ordered_cuts(rows, TIE * weight, rules, tally, groups)
    if gain < -0.5:  # it is -1 if no two subsets are allowed
        return SMALL_BRANCHES, 0.0, 0.0
    left, with_first = 0.0, tally.group_of[0]
    for row in range(rows):
        tally.group_of[row] = tally.group_of[row] != with_first
        left += tally.weights[row] * tally.group_of[row]
    split = bits(weight) - bits(total(tally.unknown)) - bits(left) - bits(total(tally.known) - left)
    return CANDIDATE, gain / weight, split / weight


@inline
def gain_of(part: Array, known: Array, base: float, rules: Rules) -> float:
    """The gain, times weight, of parting these class weights from the rest; -1 if not allowed."""
    left = total(part)
    if min(left, total(known) - left) < rules.min_cases - TIE:
        return -1.0
    return base - impurity_of_parts(part, known, True)


@step
def try_every_pair(rows: int, tie: float, rules: Rules, tally: Tally, part: Array) -> float:
    """Go through the subsets that hold the first value, moving one value a time (a Gray code)."""
    base, best, best_members, members = impurity(tally.known, True), -1.0, 1, 1
    copy(tally.counts[0], part)
    for turn in range(1, 2 ** (rows - 1) + 1):
        gain = gain_of(part, tally.known, base, rules)
        if gain > best + tie:
            best, best_members = gain, members
        row = 1
        while not turn >> (row - 1) & 1:
            row += 1
        if row < rows:
            members ^= 1 << row
            add(tally.counts[row], part, 1.0 if members >> row & 1 else -1.0)
    for row in range(rows):
        tally.group_of[row] = best_members >> row & 1
    return best


@step
def try_ordered_cuts(rows: int, tie: float, rules: Rules, tally: Tally, groups: Groups) -> float:
    """Order the values by each class's share in turn, and try every cut of each order."""
    base, best = impurity(tally.known, True), -1.0
    order, part = groups.order[:rows], groups.counts[0]
    for label in range(len(part)):
        if tally.known[label] <= 0.0:
            continue
        for row in range(rows):
            # Rounded, so that shares which differ only by the order of a sum are equal.
            share = tally.counts[row, label] / tally.weights[row]
            order[row], groups.keys[row] = row, round(share / TIE)
        sort_by(order, groups.keys)
        clear(part)
        best_size = 0
        for size in range(1, rows):
            add(tally.counts[order[size - 1]], part, 1.0)
            gain = gain_of(part, tally.known, base, rules)
            if gain > best + tie:
                best, best_size = gain, size
        if best_size:
            for place in range(rows):
                tally.group_of[order[place]] = place < best_size
    return best
