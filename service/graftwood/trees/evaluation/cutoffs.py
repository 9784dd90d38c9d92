"""What each cutoff would do, were it saved as the tree's decision."""

from functools import cached_property

import numpy as np

from graftwood.trees.decision import Cutoff, decide
from graftwood.trees.editing.nodes import own_classes
from graftwood.trees.editing.steering import decided_by
from graftwood.trees.evaluation.graded import GradedCases
from graftwood.trees.evaluation.performance import ratio_of
from graftwood.trees.evaluation.report import CutoffPerformance
from graftwood.trees.kernels.constants import TIE
from graftwood.trees.predictor import Predictor
from graftwood.trees.table import Floats, Ints
from graftwood.trees.tree import Tree
from graftwood.trees.wording.decimals import shortest

ALL_CUTOFFS, FEWEST_CUTOFFS, MOST_CUTOFFS = 200, 8, 40
"""The classes share `ALL_CUTOFFS` rows, within these bounds for each."""


class CutoffTables:
    """The tables of some graded cases. `cells` are theirs, if `tree` itself answered them."""

    def __init__(self, graded: GradedCases, tree: Tree, cells: Floats | None = None) -> None:
        self._graded, self._tree, self._cells = graded, tree, cells
        self._costs = graded.cost_matrix(tree.decision)

    def of_class(self, label: int) -> list[CutoffPerformance]:
        """A class's table, from the highest cutoff down."""
        graded, cutoffs = self._graded, self._listed(label)
        if self._cells is not None and own_classes(self._tree).any():
            sums = [self._by_answering(self._cells, label, cutoff) for cutoff in cutoffs.tolist()]
        else:
            sums = self._by_probability(label, cutoffs).tolist()
        total = float(graded.weights.sum())
        return [
            {
                "cutoff": cutoff,
                "volume": min((found + false) / total, 1.0),
                "precision": ratio_of(found, found + false),
                "recall": ratio_of(found, found + missed),
                "cost": cost / total,
                "false_positives": false,
                "false_negatives": missed,
            }
            for cutoff, (found, false, missed, cost) in zip(cutoffs.tolist(), sums, strict=True)
        ]

    def _listed(self, label: int) -> Floats:
        """A cutoff for each probability above zero; if many, some spread by volume and recall."""
        graded = self._graded
        most = min(max(ALL_CUTOFFS // len(self._costs), FEWEST_CUTOFFS), MOST_CUTOFFS)
        negated, level = np.unique(-graded.probabilities[:, label], return_inverse=True)
        levels = np.minimum(-negated, 1.0)
        kept = np.flatnonzero((levels > TIE) & (np.diff(levels, append=-1.0) < -TIE))
        if len(kept) > most:
            volume = np.bincount(level, graded.weights).cumsum()
            found = np.bincount(level, graded.weights * (graded.actual == label)).cumsum()
            along = (volume / volume[-1] + found / (found[-1] or 1.0))[kept]
            kept = kept[np.unique(np.searchsorted(along, np.linspace(along[0], along[-1], most)))]
        next_lower = np.append(levels[1:], 0.0)
        return np.array([_cutoff_between(levels[at], next_lower[at]) for at in kept])

    def _by_probability(self, label: int, cutoffs: Floats) -> Floats:
        """float64 (cutoffs, 4): the cases found, falsely found and missed, and the whole cost."""
        graded, (first, second) = self._graded, self._likeliest
        first_reached = np.searchsorted(TIE - cutoffs, -graded.probabilities[:, label])

        def reached(values: Floats) -> Floats:
            """For each cutoff, the sum over the cases whose probability reaches it."""
            return np.bincount(first_reached, values, len(cutoffs) + 1).cumsum()[:-1]

        def not_reached(values: Floats) -> Floats:
            """For each cutoff, the sum over the others, who reach only a later one or none."""
            later = np.bincount(first_reached, values, len(cutoffs) + 1)[1:]
            return np.flip(np.flip(later).cumsum())

        weights, positive = graded.weights, graded.weights * (graded.actual == label)
        otherwise = np.where(first == label, second, first)
        cost = reached(weights * self._costs[graded.actual, label])
        cost = cost + not_reached(weights * self._costs[graded.actual, otherwise])
        columns = reached(positive), reached(weights - positive), not_reached(positive), cost
        return np.column_stack(columns)

    @cached_property
    def _likeliest(self) -> tuple[Ints, Ints]:
        """Each case's likeliest class, and its next."""
        probabilities = self._graded.probabilities[:, : len(self._tree.classes)].copy()
        first = decide(probabilities)
        probabilities[np.arange(len(first)), first] = -1.0
        return first, decide(probabilities)

    def _by_answering(self, cells: Floats, label: int, cutoff: float) -> list[float]:
        """One row of `_by_probability`, for a tree where a class set by hand outlasts a cutoff."""
        graded, tree = self._graded, self._tree
        saved = decided_by(tree, Cutoff(tree.classes, label, cutoff))
        answered = Predictor(saved).predict(cells).labels
        chosen, positive = answered == label, graded.actual == label
        costs = self._costs[graded.actual, answered]
        parts = chosen & positive, chosen & ~positive, ~chosen & positive, costs
        return [float((graded.weights * part).sum()) for part in parts]


def _cutoff_between(reaching: float, below: float) -> float:
    """The shortest decimal that one probability reaches and the next lower one does not."""
    return shortest(reaching, lambda cutoff: below < cutoff - TIE <= reaching - TIE / 2)
