"""The tests that a person could put at a node, and how the classes lie along a feature there."""

from dataclasses import dataclass

import numpy as np

from graftwood.trees.conditions import ABOVE_ALL, Condition
from graftwood.trees.growing.learners import LEARNERS
from graftwood.trees.growing.offers import Offer
from graftwood.trees.options.growth import Growth
from graftwood.trees.table import Feature, Floats, Ints, Table
from graftwood.trees.weighting import true_counts

BINS = 10


@dataclass(frozen=True)
class Band:
    """The cases in one range of a feature, or with one value. No `condition` means missing."""

    condition: Condition | None
    counts: Floats


def rank_tests(cases: Table, table: Table, growth: Growth) -> list[Offer]:
    """Every feature's best test of the `cases` at a node, the learner's own choice first.

    Both tables have any class weights multiplied in. Features with no test come last.
    """
    survey = LEARNERS[growth.algorithm].survey(cases, table, growth)
    offers = survey.offers or [Offer(feature.name, known=0.0) for feature in cases.features]

    def place(offer: Offer) -> tuple[bool, bool, float]:
        return offer != survey.best, offer.excluded is not None, -(merit(offer, growth) or 0.0)

    return sorted(offers, key=place)


def merit(offer: Offer, growth: Growth) -> float | None:
    """The figure by which the learner compares tests; higher is better."""
    return offer.gain_ratio if growth.criterion == "gain_ratio" else offer.gain


def bands(
    cases: Table, index: int, class_weights: Floats | None = None, threshold: float | None = None
) -> list[Band]:
    """The true class counts along one feature, with missing values last. No band is empty.

    An ordered feature is binned at its quantiles, and at `threshold`.
    """
    feature, cells, weights = cases.features[index], cases.cells[index], cases.case_weights()
    known = ~np.isnan(cells)
    if feature.type == "categorical":
        found, places = _by_value(feature, cells[known])
    else:
        found, places = _by_range(feature, cells[known], weights[known], threshold)
    band_of = np.full(len(cases), len(found))
    band_of[known] = places
    counts = np.zeros((len(found) + 1, len(cases.classes)))
    np.add.at(counts, (band_of, cases.labels), weights)
    pairs = zip([*found, None], true_counts(counts, class_weights), strict=True)
    return [Band(condition, row) for condition, row in pairs if row.any()]


def _by_value(feature: Feature, cells: Floats) -> tuple[list[Condition], Ints]:
    codes, places = np.unique(cells.astype(np.intp), return_inverse=True)
    return [Condition(feature, values=(feature.values[code],)) for code in codes], places


def _by_range(
    feature: Feature, cells: Floats, weights: Floats, threshold: float | None
) -> tuple[list[Condition], Ints]:
    edges = np.unique(cells)
    if len(edges) > BINS:
        shares = np.arange(1, BINS) / BINS
        edges = np.quantile(cells, shares, weights=weights, method="inverted_cdf")
    if threshold is not None:  # it takes the place of an edge that parts the cases as it does
        same = cells[cells <= threshold].max(initial=-np.inf)
        edges = np.union1d(edges[edges != same], [threshold])
    edges = edges[edges < cells.max(initial=-np.inf)]
    lows, highs = [None, *edges.tolist()], [*edges.tolist(), ABOVE_ALL[feature.type]]
    ranges = [Condition(feature, low, high) for low, high in zip(lows, highs, strict=True)]
    return ranges, np.searchsorted(edges, cells)
