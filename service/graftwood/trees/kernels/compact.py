"""The compact learner's loops: a node's histogram, and each feature's best test from it."""

import math
from typing import NamedTuple

from graftwood.trees.kernels.compiler import Array, kernel, step
from graftwood.trees.kernels.constants import POSITIVE, TIE
from graftwood.trees.kernels.vectors import sort_by

# Counting a node's rows by bin, and dividing them by a test.


@kernel
def tally(
    codes: Array, starts: Array, labels: Array, weights: Array, rows: Array, histogram: Array
) -> None:
    """Add the rows to `histogram`, float64 (bins, classes + 1), whose last column counts rows.

    codes: uint16 (rows, features), each a bin counted from its feature's place in `starts`.
    """
    last = histogram.shape[1] - 1
    for index in range(len(rows)):
        row = rows[index] & POSITIVE
        label, weight = labels[row] & POSITIVE, weights[row]
        for feature in range(codes.shape[1]):
            place = (starts[feature] + codes[row, feature]) & POSITIVE
            histogram[place, label] += weight
            histogram[place, last] += 1.0


@kernel
def partition(codes: Array, feature: int, goes_left: Array, rows: Array, out: Array) -> int:
    """Put the rows that go left at the start of `out`, and count them. The rest fill its end."""
    left, right = 0, len(rows) - 1
    for index in range(len(rows)):
        row = rows[index]
        is_left = goes_left[codes[row & POSITIVE, feature]]
        out[left & POSITIVE] = out[right & POSITIVE] = row  # no branch to mispredict
        left, right = left + is_left, right - (1 - is_left)
    return left


# Each feature's best binary test at a node, from the node's histogram.


class Rules(NamedTuple):
    """What holds at every node."""

    starts: Array  # int64 (features + 1,); a feature's last bin holds its missing values
    is_category: Array  # bool (features,)
    directions: Array  # int64 (features,); 1 or -1 where the rate must rise or fall, else 0
    class_weights: Array  # float64 (classes,)
    monotonic_label: int  # the class whose rate is meant
    min_rows: float


class Scratch(NamedTuple):
    """Room to put one feature's bins in order, and to sum those on the left of a cut."""

    order: Array  # int32, as long as the widest feature
    keys: Array  # float64, likewise
    left: Array  # float64 (classes + 1,)


@step
def loss_of_sides(left: Array, totals: Array, class_weights: Array) -> float:
    """The log loss of both sides together, in nats."""
    loss = left_weight = right_weight = 0.0
    for label in range(len(class_weights)):
        one = left[label] * class_weights[label]
        other = (totals[label] - left[label]) * class_weights[label]
        left_weight, right_weight = left_weight + one, right_weight + other
        if one > 0.0:
            loss -= one * math.log(one)
        if other > 0.0:
            loss -= other * math.log(other)
    return loss + left_weight * math.log(left_weight) + right_weight * math.log(right_weight)


@step
def keeps_order(
    left: Array, totals: Array, label: int, direction: int, lowest: float, highest: float
) -> bool:
    """Whether both sides' true rates lie within the bounds, and in the order asked for."""
    left_weight = weight = 0.0
    for each in range(len(left) - 1):
        left_weight, weight = left_weight + left[each], weight + totals[each]
    one, other = left[label] / left_weight, (totals[label] - left[label]) / (weight - left_weight)
    within = lowest <= one <= highest and lowest <= other <= highest
    return bool(within and direction * (other - one) >= 0.0)


@kernel
def best_tests(
    histogram: Array,
    totals: Array,
    rules: Rules,
    orderings: Array,
    lowest: float,
    highest: float,
    scratch: Scratch,
    losses: Array,
    goes_left: Array,
) -> None:
    """Fill `losses` by feature, infinite where no test is allowed, and `goes_left` by bin.

    A number is cut between two bins. A category's values are put in order of their share of each
    class in `orderings` in turn, and that order is cut. Missing values try each side, and the
    right side alone. `lowest` and `highest` bound the rate of the monotonic class.
    """
    order, keys, left = scratch
    last = histogram.shape[1] - 1  # this column counts rows, and the others weigh classes
    for feature in range(len(losses)):
        start, missing_bin = rules.starts[feature], rules.starts[feature + 1] - 1
        losses[feature], size = math.inf, 0
        for code in range(missing_bin - start):
            order[size] = code  # the next one overwrites it, unless some row is in this bin
            size += histogram[start + code, last] > 0.0
        for ordering in range(len(orderings) if rules.is_category[feature] else 1):
            if rules.is_category[feature]:
                for place in range(size):
                    counts, weight = histogram[start + order[place]], 0.0
                    for label in range(last):
                        weight += counts[label] * rules.class_weights[label]
                    keys[order[place]] = counts[orderings[ordering]] / weight
                sort_by(order[:size], keys)
            best_cut = best_side = -1
            for missing_is_left in range(2 if histogram[missing_bin, last] > 0.0 else 1):
                for column in range(last + 1):
                    left[column] = histogram[missing_bin, column] * missing_is_left
                for cut in range(size):
                    for column in range(last + 1):
                        left[column] += histogram[start + order[cut], column]
                    if min(left[last], totals[last] - left[last]) < rules.min_rows:
                        continue
                    # Known against missing compares no two values, so it has no direction.
                    direction = rules.directions[feature] * (cut < size - 1)
                    label = rules.monotonic_label
                    if label < 0 or keeps_order(left, totals, label, direction, lowest, highest):
                        loss = loss_of_sides(left, totals, rules.class_weights)
                        if loss + TIE * abs(loss) < losses[feature]:
                            losses[feature], best_cut, best_side = loss, cut, missing_is_left
            if best_cut >= 0:
                for place in range(size):
                    goes_left[start + order[place]] = place <= best_cut
                goes_left[missing_bin] = best_side
