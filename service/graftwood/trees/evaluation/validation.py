"""Evaluating on held-out cases, by a test table or cross-validation, with tables of cutoffs."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from graftwood.errors import InputError
from graftwood.trees.decision import Cutoff, decide
from graftwood.trees.editing.nodes import own_classes
from graftwood.trees.editing.steering import decided_by
from graftwood.trees.evaluation.metrics import GradedCases, measure_performance, ratio_of
from graftwood.trees.evaluation.proof import Grouping, Population, break_down, calibration, gains
from graftwood.trees.evaluation.report import (
    CrossValidationReport,
    CutoffPerformance,
    FoldPerformance,
    Performance,
    Report,
    SizePerformance,
)
from graftwood.trees.folds import stratified_folds
from graftwood.trees.kernels.constants import TIE
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.recipe import Recipe
from graftwood.trees.predictor import Predictor
from graftwood.trees.table import Floats, Ints, Table
from graftwood.trees.training import prune_each_size, train
from graftwood.trees.tree import Tree
from graftwood.trees.wording import shortest

ALL_CUTOFFS, FEWEST_CUTOFFS, MOST_CUTOFFS = 200, 8, 40
"""The classes' cutoff tables have `ALL_CUTOFFS` rows in all, within these bounds for each."""


class CutoffTables:
    """Shows what each cutoff would do if it were saved as the tree's decision.

    `cells` are those of the graded cases, if `tree` itself predicted them.
    """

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
        """Choose the cutoffs to list: one for each probability above zero.

        If those are many, a sample is spread by volume and recall.
        """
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
        """Compute a row of `_by_probability` by predicting, as hand-set classes ignore cutoffs."""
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


def evaluate(tree: Tree, test: Table, groups: Mapping[str, Grouping] | None = None) -> Report:
    """Measure a tree on a table, whose classes are the tree's, then any that are new to it."""
    predictor = Predictor(tree)
    predictions = predictor.predict(test.cells)
    graded = GradedCases.given(predictions, test)
    population = Population.of(predictor, test, predictions.nodes)
    cutoffs = CutoffTables(graded, tree, test.cells)
    return {
        "method": "test_dataset",
        **_in_detail(graded, test, tree, cutoffs),
        "leaves": population.leaves(),
        "blended_rows": int((predictions.nodes < 0).sum()),
        "stability": population.stability(),
        "groups": break_down(graded, test.classes, groups or {}),
    }


def cross_validate(
    table: Table,
    recipe: Recipe,
    folds: int,
    monitor: Monitor | None = None,
    groups: Mapping[str, Grouping] | None = None,
) -> CrossValidationReport:
    """Cross-validate a recipe, pooling the held-out predictions of all the folds."""
    if len(table) < 2:
        raise InputError("too_few_rows", "Cross-validation needs at least 2 rows with a class.")
    monitor, folds = monitor or Monitor(), min(folds, len(table))
    fold_of = stratified_folds(table.labels, folds, recipe.seed)
    answers = _PooledAnswers(table)
    per_fold: list[FoldPerformance] = []
    sizes: list[tuple[Ints, dict[int, Tree]]] = []
    for fold in np.unique(fold_of).tolist():
        held, rest = np.flatnonzero(fold_of == fold), np.flatnonzero(fold_of != fold)
        progress = monitor.part(fold / folds, (fold + 1) / folds)
        trained = train(table.take(rest), recipe, progress.part(0, 0.95))
        tree = trained.pruned
        error_rate, leaves = answers.add(tree, held).error_rate(), int(tree.is_leaf.sum())
        per_fold.append({"rows": len(held), "error_rate": error_rate, "leaves": leaves})
        if trained.source.has_sizes:
            by_budget = prune_each_size(trained.source, recipe, progress.part(0.95, 1))
            sizes.append((held, {budget: each.pruned for budget, each in by_budget.items()}))
    report: CrossValidationReport = {
        "method": "cross_validation",
        "folds": len(per_fold),
        "seed": recipe.seed,
        **_in_detail(answers.graded, table, tree, CutoffTables(answers.graded, tree)),
        "leaves": None,
        "blended_rows": None,
        "stability": None,
        "groups": break_down(answers.graded, table.classes, groups or {}),
        "per_fold": per_fold,
        "by_size": _by_size(table, sizes, monitor.part(1, 1)) if sizes else [],
    }
    if not sizes:
        del report["by_size"]
    monitor.report(1.0)
    return report


def _in_detail(graded: GradedCases, table: Table, tree: Tree, cutoffs: CutoffTables) -> Performance:
    """Measure performance, and add the detailed tables for the commonest classes."""
    performance = measure_performance(graded, table.classes, tree.decision)
    detailed = set(graded.commonest_classes())
    for label, each in enumerate(performance["per_class"]):
        is_known = label in detailed and label < len(tree.classes)
        each["gains"] = gains(graded, label) if is_known else None
        each["calibration"] = calibration(graded, label) if is_known else None
        each["cutoffs"] = cutoffs.of_class(label) if is_known else None
    return performance


class _PooledAnswers:
    """Collects the folds' predictions, keeping the latest for each case."""

    def __init__(self, table: Table) -> None:
        self._table = table
        answered = np.empty(len(table), np.int32)
        probabilities = np.empty((len(table), len(table.classes)))
        self.graded = GradedCases(table.labels, answered, probabilities, table.case_weights())

    def add(self, tree: Tree, held: Ints) -> GradedCases:
        part = GradedCases.of(tree, self._table.take(held))
        self.graded.answered[held] = part.answered
        self.graded.probabilities[held] = part.probabilities
        return part


def _by_size(
    table: Table, folds: list[tuple[Ints, dict[int, Tree]]], monitor: Monitor
) -> list[SizePerformance]:
    """Measure each budget in turn, given each fold's held-out cases and its trees by budget."""
    answers = _PooledAnswers(table)
    figures: list[SizePerformance] = []
    for budget in folds[0][1]:
        monitor.report(0.0)
        for held, trees in folds:
            if trees[budget] is not trees.get(budget - 1):
                answers.add(trees[budget], held)
        graded = answers.graded
        figures.append(
            {
                "max_leaves": budget,
                "error_rate": graded.error_rate(),
                "auc": graded.auc(),
                "log_loss": graded.log_loss(),
            }
        )
    return figures
