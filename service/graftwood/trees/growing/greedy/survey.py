"""Running the growing kernel on one node alone, to see what it made of every feature."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from graftwood.trees.conditions import show_threshold
from graftwood.trees.growing.greedy.columns import (
    counts_in_mean,
    encode_table,
    make_rules,
    sort_cases,
)
from graftwood.trees.growing.greedy.scratch import make_scratch
from graftwood.trees.growing.greedy.subtree import Subtree
from graftwood.trees.growing.offers import Offer, Survey, impurity
from graftwood.trees.growing.thresholds import place_thresholds
from graftwood.trees.kernels.constants import EPSILON, LEAF, TIE
from graftwood.trees.kernels.growing import state
from graftwood.trees.kernels.growing.state import Offers
from graftwood.trees.options.growth import Growth
from graftwood.trees.resources.monitor import Monitor
from graftwood.trees.resources.threads import SameThread
from graftwood.trees.table import Flags, Table

EXCLUSIONS = {
    state.ONE_VALUE: ("one_value", "It has fewer than two values."),
    state.FEW_KNOWN: ("few_known", "Too few cases here have a value."),
    state.NO_CUT: ("no_cut", "No cut leaves enough cases on each hand."),
    state.NO_GAIN: ("no_gain", "Its best test gains nothing, after any cost of the cut."),
    state.SMALL_BRANCHES: ("small_branches", "Fewer than two branches would have min_cases."),
    state.NO_SPLIT: ("no_split", "Nearly all the cases would take one branch."),
    state.BELOW_MEAN: ("below_mean_gain", "Its gain is below the mean gain of the candidates."),
}
OFFERED = (state.CANDIDATE, state.NO_SPLIT, state.BELOW_MEAN)


class Stump(NamedTuple):
    """A tree of one test. `winner` is its feature or -1, and `groups` its branches' values."""

    offers: Offers
    winner: int
    groups: list[list[int]]


def survey(cases: Table, table: Table, growth: Growth) -> Survey:
    """What each feature offers the `cases` at a node of a tree that was grown on `table`."""
    counts = cases.class_totals()
    if counts.sum() - counts.max() <= (EPSILON if growth.algorithm == "c45" else TIE):
        return Survey(unsplittable="one_class")
    if counts.sum() < 2 * growth.min_cases - TIE:
        return Survey(unsplittable="few_cases")
    in_mean = counts_in_mean(table, growth)
    found, winner, _ = _grow_stump(cases, growth, in_mean)
    offers = [_offer(index, cases, table, growth, found) for index in range(len(table.features))]
    gains = found.gain[np.isin(found.status, OFFERED) & in_mean].tolist()
    mean_gain = sum(gains) / len(gains) if gains and growth.criterion == "gain_ratio" else None
    return Survey(offers, offers[winner] if winner >= 0 else None, mean_gain)


def _grow_stump(cases: Table, growth: Growth, in_mean: Flags) -> Stump:
    """Choose one test for these cases, whatever the limits on depth and gain."""
    monitor = Monitor()
    columns = encode_table(cases, growth, monitor)._replace(in_mean=in_mean)
    rules = make_rules(replace(growth, max_depth=1, min_gain=0.0), thorough=True)
    root = Subtree(sort_cases(cases, columns, SameThread(), monitor), cases.class_totals(), 0, None)
    scratch = make_scratch(columns, len(cases.classes))
    root.advance(columns, rules, scratch)
    nodes = root.nodes
    runs = np.column_stack([nodes.group_start, nodes.group_size])[1 : 1 + nodes.child_count[0]]
    groups = [nodes.values[start : start + size].tolist() for start, size in runs if size]
    return Stump(scratch.offers, -1 if nodes.test[0] == LEAF else int(nodes.feature[0]), groups)


def _offer(index: int, cases: Table, table: Table, growth: Growth, found: Offers) -> Offer:
    """One feature's figures, read out of the kernel's arrays."""
    feature, status = table.features[index], int(found.status[index])
    known = ~np.isnan(cases.cells[index])
    counts = np.bincount(cases.labels[known], cases.case_weights()[known]).astype(float)
    weight = float(cases.case_weights().sum())
    gain, split = float(found.gain[index]), float(found.split[index])
    rule, detail = EXCLUSIONS.get(status, (None, None))
    offer = Offer(feature.name, float(counts.sum()), excluded=rule, detail=detail)
    if math.isnan(gain) or (growth.criterion == "gini" and status == state.SMALL_BRANCHES):
        return offer

    offer = replace(offer, gain=gain, split_information=max(split, 0.0))
    if growth.criterion != "gini":
        offer = replace(offer, gain_ratio=gain / split if split > TIE else None)
    elif growth.missing == "fractional" or known.all():
        gini = impurity(counts, growth) - gain * weight / offer.known
        offer = replace(offer, gini=max(gini, 0.0))
    if feature.type != "categorical":
        low, high, cuts = found.low[[index]], found.high[[index]], int(found.cuts[index])
        threshold = show_threshold(feature, place_thresholds(table, index, low, high, growth)[0])
        cost = math.log2(cuts) / weight if growth.algorithm == "c45" else 0.0
        return replace(offer, threshold=threshold, cuts=cuts, cut_cost=cost)
    if status in OFFERED and (growth.subsets or growth.algorithm == "cart"):
        return replace(offer, groups=_best_groups(index, cases, growth) or None)
    return offer


def _best_groups(index: int, cases: Table, growth: Growth) -> list[list[str]]:
    """A category's best grouping. The kernel keeps only the winner's, so it is run on it alone."""
    feature = cases.features[index]
    alone = replace(cases, features=(feature,), cells=cases.cells[[index]])
    groups = _grow_stump(alone, growth, np.ones(1, np.bool_)).groups
    return [[feature.values[value] for value in group] for group in groups]
