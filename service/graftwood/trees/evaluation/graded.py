"""Cases with a tree's answer beside the true class, from which every metric is worked out."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from graftwood.trees.decision import Costs, Decision
from graftwood.trees.evaluation.roc import Roc
from graftwood.trees.predictor import Predictions, Predictor
from graftwood.trees.table import Floats, Ints, Table
from graftwood.trees.tree import Tree

EPSILON = float(np.finfo(np.float64).eps)
"""Log loss counts a probability of zero as this, as scikit-learn does."""
MOST_DETAILED = 30


@dataclass(frozen=True, eq=False)
class GradedCases:
    """What a tree answered for some cases, and what it should have.

    actual, answered: int32 (cases,). probabilities: float64 (cases, classes).
    """

    actual: Ints
    answered: Ints
    probabilities: Floats
    weights: Floats

    @classmethod
    def of(cls, tree: Tree, test: Table) -> Self:
        """Grade a tree. The classes of `test` are the tree's, then any that are new to it."""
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
