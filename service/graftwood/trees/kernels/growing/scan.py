"""The pass over a numeric feature's sorted cases, where most of growing's time goes.

Logarithms are dear, so a cut is scored only if a cheap bound lets it beat the best so far. Since
ln x <= x - 1, a cut's gain (in nats, times weight) is at most its chi-squared statistic:

    chi2 = W^2 / (L * R) * (Q - L^2 / W),  with  Q = sum over classes of left^2 / known.

Its Gini gain is at most chi2 times the heaviest class's share.
"""

import math

from graftwood.trees.kernels.arrays import Array
from graftwood.trees.kernels.compiler import step
from graftwood.trees.kernels.growing.entries import case_of, differ
from graftwood.trees.kernels.growing.state import CLASS_MASK, Scan
from graftwood.trees.kernels.impurity import impurity, impurity_of_parts

ROUNDING = 1.0 + 1e-9
"""Q is a long running sum; this keeps the bound above the truth."""


@step
def best_cut(
    entries: Array,
    first: int,
    last: int,
    whole: bool,
    weight: float,
    gini: bool,
    floor: float,
    tie: float,
    scan: Scan,
) -> tuple[int, float, float]:
    """The place, gain and left weight of the best cut that gains more than `floor`, or place -1.

    entries: int64, the known cases, whose class weights are `scan.known` and sum to `weight`.
    """
    known, left, inverse, weight_of = scan.known, scan.left, scan.inverse, scan.weight_of
    most = 0.0
    for label in range(len(known)):
        left[label], most = 0.0, max(most, known[label])
        inverse[label] = 1.0 / known[label] if known[label] > 1e-12 else 0.0
    scale = (weight / most if gini else math.log(2.0)) / (weight * weight)
    base, per_weight = math.nan, 1.0 / weight
    best, best_gain, best_left = -1, floor, 0.0
    squares, passed, bar = 0.0, 0.0, floor * scale
    for index in range(last):
        entry = entries[index]
        label, part = entry & CLASS_MASK, 1.0 if whole else weight_of[case_of(entry)]
        squares += (2.0 * left[label] + part) * part * inverse[label]
        left[label] += part
        passed += part
        if squares * ROUNDING - passed * passed * per_weight < bar * passed * (weight - passed):
            continue
        if index + 1 >= first and differ(entry, entries[index + 1]):
            base = base if base == base else impurity(known, gini)
            gain = base - impurity_of_parts(left, known, gini)
            if gain > best_gain + tie:
                best, best_gain, best_left, bar = index + 1, gain, passed, gain * scale
    return best, best_gain, best_left
