"""Learning amounts by squared error, and rates by Poisson deviance.

The compact search has sums of its own, which end as its kernels want them: with a denominator, a
total, and the part of the loss that no test changes. An amount is first brought to a common scale.
"""

import math
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, cast

import numpy as np

from graftwood.errors import InputError
from graftwood.trees.evaluation.report import TrainingErrors
from graftwood.trees.growing.compact.bins import Bins
from graftwood.trees.kernels.constants import POISSON, SQUARED_ERROR
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.recipe import Monotonic
from graftwood.trees.predictor import Predictor
from graftwood.trees.pruning.records import LeafJson
from graftwood.trees.table import Floats, Ints, Table
from graftwood.trees.targets.learning import BoosterTask, Effort, Learning, Objective
from graftwood.trees.targets.numbers.target import Numeric, deviances, times_log_ratio
from graftwood.trees.targets.target import Actuals
from graftwood.trees.tree import Tree
from graftwood.trees.wording import in_full

REAL_SHARE, REAL_EVENTS = 0.5, 0.2
"""How much of a guide's amount, or count, is the row's own. The rest is the booster's."""
GUIDED_SHARE = 0.25
"""About how much of the real rows' noise is then left."""
EFFORTS = (
    (20_000, Effort((5, 4, 3, 2), slides=2, searches=3)),
    (100_000, Effort((5, 3, 2), slides=1, searches=3)),
    (math.inf, Effort((4, 2), searches=3)),
)
"""By the most rows. Numbers repay a wider search than classes do, but it is slow on many rows."""
LEAST_VARIANCE = 1e-10
"""What is left of the variance below this share of it is rounding."""
_TINY = 1e-300


class NumericObjective(Objective):
    """Its `noise` is known only from what a rough tree leaves unexplained. See `calibrate`."""

    def __init__(self, bins: Bins, true: "NumericObjective | None" = None) -> None:
        self.scale, self.curve = np.ones(bins.true_count), np.empty(0)
        self._bins, self._true = bins, true
        self.noise = self.price = 0.0
        rows = bins.weights.sum() if bins.weights_are_rows else len(bins.weights)
        self.effort = next(effort for most, effort in EFFORTS if rows <= most)

    @abstractmethod
    def _chance_saving(self, leaves: Floats, residual: float) -> float:
        """What one given test saves by chance on average, from the loss left in each case."""

    def calibrate(self, leaves: Floats) -> None:
        if self._true is not None:
            self._true.calibrate(leaves)
            self.noise = self.price = GUIDED_SHARE * self._true.noise
            return
        self.noise = self.price = self.noise_at(leaves)

    def noise_at(self, sums: Floats) -> float:
        row, weight = self._bins.one_row(np.ones(1)), float(self.weight(sums).sum())
        residual = float(self.loss(sums).sum()) / max(weight - row * len(sums), row)
        return self._chance_saving(sums, residual) * row * (1 + math.log(self._bins.starts[-1] + 2))

    def values(self, sums: Floats) -> Floats:
        return sums[:, -2:-1] / np.maximum(sums[:, -3:-2], _TINY)

    def weight(self, sums: Floats) -> Floats:
        return sums[:, 0]

    def for_guide(self) -> Objective:
        return type(self)(self._bins, self)

    def orderings(self, sums: Floats) -> Ints:
        return np.zeros(1, np.int64)


class SquaredError(NumericObjective):
    kernel_loss = SQUARED_ERROR

    def loss(self, sums: Floats) -> Floats:
        explained = np.square(sums[..., 1]) / np.maximum(sums[..., 0], _TINY)
        return cast(Floats, np.maximum(sums[..., 2] - explained, 0.0))

    def _chance_saving(self, leaves: Floats, residual: float) -> float:
        return max(residual, LEAST_VARIANCE * float(leaves[:, 2].sum() / leaves[:, 0].sum()), _TINY)


class HalfDeviance(NumericObjective):
    kernel_loss = POISSON

    def loss(self, sums: Floats) -> Floats:
        explained = times_log_ratio(sums[..., 2], sums[..., 1])
        return cast(Floats, np.maximum(sums[..., 3] - explained, 0.0))

    def _chance_saving(self, leaves: Floats, residual: float) -> float:
        """Half the dispersion. The deviance understates it where most counts are 0."""
        weights, has_none = self._bins.weights, self._bins.dense[:, 1] == 0
        least = 0.5 * weights[has_none].sum() / weights.sum()
        return max(
            residual, float(least), LEAST_VARIANCE * float(leaves[:, 2].sum() / weights.sum())
        )


@dataclass(frozen=True)
class NumericLearning(Learning):
    target: Numeric

    answer_noun = "value"
    objective_type: ClassVar[type[NumericObjective]]
    loss_key: ClassVar[str]
    explained_key: ClassVar[str]

    @abstractmethod
    def _losses(self, y: Actuals, values: Floats) -> Floats:
        """Each row's loss, if these values are its answers."""

    @abstractmethod
    def _beyond_least(self, sums: Floats, values: Floats) -> Floats:
        """What each row of sums loses by answering this value, beyond what its best would."""

    @abstractmethod
    def _figure(self, tree: Tree, mean_loss: float) -> float:
        """A tree's loss for each case, as reports give it."""

    def weighted_by(self, class_weights: object, table: Table) -> Numeric:
        return self.target.fitted_to(table.y, table.weights)

    def objective(self, name: str, decision: object, bins: Bins) -> Objective:
        return self.objective_type(bins)

    def held_out_losses(
        self, tree: Tree, cut_at: Ints, trees: int, table: Table, monitor: Monitor
    ) -> Floats:
        ends, weights = Predictor(tree).predict(table.cells, "stop").nodes, table.case_weights()
        sums, nodes = np.empty((3, trees)), np.arange(len(tree))
        for index in range(trees):
            monitor.report(index / trees)
            stays = tree.tests_above((cut_at <= index) & ~tree.is_leaf) == 0
            answering = np.maximum.accumulate(np.where(stays, nodes, 0))
            losses = weights * self._losses(table.y, tree.values[answering[ends], 0])
            sums[:, index] = losses.sum(), losses @ weights, losses @ losses
        return sums

    def monotonic_place(self, rule: Monotonic, types: Mapping[str, str]) -> int:
        rule.check(types, None)
        return 0

    def describe_value(self, place: int) -> tuple[str, str, str]:
        return repr(self.target.name), "its value", ",.6g"

    def label_of(self, name: str) -> int:
        raise InputError("invalid_option", "This tree answers a number. Use `set_value`.")

    def training_figures(self, tree: Tree, table: Table | None) -> TrainingErrors:
        if table is None:
            sums, values = tree.sums[tree.is_leaf], tree.values[tree.is_leaf, 0]
            loss = float((tree.loss[tree.is_leaf] + self._beyond_least(sums, values)).sum())
            cases = float(tree.weight[tree.is_leaf].sum())
        else:
            values = Predictor(tree).predict(table.cells).values[:, 0]
            loss = float(table.case_weights() @ self._losses(table.y, values))
            cases = float(tree.weight[0])
        explained = 1 - loss / float(tree.loss[0]) if tree.loss[0] else None
        figures = {self.loss_key: self._figure(tree, loss / cases), self.explained_key: explained}
        return cast(TrainingErrors, {"cases": cases, **figures})

    def leaf_records(self, tree: Tree) -> list[LeafJson]:
        nodes = np.flatnonzero(tree.is_leaf)
        columns = nodes, tree.weight[nodes], tree.values[nodes, 0]
        return [
            {"node": node, "cases": cases, "value": value}
            for node, cases, value in zip(*(each.tolist() for each in columns), strict=True)
        ]

    def path_figures(self, tree: Tree, loss: float, expected: float) -> dict[str, Any]:
        return {
            f"training_{self.loss_key}": self._figure(tree, loss),
            f"estimated_{self.loss_key}": self._figure(tree, expected),
        }

    def loss_unit(self, tree: Tree) -> float:
        """The root's, which makes `alpha` a share of the whole loss, as rpart's `cp` is."""
        return float(tree.loss[0] / tree.weight[0]) or 1.0


class NumberLearning(NumericLearning):
    objective_type, loss_key, explained_key = SquaredError, "rmse", "r2"

    def search_rows(self, table: Table) -> tuple[Ints, int, Floats]:
        amounts = _rescaled(table.y, table.y)
        return np.zeros(len(table), np.int32), 1, np.column_stack([amounts, np.square(amounts)])

    def describe_constant(self, table: Table) -> str | None:
        return f"the value {in_full(table.y[0])}" if table.is_constant else None

    def booster_task(self, table: Table) -> BoosterTask:
        mean = float(np.average(table.y, weights=table.weights))
        sd = math.sqrt(np.average(np.square(table.y - mean), weights=table.weights)) or 1.0
        return BoosterTask("squared_error", (table.y - mean) / sd, shift=mean, unit=sd)

    def guide(self, table: Table, boosted: Floats) -> Floats:
        amounts = _rescaled(REAL_SHARE * table.y + (1 - REAL_SHARE) * boosted[:, 0], table.y)
        return np.column_stack([np.ones(len(table)), amounts, np.square(amounts)])

    def _losses(self, y: Actuals, values: Floats) -> Floats:
        return cast(Floats, np.square(y - values))

    def _beyond_least(self, sums: Floats, values: Floats) -> Floats:
        return sums[:, 0] * self._losses(self.target.values(sums)[:, 0], values)

    def _figure(self, tree: Tree, mean_loss: float) -> float:
        return math.sqrt(mean_loss)


def _rescaled(amounts: Floats, like: Floats) -> Floats:
    """Amounts less the median of `like`, and within about 1. Neither depends on the rows' order."""
    middle = np.median(like)
    return cast(Floats, np.ldexp(amounts - middle, -np.frexp(np.abs(like - middle).max())[1]))


class RateLearning(NumericLearning):
    objective_type, loss_key, explained_key = HalfDeviance, "deviance", "deviance_explained"

    def search_rows(self, table: Table) -> tuple[Ints, int, Floats]:
        return np.zeros(len(table), np.int32), 1, _rate_terms(*table.y.T)

    def describe_constant(self, table: Table) -> str | None:
        if not (rates := table.y[:, 0] / table.y[:, 1]).any():
            return "a count of 0"
        return "the same rate" if (rates == rates[0]).all() else None

    def booster_task(self, table: Table) -> BoosterTask:
        """Each rate is given as a multiple of the whole table's."""
        (events, exposure), weights = table.y.T, table.case_weights()
        base = float(events @ weights / (exposure @ weights)) or 1.0
        return BoosterTask("poisson", events / exposure / base, exposure * base, unit=base)

    def guide(self, table: Table, boosted: Floats) -> Floats:
        events, exposure = table.y.T
        events = REAL_EVENTS * events + (1 - REAL_EVENTS) * boosted[:, 0] * exposure
        return np.column_stack([np.ones(len(table)), _rate_terms(events, exposure)])

    def _losses(self, y: Actuals, values: Floats) -> Floats:
        return deviances(y, values)

    def _beyond_least(self, sums: Floats, values: Floats) -> Floats:
        return deviances(sums[:, 1:3], values)

    def _figure(self, tree: Tree, mean_loss: float) -> float:
        """The deviance for a unit of exposure."""
        return float(mean_loss * tree.sums[0, 0] / tree.sums[0, 2])


def _rate_terms(events: Floats, exposure: Floats) -> Floats:
    return np.column_stack([exposure, events, times_log_ratio(events, exposure)])


def learning_of(target: Numeric) -> Learning:
    return {"regression": NumberLearning, "poisson": RateLearning}[target.task](target)
