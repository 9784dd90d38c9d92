"""Sorting a numeric feature into entries, and reading them."""

from graftwood.trees.kernels.compiler import Array, inline, kernel, step
from graftwood.trees.kernels.growing.state import (
    CASE_BITS,
    CASE_MASK,
    CLASS_BITS,
    RANK_SHIFT,
    UNKNOWN_ENTRY,
)
from graftwood.trees.kernels.vectors import clear, prefetch, sort_by

UNKNOWN_KEY = 2 ** (63 - CASE_BITS) - 1
MAGNITUDE = 2**63 - 1


@inline
def slot_of(entry: int) -> int:
    return int(entry >> CLASS_BITS & CASE_MASK)


@inline
def differ(entry: int, other: int) -> bool:
    """Whether two entries have different values."""
    return (entry ^ other) >> RANK_SHIFT != 0


def sort_entries(column: Array, labels: Array, entries: Array, buffer: Array) -> None:
    """Fill `entries` with a feature's cases, in order of their values.

    NumPy sorts the values' leading bits, and the whole values are compared where those are equal.
    column: float64 (cases,). entries, buffer: int64 (cases,).
    """
    patterns = column.view("int64")
    make_keys(column, patterns, buffer)
    buffer.sort()
    rank_entries(column, patterns, labels, buffer, entries)


@kernel
def rank_entries(
    column: Array, patterns: Array, labels: Array, buffer: Array, entries: Array
) -> None:
    """Make `entries` of the sorted keys in `buffer`. `patterns` is the column's memory as int64."""
    gather(patterns, buffer, entries)
    for index in range(1, len(buffer)):
        key = buffer[index] >> CASE_BITS
        same_key = (key == buffer[index - 1] >> CASE_BITS) & (key != UNKNOWN_KEY)
        if same_key & (entries[index] != entries[index - 1]):
            sort_run(index, column, patterns, buffer, entries)
    rank, last = 0, entries[0]
    for index in range(len(buffer)):
        prefetch(labels[buffer[min(index + 32, len(buffer) - 1)] & CASE_MASK :])
        rank += entries[index] != last
        case, last = buffer[index] & CASE_MASK, entries[index]
        place = UNKNOWN_ENTRY if buffer[index] >> CASE_BITS == UNKNOWN_KEY else rank << RANK_SHIFT
        entries[index] = place | case << CLASS_BITS | labels[case]


@inline
def gather(patterns: Array, keyed: Array, out: Array) -> None:
    """Each keyed case's bits, with those of minus zero made zero."""
    for index in range(len(keyed)):
        prefetch(patterns[keyed[min(index + 32, len(keyed) - 1)] & CASE_MASK :])
        pattern = patterns[keyed[index] & CASE_MASK]
        out[index] = pattern if pattern & MAGNITUDE else 0


@step
def sort_run(inside: int, column: Array, patterns: Array, keyed: Array, gathered: Array) -> None:
    """Sort the cases that share a key with the one at `inside`, by their whole values."""
    key, start, end = keyed[inside] >> CASE_BITS, inside, inside
    while start and keyed[start - 1] >> CASE_BITS == key:
        start -= 1
    while end < len(keyed) and keyed[end] >> CASE_BITS == key:
        end += 1
    run = keyed[start:end]
    for index in range(len(run)):
        run[index] &= CASE_MASK
    sort_by(run, column)
    gather(patterns, run, gathered[start:end])
    for index in range(len(run)):
        run[index] |= -(start + index + 1) << CASE_BITS  # unlike any other, so not sorted again


@kernel
def make_keys(column: Array, patterns: Array, keys: Array) -> None:
    """Each case under a key that never falls as its value rises, spread over the known range."""
    low, high = MAGNITUDE, -MAGNITUDE
    for case in range(len(column)):
        magnitude = (patterns[case] & MAGNITUDE) >> 1  # halved, so that the range fits
        key = keys[case] = -magnitude if patterns[case] < 0 else magnitude
        is_known = column[case] == column[case]
        low, high = min(low, key if is_known else low), max(high, key if is_known else high)
    shift = 0
    while high > low and (high - low) >> shift >= UNKNOWN_KEY:
        shift += 1
    for case in range(len(column)):
        key = (keys[case] - low) >> shift if column[case] == column[case] else UNKNOWN_KEY
        keys[case] = key << CASE_BITS | case


@kernel
def largest_up_to(column: Array, limits: Array, largest: Array, places: Array) -> None:
    """Raise `largest[i]` to each value that is above `limits[i - 1]` but not above `limits[i]`.

    limits: float64, ascending, ending in infinity; their number is a power of two.
    places: int64, scratch. A batch of values is searched for in step, so no search waits.
    """
    for start in range(0, len(column), len(places)):
        values, stride = column[start : start + len(places)], len(limits) // 2
        clear(places)
        while stride:
            middles = limits[stride - 1 :]
            for index in range(len(values)):
                # Adds `stride` if the value is above the middle, without a jump to mispredict.
                places[index] += stride & -int(middles[places[index] & CASE_MASK] < values[index])
            stride //= 2
        for index in range(len(values)):
            if values[index] > largest[places[index] & CASE_MASK]:
                largest[places[index]] = values[index]
