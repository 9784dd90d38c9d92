"""A numeric feature's best cut at a node."""

import math

from graftwood.trees.kernels.arrays import Array
from graftwood.trees.kernels.compiler import inline, step
from graftwood.trees.kernels.constants import TIE
from graftwood.trees.kernels.growing.entries import case_of, differ
from graftwood.trees.kernels.growing.scan import best_cut
from graftwood.trees.kernels.growing.state import (
    CANDIDATE,
    CLASS_MASK,
    FEW_KNOWN,
    GINI,
    NO_CUT,
    NO_GAIN,
    RANK_SHIFT,
    UNKNOWN_ENTRY,
    Offers,
    Rules,
    Scan,
)
from graftwood.trees.kernels.impurity import bits
from graftwood.trees.kernels.vectors import copy


@step
def numeric_offer(
    feature: int,
    column: Array,
    entries: Array,
    counts: Array,
    weight: float,
    unweighted: bool,
    rules: Rules,
    scan: Scan,
    offers: Offers,
) -> int:
    """Fill in the feature's offer and return its status.

    entries: int64, the node's run. counts: float64 (classes,), its class weights, which sum to
    `weight`. unweighted: every case weighs 1, so no weight need be looked up.
    """
    copy(counts, scan.known)
    size, unknown, median = known_size(entries), 0.0, math.nan
    if rules.most_common and 0 < size < len(entries):
        middle = lower_median(entries[:size], scan.weight_of)
        median = column[case_of(entries[middle])]
        fill_unknowns(entries, size, middle, scan.buffer)
        entries, size = scan.buffer[: len(entries)], len(entries)
    for index in range(size, len(entries)):
        part = 1.0 if unweighted else scan.weight_of[case_of(entries[index])]
        scan.known[entries[index] & CLASS_MASK] -= part
        unknown += part
    entries, known, least = entries[:size], weight - unknown, rules.min_cases
    if size == 0 or known < 2 * least - TIE:
        return FEW_KNOWN

    # C4.5 wants a tenth of a class's even share on each hand, but no more than 25 cases.
    side = 0.1 * known / len(counts)
    side = min(side, 25.0) if rules.c45 and side > least + TIE else least
    first, last = cut_range(entries, scan.weight_of, unweighted, side)
    cuts = offers.cuts[feature] = count_cuts(entries, first, last)
    if cuts == 0:
        return NO_CUT
    if least > side:
        first, last = cut_range(entries, scan.weight_of, unweighted, least)

    # C4.5 charges a test the bits that it takes to name its cut.
    cost, gini = math.log2(cuts) if rules.c45 else 0.0, rules.criterion == GINI
    floor = -weight if gini or rules.thorough else cost
    cut, gain, left = best_cut(
        entries, first, last, unweighted, known, gini, floor, TIE * weight, scan
    )
    if cut < 0:
        return NO_CUT if floor < 0 else NO_GAIN
    low, high = column[case_of(entries[cut - 1])], column[case_of(entries[cut])]
    offers.low[feature] = low if low == low else median
    offers.high[feature] = high if high == high else median
    offers.gain[feature] = (gain - cost) / weight
    offers.split[feature] = (
        bits(weight) - bits(unknown) - bits(left) - bits(known - left)
    ) / weight
    return CANDIDATE if gini or gain > cost + TIE * weight else NO_GAIN


@inline
def known_size(entries: Array) -> int:
    """How many of these sorted entries have a value."""
    size = len(entries)
    while size and entries[size - 1] >= UNKNOWN_ENTRY:
        size -= 1
    return size


@inline
def cut_range(entries: Array, weight_of: Array, unweighted: bool, side: float) -> tuple[int, int]:
    """The first and last places that leave `side` on each hand. Place i lies before entry i."""
    if unweighted:
        first = math.ceil(side - TIE)
        return first, len(entries) - first
    first, last, left, right = 0, len(entries), 0.0, 0.0
    while first < last and left < side - TIE:
        left += weight_of[case_of(entries[first])]
        first += 1
    while last >= first and right < side - TIE:
        last -= 1
        right += weight_of[case_of(entries[last])]
    return first, last


@inline
def count_cuts(entries: Array, first: int, last: int) -> int:
    """How many places from `first` to `last` lie between two different values."""
    cuts, before, after = 0, entries[first - 1 :], entries[first:]
    for index in range(last - first + 1):
        cuts += differ(before[index], after[index])
    return cuts


@step
def lower_median(entries: Array, weight_of: Array) -> int:
    """The first of these known entries at which half their weight is reached."""
    weight = reached = 0.0
    for index in range(len(entries)):
        weight += weight_of[case_of(entries[index])]
    for index in range(len(entries)):
        reached += weight_of[case_of(entries[index])]
        if reached >= weight / 2 - TIE:
            return index
    return len(entries) - 1


@step
def fill_unknowns(entries: Array, size: int, middle: int, buffer: Array) -> None:
    """Copy the run, with the entries from `size` on given the rank of the one at `middle`."""
    rank, unknowns = entries[middle] >> RANK_SHIFT << RANK_SHIFT, len(entries) - size
    copy(entries[:middle], buffer)
    for index in range(unknowns):
        buffer[middle + index] = entries[size + index] - UNKNOWN_ENTRY + rank
    copy(entries[middle:size], buffer[middle + unknowns :])
