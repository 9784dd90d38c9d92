"""Evaluating on held-out cases: those of a test table, or of each fold in turn."""

import numpy as np

from graftwood.errors import InputError
from graftwood.trees.evaluation.graded import GradedCases
from graftwood.trees.evaluation.performance import measure_performance
from graftwood.trees.evaluation.report import CrossValidationReport, FoldPerformance, Report
from graftwood.trees.folds import stratified_folds
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.recipe import Recipe
from graftwood.trees.table import Table
from graftwood.trees.training import train
from graftwood.trees.tree import Tree


def evaluate(tree: Tree, test: Table) -> Report:
    """Measure a tree on a table, whose classes are the tree's, then any that are new to it."""
    return {
        "method": "test_dataset",
        **measure_performance(GradedCases.of(tree, test), test.classes, tree.decision),
    }


def cross_validate(
    table: Table, recipe: Recipe, folds: int, monitor: Monitor | None = None
) -> CrossValidationReport:
    """Measure a recipe: each case is answered by a tree trained without it, and all are pooled."""
    if len(table) < 2:
        raise InputError("too_few_rows", "Cross-validation needs at least 2 rows with a class.")
    monitor, folds = monitor or Monitor(), min(folds, len(table))
    fold_of = stratified_folds(table.labels, folds, recipe.seed)
    answered = np.empty(len(table), np.int32)
    probabilities = np.empty((len(table), len(table.classes)))
    per_fold: list[FoldPerformance] = []
    for fold in np.unique(fold_of).tolist():
        held, rest = np.flatnonzero(fold_of == fold), np.flatnonzero(fold_of != fold)
        progress = monitor.part(fold / folds, (fold + 1) / folds)
        tree = train(table.take(rest), recipe, progress).pruned
        part = GradedCases.of(tree, table.take(held))
        answered[held], probabilities[held] = part.answered, part.probabilities
        leaves = int(tree.is_leaf.sum())
        per_fold.append({"rows": len(held), "error_rate": part.error_rate(), "leaves": leaves})
    graded = GradedCases(table.labels, answered, probabilities, table.case_weights())
    return {
        "method": "cross_validation",
        "folds": len(per_fold),
        "seed": recipe.seed,
        **measure_performance(graded, table.classes, tree.decision),
        "per_fold": per_fold,
    }
