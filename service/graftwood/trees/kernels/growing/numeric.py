"""A numeric feature's best cut at a node.

Few cuts need their gain worked out. The cases are counted in blocks, and two upper bounds on the
gain rule out first whole blocks and then single cuts, so the winner is the same as if all were
tried.

*Spread.* With d a class's left weight less its expected part, Gini gain is W * sum(d^2) / (L * R).
Information gain is at most the like sum that is chi-squared, because ln x <= x - 1. This needs no
logarithm, and dismisses nearly all of a feature that says little. A cut that it lets through meets
a closer bound of the same kind, from ln x <= (x - 1)(x + 5) / (4x + 2).

*Slope.* Moving a case to the left raises the gain by at most the steepest slope that its class has
in the block. This is tight, and dismisses all but the peak of a feature that says much.

With many classes both bounds are loose, so running sums follow the gain from cut to cut instead.
"""

import math

from graftwood.trees.kernels.compiler import Array, inline, step
from graftwood.trees.kernels.constants import TIE
from graftwood.trees.kernels.growing.entries import differ, slot_of
from graftwood.trees.kernels.growing.state import (
    CANDIDATE,
    CLASS_MASK,
    FEW_KNOWN,
    GINI,
    LEAST_BLOCK,
    NO_CUT,
    NO_GAIN,
    RANK_SHIFT,
    UNKNOWN_ENTRY,
    Rules,
    Scan,
    SplitCandidates,
)
from graftwood.trees.kernels.impurity import bits, from_terms, impurity, impurity_of_parts, term
from graftwood.trees.kernels.vectors import clear, copy, total

# The pass over a numeric feature's sorted cases, where most of growing's time goes.

FEW_CLASSES = 8
STEEP = 1e30
"""The slope of a class whose weight on one hand may be nothing."""


@step
def best_cut(
    entries: Array,
    first: int,
    last: int,
    unweighted: bool,
    weight: float,
    gini: bool,
    floor: float,
    tie: float,
    scan: Scan,
) -> tuple[int, float, float]:
    """The place, gain and left weight of the best cut that gains more than `floor`, or place -1.

    entries: int64, the known cases, whose class weights are `scan.known` and sum to `weight`.
    Block b holds the cuts after `first - 1 + b * size`, up to the next block's.
    """
    known, edges, bounds = scan.known, scan.edges, scan.bounds
    size = max(int(math.sqrt(len(entries))) // 2, LEAST_BLOCK, len(known))
    blocks = count_blocks(entries[:last], first - 1, size, unweighted, scan.weight_of, edges)
    for label in range(len(known)):
        share = scan.shares[label] = known[label] / weight
        scan.scales[label] = weight if gini else weight / max(share * math.log(2.0), 1e-18)

    # The gains at the blocks' ends show how high a cut must reach to be worth a look.
    base, bar = math.nan, floor
    for block in range(blocks):
        bounds[block] = spread_bound(edges[block], edges[block + 1], weight, scan)
        if bounds[block] >= bar:
            if base != base:  # worked out only once some block needs it
                base = impurity(known, gini)
            end = min(first - 1 + (block + 1) * size, last)
            if blocks > 2 and differ(entries[end - 1], entries[end]):
                gain = base - impurity_of_parts(edges[block + 1], known, gini)
                bar = max(bar, gain - 3 * tie)

    # `reach` is the most that the cut in hand can gain, by running sums or else by the slopes.
    best, best_gain, best_left, left, slopes = -1, bar, 0.0, scan.left, scan.slopes
    running = len(known) > FEW_CLASSES
    sloped = not (running or gini) and size > LEAST_BLOCK
    for block in range(blocks):
        start = first - 1 + block * size
        end = min(start + size, last)
        if bounds[block] < best_gain or not differ(entries[start], entries[end]):
            continue
        copy(edges[block], left)
        passed, reach, left_terms, right_terms = total(left), math.inf, 0.0, 0.0
        if sloped:
            reach = base - impurity_of_parts(left, known, gini)
            if reach + find_slopes(left, edges[block + 1], weight, known, slopes) < best_gain:
                continue
        if running:
            for label in range(len(known)):
                left_terms += term(left[label], gini)
                right_terms += term(known[label] - left[label], gini)
        for index in range(start, end):
            entry = entries[index]
            label, part = entry & CLASS_MASK, 1.0 if unweighted else scan.weight_of[slot_of(entry)]
            before, rest = left[label], known[label] - left[label]
            left[label], passed = before + part, passed + part
            if sloped:
                reach += part * slopes[label]
            elif running:
                left_terms += term(before + part, gini) - term(before, gini)
                right_terms += term(rest - part, gini) - term(rest, gini)
                reach = base - from_terms(passed, left_terms, gini)
                reach -= from_terms(weight - passed, right_terms, gini)
            if (
                reach >= best_gain
                and differ(entry, entries[index + 1])
                and (running or may_gain(best_gain, left, passed, weight, gini, scan))
            ):
                gain = base - impurity_of_parts(left, known, gini)
                reach = gain if sloped else reach
                if gain > best_gain + tie:
                    best, best_gain, best_left = index + 1, gain, passed
    return best, best_gain, best_left


@inline
def count_blocks(
    entries: Array, start: int, size: int, unweighted: bool, weight_of: Array, edges: Array
) -> int:
    """Fill `edges[b]`, the class weights before block b, and return the number of blocks."""
    clear(edges[0])
    block, begin, end = 0, 0, start
    while True:
        counts, run = edges[block], entries[begin:end]
        if unweighted and len(counts) == 2:
            seconds = 0  # an integer sum, which the compiler turns into vector instructions
            for index in range(len(run)):
                seconds += run[index] & 1
            counts[0], counts[1] = counts[0] + len(run) - seconds, counts[1] + seconds
        else:
            for index in range(len(run)):
                counts[run[index] & CLASS_MASK] += (
                    1.0 if unweighted else weight_of[slot_of(run[index])]
                )
        if end == len(entries):
            return block
        block, begin, end = block + 1, end, min(end + size, len(entries))
        copy(counts, edges[block])


@inline
def may_gain(
    gain: float, left: Array, passed: float, weight: float, gini: bool, scan: Scan
) -> bool:
    """Whether the spread allows this gain to the cut with these class weights on its left."""
    squares = 0.0
    for label in range(len(left)):
        excess = left[label] - passed * scan.shares[label]
        squares += scan.scales[label] * excess * excess
    is_allowed = squares >= gain * passed * (weight - passed)
    if gini or not is_allowed:
        return is_allowed
    nats = 0.0
    for label in range(len(left)):
        known, expected = scan.known[label], passed * scan.shares[label]
        nats += surprise(left[label], expected) + surprise(known - left[label], known - expected)
    return nats >= gain * math.log(2.0)


@inline
def surprise(found: float, expected: float) -> float:
    """An upper bound on found * ln(found / expected) - (found - expected)."""
    excess = found - expected
    return (
        excess * excess * (found + 2 * expected) / max(expected * (4 * found + 2 * expected), 1e-30)
    )


@inline
def spread_bound(low: Array, high: Array, weight: float, scan: Scan) -> float:
    """The most that the spread can be between two edges: as if a class came all first, or last."""
    before, after, squares = total(low), total(high), 0.0
    for label in range(len(low)):
        share, added = scan.shares[label], high[label] - low[label]
        excess = max(high[label] - share * (before + added), share * (after - added) - low[label])
        squares += scan.scales[label] * excess * excess
    least = min(before * (weight - before), after * (weight - after))
    return squares / least if least > 0.0 else math.inf


@inline
def find_slopes(low: Array, high: Array, weight: float, known: Array, slopes: Array) -> float:
    """Fill each class's steepest slope between two edges, and return the most that they add."""
    before, rise = total(low), 0.0
    for label in range(len(low)):
        added, remaining = high[label] - low[label], known[label] - high[label]
        slopes[label] = STEEP
        if added > 0.0 and before > 0.0 and remaining > 1e-6:
            odds = high[label] * (weight - before - added) / (remaining * (before + added))
            slopes[label] = math.log2(odds)
        rise += added * max(slopes[label], 0.0)
    return rise


# A numeric feature's best cut at a node.


@inline
def numeric_candidate(
    feature: int,
    entries: Array,
    counts: Array,
    weight: float,
    mixture: float,
    unweighted: bool,
    rules: Rules,
    scan: Scan,
    candidates: SplitCandidates,
) -> int:
    """Fill in the feature's candidate and return its status.

    entries: int64, the node's run. counts: float64 (classes,), its class weights, which sum to
    `weight` and have the impurity `mixture`. unweighted: every case weighs 1, so no weight need be
    looked up.
    """
    copy(counts, scan.known)
    size, unknown, middle, filled = known_size(entries), 0.0, 0, 0
    if rules.most_common and 0 < size < len(entries):
        middle, filled = lower_median(entries[:size], scan.weight_of), len(entries) - size
        fill_unknowns(entries, size, middle, scan.buffer)
        entries, size = scan.buffer[: len(entries)], len(entries)
    for index in range(size, len(entries)):
        part = 1.0 if unweighted else scan.weight_of[slot_of(entries[index])]
        scan.known[entries[index] & CLASS_MASK] -= part
        unknown += part
    entries, known, least = entries[:size], weight - unknown, rules.min_cases
    if size == 0 or known < 2 * least - TIE:
        return FEW_KNOWN

    # C4.5 wants a tenth of a class's even share on each hand, but no more than 25 cases.
    side = 0.1 * known / len(counts)
    side = min(side, 25.0) if rules.c45 and side > least + TIE else least
    first, last = cut_range(entries, scan.weight_of, unweighted, side)
    cuts = candidates.cuts[feature] = count_cuts(entries, first, last)
    if cuts == 0:
        return NO_CUT
    if least > side:
        first, last = cut_range(entries, scan.weight_of, unweighted, least)

    # C4.5 charges a test the bits that it takes to name its cut.
    cost, gini = math.log2(cuts) if rules.c45 else 0.0, rules.criterion == GINI
    floor = -weight if gini or rules.thorough else cost
    if floor > mixture:  # no cut gains more than there is to gain
        return NO_GAIN
    cut, gain, left = best_cut(
        entries, first, last, unweighted, known, gini, floor, TIE * weight, scan
    )
    if cut < 0:
        return NO_CUT if floor < 0 else NO_GAIN
    median = middle + filled  # the filled entries lie just before it, and take its value
    candidates.low[feature] = slot_of(entries[median if middle < cut <= median else cut - 1])
    candidates.high[feature] = slot_of(entries[median if middle <= cut < median else cut])
    candidates.gain[feature] = (gain - cost) / weight
    candidates.split[feature] = (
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
        left += weight_of[slot_of(entries[first])]
        first += 1
    while last >= first and right < side - TIE:
        last -= 1
        right += weight_of[slot_of(entries[last])]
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
        weight += weight_of[slot_of(entries[index])]
    for index in range(len(entries)):
        reached += weight_of[slot_of(entries[index])]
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
