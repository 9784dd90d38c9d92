"""Placing a threshold between the two values on either hand of a cut."""

import numpy as np

from graftwood.trees.kernels.constants import TIE
from graftwood.trees.kernels.growing.entries import largest_up_to
from graftwood.trees.options.growth import Growth
from graftwood.trees.table import Floats, Table


def place_thresholds(
    table: Table, feature: int, low: Floats, high: Floats, growth: Growth
) -> Floats:
    """The thresholds of a feature's cuts, each from `low` up to, but not including, `high`."""
    middle = low / 2 + high / 2  # halved first, so that nothing overflows
    if growth.thresholds == "observed":
        limit = np.minimum(middle + (high * TIE - low * TIE), np.nextafter(high, -np.inf))
        return _largest_values(table.cells[feature], np.maximum(limit, low))
    if table.features[feature].type == "date":
        middle = np.floor(middle)  # so that the date shown is the one applied
    return np.where((low <= middle) & (middle < high), middle, low)


def _largest_values(column: Floats, limits: Floats) -> Floats:
    """For each limit, the column's largest value that is not above it."""
    distinct, places = np.unique(limits, return_inverse=True)
    size = 2 ** len(distinct).bit_length()  # the kernel's binary search needs a power of two
    padded, largest = np.full(size, np.inf), np.full(size, -np.inf)
    padded[: len(distinct)] = distinct
    largest_up_to(np.require(column, float, ["C", "W"]), padded, largest, np.empty(256, np.int64))
    return np.maximum.accumulate(largest)[places]
