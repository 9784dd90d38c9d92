"""A categorical feature's test at a node."""

from graftwood.trees.kernels.arrays import Array
from graftwood.trees.kernels.compiler import inline, step
from graftwood.trees.kernels.constants import SUBSET, TIE, VALUE
from graftwood.trees.kernels.growing.state import (
    CANDIDATE,
    FEW_KNOWN,
    GINI,
    ONE_VALUE,
    SMALL_BRANCHES,
    EncodedTable,
    Groups,
    Offers,
    Rules,
    Tally,
)
from graftwood.trees.kernels.growing.subsets import best_subsets
from graftwood.trees.kernels.growing.tally import fill_commonest, tally_feature
from graftwood.trees.kernels.growing.two_subsets import best_two_subsets
from graftwood.trees.kernels.impurity import bits, impurity
from graftwood.trees.kernels.vectors import total


@inline
def categorical_test(value_count: int, rules: Rules) -> int:
    """The kind of test that these rules give a category: `VALUE` or `SUBSET`."""
    return SUBSET if rules.criterion == GINI or (rules.subsets and value_count > 2) else VALUE


@step
def categorical_offer(
    feature: int,
    columns: EncodedTable,
    cases: Array,
    weights: Array,
    weight: float,
    rules: Rules,
    tally: Tally,
    groups: Groups,
    offers: Offers,
) -> int:
    """Fill in the feature's offer, and return the rows of the tally that holds its groups."""
    status, rows = ONE_VALUE, 0
    if columns.value_count[feature] >= 2:
        status = FEW_KNOWN
        rows = tally_feature(feature, columns, cases, weights, tally, groups.keys)
    if rows:
        if rules.most_common:
            fill_commonest(rows, tally)
        if categorical_test(columns.value_count[feature], rules) == VALUE:
            status, gain, split = value_test_gain(rows, weight, rules, tally)
        elif rules.criterion == GINI:
            status, gain, split = best_two_subsets(rows, weight, rules, tally, groups)
        else:
            status, gain, split = best_subsets(rows, weight, rules, tally, groups, columns.stop)
        offers.gain[feature], offers.split[feature] = gain, split
    offers.status[feature] = status
    return rows


@inline
def value_test_gain(
    rows: int, weight: float, rules: Rules, tally: Tally
) -> tuple[int, float, float]:
    """The status, gain and split of one branch for each value."""
    large_branches = 0
    for row in range(rows):
        tally.group_of[row] = row
        large_branches += tally.weights[row] >= rules.min_cases - TIE
    if large_branches < 2 and not rules.thorough:
        return SMALL_BRANCHES, 0.0, 0.0
    gain, split = impurity(tally.known, False), bits(weight) - bits(total(tally.unknown))
    for row in range(rows):
        gain -= impurity(tally.counts[row], False)
        split -= bits(tally.weights[row])
    return CANDIDATE if large_branches >= 2 else SMALL_BRANCHES, gain / weight, split / weight
