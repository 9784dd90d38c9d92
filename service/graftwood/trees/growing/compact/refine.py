"""Moving each threshold from a bin's edge to the best exact value, or to a round one near it."""

import math
from dataclasses import replace
from datetime import timedelta

import numpy as np

from graftwood.trees.conditions import condition_of
from graftwood.trees.growing.compact.bins import MOST_CUTS
from graftwood.trees.growing.compact.search import Splitter
from graftwood.trees.growing.thresholds import place_thresholds
from graftwood.trees.kernels.constants import THRESHOLD, TIE
from graftwood.trees.monotonic import keeps_sides_apart
from graftwood.trees.options.recipe import Growth
from graftwood.trees.predictor import Predictor
from graftwood.trees.reading.iso_dates import EPOCH, MILLISECOND
from graftwood.trees.reading.times import DAY, HOUR, MINUTE, SECOND
from graftwood.trees.table import Floats, Ints, Table
from graftwood.trees.targets.learning import Objective
from graftwood.trees.tree import Tree

MOST_DIGITS = 5


def round_values(kind: str, value: float) -> list[float]:
    """List round values near a threshold: the roundest first and, among equals, the nearer."""
    if kind == "numeric":
        pairs = _numbers(value)
    elif kind == "date":
        pairs = [*_calendar(value), _multiples(value, DAY)]
    else:
        steps = (HOUR, 30 * MINUTE, 15 * MINUTE, 5 * MINUTE, MINUTE, SECOND)
        pairs = [_multiples(value, step) for step in steps]
    values = (each for pair in pairs for each in sorted(pair, key=lambda x: abs(x - value)))
    return [each for each in dict.fromkeys(values) if math.isfinite(each)]


def shortened(value: float, low: float, high: float) -> float:
    """Round a value to six digits, or as few more as keep it at least `low` and below `high`."""
    shorter = (float(f"{value:.{digits}g}") for digits in range(6, 17))
    return next((each for each in shorter if low <= each < high), value)


def _numbers(value: float) -> list[list[float]]:
    if abs(value) < 1e-290:
        return [[0.0]]
    top, pairs = math.floor(math.log10(abs(value))), [[0.0]]
    for power in range(top, top - MOST_DIGITS, -1):
        for step in (5, 1):
            below = step * math.floor(value / 10.0**power / step)
            pairs.append([float(f"{units}e{power}") for units in (below, below + step)])
    return pairs


def _multiples(value: float, step: int) -> list[float]:
    return [value - value % step, value - value % step + step]


def _calendar(value: float) -> list[list[float]]:
    """The last days of years, and of months: "up to 31 March" takes in whole months."""
    moment = EPOCH + math.floor(value / DAY) * timedelta(days=1)
    if not 1 < moment.year < 9999:
        return []
    year, month = moment.replace(month=1, day=1), moment.replace(day=1)
    following = (month + timedelta(days=31)).replace(day=1)
    firsts = [(year, year.replace(year=year.year + 1)), (month, following)]
    return [[float((first - EPOCH) // MILLISECOND - DAY) for first in pair] for pair in firsts]


MOST_CELLS = 400_000
"""The most sums held for all the thresholds tried at once. Past it, only some are tried."""
NEXT_TO_NOTHING = 0.25
"""A change in cost below this share of a leaf's price is ignored, in refining and rounding."""
ROUNDING_SHARE = 0.0005
"""On a large table, a round threshold may cost this share of the tree's whole cost."""


class Refiner:
    """Adjusts a tree's thresholds, and tracks the leaf that each training row reaches."""

    def __init__(
        self, tree: Tree, table: Table, splitter: Splitter, true_objective: Objective
    ) -> None:
        self.tree, self._table, self._objective = tree, table, splitter.objective
        self._true_objective = true_objective
        self._bins, self._rules = splitter.bins, splitter.rules
        self._predictor = Predictor(tree)  # laid out once, since only the thresholds change
        self._ends = self._predictor.predict(table.cells).nodes
        self._leaf_of = np.where(tree.is_leaf, np.cumsum(tree.is_leaf) - 1, -1)
        self._totals = self._tally(np.arange(len(table)), self._ends)
        tests = np.flatnonzero(tree.test == THRESHOLD).tolist()
        self._tests = [node for node in tests if not condition_of(tree, node + 1).is_any_value]

    @property
    def leaf_sums(self) -> Floats:
        """The sums that were fitted, for each leaf: float64 (leaves, sums)."""
        return self._bins.fitted_sums(self._totals)

    @property
    def true_leaf_sums(self) -> Floats:
        return self._bins.true_sums(self._totals)

    def slide(self) -> None:
        """Try each test at every cut of its feature, with the tests below it as they are."""
        for node in self._tests:
            now = self.tree.threshold[node]
            values = np.union1d(self._bins.cuts[self.tree.feature[node]], now)
            costs, margin = self._costs(node, values)[0], self._objective.price * NEXT_TO_NOTHING
            self._move(node, values[_better(costs, int(np.searchsorted(values, now)), margin)])

    def refine(self) -> None:
        """Try every value between the candidate cuts on either side, from the root down."""
        for node in self._tests:
            cuts, now = self._bins.cuts[self.tree.feature[node]], self.tree.threshold[node]
            if len(cuts) < MOST_CUTS / 2:
                continue  # each value was a candidate already
            edges = np.concatenate(([-np.inf], cuts, [np.inf]))
            place = int(np.searchsorted(edges, now))
            _, cells = self._rows_at(node)
            values = np.unique(cells[(cells > edges[place - 1]) & (cells < edges[place + 1])])
            stride = len(values) * self._totals.size // MOST_CELLS + 1
            values = np.union1d(values[::stride], now)
            costs, true_costs = self._costs(node, values)
            best = _better(
                costs, int(np.searchsorted(values, now)), self._objective.price * NEXT_TO_NOTHING
            )
            # A guide blurs a sharp step, which the real rows then show beyond doubt.
            best = _better(true_costs, best, self._true_objective.price)
            if values[best] != now:
                self._move(node, values[best])

    def place(self, growth: Growth) -> Tree:
        """Return the tree with each threshold placed and rounded as `growth` asks."""
        for node in self._tests:
            now, (_, cells) = self.tree.threshold[node], self._rows_at(node)
            low, high = cells[cells <= now], cells[cells > now]
            if len(low) and len(high):
                sides = low.max(keepdims=True), high.min(keepdims=True)
                feature = int(self.tree.feature[node])
                threshold = float(place_thresholds(self._table, feature, *sides, growth)[0])
                is_numeric = self.tree.features[feature].type == "numeric"
                if growth.thresholds == "midpoint" and is_numeric:
                    threshold = shortened(threshold, low.max(), high.min())
                self._move(node, threshold)
            if growth.round and not self.tree.features[self.tree.feature[node]].ordered:
                self._round(node)
        return self.tree

    def _round(self, node: int) -> None:
        """Move a threshold to the roundest value near it that costs next to nothing."""
        now = float(self.tree.threshold[node])
        rounder = round_values(self.tree.features[self.tree.feature[node]].type, now)
        values = np.union1d(rounder, now)
        (costs, true_costs), at = self._costs(node, values), np.searchsorted(values, now)
        price = self._true_objective.price
        margin = max(price * NEXT_TO_NOTHING, ROUNDING_SHARE * costs[at])
        will_do = (costs <= costs[at] + margin) & (
            true_costs <= true_costs[at] + max(margin, price)
        )
        self._move(node, next((value for value in rounder if value in values[will_do]), now))

    def _costs(self, node: int, thresholds: Floats) -> tuple[Floats, Floats]:
        """The tree's cost with each of these rising thresholds, as fitted and on the true sums.

        It is infinite where the threshold breaks a rule.
        """
        rows, cells = self._rows_at(node)
        within = (cells > thresholds[0]) & (cells <= thresholds[-1])
        rows, first_left = rows[within], np.searchsorted(thresholds, cells[within])
        if_left, if_right = (self._reach(node, side, rows) for side in (np.inf, -np.inf))
        lefts = self._tally_groups(rows, if_left, first_left, len(thresholds))
        rights = self._tally_groups(rows, if_right, first_left, len(thresholds))
        others = self._totals - self._tally(rows, self._ends[rows])
        totals = others + rights.sum(axis=0) + (lefts - rights).cumsum(axis=0)
        # A row that would stop short of a leaf is in no count, and that rules the threshold out.
        allowed = totals[..., -1].sum(axis=1) == self._table.row_count()
        allowed &= totals[..., -1].min(axis=1) >= self._rules.min_rows
        sums = self._bins.true_sums(totals)
        if (place := self._rules.monotonic_place) >= 0:
            rates = self._objective.values(np.concatenate(sums))[:, place].reshape(sums.shape[:2])
            allowed &= keeps_sides_apart(self.tree, self._rules.directions, rates)
        true = np.where(allowed, self._true_objective.cost(sums).sum(axis=1), np.inf)
        if not self._bins.is_guided:
            return true, true
        fitted = self._objective.cost(self._bins.fitted_sums(totals)).sum(axis=1)
        return np.where(allowed, fitted, np.inf), true

    def _move(self, node: int, threshold: float) -> None:
        now, (rows, cells) = self.tree.threshold[node], self._rows_at(node)
        rows = rows[(cells <= now) != (cells <= threshold)]
        if len(rows):
            ends = self._reach(node, threshold, rows)
            self._totals += self._tally(rows, ends)
            self._totals -= self._tally(rows, self._ends[rows])
            self._ends[rows] = ends
        self.tree = replace(self.tree, threshold=self._thresholds_with(node, threshold))

    def _rows_at(self, node: int) -> tuple[Ints, Floats]:
        """The rows that reach a test, and their cells of its feature."""
        rows = np.flatnonzero((self._ends >= node) & (self._ends < self.tree.end[node]))
        return rows, self._table.cells[self.tree.feature[node]][rows]

    def _reach(self, node: int, threshold: float, rows: Ints) -> Ints:
        """Where these rows would end, if the node had this threshold."""
        cells = self._table.cells.take(rows, axis=1)
        return self._predictor.nodes_with(self._thresholds_with(node, threshold), cells)

    def _thresholds_with(self, node: int, threshold: float) -> Floats:
        thresholds = self.tree.threshold.copy()
        thresholds[node] = threshold
        return thresholds

    def _tally(self, rows: Ints, ends: Ints) -> Floats:
        """The `Bins.totals` of these rows for each leaf, by where they end."""
        totals: Floats = self._tally_groups(rows, ends, np.zeros(len(rows), int), 1)[0]
        return totals

    def _tally_groups(self, rows: Ints, ends: Ints, groups: Ints, size: int) -> Floats:
        """A `_tally` for each of `size` groups, given each row's group."""
        leaves, width = self._leaf_of[ends], int(self._leaf_of.max()) + 1
        places = (groups * width + leaves)[leaves >= 0]
        return self._bins.totals(rows[leaves >= 0], places, size * width).reshape(size, width, -1)


def _better(costs: Floats, place: int, margin: float) -> int:
    """The place of the least cost, if that beats the one at `place` by more than `margin`."""
    if costs.min() < costs[place] - margin:
        return int(np.argmax(costs <= costs.min() * (1 + TIE)))
    return place
