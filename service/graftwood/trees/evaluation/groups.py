"""The statistics of groups of rows: shares, ratios and AUCs with intervals, and proxies."""

import math
from typing import NamedTuple

import numpy as np

from graftwood.trees.evaluation.metrics import effective_rows, wilson_interval
from graftwood.trees.evaluation.report import Proxy
from graftwood.trees.table import Feature, Flags, Floats, Ints, Table
from graftwood.trees.tree import Tree

SMALL = 30
"""A group of fewer rows is marked, and no other is compared with it."""
FEW = 10
"""With fewer rows than this on one side, an AUC's variance cannot be estimated."""
MOST_PROXIES, MOST_PREDICTED, MOST_ROWS = 5, 10, 100_000
FOLDS, BANDS, PRIOR_ROWS = 5, 10, 5


class Estimate(NamedTuple):
    """A figure and its 95% interval. Both are None if no row defines it."""

    figure: float | None = None
    interval: list[float] | None = None


class Sample(NamedTuple):
    """The weights and the `group_ids` of all the cases. Each method takes the numbers of some."""

    weights: Floats
    group_ids: Ints | None

    def size(self, rows: Ints, each: Floats | Flags) -> float:
        """How many independent rows would give the mean of `each` as surely as these do."""
        ids = None if self.group_ids is None else self.group_ids[rows]
        return effective_rows(each[rows].astype(float), self.weights[rows], ids)

    def mean(self, rows: Ints, each: Floats | Flags) -> float:
        return min(float(np.average(each[rows], weights=self.weights[rows])), 1.0)

    def share(self, rows: Ints, chosen: Flags) -> Estimate:
        if not len(rows):
            return Estimate()
        share = self.mean(rows, chosen)
        return Estimate(share, wilson_interval(share, self.size(rows, chosen)))

    def auc(self, rows: Ints, scores: Floats, positive: Flags) -> Estimate:
        """The interval is Wilson's, for a share with the variance that DeLong's method gives."""
        sides = rows[positive[rows]], rows[~positive[rows]]
        if not all(map(len, sides)):
            return Estimate()
        level = np.unique(scores[rows], return_inverse=True)[1]
        area, *spreads = _area(level, self.weights[rows], positive[rows])
        sizes = [self.size(side, scores) for side in sides]
        size = min(sizes)  # no AUC varies more than a share of so many rows
        if size >= FEW and sum(spreads) > 0:
            variance = sum(each / (n - 1) for each, n in zip(spreads, sizes, strict=True))
            size = max(area * (1 - area) / variance, size)
        return Estimate(area, wilson_interval(area, size))


def _area(level: Ints, weights: Floats, positive: Flags) -> tuple[float, float, float]:
    """The AUC of ranked scores, then each side's variance in how much of the other it beats."""
    true, false = (np.bincount(level, weights * side) for side in (positive, ~positive))
    true, false = true / true.sum(), false / false.sum()
    beaten, beaten_by = false.cumsum() - false / 2, 1 - true.cumsum() + true / 2
    area = float(np.clip(true @ beaten, 0, 1))
    spreads = true @ (beaten - area) ** 2, false @ (beaten_by - area) ** 2
    return area, round(float(spreads[0]), 12), round(float(spreads[1]), 12)


def ratio_interval(part: Estimate, whole: Estimate) -> list[float] | None:
    """The interval of one share over another, from their own (Donner and Zou's MOVER)."""
    if part.figure is None or not whole.figure or not part.interval or not whole.interval:
        return None
    part_low, part_high = (end * (2 * part.figure - end) for end in part.interval)
    whole_low, whole_high = (end * (2 * whole.figure - end) for end in whole.interval)
    if whole_low < 1e-20:
        return None
    product = part.figure * whole.figure
    low, high = (
        product + math.sqrt(max(product**2 - ends, 0.0))
        for ends in (part_low * whole_high, part_high * whole_low)
    )
    return [part_low / low if low else 0.0, high / whole_low]


def proxies(tree: Tree, table: Table, names: tuple[str, ...], codes: Ints) -> list[Proxy]:
    """The tree's tested features that best tell a group of a column from the rest, the best first.

    A feature predicts by the group's share among the rows with a like value in the other folds.
    So it need not rise or fall with the group, and having many values does not flatter it.
    """
    if len(table) > MOST_ROWS:
        kept = np.random.default_rng(0).choice(len(table), MOST_ROWS, replace=False)
        table, codes = table.take(kept), codes[kept]
    counts = np.bincount(codes)
    largest = np.argsort(-counts, kind="stable")[:MOST_PREDICTED].tolist()
    labels = [code for code in largest if SMALL <= counts[code] <= len(codes) - SMALL]
    if np.count_nonzero(counts) == 2:
        labels = labels[1:]  # each is the other's rest
    if not labels:
        return []
    weights = table.case_weights() / table.case_weights().mean()
    fold, tested = table.folds(FOLDS, 0), {feature.name for feature in tree.tested_features}
    sides = {label: codes == label for label in labels}
    sample, rows = Sample(weights, table.group_ids), np.arange(len(table))
    found: list[Proxy] = []
    for feature, cells in zip(table.features, table.cells, strict=True):
        if feature.name not in tested:
            continue
        cell = _bins(feature, cells) * FOLDS + fold
        scores = {label: _shares_elsewhere(cell, weights, side) for label, side in sides.items()}
        ranks = {label: np.unique(each, return_inverse=True)[1] for label, each in scores.items()}
        best = max(labels, key=lambda label: _area(ranks[label][cell], weights, sides[label])[0])
        auc, interval = sample.auc(rows, scores[best][cell], sides[best])
        assert auc is not None
        assert interval is not None
        found.append(
            {"feature": feature.name, "group": names[best], "auc": auc, "interval": interval}
        )
    return sorted(found, key=lambda each: -each["auc"])[:MOST_PROXIES]


def _bins(feature: Feature, cells: Floats) -> Ints:
    """Number each category, or each band of a number. Missing values are a bin of their own."""
    known = cells[~np.isnan(cells)]
    edges = np.unique(known)
    if feature.type != "categorical" and len(edges) > BANDS:
        edges = np.unique(np.quantile(known, np.arange(1, BANDS + 1) / BANDS, method="lower"))
    return np.searchsorted(edges, cells)


def _shares_elsewhere(cell: Ints, weights: Floats, positive: Flags) -> Floats:
    """For each bin in each fold, how far the other folds' share of `positive` is above usual."""
    size = (int(cell.max()) // FOLDS + 1) * FOLDS
    sums = (np.bincount(cell, x, size).reshape(-1, FOLDS) for x in (weights * positive, weights))
    hits, cases = (each.sum(axis=1, keepdims=True) - each for each in sums)
    usual = hits.sum(axis=0) / np.maximum(cases.sum(axis=0), 1e-12)
    above: Floats = (hits - usual * cases) / (cases + PRIOR_ROWS)
    return above.round(12).ravel()
