"""Classification metrics: accuracy, kappa, AUC, log loss and others, overall and by class."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np

from graftwood.trees.decision import Costs, Decision
from graftwood.trees.evaluation.report import ClassPerformance, Performance, RocPoints
from graftwood.trees.predictor import Predictions, Predictor
from graftwood.trees.table import Flags, Floats, Ints, Table
from graftwood.trees.tree import Tree

MOST_POINTS = 101


@dataclass(frozen=True, eq=False)
class Roc:
    """The ROC curve of one class against the rest.

    Point i + 1 predicts the class where its probability reaches `cutoffs[i]`.
    """

    false_positive_rate: Floats
    true_positive_rate: Floats
    cutoffs: Floats

    @classmethod
    def of(cls, probabilities: Floats, positive: Flags, weights: Floats) -> Self:
        levels, level = np.unique(-probabilities, return_inverse=True)
        false, true = (
            np.concatenate(([0.0], np.bincount(level, weights * side).cumsum()))
            for side in (~positive, positive)
        )
        return cls(false / false[-1], true / true[-1], -levels)

    @property
    def area(self) -> float:
        return float(np.trapezoid(self.true_positive_rate, self.false_positive_rate))

    @property
    def ks(self) -> float:
        """The Kolmogorov-Smirnov statistic: the widest gap between the two rates."""
        return float(np.abs(self.true_positive_rate - self.false_positive_rate).max())

    def as_dict(self, most: int = MOST_POINTS) -> RocPoints:
        """The curve as JSON, thinned evenly to at most `most` points. The first has no cutoff."""
        along = self.false_positive_rate + self.true_positive_rate
        kept = np.arange(len(along))
        if len(kept) > most:
            kept = np.unique(np.searchsorted(along, np.linspace(0, 2, most)))
        return {
            "false_positive_rate": self.false_positive_rate[kept].tolist(),
            "true_positive_rate": self.true_positive_rate[kept].tolist(),
            "cutoff": [None, *self.cutoffs[kept[1:] - 1].tolist()],
        }


EPSILON = float(np.finfo(np.float64).eps)
"""Log loss counts a probability of zero as this, as scikit-learn does."""
MOST_DETAILED = 30


@dataclass(frozen=True, eq=False)
class GradedCases:
    """A tree's predictions beside the true classes, from which every metric is computed.

    actual, answered: int32 (cases,). probabilities: float64 (cases, classes).
    """

    actual: Ints
    answered: Ints
    probabilities: Floats
    weights: Floats

    @classmethod
    def of(cls, tree: Tree, test: Table) -> Self:
        """Predict a test table. Its classes are the tree's, then any that are new to the tree."""
        return cls.given(Predictor(tree).predict(test.cells), test)

    @classmethod
    def given(cls, predictions: Predictions, test: Table) -> Self:
        probabilities = predictions.probabilities
        if new := len(test.classes) - probabilities.shape[1]:
            probabilities = np.pad(probabilities, ((0, 0), (0, new)))
        return cls(test.labels, predictions.labels, probabilities, test.case_weights())

    def mean(self, values: Floats) -> float:
        return float((values * self.weights).sum() / self.weights.sum())

    def error_rate(self) -> float:
        return self.mean(self.actual != self.answered)

    def log_loss(self) -> float:
        given = self.probabilities[np.arange(len(self.actual)), self.actual]
        return self.mean(-np.log(np.clip(given, EPSILON, 1 - EPSILON)))

    def brier(self) -> float:
        """The mean squared error of the probabilities, halved for two classes as is usual."""
        given = self.probabilities[np.arange(len(self.actual)), self.actual]
        squares = np.einsum("nk,nk->n", self.probabilities, self.probabilities)
        score = max(self.mean(squares - 2 * given + 1), 0.0)
        return score / 2 if self.probabilities.shape[1] == 2 else score

    def cost_matrix(self, decision: Decision | None) -> Floats:
        """float64 (actual, answered). A mistake that the decision does not price costs 1."""
        size = self.probabilities.shape[1]
        if not isinstance(decision, Costs):
            return 1.0 - np.eye(size)
        return np.pad(decision.matrix, (0, size - len(decision.classes)), constant_values=1.0)

    def commonest_classes(self) -> list[int]:
        """The classes that a report goes into detail on, in their order."""
        cases = np.bincount(self.actual, self.weights, self.probabilities.shape[1])
        return sorted(np.argsort(-cases, kind="stable")[:MOST_DETAILED].tolist())

    def cost(self, costs: Costs) -> float:
        """The mean cost of an answer. A mistake on a class new to the tree costs 1."""
        return self.mean(self.cost_matrix(costs)[self.actual, self.answered])

    def confusion(self) -> Floats:
        """The confusion matrix: float64 (actual, answered)."""
        size = self.probabilities.shape[1]
        cells = self.actual.astype(np.int64) * size + self.answered
        return np.bincount(cells, self.weights, size * size).astype(float).reshape(size, size)

    def roc(self, label: int) -> Roc | None:
        """One class against the rest, or None if either has no case."""
        positive = self.actual == label
        if positive.all() or not positive.any():
            return None
        return Roc.of(self.probabilities[:, label], positive, self.weights)

    def auc(self) -> float | None:
        """The area under the ROC curve: a plain mean over the classes that have one."""
        labels = [1] if self.probabilities.shape[1] == 2 else np.unique(self.actual).tolist()
        areas = [roc.area for label in labels if (roc := self.roc(label))]
        return float(np.mean(areas)) if areas else None


LEVEL = 0.95
ALL_POINTS = 2_000
"""The curves of many classes share this many points, though each keeps at least 11."""


def measure_performance(
    graded: GradedCases, classes: Sequence[str], decision: Decision | None
) -> Performance:
    confusion, error_rate = graded.confusion(), graded.error_rate()
    total = float(confusion.sum())
    per_class = [_of_class(graded, confusion, label, name) for label, name in enumerate(classes)]
    areas = [each["auc"] for each in per_class if each["auc"] is not None]
    # Kish's effective sample size: uneven weights carry less information than even ones.
    effective = 1 / float(np.square(graded.weights / total).sum())
    return {
        "rows": len(graded.actual),
        "cases": total,
        "errors": float(graded.weights[graded.actual != graded.answered].sum()),
        "error_rate": error_rate,
        "accuracy": 1 - error_rate,
        "accuracy_interval": wilson_interval(1 - error_rate, effective),
        "majority_accuracy": float(confusion.sum(axis=1).max()) / total,
        "kappa": _kappa(confusion / total),
        "log_loss": graded.log_loss(),
        "brier": graded.brier(),
        "auc": float(np.mean(areas)) if areas else None,
        "cost": graded.cost(decision) if isinstance(decision, Costs) else None,
        "classes": list(classes),
        "confusion": confusion.tolist(),
        "per_class": per_class,
    }


def wilson_interval(share: float, cases: float) -> list[float]:
    """Wilson's interval, at `LEVEL`, for a share that was seen among so many cases."""
    spread = NormalDist().inv_cdf((1 + LEVEL) / 2) ** 2 / cases
    half = math.sqrt(spread * max(share * (1 - share), 0.0) + spread**2 / 4)
    low, high = ((share + spread / 2 + side) / (1 + spread) for side in (-half, half))
    return [max(min(low, share), 0.0), min(max(high, share), 1.0)]


def _of_class(graded: GradedCases, confusion: Floats, label: int, name: str) -> ClassPerformance:
    right, actual = confusion[label, label], confusion[label].sum()
    answered, roc = confusion[:, label].sum(), graded.roc(label)
    others = graded.actual != label
    rejected = graded.weights[others & (graded.answered != label)].sum()
    points = min(max(ALL_POINTS // len(confusion), 11), MOST_POINTS)
    return {
        "class": name,
        "cases": float(actual),
        "precision": ratio_of(right, answered),
        "recall": ratio_of(right, actual),
        "specificity": ratio_of(rejected, graded.weights[others].sum()),
        "f1": ratio_of(2 * right, actual + answered),
        "auc": roc.area if roc else None,
        "roc": roc.as_dict(points) if roc else None,
        "ks": roc.ks if roc else None,
    }


def _kappa(shares: Floats) -> float | None:
    mistakes = 1 - np.eye(len(shares))
    by_chance = np.outer(shares.sum(axis=1), shares.sum(axis=0))
    ratio = ratio_of((shares * mistakes).sum(), (by_chance * mistakes).sum())
    return None if ratio is None else 1 - ratio


def ratio_of(part: float, whole: float) -> float | None:
    return float(part / whole) if whole > 0 else None
