"""Binning a table. The compact search looks only at the bins, never at the cells."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from graftwood.errors import LimitError
from graftwood.trees.monitor import Monitor
from graftwood.trees.table import Floats, Ints, Table
from graftwood.trees.targets.target import Actuals, Target
from graftwood.trees.tree import starts

MOST_CUTS = 64
MOST_VALUES = 2**16 - 1
MOST_COUNTS = 2**24
"""A node's histogram has a number for each bin and sum, and a few dozen are held at once."""


class Bins(NamedTuple):
    """A binned table. A feature's bins begin at its entry in `starts`; its last is for missing.

    codes: uint16 (rows, features). cuts: by feature, the largest number in each bin but the last
    two; empty for a category, whose bins are its values. `target` says what each row of `y` adds to
    the sums, and the search knows the rows by nothing else.
    """

    codes: NDArray[np.uint16]
    starts: Ints
    cuts: list[Floats]
    target: Target
    y: Actuals
    weights: Floats
    weights_are_rows: bool

    def totals(self, rows: Ints, groups: Ints, size: int) -> Floats:
        """Add up these rows by group. float64 (size, sums + 1): the sums, then the row count."""
        weights = self.weights[rows]
        counts = np.bincount(groups, weights if self.weights_are_rows else None, size)
        return np.column_stack(
            [self.target.group_sums(self.y[rows], weights, groups, size), counts]
        )


def bin_table(table: Table, monitor: Monitor) -> Bins:
    """Bin every feature, or refuse a table that is too large for the search."""
    codes, cuts, sizes = np.empty(table.cells.shape[::-1], np.uint16), [], []
    repeats = table.case_weights() if table.weights_are_rows else None
    for index, (feature, cells) in enumerate(zip(table.features, table.cells, strict=True)):
        monitor.report(index / len(table.features))
        if len(feature.values) > MOST_VALUES:
            detail = f"compact takes {MOST_VALUES:,} values in a category: ignore {feature.name!r}."
            raise LimitError("limit_exceeded", detail)
        is_category = feature.type == "categorical"
        cuts.append(np.empty(0) if is_category else _cuts(cells, repeats))
        missing_bin = len(feature.values) if is_category else len(cuts[-1]) + 1
        known = cells if is_category else np.searchsorted(cuts[-1], cells)
        codes[:, index] = np.where(np.isnan(cells), missing_bin, known)
        sizes.append(missing_bin + 1)
    check_counts(sum(sizes), table.target.sum_count)
    weights = _exactly_summable(table.case_weights())
    first_bins = starts(np.array(sizes, np.int64))
    return Bins(codes, first_bins, cuts, table.target, table.y, weights, table.weights_are_rows)


def check_counts(bins: int, sums: int) -> None:
    if bins * sums > MOST_COUNTS:
        detail = (
            f"compact takes {MOST_COUNTS:,} candidate cuts times classes, and this table has "
            f"{bins:,} times {sums:,}. Use fewer features or classes."
        )
        raise LimitError("limit_exceeded", detail)


def _cuts(cells: Floats, repeats: Floats | None) -> Floats:
    """Choose a feature's bin edges: every value but the largest if they are few, else quantiles."""
    known = ~np.isnan(cells)
    values, counts = np.unique(cells[known], return_counts=True)
    if len(values) <= MOST_CUTS + 1:
        return values[:-1]
    if repeats is not None:
        counts = np.bincount(np.searchsorted(values, cells[known]), repeats[known])
    # A value that fills many quantiles, as 0 often does, would leave the rest with too few cuts.
    share = counts.sum() / MOST_CUTS
    for _ in range(4):
        share = np.minimum(counts, share).sum() / MOST_CUTS
    reached = np.minimum(counts, share).cumsum()
    quantiles = np.linspace(0, reached[-1], MOST_CUTS + 2)[1:-1]
    places = np.unique(np.searchsorted(reached, quantiles).clip(max=len(values) - 2))
    return values.take(places.astype(np.intp))


def _exactly_summable(weights: Floats) -> Floats:
    """Round weights to a fine grid on which sums are exact, so that their order does not matter."""
    unit = 2.0 ** (np.ceil(np.log2(weights.max() * len(weights))) - 52)
    on_grid: Floats = np.maximum(np.rint(weights / unit), 1.0) * unit
    return on_grid
