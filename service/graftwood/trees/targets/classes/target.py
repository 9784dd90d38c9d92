"""Classes: a node's sums count its rows by class, and its values are their probabilities."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Protocol, TypeVar, cast

import numpy as np

from graftwood.trees.decision import Costs, Cutoff, Decision, decide, disagrees
from graftwood.trees.table import Flags, Floats, Ints
from graftwood.trees.targets.outputs import Output
from graftwood.trees.targets.target import Actuals, Target
from graftwood.trees.wording import in_full, whole_percent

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

    def sums(self, y: Actuals, weights: Floats | None = None) -> Floats:
        return np.bincount(y, weights, len(self.classes)).astype(np.float64, copy=False)

    def weight(self, sums: Floats) -> Floats:
        return cast(Floats, np.einsum("nk->n", sums))  # far quicker than a sum of short rows

    def values(self, sums: Floats) -> Floats:
        weight = self.weight(sums)
        return sums / np.where(weight > 0, weight, 1.0)[:, None]

    def loss(self, sums: Floats, labels: Ints) -> Floats:
        """The weight of the rows that are of another class."""
        return np.maximum(self.weight(sums) - sums[np.arange(len(sums)), labels], 0.0)

    def choose(self, values: Floats) -> Ints:
        return decide(values, self.decision)

    def disagrees(self, values: Floats, labels: Ints) -> Flags:
        return disagrees(values, self.decision, labels)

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
        costs = _costs(decision, are_typed=self.weights is None)
        if len(costs) > MOST_COSTS:
            costs[MOST_COSTS:] = [f"{len(costs) - MOST_COSTS:,} more costs are set"]
        listed = "; ".join([*costs, "any other mistake costs 1"])
        return f"Costs: the answer is the class with the least expected cost, where {listed}."


def _costs(decision: Costs, are_typed: bool) -> list[str]:
    """Describe the costs in words.

    Costs that class weights imply are long fractions, unlike those that a user typed.
    """
    costs, shown = [], in_full if are_typed else "{:g}".format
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
