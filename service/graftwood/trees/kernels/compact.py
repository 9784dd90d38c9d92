"""The compact learner's loops: a node's histogram, and each feature's best test from it."""

import math
from typing import NamedTuple

from graftwood.trees.kernels.compiler import Array, kernel, step
from graftwood.trees.kernels.constants import LOG_LOSS, POSITIVE, SQUARED_ERROR, TIE
from graftwood.trees.kernels.vectors import sort_by

# Counting a node's rows by bin, and dividing them by a test.


@kernel
def tally(
    codes: Array,
    starts: Array,
    places: Array,
    weights: Array,
    dense: Array,
    rows: Array,
    histogram: Array,
) -> None:
    """Add the rows to `histogram`, float64 (bins, columns), whose last column counts rows.

    codes: uint16 (rows, features), each a bin counted from its feature's place in `starts`.
    A row adds its weight to the column in `places`, int32, which for a class is all that it adds.
    Its part of `dense`, float64 (rows, any), goes to the columns just before the last.
    """
    last = histogram.shape[1] - 1
    first_dense = last - dense.shape[1]
    for index in range(len(rows)):
        row = rows[index] & POSITIVE
        column, weight = places[row] & POSITIVE, weights[row]
        for feature in range(codes.shape[1]):
            place = (starts[feature] + codes[row, feature]) & POSITIVE
            histogram[place, column] += weight
            histogram[place, last] += 1.0
            for each in range(dense.shape[1]):
                histogram[place, (first_dense + each) & POSITIVE] += dense[row, each]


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
    """What holds at every node.

    A histogram's columns are the rows' true sums, then any guide's, then the row count. Under
    `LOG_LOSS` the sums are the weights of the classes. Under the other losses they end with a
    denominator, a total, and the part of the loss that no test changes.
    """

    starts: Array  # int64 (features + 1,); a feature's last bin holds its missing values
    is_category: Array  # bool (features,)
    directions: Array  # int64 (features,); 1 or -1 where the value must rise or fall, else 0
    loss: int
    scale: Array  # float64 (sums,); the class weights
    curve: Array  # float64, or empty; see `on_curve`
    fitted: int  # the first column of the sums that the loss is of: 0, or the guide's
    monotonic_place: int  # the class whose rate is meant, 0 for a number, or -1 with no rule
    min_rows: float


class Scratch(NamedTuple):
    """Room to put one feature's bins in order, and to sum those on the left of a cut."""

    order: Array  # int32, as long as the widest feature
    keys: Array  # float64, likewise
    left: Array  # float64 (columns,)


@step
def loss_of_sides(left: Array, totals: Array, rules: Rules) -> float:
    """The loss of both sides together: log loss or Poisson's in nats, or the squared error."""
    if rules.loss != LOG_LOSS:
        at = rules.fitted + len(rules.scale) - 3
        saved = saving(left[at], left[at + 1], rules.loss)
        saved += saving(totals[at] - left[at], totals[at + 1] - left[at + 1], rules.loss)
        return float(totals[at + 2] - saved)
    loss = left_weight = right_weight = 0.0
    for label in range(len(rules.scale)):
        column = (rules.fitted + label) & POSITIVE
        one = left[column] * rules.scale[label]
        other = (totals[column] - left[column]) * rules.scale[label]
        left_weight, right_weight = left_weight + one, right_weight + other
        if one > 0.0:
            loss -= one * math.log(one)
        if other > 0.0:
            loss -= other * math.log(other)
    if len(rules.curve):
        at = rules.fitted
        loss += on_curve(left[at], left[at + 1], rules.curve)
        loss += on_curve(totals[at] - left[at], totals[at + 1] - left[at + 1], rules.curve)
    return loss + left_weight * math.log(left_weight) + right_weight * math.log(right_weight)


@step
def on_curve(first: float, second: float, curve: Array) -> float:
    """A further loss of two classes' weights. `curve` has it for a unit, by the second's share."""
    place = second / (first + second) * (len(curve) - 1)
    below = min(int(place), len(curve) - 2)
    height = curve[below] + (place - below) * (curve[below + 1] - curve[below])
    return float((first + second) * height)


@step
def saving(denominator: float, total: float, loss: int) -> float:
    """The part of a loss that answering with `total / denominator` takes off."""
    if loss == SQUARED_ERROR:
        return total * total / denominator
    return total * math.log(total / denominator) if total > 0.0 else 0.0


@step
def sort_key(sums: Array, label: int, rules: Rules) -> float:
    """What a category's values are put in order of: a class's share, or the mean."""
    if rules.loss != LOG_LOSS:
        at = rules.fitted + len(rules.scale) - 3
        return float(sums[at + 1] / sums[at])
    weight = 0.0
    for each in range(len(rules.scale)):
        weight += sums[rules.fitted + each] * rules.scale[each]
    return float(sums[rules.fitted + label] / weight)


@step
def keeps_order(
    left: Array, totals: Array, rules: Rules, direction: int, lowest: float, highest: float
) -> bool:
    """Whether both sides' true values lie within the bounds, and in the order asked for."""
    first, end, top = 0, len(rules.scale), rules.monotonic_place
    if rules.loss != LOG_LOSS:
        first, end, top = end - 3, end - 2, end - 2
    left_weight = weight = 0.0
    for each in range(first, end):
        left_weight, weight = left_weight + left[each], weight + totals[each]
    one, other = left[top] / left_weight, (totals[top] - left[top]) / (weight - left_weight)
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

    A number is cut between two bins. A category's values are put in order by each of `orderings`
    in turn, and that order is cut. Missing values try each side, and the right side alone.
    `lowest` and `highest` bound the value that `monotonic` is about.
    """
    order, keys, left = scratch
    last = histogram.shape[1] - 1  # this column counts rows
    for feature in range(len(losses)):
        start, missing_bin = rules.starts[feature], rules.starts[feature + 1] - 1
        losses[feature], size = math.inf, 0
        for code in range(missing_bin - start):
            order[size] = code  # the next one overwrites it, unless some row is in this bin
            size += histogram[start + code, last] > 0.0
        for ordering in range(len(orderings) if rules.is_category[feature] else 1):
            if rules.is_category[feature]:
                for place in range(size):
                    sums = histogram[start + order[place]]
                    keys[order[place]] = sort_key(sums, orderings[ordering], rules)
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
                    is_free = rules.monotonic_place < 0
                    if is_free or keeps_order(left, totals, rules, direction, lowest, highest):
                        loss = loss_of_sides(left, totals, rules)
                        if loss + TIE * abs(loss) < losses[feature]:
                            losses[feature], best_cut, best_side = loss, cut, missing_is_left
            if best_cut >= 0:
                for place in range(size):
                    goes_left[start + order[place]] = place <= best_cut
                goes_left[missing_bin] = best_side
