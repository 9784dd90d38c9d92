"""Classes: a node's sums count its rows by class, and its values are their probabilities."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Protocol, Self, TypeVar, cast

import numpy as np

from graftwood.trees.decision import Costs, Cutoff, Decision, decide, disagrees, parse_decision
from graftwood.trees.estimate import Estimate
from graftwood.trees.kernels.constants import TIE
from graftwood.trees.resources import blocks
from graftwood.trees.table import FeatureType, Flags, Floats, Ints
from graftwood.trees.targets.learning import Learning
from graftwood.trees.targets.outputs import Output
from graftwood.trees.targets.target import Actuals, Target
from graftwood.trees.wording import amount, in_full, percent_beside, whole_percent

MOST_COSTS = 12  # in a caption


@dataclass(frozen=True)
class Classes(Target):
    """A target that is one of several classes. Two are equal if they have the same classes.

    decision: how probabilities become a class, if not by the largest.
    weights: float64 (classes,), what each class weighed in growing and pruning, if not 1. A tree's
        sums are true counts all the same.
    """

    classes: tuple[str, ...]
    decision: Decision | None = field(default=None, compare=False)
    weights: Floats | None = field(default=None, compare=False)
    task: ClassVar[str] = "classification"

    @property
    def sum_count(self) -> int:
        return len(self.classes)

    @cached_property
    def outputs(self) -> tuple[Output, ...]:
        names = self.classes
        columns = tuple(f"probability_{name}" for name in names)
        return (
            Output("class", ("class",), labels=names),
            Output("probabilities", columns, places=tuple(range(len(names))), keys=names),
        )

    @property
    def columns(self) -> Mapping[str, FeatureType]:
        return {self.name: "categorical"}

    @property
    def learning(self) -> Learning:
        from graftwood.trees.targets.classes.learning import ClassLearning

        return ClassLearning(self)

    def sums(self, y: Actuals, weights: Floats | None = None) -> Floats:
        return np.bincount(y, weights, len(self.classes)).astype(np.float64, copy=False)

    def group_sums(self, y: Actuals, weights: Floats | None, groups: Ints, size: int) -> Floats:
        width = len(self.classes)
        counts = np.bincount(groups.astype(np.intp) * width + y, weights, size * width)
        return counts.astype(np.float64, copy=False).reshape(size, width)

    def weight(self, sums: Floats) -> Floats:
        return cast(Floats, np.einsum("nk->n", sums))  # far quicker than a sum of short rows

    def values(self, sums: Floats) -> Floats:
        weight = self.weight(sums)
        return sums / np.where(weight > 0, weight, 1.0)[:, None]

    def loss(self, sums: Floats, labels: Ints) -> Floats:
        """The weight of the rows that are of another class."""
        return np.maximum(self.weight(sums) - sums[np.arange(len(sums)), labels], 0.0)

    def impurity(self, sums: Floats, criterion: str) -> Floats:
        """The Gini index, or under any other criterion the entropy in bits."""
        totals = sums.sum(axis=1)
        divisors = np.where(totals > 0, totals, 1.0)
        if criterion == "gini":
            return cast(Floats, np.maximum(totals - np.square(sums).sum(axis=1) / divisors, 0.0))
        shares = np.where(sums > 0, sums / divisors[:, None], 1.0)
        return cast(Floats, 0.0 - (sums * np.log2(shares)).sum(axis=1))  # never -0.0

    def strata(self, y: Actuals) -> Ints:
        return y

    def choose(self, values: Floats) -> Ints:
        return decide(values, self.decision)

    def disagrees(self, values: Floats, labels: Ints) -> Flags:
        return disagrees(values, self.decision, labels)

    @property
    def is_weighted(self) -> bool:
        return self.weights is not None

    def case_factors(self, y: Actuals) -> Floats:
        """Test data may list further classes after the tree's. They weigh 1."""
        if self.weights is None:
            return np.ones(len(y))
        return cast(Floats, np.append(self.weights, 1.0).take(y, mode="clip"))

    def weighted_sums(self, sums: Floats) -> Floats:
        return sums if self.weights is None else sums * self.weights

    def true_sums(self, weighted: Floats) -> Floats:
        if self.weights is None:
            return weighted
        counts = weighted / self.weights
        for nodes in blocks(*counts.shape):
            part = counts[nodes]
            whole = part.round()  # nine cases should not come back as 8.999999999999998
            np.copyto(part, whole, where=np.abs(part - whole) <= TIE * whole)
        return counts

    @property
    def decision_option(self) -> Mapping[str, Any] | None:
        return self.decision.as_dict() if self.decision else None

    def deciding_by(self, decision: object) -> Self:
        """With no decision, any class weights amount to costs."""
        rule = parse_decision(decision, self.classes)
        if rule is None and self.weights is not None:
            rule = Costs(self.classes, dict(zip(self.classes, self.weights.tolist(), strict=True)))
        return self if rule == self.decision else replace(self, decision=rule)

    def plain(self) -> Self:
        if self.decision is None and self.weights is None:
            return self
        return replace(self, decision=None, weights=None)

    def title(self, label: int, values: Floats) -> str:
        return self.classes[label]

    def caption(self, label: int, values: Floats, cases: str) -> list[str]:
        """The rate of the leaf's own class, and that of the class with a cutoff."""
        lines = [f"{values[label]:.1%} of {cases}"]
        if isinstance(cutoff := self.decision, Cutoff) and cutoff.label != label:
            lines.append(f"{values[cutoff.label]:.1%} are {self.classes[cutoff.label]}")
        return lines

    def rule_caption(self) -> str:
        """Why a leaf may not answer its commonest class."""
        decision = self.decision
        if decision is None:
            return ""
        if isinstance(decision, Cutoff):
            return (
                f"Cutoff: the answer is {self.classes[decision.label]} when its share is "
                f"{whole_percent(decision.cutoff)} or more."
            )
        listed = self.costs_in_words()
        if (implied := _implied_cutoff(decision)) is None:
            return f"Costs: the answer is the class with the least expected cost, where {listed}."
        if decision == self.deciding_by(None).decision:
            return f"Class weights: the answer is {implied}."
        return f"Costs: the answer is {implied}, since {listed}."

    def costs_in_words(self) -> str:
        """What each mistake costs. Empty unless the decision is by costs."""
        if not isinstance(self.decision, Costs):
            return ""
        costs = _costs(self.decision, are_typed=self.weights is None)
        if len(costs) > MOST_COSTS:
            costs[MOST_COSTS:] = [f"{len(costs) - MOST_COSTS:,} more costs are set"]
        return "; ".join([*costs, "any other mistake costs 1"])

    def describe_choice(self, label: int, values: Sequence[float]) -> str | None:
        decision = self.decision
        if decision is None:
            return None
        if not isinstance(decision, Cutoff):
            return f"“{self.classes[label]}” is the answer with the least expected cost"
        verb = "reaches" if decision.label == label else "is below"
        return (
            f"The probability of “{self.classes[decision.label]}”, "
            f"{percent_beside(values[decision.label], decision.cutoff, 2)}, "
            f"{verb} the cutoff of {whole_percent(decision.cutoff)}"
        )

    def evidence(self, cases: float, loss: float, estimate: Estimate) -> dict[str, float]:
        return {"errors": loss, "upper_error_rate": estimate.upper_error_rate(cases, loss)}


def _implied_cutoff(decision: Costs) -> str | None:
    """With two classes, costs amount to a cutoff, if each mistake costs more than being right."""
    if len(decision.classes) != 2:
        return None
    regrets = decision.matrix[[0, 1], [1, 0]] - decision.matrix.diagonal()
    if regrets.min() <= 0:
        return None
    percent = 100 * regrets.min() / regrets.sum()
    return f"{decision.classes[int(regrets.argmax())]} when its share is above {percent:.3g}%"


def _costs(decision: Costs, are_typed: bool) -> list[str]:
    """Describe the costs in words.

    Costs that class weights imply are long fractions, unlike those that a user typed.
    """
    costs, shown = [], in_full if are_typed else amount
    for actual, row in decision.costs.items():
        if isinstance(row, (int, float)):
            costs.append(f"missing {actual} costs {shown(row)}")
        else:
            costs += [f"answering {name} for {actual} costs {shown(c)}" for name, c in row.items()]
    return costs


class _HasTarget(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]

    @property
    def target(self) -> Target: ...


Holder = TypeVar("Holder", bound=_HasTarget)


def classes_of(holder: _HasTarget) -> Classes:
    """The target of a tree or a table, for code that only ever meets classes."""
    assert isinstance(holder.target, Classes)
    return holder.target


def with_target(holder: Holder, **changes: Any) -> Holder:
    """A copy of a tree or a table with other `classes`, `decision` or `weights`, and no more."""
    return replace(holder, target=replace(classes_of(holder), **changes))
