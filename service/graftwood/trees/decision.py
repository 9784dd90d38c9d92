"""Decision rules, which turn probabilities into a class by a cutoff or by costs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from graftwood.trees.kernels.constants import TIE
from graftwood.trees.options.recipe import DecisionOption, check_classes, load_option
from graftwood.trees.table import Flags, Floats, Ints


@dataclass(frozen=True)
class Cutoff:
    """Answer one class when its probability reaches the cutoff, else the likeliest other."""

    classes: tuple[str, ...]
    label: int
    cutoff: float

    def merits(self, probabilities: Floats) -> Floats:
        """Score each class, so that the highest is the one to predict: float64 (rows, classes)."""
        merits = probabilities.copy()
        reached = probabilities[:, self.label] >= self.cutoff - TIE
        merits[:, self.label] = np.where(reached, 2.0, -1.0)  # above or below any probability
        return merits

    def as_dict(self) -> dict[str, Any]:
        return {"class": self.classes[self.label], "cutoff": self.cutoff}


@dataclass(frozen=True)
class Costs:
    """Answer the class with the least expected cost.

    `costs[actual][answered]` is a cost; a number for `costs[actual]` is that of every mistake on
    the class. A mistake that is not listed costs 1, and a right answer 0.
    """

    classes: tuple[str, ...]
    costs: Mapping[str, float | Mapping[str, float]]

    @cached_property
    def matrix(self) -> Floats:
        """float64 (actual, answered)."""
        labels = {name: label for label, name in enumerate(self.classes)}
        matrix = 1.0 - np.eye(len(labels))
        for actual, row in self.costs.items():
            if isinstance(row, Mapping):
                matrix[labels[actual], [labels[name] for name in row]] = list(row.values())
            else:
                matrix[labels[actual]] *= row
        return matrix

    def merits(self, probabilities: Floats) -> Floats:
        """Score each class by its expected cost, negated, and scaled so `TIE` suits any unit."""
        return -(probabilities @ self.matrix) / (self.matrix.max() or 1.0)

    def as_dict(self) -> dict[str, Any]:
        return {"costs": dict(self.costs)}


Decision = Cutoff | Costs


def decide(probabilities: Floats, decision: Decision | None = None) -> Ints:
    """Choose a class for each row of probabilities: int32 (rows,). A tie goes to the first."""
    merits = probabilities if decision is None else decision.merits(probabilities)
    best: Ints = (merits >= merits.max(axis=1, keepdims=True) - TIE).argmax(axis=1)
    return best.astype(np.int32)


def disagrees(probabilities: Floats, decision: Decision | None, labels: Ints) -> Flags:
    """For each row, whether the decision would rather answer another class than its label."""
    merits = probabilities if decision is None else decision.merits(probabilities)
    worse: Flags = merits[np.arange(len(labels)), labels] < merits.max(axis=1) - TIE
    return worse


def parse_decision(given: object, classes: Sequence[str]) -> Decision | None:
    """Check a `decision` as a user gave it, against these classes."""
    if (rule := load_option(DecisionOption, given, "decision")) is None:
        return None
    check_classes({"decision": rule}, classes := tuple(classes))
    if "costs" in rule:
        return Costs(classes, rule["costs"])
    return Cutoff(classes, classes.index(rule["class"]), rule["cutoff"])
