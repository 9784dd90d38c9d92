"""Placing a threshold between the two values on either side of a cut."""

from decimal import Context, Decimal

import numpy as np

from graftwood.trees.kernels.constants import TIE
from graftwood.trees.kernels.growing.entries import largest_up_to
from graftwood.trees.options.recipe import Growth
from graftwood.trees.table import Floats, Table

DIGITS = 15
"""A decimal of this many significant digits survives being read as a float."""

EXACT_POWERS = np.array([float(10**power) for power in range(23)])
"""The powers of ten that a float holds exactly."""

PRECISE = Context(prec=40)
"""Decimal arithmetic that does not depend on the calling program's own precision."""


def place_thresholds(
    table: Table, feature: int, low: Floats, high: Floats, growth: Growth
) -> Floats:
    """The thresholds of a feature's cuts, each from `low` up to, but not including, `high`."""
    middle = low / 2 + high / 2  # halved first, so that nothing overflows
    if growth.thresholds == "observed":
        limit = np.minimum(middle + (high * TIE - low * TIE), np.nextafter(high, -np.inf))
        return _largest_values(table.cells[feature], np.maximum(limit, low))
    if table.features[feature].type != "numeric":
        middle = np.floor(middle)  # so that the date shown is the one applied
    else:
        middle = _decimal_midpoints(low, high)
    return np.where((low <= middle) & (middle < high), middle, low)


def _decimal_midpoints(low: Floats, high: Floats) -> Floats:
    """Halfway between the values as they are written: -46.65, not -46.650000000000006.

    Each pair is scaled by a power of ten to whole numbers, whose sum is exact. A pair that needs
    more than `DIGITS` digits has no short midpoint to find, and gets the binary one.
    """
    largest = np.maximum(np.abs(low), np.abs(high))
    decimals = DIGITS - 1 - np.floor(np.log10(largest)).astype(int)
    can_scale = (decimals >= 0) & (decimals < len(EXACT_POWERS))
    scale = EXACT_POWERS[np.where(can_scale, decimals, 0)]
    whole_low, whole_high = np.rint(low * scale), np.rint(high * scale)
    is_short = (whole_low / scale == low) & (whole_high / scale == high)
    middle = np.where(is_short, (whole_low / 2 + whole_high / 2) / scale, low / 2 + high / 2)
    extreme = ~can_scale  # huge or tiny values are rare, so they may go one by one
    middle[extreme] = list(map(_decimal_midpoint, low[extreme].tolist(), high[extreme].tolist()))
    return middle


def _decimal_midpoint(low: float, high: float) -> float:
    return float(PRECISE.divide(PRECISE.add(Decimal(repr(low)), Decimal(repr(high))), 2))


def _largest_values(column: Floats, limits: Floats) -> Floats:
    """For each limit, the column's largest value that is not above it."""
    distinct, places = np.unique(limits, return_inverse=True)
    size = 2 ** len(distinct).bit_length()  # the kernel's binary search needs a power of two
    padded, largest = np.full(size, np.inf), np.full(size, -np.inf)
    padded[: len(distinct)] = distinct
    largest_up_to(np.require(column, float, ["C", "W"]), padded, largest, np.empty(256, np.int64))
    return np.maximum.accumulate(largest)[places]
