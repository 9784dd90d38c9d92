"""A categorical feature's test at a node."""

from graftwood.trees.kernels.arrays import Array
from graftwood.trees.kernels.compiler import inline, step
from graftwood.trees.kernels.constants import SUBSET, TIE, VALUE
from graftwood.trees.kernels.growing.state import (
    CANDIDATE,
    CASE_MASK,
    CLASS_MASK,
    FEW_KNOWN,
    GINI,
    ONE_VALUE,
    SMALL_BRANCHES,
    EncodedTable,
    Groups,
    Rules,
    SplitCandidates,
    Tally,
)
from graftwood.trees.kernels.growing.subsets import best_subsets
from graftwood.trees.kernels.impurity import bits, impurity, impurity_of_parts
from graftwood.trees.kernels.vectors import add, clear, copy, heaviest, prefetch, sort_by, total

# Counting a categorical feature's values by class at a node.


@step
def fill_histogram(columns: EncodedTable, cases: Array, weights: Array, tally: Tally) -> None:
    """Count every narrow feature in one pass, reading each case's codes from one cache line."""
    histogram, offsets = tally.histogram, columns.offsets
    clear(histogram)
    for index in range(len(cases)):
        ahead = cases[min(index + 8, len(cases) - 1)] & CASE_MASK
        prefetch(columns.codes[ahead])
        prefetch(columns.labels[ahead:])
        case = cases[index] & CASE_MASK
        codes, weight = columns.codes[case], weights[index]
        label = columns.labels[case] & CLASS_MASK
        of_class = histogram[label:]
        for narrow in range(len(codes)):
            of_class[offsets[narrow] + codes[narrow]] += weight


@inline
def tally_feature(
    feature: int, columns: EncodedTable, cases: Array, weights: Array, tally: Tally, keys: Array
) -> int:
    """Fill the tally, and return its number of rows."""
    if columns.place[feature] >= 0:
        start = columns.offsets[columns.place[feature]]
        rows = read_histogram(tally.histogram[start:], columns.value_count[feature], tally)
    else:
        rows = count_wide(columns.cells[feature], columns.labels, cases, weights, tally, keys)
    clear(tally.known)
    for row in range(rows):
        add(tally.counts[row], tally.known, 1.0)
    return rows


@inline
def read_histogram(histogram: Array, value_count: int, tally: Tally) -> int:
    """Fill the tally from a narrow feature's histogram, and return its number of rows."""
    rows, classes = 0, len(tally.known)
    for value in range(value_count):
        counts = histogram[value * classes : (value + 1) * classes]
        copy(counts, tally.counts[rows])
        tally.values[rows], tally.weights[rows] = value, total(counts)
        rows += tally.weights[rows] > 0.0
    copy(histogram[value_count * classes : (value_count + 1) * classes], tally.unknown)
    return rows


@step
def count_wide(
    column: Array, labels: Array, cases: Array, weights: Array, tally: Tally, keys: Array
) -> int:
    """Fill the tally for a category with many values, and return its number of rows.

    The cost follows the node's cases, however many values the feature has.
    """
    rows, row_of = 0, tally.row_of
    for index in range(len(cases)):
        cell = column[cases[index]]
        if cell == cell and row_of[int(cell)] < 0:
            tally.values[rows], row_of[int(cell)], keys[int(cell)] = int(cell), 0, cell
            rows += 1
    sort_by(tally.values[:rows], keys)
    clear(tally.unknown)
    for row in range(rows):
        row_of[tally.values[row]] = row
        clear(tally.counts[row])
    for index in range(len(cases)):
        cell, label = column[cases[index]], labels[cases[index]]
        if cell == cell:
            tally.counts[row_of[int(cell)], label] += weights[index]
        else:
            tally.unknown[label] += weights[index]
    for row in range(rows):
        row_of[tally.values[row]], tally.weights[row] = -1, total(tally.counts[row])
    return rows


@step
def fill_commonest(rows: int, tally: Tally) -> None:
    """Count the unknown cases as having the commonest value."""
    row = heaviest(tally.weights[:rows], 0)
    add(tally.unknown, tally.counts[row], 1.0)
    add(tally.unknown, tally.known, 1.0)
    tally.weights[row] += total(tally.unknown)
    clear(tally.unknown)


# CART's test of a category: the two subsets of its values with the highest Gini gain.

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


# A categorical feature's test at a node.


@inline
def categorical_test(value_count: int, rules: Rules) -> int:
    """The kind of test that these rules give a category: `VALUE` or `SUBSET`."""
    return SUBSET if rules.criterion == GINI or (rules.subsets and value_count > 2) else VALUE


@step
def categorical_offer(
    feature: int,
    columns: EncodedTable,
    cases: Array,
    weights: Array,
    weight: float,
    rules: Rules,
    tally: Tally,
    groups: Groups,
    offers: SplitCandidates,
) -> int:
    """Fill in the feature's offer, and return the rows of the tally that holds its groups."""
    status, rows = ONE_VALUE, 0
    if columns.value_count[feature] >= 2:
        status = FEW_KNOWN
        rows = tally_feature(feature, columns, cases, weights, tally, groups.keys)
    if rows:
        if rules.most_common:
            fill_commonest(rows, tally)
        if categorical_test(columns.value_count[feature], rules) == VALUE:
            status, gain, split = value_test_gain(rows, weight, rules, tally)
        elif rules.criterion == GINI:
            status, gain, split = best_two_subsets(rows, weight, rules, tally, groups)
        else:
            status, gain, split = best_subsets(rows, weight, rules, tally, groups, columns.stop)
        offers.gain[feature], offers.split[feature] = gain, split
    offers.status[feature] = status
    return rows


@inline
def value_test_gain(
    rows: int, weight: float, rules: Rules, tally: Tally
) -> tuple[int, float, float]:
    """The status, gain and split of one branch for each value."""
    large_branches = 0
    for row in range(rows):
        tally.group_of[row] = row
        large_branches += tally.weights[row] >= rules.min_cases - TIE
    if large_branches < 2 and not rules.thorough:
        return SMALL_BRANCHES, 0.0, 0.0
    gain, split = impurity(tally.known, False), bits(weight) - bits(total(tally.unknown))
    for row in range(rows):
        gain -= impurity(tally.counts[row], False)
        split -= bits(tally.weights[row])
    return CANDIDATE if large_branches >= 2 else SMALL_BRANCHES, gain / weight, split / weight
