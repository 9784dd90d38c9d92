"""Measuring answers against the truth, whatever the target. Importing this loads no kernel."""

import math
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from graftwood.declaration import Invalid
from graftwood.trees.evaluation.report import (
    Figures,
    GroupFigures,
    LeafFigures,
    PairedTest,
    Report,
    TrainingErrors,
)
from graftwood.trees.predictor import Predictions, Predictor
from graftwood.trees.table import Flags, Floats, Ints, Table
from graftwood.trees.targets.target import Actuals, Target
from graftwood.trees.tree import Tree
from graftwood.trees.wording import amount

if TYPE_CHECKING:
    from graftwood.trees.evaluation.proof import GroupSums
    from graftwood.trees.options.recipe import Recipe

DEFAULT_TASK = "classification"
EVALUATORS = {
    "classification": "graftwood.trees.targets.classes.metrics:ClassEvaluator",
    "regression": "graftwood.trees.targets.numbers.metrics:NumberEvaluator",
    "poisson": "graftwood.trees.targets.numbers.metrics:RateEvaluator",
}
"""By task. They are named, not imported, since each builds on this module."""

LEVEL = 0.95
"""Of every interval."""
SIGNIFICANCE = 0.05


@dataclass(frozen=True, eq=False)
class GradedCases:
    """A tree's answers beside the truth, from which every metric is computed.

    actual: each case's `y`. answered: int32 (cases,), its label. values: float64 (cases, values).
    group_ids: as a table has them.
    """

    target: Target
    actual: Actuals
    answered: Ints
    values: Floats
    weights: Floats
    group_ids: Ints | None = None

    def mean(self, each: Floats | Flags) -> float:
        return float((each * self.weights).sum() / self.weights.sum())

    def take(self, cases: Flags | Ints) -> "GradedCases":
        return GradedCases(
            self.target,
            self.actual[cases],
            self.answered[cases],
            self.values[cases],
            self.weights[cases],
            None if self.group_ids is None else self.group_ids[cases],
        )

    def groups(self) -> Ints:
        """Number from 0 what is independent of the rest: each group, or else each case."""
        if self.group_ids is None:
            return np.arange(len(self.actual))
        return np.unique(self.group_ids, return_inverse=True)[1]

    def effective_rows(self, each: Floats) -> float:
        """How many independent rows would give the mean of `each` as surely as these cases do."""
        return effective_rows(each, self.weights, self.group_ids)


def effective_rows(each: Floats, weights: Floats, group_ids: Ints | None) -> float:
    shares = weights / weights.sum()
    rows = 1 / float(np.square(shares).sum())  # Kish: uneven weights carry less than even ones
    if group_ids is None:
        return rows
    group, off = (
        np.unique(group_ids, return_inverse=True)[1],
        each - np.average(each, weights=weights),
    )
    groups = 1 / float(np.square(np.bincount(group, shares)).sum())
    variance = float(np.square(np.bincount(group, shares * off)).sum())
    spread = np.average(off**2, weights=weights)
    return float(np.clip(spread / variance, groups, rows)) if variance else groups


@dataclass(frozen=True)
class Metric:
    """One figure for how good some answers are.

    name: what a request calls it. key: its key in a report. title: its name within a sentence.
    measure: gives None if the cases do not define it. `undefined` says why, of every fold.
    is_share: it is written as a percentage. has_units: it may be of any size, as a price is.
    ideal: its best value, if that is neither the highest nor the lowest.
    worth_doubling: what a tree must gain by it to be worth twice the leaves, however sure that is.
    """

    name: str
    key: str
    title: str
    measure: Callable[[GradedCases], float | None]
    higher_is_better: bool = False
    is_share: bool = False
    has_units: bool = False
    ideal: float | None = None
    undefined: str = ""
    worth_doubling: float = 0.0

    @property
    def heading(self) -> str:
        return self.title[0].upper() + self.title[1:]

    def of(self, figures: Mapping[str, Any]) -> float | None:
        """Its value in a report, or in any other record of figures."""
        return figures.get(self.key)

    def written(self, value: float | None) -> str:
        if value is None:
            return "\N{EN DASH}"
        if self.is_share:
            return f"{value:.1%}"
        if self.has_units:
            return amount(value)
        return f"{value:.3g}" if 0 < abs(value) < 0.01 else f"{value:,.3f}"

    def in_full(self, value: float) -> str:
        """A value with enough digits to tell two close ones apart."""
        if self.has_units:
            return amount(value, 6)
        return format(value, ".2%" if self.is_share else ".4f")

    def signed(self, difference: float) -> str:
        """A difference between two of its values."""
        is_plain = not (self.is_share or self.has_units)
        written = f"{abs(difference):,.3f}" if is_plain else self.written(abs(difference))
        return ("\N{MINUS SIGN}" if difference < 0 else "+") + written

    def as_loss(self, value: float) -> float:
        """The value, turned so that less is better."""
        if self.ideal is not None:
            return abs(value - self.ideal)
        return -value if self.higher_is_better else value


def measure(graded: GradedCases, metrics: Iterable[Metric]) -> dict[str, float | None]:
    """Some metrics, by their keys in a report."""
    return {metric.key: metric.measure(graded) for metric in metrics}


class RequiredKeys(NamedTuple):
    """The keys that a task's records must have beside its metrics, as its pages read them."""

    report: Iterable[str]
    leaf: Iterable[str]
    group: Iterable[str]
    training: Iterable[str] = ()


def require(record: Mapping[str, Any], keys: Iterable[str], place: str = "") -> None:
    for key in keys:
        if key not in record:
            raise Invalid("must be given", f"{place}{key}")


class Evaluator(ABC):
    """How one kind of target is measured.

    metrics: those that a request may name, by name.
    headline: the one that stands for a version. loss: the one that training lowers.
    further: those that are shown beside either.
    otherwise: when two answers count as different, to end the words "answers otherwise".
    """

    metrics: ClassVar[Mapping[str, Metric]]
    headline: ClassVar[Metric]
    loss: ClassVar[Metric]
    further: ClassVar[tuple[Metric, ...]]
    required: ClassVar[RequiredKeys]
    otherwise: ClassVar[str] = ""

    @property
    def compared(self) -> list[Metric]:
        """The metrics to show for two models side by side."""
        return list(self.metrics.values())

    @property
    def by_size(self) -> list[Metric]:
        """The metrics that cross-validation gives for each size of tree."""
        return self.compared

    def grade(self, tree: Tree, test: Table, predictions: Predictions | None = None) -> GradedCases:
        """Put a tree's answers beside a table's truth. It predicts them unless they are given."""
        found = predictions or Predictor(tree).predict(test.cells)
        weights = test.case_weights()
        return GradedCases(tree.target, test.y, found.labels, found.values, weights, test.group_ids)

    def differs(self, one: GradedCases, other: GradedCases) -> Flags:
        """For each case, whether two models answer it otherwise."""
        return np.not_equal(one.answered, other.answered)

    @abstractmethod
    def losses(self, graded: GradedCases) -> Floats:
        """What each answer loses, whatever its weight."""

    @abstractmethod
    def paired(self, before: Floats, after: Floats, repeats: Ints | None = None) -> PairedTest:
        """Test two sides' `losses` on the same rows. `repeats` counts rows that are alike."""

    @abstractmethod
    def figures(self, graded: GradedCases, tree: Tree, cells: Floats | None) -> Figures:
        """The target's own part of a report. There are `cells` if `tree` itself answered them."""

    def leaf_sums(
        self, graded: GradedCases, cases: Ints, weights: Floats, nodes: Ints, size: int
    ) -> Floats:
        """What `leaf_figures` needs, summed over these cases by node: float64 (size, sums)."""
        return graded.target.group_sums(graded.actual[cases], weights, nodes, size)

    @abstractmethod
    def leaf_figures(self, tree: Tree, node: int | None, sums: Floats, rows: float) -> LeafFigures:
        """The figures of the cases that end at a node, or at any unlisted one if it is None.

        `rows` is how many rows of equal weight would tell as much as those cases.
        """

    @abstractmethod
    def group_figures(self, graded: GradedCases, groups: "GroupSums") -> list[GroupFigures]:
        """The figures of each group that is shown."""

    def figures_a_group(self, graded: GradedCases) -> int:
        """How many sets of figures each group has. With more, fewer groups are listed."""
        return 1

    def check_report(self, report: Report, tree: Tree) -> None:
        """Raise `Invalid` unless an imported report has its figures, and they fit the tree."""
        metrics = (each.key for each in (*self.metrics.values(), *self.further))
        require(report, [*metrics, *self.required.report])
        for at, leaf in enumerate(report.get("leaves") or []):
            require(leaf, self.required.leaf, f"leaves[{at}].")
        for column, breakdown in enumerate(report.get("groups", [])):
            for at, group in enumerate(breakdown["groups"]):
                require(group, self.required.group, f"groups[{column}].groups[{at}].")
        by_folds: Mapping[str, Any] = report
        for name, wanted in (("per_fold", [self.loss]), ("by_size", self.by_size)):
            for at, each in enumerate(by_folds.get(name, [])):
                require(each, (metric.key for metric in wanted), f"{name}[{at}].")

    def check_training(self, training: TrainingErrors) -> None:
        """Raise `Invalid` unless an imported version's training figures are whole."""
        require(training, [self.loss.key, *self.required.training])

    @abstractmethod
    def candidates(self, table: Table, metric: str, shared: Mapping[str, Any]) -> list["Recipe"]:
        """The recipes to compare if the user names none. The `shared` options hold for all."""


@cache
def evaluator_for(task: str) -> Evaluator:
    evaluator: Evaluator = pkgutil.resolve_name(EVALUATORS[task])()
    return evaluator


def wilson_interval(share: float, cases: float) -> list[float]:
    """Wilson's interval, at `LEVEL`, for a share that was seen among so many cases."""
    spread = NormalDist().inv_cdf((1 + LEVEL) / 2) ** 2 / cases
    half = math.sqrt(spread * max(share * (1 - share), 0.0) + spread**2 / 4)
    low, high = ((share + spread / 2 + side) / (1 + spread) for side in (-half, half))
    return [max(min(low, share), 0.0), min(max(high, share), 1.0)]


def ratio_of(part: float, whole: float) -> float | None:
    return float(part / whole) if whole > 0 else None
