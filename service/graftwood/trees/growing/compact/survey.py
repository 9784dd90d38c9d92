"""What each feature's best binary test would gain at one node, taken by itself."""

import math

import numpy as np

from graftwood.trees.conditions import show_threshold
from graftwood.trees.growing.compact.assemble import bin_edge
from graftwood.trees.growing.compact.bins import Bins, bin_table
from graftwood.trees.growing.compact.nodes import Splitter, Test
from graftwood.trees.growing.offers import Offer, Survey, impurity
from graftwood.trees.growing.thresholds import place_thresholds
from graftwood.trees.options.growth import Growth
from graftwood.trees.resources.monitor import Monitor
from graftwood.trees.table import Table

NO_TEST = "It has no test that leaves min_rows on each side and keeps to any monotonic rule."


def survey(cases: Table, table: Table, growth: Growth) -> Survey:
    if np.count_nonzero(cases.class_totals()) < 2:
        return Survey(unsplittable="one_class")
    if cases.row_count() < 2 * growth.min_rows:
        return Survey(unsplittable="few_rows")
    bins = bin_table(cases, Monitor())
    splitter = Splitter(bins, cases, growth, np.ones(len(cases.classes)))
    tests = splitter.best_tests(splitter.root(), len(cases.features))
    by_feature = {test.feature: test for test in tests}
    offers = [
        _offer(index, by_feature.get(index), cases, table, bins, growth)
        for index in range(len(cases.features))
    ]
    return Survey(offers, offers[tests[0].feature] if tests else None)


def _offer(
    index: int, test: Test | None, cases: Table, table: Table, bins: Bins, growth: Growth
) -> Offer:
    feature, cells, weights = cases.features[index], cases.cells[index], cases.case_weights()
    known = float(weights[~np.isnan(cells)].sum())
    if test is None:
        return Offer(feature.name, known, excluded="no_cut", detail=NO_TEST)
    gain = max(impurity(cases.class_totals(), growth) - test.loss / math.log(2) / weights.sum(), 0)
    sides, threshold, groups = test.sides(), None, None
    if feature.type == "categorical":
        groups = [[feature.values[code] for code in np.flatnonzero(side[:-1])] for side in sides]
    elif test.parts_values:
        edge = bin_edge(test, feature, bins)
        low, high = cells[cells <= edge].max(keepdims=True), cells[cells > edge].min(keepdims=True)
        threshold = show_threshold(feature, place_thresholds(table, index, low, high, growth)[0])
    missing_child = int(sides[1][-1]) if test.seen[-1] else None
    return Offer(
        feature.name,
        known,
        gain=float(gain),
        threshold=threshold,
        groups=groups,
        missing_child=missing_child,
    )
