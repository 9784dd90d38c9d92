"""Classes: a node's sums count its rows by class, and its values are their probabilities."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Protocol, TypeVar, cast

import numpy as np

from graftwood.trees.decision import Decision, decide, disagrees
from graftwood.trees.table import Flags, Floats, Ints
from graftwood.trees.targets.outputs import Output
from graftwood.trees.targets.target import Actuals, Target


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
