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

    codes: uint16 (rows, features).
    cuts: by feature, the largest number in each bin but the last two. It is empty for a category.
    bin_of: by feature, the bin of each of a category's values. Pooled values have the same one.
    target: it says what each row of `y` adds to the true sums.
    guide: float64 (rows, sums), what each row adds to the sums that the search fits in place of the
        true ones. With no guide it has no columns.
    """

    codes: NDArray[np.uint16]
    starts: Ints
    cuts: list[Floats]
    bin_of: list[Ints]
    target: Target
    y: Actuals
    weights: Floats
    weights_are_rows: bool
    guide: Floats

    @property
    def is_guided(self) -> bool:
        return bool(self.guide.shape[1])

    def totals(self, rows: Ints, groups: Ints, size: int) -> Floats:
        """Add up these rows by group: the true sums, any guide's, and last the row count."""
        weights = self.weights[rows]
        true = self.target.group_sums(self.y[rows], weights, groups, size)
        guided = (np.bincount(groups, column[rows], size) for column in self.guide.T)
        counts = np.bincount(groups, weights if self.weights_are_rows else None, size)
        return np.column_stack([true, *guided, counts])

    def true_sums(self, totals: Floats) -> Floats:
        return totals[..., : self.target.sum_count]

    def fitted_sums(self, totals: Floats) -> Floats:
        """The sums that the search fits: the guide's if there is one."""
        return totals[..., self.guide.shape[1] : -1]


def bin_table(
    table: Table, monitor: Monitor, guide: Floats | None = None, least_rows: int = 0
) -> Bins:
    """Bin every feature, or refuse a table that is too large for the search.

    `guide` has what each row would add to the sums with a weight of 1, and is used up. A category's
    values that have fewer than `least_rows` rows share one bin.
    """
    codes, cuts, bin_of, sizes = np.empty(table.cells.shape[::-1], np.uint16), [], [], []
    repeats = table.case_weights() if table.weights_are_rows else None
    for index, (feature, cells) in enumerate(zip(table.features, table.cells, strict=True)):
        monitor.report(index / len(table.features))
        if len(feature.values) > MOST_VALUES:
            detail = f"compact takes {MOST_VALUES:,} values in a category: ignore {feature.name!r}."
            raise LimitError("limit_exceeded", detail)
        if feature.type == "categorical":
            cuts.append(np.empty(0))
            bin_of.append(_pooled(cells, repeats, len(feature.values), least_rows))
            missing_bin = int(bin_of[-1].max(initial=-1)) + 1
            known = np.append(bin_of[-1], 0)[np.fmax(cells, -1).astype(np.intp)]
        else:
            cuts.append(_cuts(cells, repeats))
            bin_of.append(np.empty(0, np.intp))
            missing_bin, known = len(cuts[-1]) + 1, np.searchsorted(cuts[-1], cells)
        codes[:, index] = np.where(np.isnan(cells), missing_bin, known)
        sizes.append(missing_bin + 1)
    check_counts(sum(sizes), table.target.sum_count)
    # On a fine grid sums are exact, so that their order does not matter.
    unit = 2.0 ** (np.ceil(np.log2(table.case_weights().max() * len(table))) - 52)
    weights = np.maximum(np.rint(table.case_weights() / unit), 1.0) * unit
    if guide is None:
        guide = np.empty((len(table), 0))
    guide *= (weights / unit)[:, None]
    np.multiply(np.rint(guide, out=guide), unit, out=guide)
    first_bins, are_rows = starts(np.array(sizes, np.int64)), table.weights_are_rows
    return Bins(codes, first_bins, cuts, bin_of, table.target, table.y, weights, are_rows, guide)


def _pooled(cells: Floats, repeats: Floats | None, values: int, least_rows: int) -> Ints:
    """A bin for each value. One that no row has keeps its own, and so gets no branch."""
    known = cells >= 0
    weights = None if repeats is None else repeats[known]
    rows = np.bincount(cells[known].astype(np.intp), weights, values)
    is_rare = (rows > 0) & (rows < least_rows)
    return np.where(is_rare, values - is_rare.sum(), np.cumsum(~is_rare) - 1)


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
