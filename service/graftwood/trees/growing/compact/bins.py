"""Binning a table. The compact search looks only at the bins, never at the cells."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from graftwood.errors import LimitError
from graftwood.trees.monitor import Monitor
from graftwood.trees.table import Floats, Ints, Table
from graftwood.trees.targets.target import Target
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
    places, weights, dense: what each row adds to the search's sums. Its weight goes to the sum in
        `places`, int32, and its part of `dense`, float64 (rows, any), to the last sums.
    true_count: how many of the sums are of the rows' own targets. Any further ones are a guide's.
    """

    codes: NDArray[np.uint16]
    starts: Ints
    cuts: list[Floats]
    bin_of: list[Ints]
    target: Target
    places: Ints
    weights: Floats
    weights_are_rows: bool
    dense: Floats
    true_count: int
    is_guided: bool

    @property
    def first_fitted(self) -> int:
        """Where the sums that the search fits begin: the guide's, if there is one."""
        return self.true_count * self.is_guided

    @property
    def sum_count(self) -> int:
        return self.first_fitted + self.true_count

    def unguided(self) -> "Bins":
        own = self.dense[:, : self.dense.shape[1] - self.first_fitted]
        return self._replace(dense=np.ascontiguousarray(own), is_guided=False)

    def totals(self, rows: Ints, groups: Ints, size: int) -> Floats:
        """Add up these rows by group: the true sums, any guide's, and last the row count."""
        weights, width = self.weights[rows], self.sum_count - self.dense.shape[1]
        places = groups.astype(np.intp) * width + self.places[rows]
        first = np.bincount(places, weights, size * width).reshape(size, width)
        dense = (np.bincount(groups, column[rows], size) for column in self.dense.T)
        counts = np.bincount(groups, weights if self.weights_are_rows else None, size)
        return np.column_stack([first, *dense, counts]).astype(float, copy=False)

    def true_sums(self, totals: Floats) -> Floats:
        return totals[..., : self.true_count]

    def fitted_sums(self, totals: Floats) -> Floats:
        return totals[..., self.first_fitted : -1]

    def one_row(self, by_place: Floats) -> float:
        """The effective weight of one row in chance variation, allowing for uneven weights."""
        if self.weights_are_rows:
            totals = np.bincount(self.places, self.weights, len(by_place)) * by_place
            return float(totals @ by_place / totals.sum()) if totals.any() else 1.0
        weights = np.sort(self.weights * by_place[self.places])  # so that order plays no part
        return float(np.square(weights).sum() / weights.sum()) if weights.any() else 1.0


def bin_table(
    table: Table,
    monitor: Monitor,
    guide: Floats | None = None,
    least_rows: int = 0,
    steps: Sequence[tuple[int, float]] = (),
) -> Bins:
    """Bin every feature, or refuse a table that is too large for the search.

    `guide` has what each row would add to the sums with a weight of 1. A category's values
    that have fewer than `least_rows` rows share one bin. `steps` are further cuts, with their
    features.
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
            cuts.append(np.union1d(_cuts(cells, repeats), [x for at, x in steps if at == index]))
            bin_of.append(np.empty(0, np.intp))
            missing_bin, known = len(cuts[-1]) + 1, np.searchsorted(cuts[-1], cells)
        codes[:, index] = np.where(np.isnan(cells), missing_bin, known)
        sizes.append(missing_bin + 1)
    check_counts(sum(sizes), table.target.sum_count)
    weights = _exactly_summable(table.case_weights())
    places, width, own = table.target.learning.search_rows(table)
    dense = np.column_stack([own] if guide is None else [own, guide])
    for column in dense.T:
        column[:] = _exactly_summable(column * weights)
    return Bins(
        codes, starts(np.array(sizes, np.int64)), cuts, bin_of, table.target,
        np.require(places, np.int32, ["C", "W"]), weights, table.weights_are_rows,
        np.ascontiguousarray(dense), width + own.shape[1], is_guided=guide is not None,
    )  # fmt: skip


def _exactly_summable(terms: Floats) -> Floats:
    """Round to a fine grid on which sums are exact, so that their order does not matter."""
    unit = 2.0 ** (np.ceil(np.log2((np.abs(terms).max() or 1.0) * len(terms))) - 52)
    on_grid: Floats = np.maximum(np.rint(np.abs(terms) / unit), 1.0) * unit * np.sign(terms)
    return on_grid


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
