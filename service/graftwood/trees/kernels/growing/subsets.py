"""C4.5's subset test: start from one group for each value, and merge pairs while that pays."""

from typing import NamedTuple

from graftwood.trees.kernels.arrays import Array
from graftwood.trees.kernels.compiler import inline, step
from graftwood.trees.kernels.constants import EPSILON, TIE
from graftwood.trees.kernels.growing.state import (
    CANDIDATE,
    GAIN_RATIO,
    NO_GAIN,
    SMALL_BRANCHES,
    Groups,
    Rules,
    Tally,
)
from graftwood.trees.kernels.impurity import bits, impurity
from graftwood.trees.kernels.vectors import add, copy, heaviest, total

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
