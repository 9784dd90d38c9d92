"""Packing and reading the sorted entries of a numeric feature."""

from graftwood.trees.kernels.arrays import Array
from graftwood.trees.kernels.compiler import inline, kernel
from graftwood.trees.kernels.growing.state import (
    CASE_MASK,
    CLASS_BITS,
    RANK_SHIFT,
    UNKNOWN_ENTRY,
)


@inline
def case_of(entry: int) -> int:
    return int(entry >> CLASS_BITS & CASE_MASK)


@inline
def differ(entry: int, other: int) -> bool:
    """Whether two entries have different values."""
    return (entry ^ other) >> RANK_SHIFT != 0


@kernel
def pack_entries(column: Array, order: Array, labels: Array, entries: Array) -> None:
    """column: float64 (cases,). order: int64 (cases,), ascending by value with NaN last."""
    rank, last = 0, column[order[0]]
    for index in range(len(order)):
        case = order[index] & CASE_MASK
        value = column[case]
        rank, last = rank + (value != last), value
        place = rank << RANK_SHIFT if value == value else UNKNOWN_ENTRY
        entries[index] = place | case << CLASS_BITS | labels[case]
