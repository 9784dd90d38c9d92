"""Cases with a tree's answer beside the true class, from which every metric is worked out."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from graftwood.trees.decision import Costs
from graftwood.trees.evaluation.roc import Roc
from graftwood.trees.predictor import Predictor
from graftwood.trees.table import Floats, Ints, Table
from graftwood.trees.tree import Tree

EPSILON = float(np.finfo(np.float64).eps)
"""Log loss counts a probability of zero as this, as scikit-learn does."""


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
        predictions = Predictor(tree).predict(test.cells)
        probabilities = predictions.probabilities
        if new := len(test.classes) - len(tree.classes):
            probabilities = np.pad(probabilities, ((0, 0), (0, new)))
        return cls(test.labels, predictions.labels, probabilities, test.case_weights())

    def mean(self, values: Floats) -> float:
        return float((values * self.weights).sum() / self.weights.sum())

    def error_rate(self) -> float:
        return self.mean(self.actual != self.answered)

    def log_loss(self) -> float:
        given = self.probabilities[np.arange(len(self.actual)), self.actual]
        return self.mean(-np.log(np.clip(given, EPSILON, 1 - EPSILON)))

    def cost(self, costs: Costs) -> float:
        """The mean cost of an answer. A mistake on a class new to the tree costs 1."""
        new = self.probabilities.shape[1] - len(costs.classes)
        matrix = np.pad(costs.matrix, (0, new), constant_values=1.0)
        return self.mean(matrix[self.actual, self.answered])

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
