"""What a class's probability is worth: its gains, its calibration, and what each cutoff does."""

from functools import cached_property

import numpy as np

from graftwood.trees.decision import Costs, Cutoff, decide
from graftwood.trees.evaluation.metrics import GradedCases, ratio_of, wilson_interval
from graftwood.trees.evaluation.report import CalibrationBin, CutoffPerformance, Gain
from graftwood.trees.kernels.constants import TIE
from graftwood.trees.predictor import Predictor
from graftwood.trees.table import Floats, Ints
from graftwood.trees.targets.classes.target import classes_of
from graftwood.trees.tree import Tree
from graftwood.trees.wording import shortest

BINS = 10
FEW_CLASSES = 6
"""With no more than these, gains go in twentieths rather than tenths."""
ALL_CUTOFFS, FEWEST_CUTOFFS, MOST_CUTOFFS = 200, 8, 40
"""The classes' cutoff tables have `ALL_CUTOFFS` rows in all, within these bounds for each."""


def gains(graded: GradedCases, label: int) -> list[Gain] | None:
    """Compute a class's cumulative gains table, or None if it has no case.

    Where a step falls among equal probabilities, it takes the same part of each such case.
    """
    positive = graded.actual == label
    if not positive.any():
        return None
    _, level = np.unique(-graded.values[:, label], return_inverse=True)
    taken, found = (
        np.concatenate(([0.0], np.bincount(level, weights).cumsum()))
        for weights in (graded.weights, graded.weights * positive)
    )
    steps = 20 if graded.values.shape[1] <= FEW_CLASSES else 10
    shares = np.arange(1, steps + 1) / steps
    captured = np.interp(shares, taken / taken[-1], found / found[-1])
    return [
        {"share": share, "captured": part, "lift": part / share}
        for share, part in zip(shares.tolist(), captured.tolist(), strict=True)
    ]


def calibration(graded: GradedCases, label: int) -> list[CalibrationBin]:
    """The class's true rate in each tenth of the probabilities that has a case."""
    given, weights = graded.values[:, label], graded.weights / graded.weights.max()
    bins = np.searchsorted(np.linspace(0, 1, BINS + 1)[1:-1], given)
    parts = (None, weights, weights**2, weights * given, weights * (graded.actual == label))
    sums = (np.bincount(bins, part).tolist() for part in parts)
    return [
        {
            "rows": rows,
            "predicted": expected / cases,
            "observed": found / cases,
            "interval": wilson_interval(found / cases, cases**2 / squares if squares else rows),
        }
        for rows, cases, squares, expected, found in zip(*sums, strict=True)
        if cases
    ]


def cost_matrix(graded: GradedCases) -> Floats:
    """float64 (actual, answered). A mistake that the decision does not price costs 1."""
    size, decision = graded.values.shape[1], classes_of(graded).decision
    if not isinstance(decision, Costs):
        return 1.0 - np.eye(size)
    return np.pad(decision.matrix, (0, size - len(decision.classes)), constant_values=1.0)


class CutoffTables:
    """Shows what each cutoff would do if it were saved as the tree's decision.

    `cells` are those of the graded cases, if `tree` itself predicted them.
    """

    def __init__(self, graded: GradedCases, tree: Tree, cells: Floats | None = None) -> None:
        self._graded, self._tree, self._cells = graded, tree, cells
        self._costs = cost_matrix(graded)

    def of_class(self, label: int) -> list[CutoffPerformance]:
        """A class's table, from the highest cutoff down."""
        graded, cutoffs = self._graded, self._listed(label)
        if self._cells is not None and self._tree.is_set_by_hand.any():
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
        """Choose the cutoffs to list: one for each probability above zero.

        If those are many, a sample is spread by volume and recall. The tree's own is always listed,
        in place of any that divides the cases in the same way.
        """
        graded = self._graded
        most = min(max(ALL_CUTOFFS // len(self._costs), FEWEST_CUTOFFS), MOST_CUTOFFS)
        negated, level = np.unique(-graded.values[:, label], return_inverse=True)
        levels = np.minimum(-negated, 1.0)
        kept = np.flatnonzero((levels > TIE) & (np.diff(levels, append=-1.0) < -TIE))
        if len(kept) > most:
            volume = np.bincount(level, graded.weights).cumsum()
            found = np.bincount(level, graded.weights * (graded.actual == label)).cumsum()
            along = (volume / volume[-1] + found / (found[-1] or 1.0))[kept]
            kept = kept[np.unique(np.searchsorted(along, np.linspace(along[0], along[-1], most)))]
        next_lower = np.append(levels[1:], 0.0)
        cutoffs = [_cutoff_between(levels[at], next_lower[at]) for at in kept]
        if isinstance(own := classes_of(self._tree).decision, Cutoff) and own.label == label:
            reached = levels >= own.cutoff - TIE
            others = (x for x in cutoffs if ((levels >= x - TIE) != reached).any())
            cutoffs = sorted([own.cutoff, *others], reverse=True)
        return np.array(cutoffs)

    def _by_probability(self, label: int, cutoffs: Floats) -> Floats:
        """float64 (cutoffs, 4): the cases found, falsely found and missed, and the whole cost."""
        graded, (first, second) = self._graded, self._likeliest
        first_reached = np.searchsorted(TIE - cutoffs, -graded.values[:, label])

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
        probabilities = self._graded.values[:, : self._tree.target.sum_count].copy()
        first = decide(probabilities)
        probabilities[np.arange(len(first)), first] = -1.0
        return first, decide(probabilities)

    def _by_answering(self, cells: Floats, label: int, cutoff: float) -> list[float]:
        """Compute a row of `_by_probability` by predicting, as hand-set classes ignore cutoffs."""
        graded, tree = self._graded, self._tree
        saved = tree.deciding_by({"class": classes_of(tree).classes[label], "cutoff": cutoff})
        answered = Predictor(saved).predict(cells).labels
        chosen, positive = answered == label, graded.actual == label
        costs = self._costs[graded.actual, answered]
        parts = chosen & positive, chosen & ~positive, ~chosen & positive, costs
        return [float((graded.weights * part).sum()) for part in parts]


def _cutoff_between(reaching: float, below: float) -> float:
    """The shortest decimal that one probability reaches and the next lower one does not."""
    return shortest(reaching, lambda cutoff: below < cutoff - TIE <= reaching - TIE / 2)
