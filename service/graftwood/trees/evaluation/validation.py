"""Evaluating on held-out cases: those of a test table, or of each fold in turn."""

from collections.abc import Mapping

import numpy as np

from graftwood.errors import InputError
from graftwood.trees.evaluation.cutoffs import CutoffTables
from graftwood.trees.evaluation.graded import GradedCases
from graftwood.trees.evaluation.groups import Grouping, break_down
from graftwood.trees.evaluation.performance import measure_performance
from graftwood.trees.evaluation.population import Population
from graftwood.trees.evaluation.probabilities import calibration, gains
from graftwood.trees.evaluation.report import (
    CrossValidationReport,
    FoldPerformance,
    Performance,
    Report,
    SizePerformance,
)
from graftwood.trees.folds import stratified_folds
from graftwood.trees.options.recipe import Recipe
from graftwood.trees.predictor import Predictor
from graftwood.trees.resources.monitor import Monitor
from graftwood.trees.table import Ints, Table
from graftwood.trees.training import prune_each_size, train
from graftwood.trees.tree import Tree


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
    """Measure a recipe: each case is answered by a tree trained without it, and all are pooled."""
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
        learned = train(table.take(rest), recipe, progress.part(0, 0.95))
        tree = learned.pruned
        error_rate, leaves = answers.add(tree, held).error_rate(), int(tree.is_leaf.sum())
        per_fold.append({"rows": len(held), "error_rate": error_rate, "leaves": leaves})
        if learned.source.has_sizes:
            by_budget = prune_each_size(learned.source, recipe, progress.part(0.95, 1))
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
    """A performance with the tables of its commonest classes."""
    performance = measure_performance(graded, table.classes, tree.decision)
    detailed = set(graded.commonest_classes())
    for label, each in enumerate(performance["per_class"]):
        is_known = label in detailed and label < len(tree.classes)
        each["gains"] = gains(graded, label) if is_known else None
        each["calibration"] = calibration(graded, label) if is_known else None
        each["cutoffs"] = cutoffs.of_class(label) if is_known else None
    return performance


class _PooledAnswers:
    """The latest answer to each case of a table."""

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
