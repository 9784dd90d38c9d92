"""Cross-validation: measuring a recipe by trees that each leave out one fold of the cases."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import cast

import numpy as np

from graftwood.errors import InputError
from graftwood.trees.evaluation.metrics import GradedCases, evaluator_for, measure
from graftwood.trees.evaluation.proof import Grouping, break_down
from graftwood.trees.evaluation.report import (
    CrossValidationReport,
    FoldPerformance,
    SizePerformance,
)
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.recipe import Recipe
from graftwood.trees.table import Ints, Table
from graftwood.trees.targets.target import Target
from graftwood.trees.training import prune_each_size, train
from graftwood.trees.tree import Tree


def cross_validate(
    table: Table,
    recipe: Recipe,
    folds: int,
    monitor: Monitor | None = None,
    groups: Mapping[str, Grouping] | None = None,
    target: Target | None = None,
    finish: Callable[[Tree], Tree] | None = None,
    own: Tree | None = None,
) -> CrossValidationReport:
    """Cross-validate a recipe, pooling the held-out predictions of all the folds.

    A `target` brings an existing tree's class weights, in place of the recipe's. `finish` changes
    each fold's tree before it is measured, as the version's own was changed after training. The
    proxies of the `groups` are sought among the features that `own`, the version's tree, tests.
    """
    if (most := table.group_count()) < 2:
        needed = "rows with a target" if table.group_ids is None else "values of `keep_together`"
        raise InputError("too_few_rows", f"Cross-validation needs at least 2 {needed}.")
    monitor, folds = monitor or Monitor(), min(folds, most)
    fold_of = table.folds(folds, recipe.seed)
    evaluator, answers = evaluator_for(table.target.task), _PooledAnswers(table)
    per_fold: list[FoldPerformance] = []
    sizes: list[tuple[Ints, dict[int, Tree]]] = []
    for fold in np.unique(fold_of).tolist():
        held, rest = np.flatnonzero(fold_of == fold), np.flatnonzero(fold_of != fold)
        progress = monitor.part(fold / folds, (fold + 1) / folds)
        trained = train(table.take(rest), recipe, progress.part(0, 0.95), target=target)
        tree = finish(trained.pruned) if finish else trained.pruned
        loss = measure(answers.add(tree, held), [evaluator.loss])
        leaves = int(tree.is_leaf.sum())
        per_fold.append(cast(FoldPerformance, {"rows": len(held), **loss, "leaves": leaves}))
        if trained.source.has_sizes and not finish:
            by_budget = prune_each_size(trained.source, recipe, progress.part(0.95, 1))
            sizes.append((held, {budget: each.pruned for budget, each in by_budget.items()}))
    report: CrossValidationReport = {
        "method": "cross_validation",
        "folds": len(per_fold),
        "seed": recipe.seed,
        "rows": len(table),
        "cases": float(answers.graded.weights.sum()),
        **evaluator.figures(answers.graded, tree, None),
        "leaves": None,
        "blended_rows": None,
        "stability": None,
        "groups": break_down(answers.graded, groups or {}, None if own is None else (own, table)),
        "per_fold": per_fold,
        "by_size": _by_size(table, sizes, monitor.part(1, 1)) if sizes else [],
    }
    if not sizes:
        del report["by_size"]
    monitor.report(1.0)
    return report


class _PooledAnswers:
    """Collects the folds' predictions in `graded`, keeping the latest for each case."""

    graded: GradedCases

    def __init__(self, table: Table) -> None:
        self._table, self._evaluator = table, evaluator_for(table.target.task)

    def add(self, tree: Tree, held: Ints) -> GradedCases:
        table, part = self._table, self._evaluator.grade(tree, self._table.take(held))
        if not hasattr(self, "graded"):
            answered = np.empty(len(table), np.int32)
            values = np.empty((len(table), part.values.shape[1]))
            self.graded = GradedCases(
                part.target, table.y, answered, values, table.case_weights(), table.group_ids
            )
        # Balanced class weights give each fold costs of its own. A report goes by the last.
        self.graded = replace(self.graded, target=part.target)
        self.graded.answered[held], self.graded.values[held] = part.answered, part.values
        return part


def _by_size(
    table: Table, folds: list[tuple[Ints, dict[int, Tree]]], monitor: Monitor
) -> list[SizePerformance]:
    """Measure each budget in turn, given each fold's held-out cases and its trees by budget."""
    evaluator, answers = evaluator_for(table.target.task), _PooledAnswers(table)
    figures: list[SizePerformance] = []
    for budget in folds[0][1]:
        monitor.report(0.0)
        for held, trees in folds:
            if trees[budget] is not trees.get(budget - 1):
                answers.add(trees[budget], held)
        measured = measure(answers.graded, evaluator.by_size)
        figures.append(cast(SizePerformance, {"max_leaves": budget, **measured}))
    return figures
