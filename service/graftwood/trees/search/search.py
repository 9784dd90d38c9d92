"""Measuring every candidate on a fold, and a whole comparison in one process."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from graftwood.trees.decision import Costs
from graftwood.trees.evaluation.metrics import GradedCases
from graftwood.trees.folds import stratified_folds
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.comparison import FOLDS, check_metric, default_folds
from graftwood.trees.options.recipe import Recipe
from graftwood.trees.search.candidates import default_candidates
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
    held = stratified_folds(table.labels, folds, seed) == fold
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
    graded = GradedCases.of(tree, test)
    error_rate = graded.error_rate()
    value: float | None = error_rate
    if metric == "auc":
        value = graded.auc()
    elif metric == "log_loss":
        value = graded.log_loss()
    elif metric == "cost":
        if not isinstance(tree.decision, Costs):
            raise ValueError("Ranking by cost needs candidates with a cost decision.")
        value = graded.cost(tree.decision)
    return {"score": value, "error_rate": error_rate, "leaves": int(tree.is_leaf.sum())}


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
    monitor, metric = monitor or Monitor(), check_metric(metric, decision, class_weights)
    count = default_folds(len(table)) if folds is None else FOLDS.check("folds", folds)
    recipes = candidates or default_candidates(
        table, metric, seed, class_weights, decision, max_leaves
    )
    parts = [monitor.part(fold / count, (fold + 1) / count) for fold in range(count)]
    results = [
        measure_fold(table, recipes, metric, count, fold, seed, part)
        for fold, part in enumerate(parts)
    ]
    return rank(recipes, results, metric)
