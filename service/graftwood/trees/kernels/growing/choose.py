"""Finding the test that each feature offers at a node, and choosing among the offers."""

import math

from graftwood.trees.kernels.arrays import Array
from graftwood.trees.kernels.compiler import step
from graftwood.trees.kernels.constants import EPSILON, TIE
from graftwood.trees.kernels.growing.categorical import categorical_offer, fill_histogram
from graftwood.trees.kernels.growing.numeric import numeric_offer
from graftwood.trees.kernels.growing.state import (
    BELOW_MEAN,
    CANDIDATE,
    CASE_MASK,
    GAIN_RATIO,
    NO_SPLIT,
    Arena,
    EncodedTable,
    Groups,
    Rules,
    Scan,
    SplitCandidates,
    Tally,
)
from graftwood.trees.kernels.vectors import total


@step
def collect_offers(
    start: int,
    end: int,
    counts: Array,
    columns: EncodedTable,
    rules: Rules,
    arena: Arena,
    scan: Scan,
    tally: Tally,
    groups: Groups,
    offers: SplitCandidates,
) -> None:
    """Fill `offers` with each feature's best test of the cases from `start` to `end`.

    counts: float64 (classes,), the class weights of the cases in the arena's run.
    """
    cases, weights, weight = arena.cases[start:end], arena.weights[start:end], total(counts)
    unweighted = True
    for index in range(len(cases)):
        unweighted &= weights[index] == 1.0
    if len(arena.entries) and (rules.most_common or not unweighted):
        for index in range(len(cases)):
            scan.weight_of[cases[index] & CASE_MASK] = weights[index]
    if columns.codes.shape[1]:
        fill_histogram(columns, cases, weights, tally)
    for feature in range(len(columns.cells)):
        if columns.value_count[feature] < 0:
            column, entries = columns.cells[feature], arena.entries[columns.place[feature]]
            offers.status[feature] = numeric_offer(
                feature, column, entries[start:end], counts, weight, unweighted, rules, scan, offers
            )
        else:
            categorical_offer(
                feature, columns, cases, weights, weight, rules, tally, groups, offers
            )


@step
def choose_feature(in_mean: Array, rules: Rules, offers: SplitCandidates) -> int:
    """The winner, or -1. Candidates that a rule excludes get that rule as their status."""
    by_ratio = rules.criterion == GAIN_RATIO
    least_gain = mean_gain(in_mean, offers) - EPSILON if by_ratio else -math.inf
    winner, best = -1, -math.inf
    for feature in range(len(in_mean)):
        if offers.status[feature] != CANDIDATE:
            continue
        gain, split = offers.gain[feature], offers.split[feature]
        if gain < least_gain - TIE:
            offers.status[feature] = BELOW_MEAN
        elif split <= (EPSILON if by_ratio else 0.0) + TIE:
            offers.status[feature] = NO_SPLIT
        elif (worth := gain / split if by_ratio else gain) > best + TIE:
            winner, best = feature, worth
    return winner


@step
def mean_gain(in_mean: Array, offers: SplitCandidates) -> float:
    """The candidates' mean gain. With none it is infinite, so that no feature reaches it."""
    gains, count = 0.0, 0
    for feature in range(len(in_mean)):
        if offers.status[feature] == CANDIDATE and in_mean[feature]:
            gains, count = gains + offers.gain[feature], count + 1
    return gains / count if count else math.inf
