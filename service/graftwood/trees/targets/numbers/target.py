"""The numeric targets: `Number`, whose nodes answer a mean, and `Rate`."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import TYPE_CHECKING, ClassVar, Self, cast

import numpy as np

from graftwood.errors import InputError
from graftwood.trees.table import FeatureType, Floats, Ints
from graftwood.trees.targets.outputs import Output
from graftwood.trees.targets.target import Actuals, Target
from graftwood.trees.wording import DIGITS, amount

if TYPE_CHECKING:
    from graftwood.trees.estimate import Estimate
    from graftwood.trees.targets.learning import Learning

VALUE = Output("value", ("value",), places=(0,))
RANGE = Output("range", ("range_low", "range_high"), places=(1, 2))
PERCENTILES = (0.1, 0.9)
LARGEST = 1e100
"""No value, count or exposure is larger, so that sums of their squares do not overflow."""
_MOST_DIGITS = 15


@dataclass(frozen=True)
class Numeric(Target):
    """What both have in common. The first sum is the rows' weight, and the first value the answer.

    digits: how many significant digits people are shown.
    """

    digits: int = field(default=DIGITS, compare=False, kw_only=True)

    @abstractmethod
    def row_sums(self, y: Actuals) -> Floats:
        """What each row adds to the sums for a weight of 1: float64 (sum_count, rows)."""

    @abstractmethod
    def stats_of(self, sums: Floats) -> Floats:
        """The `stats` of each row of sums, as nearly as the sums alone give them."""

    @property
    def learning(self) -> Learning:
        from graftwood.trees.targets.numbers.learning import learning_of

        return learning_of(self)

    def sums(self, y: Actuals, weights: Floats | None = None) -> Floats:
        parts = self.row_sums(y)
        return cast(Floats, (parts if weights is None else parts * weights).sum(axis=1))

    def group_sums(self, y: Actuals, weights: Floats | None, groups: Ints, size: int) -> Floats:
        parts = self.row_sums(y) if weights is None else self.row_sums(y) * weights
        sums = np.column_stack([np.bincount(groups, each, size) for each in parts])
        return sums.astype(np.float64, copy=False)

    def weight(self, sums: Floats) -> Floats:
        return sums[:, 0]

    def loss(self, sums: Floats, labels: Ints) -> Floats:
        return self.impurity(sums, "")

    def deciding_by(self, decision: object) -> Self:
        if decision is not None:
            detail = f"`decision` chooses among classes, but the task is {self.task}."
            raise InputError("invalid_option", detail)
        return self

    def check_value(self, value: float) -> None:
        if not abs(value) <= LARGEST:
            raise InputError("invalid_option", f"`value` must be within {LARGEST:g} of 0.")

    def telling_apart(self, values: Floats) -> Self:
        """Rounding is small beside the leaves' spread, and makes no neighbours look the same."""
        answers = values[:, 0].tolist()
        size, spread = np.abs(values).max(), np.ptp(answers) or np.ptp(values)
        fewest = math.ceil(math.log10(size / spread)) + 3 if spread else DIGITS

        def changes(digits: int) -> int:
            return sum(a != b for a, b in pairwise(amount(each, digits) for each in answers))

        wanted = changes(_MOST_DIGITS - 3)  # beyond that, it is the arithmetic's own rounding
        enough = (n for n in range(max(fewest, DIGITS), _MOST_DIGITS) if changes(n) >= wanted)
        return replace(self, digits=next(enough, _MOST_DIGITS))

    def amount(self, value: float) -> str:
        return amount(value, self.digits)

    def title(self, label: int, values: Floats) -> str:
        return self.amount(values[0])


@dataclass(frozen=True)
class Number(Numeric):
    """An amount. `y` is float64 (rows,), and the loss is squared error.

    Its sums are of w, w * d and w * d * d, with d = `y` - `origin`. Its values are the mean and
    the two ends of the range. Its stats are those, then the true mean and the standard deviation.

    origin: 0, unless the mean is so large beside the spread that the squares would cancel.
    """

    origin: float = field(default=0.0, compare=False)
    task: ClassVar[str] = "regression"

    @property
    def sum_count(self) -> int:
        return 3

    @property
    def outputs(self) -> tuple[Output, ...]:
        return VALUE, RANGE

    @property
    def columns(self) -> Mapping[str, FeatureType]:
        return {self.name: "numeric"}

    def fitted_to(self, y: Actuals, weights: Floats | None) -> Self:
        return self.around(*_mean_and_sd(*_in_order(y, weights)))

    def around(self, mean: float, sd: float) -> Self:
        """The target of a tree whose root has this mean and standard deviation."""
        return replace(self, origin=mean if abs(mean) > 1000 * sd else 0.0)

    def row_sums(self, y: Actuals) -> Floats:
        return np.stack([np.ones(len(y)), off := y - self.origin, off * off])

    def values(self, sums: Floats) -> Floats:
        """Sums know no percentiles, so here the range is just the mean. `Tree.values` has it."""
        return np.repeat(self.origin + _ratio(sums[:, 1], sums[:, 0])[:, None], 3, axis=1)

    def impurity(self, sums: Floats, criterion: str) -> Floats:
        errors = sums[:, 2] - sums[:, 1] * _ratio(sums[:, 1], sums[:, 0])
        return np.where(errors > 1e-14 * sums[:, 2], errors, 0.0)

    def stats(self, y: Actuals, weights: Floats) -> Floats:
        y, weights = _in_order(y, weights)
        mean, sd = _mean_and_sd(y, weights)
        return np.array([mean, *_percentiles(y, weights), mean, sd])

    def stats_of(self, sums: Floats) -> Floats:
        values, variance = self.values(sums), _ratio(self.impurity(sums, ""), sums[:, 0])
        return np.column_stack([values, values[:, 0], np.sqrt(variance)])

    def caption(self, label: int, values: Floats, cases: str) -> list[str]:
        return [cases, f"80% from {self.amount(values[1])} to {self.amount(values[2])}"]

    def evidence(self, cases: float, loss: float, estimate: Estimate) -> dict[str, float]:
        return {"sd": math.sqrt(loss / cases) if cases else 0.0}


def _in_order(y: Actuals, weights: Floats | None) -> tuple[Floats, Floats]:
    """Sorted, for percentiles, and so that not even the last bit depends on the rows' order."""
    if weights is None or (weights == weights[:1]).all():
        return np.sort(y), np.ones(len(y)) if weights is None else weights
    order = np.lexsort((weights, y))
    return y[order], weights[order]


def _mean_and_sd(y: Floats, weights: Floats) -> tuple[float, float]:
    if not len(y):
        return 0.0, 0.0
    mean = float(np.clip(np.average(y, weights=weights), y[0], y[-1]))  # exact if all are equal
    return mean, math.sqrt(np.average(np.square(y - mean), weights=weights))


def _percentiles(y: Floats, weights: Floats) -> Floats:
    """As `np.percentile` would give them if each row were repeated as often as it weighs."""
    if not len(y):
        return np.zeros(len(PERCENTILES))
    ends = (weights / min(weights.mean(), 1.0)).cumsum()  # light rows still count as rows
    below, share = np.divmod((ends[-1] - 1) * np.array(PERCENTILES), 1)
    low, high = (y.take(ends.searchsorted(below + step), mode="clip") for step in (0.5, 1.5))
    return cast(Floats, low + share * (high - low))


@dataclass(frozen=True)
class Rate(Numeric):
    """A count over an exposure. `y` is float64 (rows, 2) of both, and the loss is Poisson deviance.

    Its sums are of w, w * events, w * exposure and w * events * log(events / exposure). Its one
    value is the rate. Its stats are that and the deviance.

    exposure: its column, or None if every row has an exposure of 1.
    base: the rate of all the training rows, or 0 if that is not known.
    """

    exposure: str | None = None
    base: float = field(default=0.0, compare=False)
    task: ClassVar[str] = "poisson"

    @property
    def sum_count(self) -> int:
        return 4

    @property
    def outputs(self) -> tuple[Output, ...]:
        return (VALUE,)

    @property
    def columns(self) -> Mapping[str, FeatureType]:
        return dict.fromkeys(filter(None, (self.name, self.exposure)), "numeric")

    def fitted_to(self, y: Actuals, weights: Floats | None) -> Self:
        _, events, exposure, _ = self.sums(y, weights).tolist()
        return replace(self, base=events / exposure if exposure else 0.0)

    def row_sums(self, y: Actuals) -> Floats:
        events, exposure = y.T
        return np.stack([np.ones(len(y)), events, exposure, times_log_ratio(events, exposure)])

    def values(self, sums: Floats) -> Floats:
        """Events over exposure. A rate of 0 would say that an event cannot happen.

        So a node with none is given half an event, and the exposure in which the whole table has
        that many. Its rate is below the base rate, and falls as its own exposure grows.
        """
        events, exposure = sums[:, 1], sums[:, 2]
        further = 0.5 / self.base if self.base else 0.0
        without = _ratio(np.full(len(sums), 0.5), exposure + further)
        return np.where(events > 0, _ratio(events, exposure), without)[:, None]

    def impurity(self, sums: Floats, criterion: str) -> Floats:
        deviance = 2 * (sums[:, 3] - times_log_ratio(sums[:, 1], sums[:, 2]))
        return np.where(deviance > 1e-13 * np.abs(sums[:, 3]), deviance, 0.0)

    def stats(self, y: Actuals, weights: Floats) -> Floats:
        return cast(Floats, self.stats_of(self.sums(y, weights)[None])[0])

    def stats_of(self, sums: Floats) -> Floats:
        return np.column_stack([self.values(sums), self.impurity(sums, "")])

    def strata(self, y: Actuals) -> Ints:
        return (y[:, 0] > 0).astype(np.int32)

    def check_value(self, value: float) -> None:
        super().check_value(value)
        if value <= 0:
            raise InputError("invalid_option", "`value` is a rate, so it must be above 0.")

    def figures(self, sums: Floats) -> dict[str, float]:
        return {"events": float(sums[1]), "exposure": float(sums[2])}

    def describe_sums(self, sums: Floats) -> list[str]:
        events = f"{amount(sums[1], 7)} {'event' if sums[1] == 1 else 'events'}"
        return [f"{events}, exposure {amount(sums[2], 5)}" if self.exposure else events]

    def rule_caption(self) -> str:
        unit = f"unit of {self.exposure}" if self.exposure else "row"
        return f"A leaf's value is its rate of {self.name} for each {unit}."

    def evidence(self, cases: float, loss: float, estimate: Estimate) -> dict[str, float]:
        return {"deviance": loss}


def deviances(y: Actuals, rates: Floats) -> Floats:
    """Each row's Poisson deviance, if these rates are its answers."""
    events, expected = y[:, 0], rates * y[:, 1]
    return 2 * (times_log_ratio(events, expected) - events + expected)


def times_log_ratio(events: Floats, exposure: Floats) -> Floats:
    """events * log(events / exposure), which is 0 where there are no events."""
    ratio = _ratio(events, exposure)
    return events * np.log(np.where(ratio > 0, ratio, 1.0))


def _ratio(above: Floats, below: Floats) -> Floats:
    """0 where there is nothing to divide by, as at a node that no row reaches."""
    return cast(Floats, np.divide(above, below, out=np.zeros(np.shape(above)), where=below > 0))
