"""A categorical feature's test at a node."""

from typing import NamedTuple

from graftwood.trees.kernels.compiler import Array, inline, step
from graftwood.trees.kernels.constants import EPSILON, POSITIVE, SUBSET, TIE, VALUE
from graftwood.trees.kernels.growing.state import (
    CANDIDATE,
    CASE_MASK,
    CLASS_MASK,
    FEW_KNOWN,
    GAIN_RATIO,
    GINI,
    NO_GAIN,
    ONE_VALUE,
    SMALL_BRANCHES,
    EncodedTable,
    Groups,
    Rules,
    SplitCandidates,
    Tally,
)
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
    for label in range(len(tally.known)):
        known = 0.0
        for row in range(rows):
            known += tally.counts[row, label]
        tally.known[label] = known
    return rows


@inline
def read_histogram(histogram: Array, value_count: int, tally: Tally) -> int:
    """Fill the tally from a narrow feature's histogram, and return its number of rows."""
    rows, classes = 0, len(tally.known)
    for value in range(value_count):
        weight, row = 0.0, rows & POSITIVE
        for label in range(classes):
            count = tally.counts[row, label] = histogram[(value * classes + label) & POSITIVE]
            weight += count
        tally.values[row], tally.weights[row] = value, weight
        rows += weight > 0.0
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
        cell = column[cases[index] & CASE_MASK]
        if cell == cell and row_of[int(cell)] < 0:
            tally.values[rows], row_of[int(cell)], keys[int(cell)] = int(cell), 0, cell
            rows += 1
    sort_by(tally.values[:rows], keys)
    clear(tally.unknown)
    for row in range(rows):
        row_of[tally.values[row]] = row
        clear(tally.counts[row])
    for index in range(len(cases)):
        cell, label = column[cases[index] & CASE_MASK], labels[cases[index] & CASE_MASK]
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
def categorical_candidates(
    first: int,
    end: int,
    columns: EncodedTable,
    cases: Array,
    weights: Array,
    weight: float,
    rules: Rules,
    tally: Tally,
    groups: Groups,
    candidates: SplitCandidates,
) -> int:
    """Fill in the candidates of the categories among a range of features.

    Return the rows of the tally, which holds the last one's groups. One call serves them all,
    since passing these arguments costs as much as a small node's counting.
    """
    rows = 0
    for feature in range(first, end):
        if columns.value_count[feature] >= 0:
            rows = categorical_candidate(
                feature, columns, cases, weights, weight, rules, tally, groups, candidates
            )
    return rows


@inline
def categorical_candidate(
    feature: int,
    columns: EncodedTable,
    cases: Array,
    weights: Array,
    weight: float,
    rules: Rules,
    tally: Tally,
    groups: Groups,
    candidates: SplitCandidates,
) -> int:
    """Fill in the feature's candidate, and return the rows of the tally that holds its groups."""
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
        candidates.gain[feature], candidates.split[feature] = gain, split
    candidates.status[feature] = status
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
        counts, own = tally.counts[row], bits(tally.weights[row])
        terms = 0.0
        for label in range(len(counts)):
            terms += own if counts[label] == tally.weights[row] else bits(counts[label])
        whole = bits(total(counts)) if rules.most_common else own  # filling adds in another order
        gain, split = gain - (whole - terms), split - own
    return CANDIDATE if large_branches >= 2 else SMALL_BRANCHES, gain / weight, split / weight


# C4.5's subset test: start from one group for each value, and merge pairs while that pays.

LEAST_IMPROVEMENT = 1e-5
"""A merge must raise the gain ratio by more than this."""


class Sums(NamedTuple):
    """What a grouping's merit needs, so that a merge is judged from its two groups alone."""

    info: float  # that of the known cases, less each group's
    weight: float  # that of the unknown cases and the groups
    bits: float  # the same weights' terms in the split
    sizeable: int  # groups that weigh 1 or more


class Merit(NamedTuple):
    """How good a grouping is. `worth` is its gain ratio or its gain, as the criterion has it."""

    gain: float
    split: float
    worth: float


@step
def best_subsets(
    rows: int, weight: float, rules: Rules, tally: Tally, groups: Groups, stop: Array
) -> tuple[int, float, float]:
    """The status, gain and split of the grouping, which is left in `tally.group_of`."""
    group_of = tally.group_of[:rows]
    base, unknown = impurity(tally.known, False), total(tally.unknown)
    size = group_each_value(rows, -1.0, tally, groups)
    current = merit(sum_groups(size, base, unknown, groups), weight, rules)
    apart = group_each_value(rows, 0.5, tally, groups)
    size = merge_single_class_groups(apart, groups, group_of)
    sums = sum_groups(size, base, unknown, groups)
    if size < apart:
        current = merit(sums, weight, rules)
    half_gain = current.gain / 2

    while size > 2 and not stop[0]:
        large_groups = count_large(size, rules, groups)
        first, second, merged = best_pair(
            size, large_groups, half_gain, sums, weight, rules, groups
        )
        must_improve = rules.criterion == GAIN_RATIO and large_groups >= 2
        if first < 0 or (must_improve and merged.worth <= current.worth + LEAST_IMPROVEMENT):
            break
        size, current = merge(first, second, size, groups, group_of), merged
        sums = sum_groups(size, base, unknown, groups)

    status = CANDIDATE if current.worth > TIE else NO_GAIN
    if count_large(size, rules, groups) < 2:
        status = SMALL_BRANCHES
    return status, merit(sums, weight, rules).gain, current.split


@step
def group_each_value(rows: int, least: float, tally: Tally, groups: Groups) -> int:
    """Make a group of each value that weighs more than `least`, and return their number."""
    size = 0
    for row in range(rows):
        tally.group_of[row] = -1
        if tally.weights[row] > least + TIE:
            copy(tally.counts[row], groups.counts[size])
            tally.group_of[row], groups.weights[size] = size, tally.weights[row]
            groups.info[size] = impurity(tally.counts[row], False)
            size += 1
    return size


@step
def merge_single_class_groups(size: int, groups: Groups, group_of: Array) -> int:
    """Merge groups that are all but pure in the same class, and return the new size."""
    counts, weights, first = groups.counts, groups.weights, 0
    while first < size:
        label = 0
        while label < counts.shape[1] and counts[first, label] < 0.1 - TIE:
            label += 1
        if label < counts.shape[1] and weights[first] - counts[first, label] <= 0.1 + TIE:
            second = first + 1
            while second < size:
                if weights[second] - counts[second, label] <= 0.1 + TIE:
                    size = merge(first, second, size, groups, group_of)
                else:
                    second += 1
        first += 1
    return size


@step
def best_pair(
    size: int,
    large_groups: int,
    half_gain: float,
    sums: Sums,
    weight: float,
    rules: Rules,
    groups: Groups,
) -> tuple[int, int, Merit]:
    """The two groups to merge next (-1 if there are none), and the merit once they are merged."""
    barred = heaviest(groups.weights[:size], 0) if large_groups < 3 else -1
    any_will_do = large_groups < 2 or rules.criterion != GAIN_RATIO
    best_first, best_second, best = -1, -1, Merit(-EPSILON, 0.0, 0.0)
    for first in range(size):
        for second in range(first + 1, size):
            if first == barred or second == barred:
                continue
            pair = merit(sums_if_merged(first, second, sums, groups), weight, rules)
            if (
                pair.worth >= best.worth - TIE
                or pair.gain >= half_gain - TIE > best.gain
                or (best_first < 0 and any_will_do)
            ):
                best_first, best_second, best = first, second, pair
    return best_first, best_second, best


@inline
def sums_if_merged(first: int, second: int, sums: Sums, groups: Groups) -> Sums:
    a, b = groups.weights[first], groups.weights[second]
    joint = bits(a + b)
    info = joint
    for label in range(groups.counts.shape[1]):
        info -= bits(groups.counts[first, label] + groups.counts[second, label])
    return Sums(
        sums.info + groups.info[first] + groups.info[second] - info,
        sums.weight,
        sums.bits - bits(a) - bits(b) + joint,
        sums.sizeable - (a >= 1 - TIE) - (b >= 1 - TIE) + (a + b >= 1 - TIE),
    )


@step
def sum_groups(size: int, base: float, unknown: float, groups: Groups) -> Sums:
    """The sums of the first `size` groups. `base` is the impurity of all the known cases."""
    info, weight, terms, sizeable = base, unknown, bits(unknown), 0
    for group in range(size):
        info -= groups.info[group]
        weight += groups.weights[group]
        terms += bits(groups.weights[group])
        sizeable += groups.weights[group] >= 1 - TIE
    return Sums(info, weight, terms, sizeable)


@inline
def merit(sums: Sums, weight: float, rules: Rules) -> Merit:
    """A grouping's figures. With fewer than two sizeable groups it is worth less than nothing."""
    gain, split = sums.info / weight, (bits(sums.weight) - sums.bits) / weight
    if sums.sizeable < 2:
        return Merit(-EPSILON, split, -EPSILON)
    if rules.criterion != GAIN_RATIO:
        return Merit(gain, split, gain)
    return Merit(gain, split, gain / split if split > EPSILON + TIE else -EPSILON)


@inline
def count_large(size: int, rules: Rules, groups: Groups) -> int:
    """How many groups weigh `min_cases` or more."""
    large_groups = 0
    for group in range(size):
        large_groups += groups.weights[group] >= rules.min_cases - TIE
    return large_groups


@step
def merge(first: int, second: int, size: int, groups: Groups, group_of: Array) -> int:
    """Leave the union at `first`, move the last group into the gap, and return the new size."""
    last = size - 1
    add(groups.counts[second], groups.counts[first], 1.0)
    groups.weights[first] += groups.weights[second]
    groups.info[first] = impurity(groups.counts[first], False)
    copy(groups.counts[last], groups.counts[second])
    groups.weights[second], groups.info[second] = groups.weights[last], groups.info[last]
    for row in range(len(group_of)):
        if group_of[row] == second:
            group_of[row] = first
        elif group_of[row] == last:
            group_of[row] = second
    return last
