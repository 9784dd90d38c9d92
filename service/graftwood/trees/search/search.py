"""Measuring every candidate on a fold, and a whole comparison in one process."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import cast

import numpy as np

from graftwood.schemas import load
from graftwood.trees.evaluation.metrics import evaluator_for, measure
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.recipe import Recipe
from graftwood.trees.options.request import Folds, check_metric, default_folds
from graftwood.trees.search.ranking import CandidateResult, FoldResult, Ranking, rank
from graftwood.trees.table import Table
from graftwood.trees.training import grow_for, prune_again
from graftwood.trees.tree import Tree


def measure_fold(
    table: Table,
    candidates: Sequence[Recipe],
    metric: str,
    folds: int,
    fold: int,
    seed: int = 0,
    monitor: Monitor | None = None,
) -> FoldResult:
    """Train each candidate on the other folds, and measure it on this one.

    Folds share nothing, so each may run in any process.

    There are no results if the table has too few rows to fill this fold and leave some to train on.
    """
    monitor = monitor or Monitor()
    held = table.folds(folds, seed) == fold
    if held.all() or not held.any():
        return {"fold": fold, "cases": 0.0, "results": []}
    training, test = table.take(np.flatnonzero(~held)), table.take(np.flatnonzero(held))
    families: dict[Hashable, list[int]] = defaultdict(list)  # each shares one grown tree
    for index, recipe in enumerate(candidates):
        families[recipe.growing_key].append(index)
    results: dict[int, CandidateResult] = {}
    for place, family in enumerate(families.values()):
        part = monitor.part(place / len(families), (place + 1) / len(families))
        grown = grow_for(training, candidates[family[0]], part.part(0, 0.5))
        second_half = part.part(0.5, 1)
        for step, index in enumerate(family):
            pruning = second_half.part(step / len(family), (step + 1) / len(family))
            tree = prune_again(grown, candidates[index], pruning).pruned
            results[index] = _measure(tree, test, metric)
            pruning.report(1)
    ordered = [results[index] for index in range(len(candidates))]
    return {"fold": fold, "cases": float(test.case_weights().sum()), "results": ordered}


def _measure(tree: Tree, test: Table, metric: str) -> CandidateResult:
    evaluator = evaluator_for(tree.target.task)
    graded, leaves = evaluator.grade(tree, test), int(tree.is_leaf.sum())
    score, loss = evaluator.metrics[metric].measure(graded), measure(graded, [evaluator.loss])
    return cast(CandidateResult, {"score": score, **loss, "leaves": leaves})


def search(
    table: Table,
    metric: str | None = None,
    folds: int | None = None,
    seed: int = 0,
    candidates: Sequence[Recipe] | None = None,
    class_weights: object = None,
    decision: object = None,
    monitor: Monitor | None = None,
    max_leaves: int | None = None,
) -> Ranking:
    """Cross-validate candidates on the same folds, and rank them.

    `class_weights`, `decision` and `max_leaves` go to the default candidates.
    """
    monitor, task = monitor or Monitor(), table.target.task
    metric = check_metric(metric, decision, class_weights, task)
    count = default_folds(len(table)) if folds is None else load(Folds, folds, "folds")
    shared = {"class_weights": class_weights, "decision": decision, "max_leaves": max_leaves}
    recipes = candidates or evaluator_for(task).candidates(table, metric, shared | {"seed": seed})
    parts = [monitor.part(fold / count, (fold + 1) / count) for fold in range(count)]
    results = [
        measure_fold(table, recipes, metric, count, fold, seed, part)
        for fold, part in enumerate(parts)
    ]
    return rank(recipes, results, metric, task)
