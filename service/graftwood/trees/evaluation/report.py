"""Evaluating on held-out cases: those of a test table, or of each fold in turn."""

from typing import Any

import numpy as np

from graftwood.errors import InputError
from graftwood.trees.evaluation.answers import Answers
from graftwood.trees.evaluation.figures import figures
from graftwood.trees.folds import stratified_folds
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.recipe import Recipe
from graftwood.trees.table import Table
from graftwood.trees.training import train
from graftwood.trees.tree import Tree


def evaluate(tree: Tree, test: Table) -> dict[str, Any]:
    """The classes of `test` are the tree's, followed by any that are new to it."""
    return {
        "method": "test_dataset",
        **figures(Answers.of(tree, test), test.classes, tree.decision),
    }


def cross_validate(
    table: Table, recipe: Recipe, folds: int, monitor: Monitor | None = None
) -> dict[str, Any]:
    """Every case is answered by a tree trained without it, and the answers are pooled."""
    if len(table) < 2:
        raise InputError("too_few_rows", "Cross-validation needs at least 2 rows with a class.")
    monitor, folds = monitor or Monitor(), min(folds, len(table))
    fold_of = stratified_folds(table.labels, folds, recipe.seed)
    answered = np.empty(len(table), np.int32)
    probabilities = np.empty((len(table), len(table.classes)))
    per_fold = []
    for fold in np.unique(fold_of).tolist():
        held, rest = np.flatnonzero(fold_of == fold), np.flatnonzero(fold_of != fold)
        tree = train(
            table.take(rest), recipe, monitor.part(fold / folds, (fold + 1) / folds)
        ).pruned
        part = Answers.of(tree, table.take(held))
        answered[held], probabilities[held] = part.answered, part.probabilities
        leaves = int(tree.is_leaf.sum())
        per_fold.append({"rows": len(held), "error_rate": part.error_rate(), "leaves": leaves})
    answers = Answers(table.labels, answered, probabilities, table.case_weights())
    return {
        "method": "cross_validation",
        "folds": len(per_fold),
        "seed": recipe.seed,
        **figures(answers, table.classes, tree.decision),
        "per_fold": per_fold,
    }
