"""What a leaf costs, and what it must save to be more than noise."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from graftwood.trees.decision import Costs, Decision
from graftwood.trees.growing.compact.bins import Bins
from graftwood.trees.table import Floats

ERRORS_A_LEAF = 2.0
TIE_BREAK = 1e-6
"""Among trees with equal errors, this much of the log loss prefers the one with purer leaves."""
_TINY = 1e-300


@dataclass(frozen=True, eq=False)
class Objective:
    """The measure that the search minimises. It takes true class counts, in an array's last axis.

    mistakes: float64 (actual, answered), or None to minimise log loss.
    noise: about the log loss that the best of a node's tests saves by chance alone, between
        two classes. Each further class at the node adds `noise_a_class`.
    price: what a further leaf must save, in the objective's own unit.
    """

    class_weights: Floats
    mistakes: Floats | None
    noise: float
    noise_a_class: float
    price: float

    @classmethod
    def of(cls, name: str, bins: Bins, class_weights: Floats, decision: Decision | None) -> Self:
        # Twice a chance saving is chi-squared, with a degree of freedom for each class but one.
        a_class = _one_row(bins, class_weights) / 2
        noise = a_class * (1 + math.log(bins.starts[-1] + 2))
        if name == "log_loss":
            return cls(class_weights, None, noise, a_class, noise)
        mistakes = _mistakes(class_weights, decision)
        price = ERRORS_A_LEAF * _one_row(bins, mistakes.max(axis=1))
        return cls(class_weights, mistakes, noise, a_class, price)

    def log_loss(self, counts: Floats) -> Floats:
        """In nats, summed over the rows."""
        weighted = counts * self.class_weights
        shares = weighted / np.maximum(weighted.sum(axis=-1, keepdims=True), _TINY)
        loss: Floats = -(weighted * np.log(np.maximum(shares, _TINY))).sum(axis=-1)
        return loss

    def cost(self, counts: Floats) -> Floats:
        if self.mistakes is None:
            return self.log_loss(counts)
        cost: Floats = (counts @ self.mistakes).min(axis=-1) + TIE_BREAK * self.log_loss(counts)
        return cost


def _mistakes(class_weights: Floats, decision: Decision | None) -> Floats:
    """The costs under which the cheapest answer is the one that the tree will give."""
    if isinstance(decision, Costs):
        return decision.matrix
    wrong = 1.0 - np.eye(len(class_weights))
    if decision is None:
        return wrong * class_weights[:, None]
    wrong[decision.label] *= 2 * (1 - decision.cutoff)
    wrong[:, decision.label] *= 2 * decision.cutoff
    return wrong


def _one_row(bins: Bins, by_class: Floats) -> float:
    """What a row counts for in chance variation. With uneven weights, each class has its part."""
    if bins.weights_are_rows:
        totals = np.bincount(bins.labels, bins.weights, len(by_class)) * by_class
        return float(totals @ by_class / totals.sum()) if totals.any() else 1.0
    weights = np.sort(bins.weights * by_class[bins.labels])  # sorted, so that order plays no part
    return float(np.square(weights).sum() / weights.sum()) if weights.any() else 1.0
