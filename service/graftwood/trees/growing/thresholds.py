"""Placing a threshold between the two values on either hand of a cut."""

import numpy as np

from graftwood.trees.kernels.constants import TIE
from graftwood.trees.options import Growth
from graftwood.trees.table import Floats, Table


def place_thresholds(
    table: Table, feature: int, low: Floats, high: Floats, growth: Growth
) -> Floats:
    """Each lies from `low` up to, but not including, `high`."""
    middle = low / 2 + high / 2  # halved first, so that nothing overflows
    if growth.thresholds == "observed":
        values = np.sort(table.cells[feature])
        limit = np.minimum(middle + (high * TIE - low * TIE), np.nextafter(high, -np.inf))
        return values[np.searchsorted(values, np.maximum(limit, low), "right") - 1]
    if table.features[feature].type == "date":
        middle = np.floor(middle)  # so that the date shown is the one applied
    return np.where((low <= middle) & (middle < high), middle, low)
