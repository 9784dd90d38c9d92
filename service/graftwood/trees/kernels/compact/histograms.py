"""Counting a node's rows by bin, and dividing them by a test."""

from graftwood.trees.kernels.arrays import Array
from graftwood.trees.kernels.compiler import kernel
from graftwood.trees.kernels.constants import POSITIVE


@kernel
def tally(
    codes: Array, starts: Array, labels: Array, weights: Array, rows: Array, histogram: Array
) -> None:
    """Add the rows to `histogram`, float64 (bins, classes + 1), whose last column counts rows.

    codes: uint16 (rows, features), each a bin counted from its feature's place in `starts`.
    """
    last = histogram.shape[1] - 1
    for index in range(len(rows)):
        row = rows[index] & POSITIVE
        label, weight = labels[row] & POSITIVE, weights[row]
        for feature in range(codes.shape[1]):
            place = (starts[feature] + codes[row, feature]) & POSITIVE
            histogram[place, label] += weight
            histogram[place, last] += 1.0


@kernel
def partition(codes: Array, feature: int, goes_left: Array, rows: Array, out: Array) -> int:
    """Put the rows that go left at the start of `out`, and count them. The rest fill its end."""
    left, right = 0, len(rows) - 1
    for index in range(len(rows)):
        row = rows[index]
        is_left = goes_left[codes[row & POSITIVE, feature]]
        out[left & POSITIVE] = out[right & POSITIVE] = row  # no branch to mispredict
        left, right = left + is_left, right - (1 - is_left)
    return left
