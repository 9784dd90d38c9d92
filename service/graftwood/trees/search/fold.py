"""Scoring every candidate on one fold. Folds share nothing, so each may run anywhere."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from graftwood.trees.decision import Costs
from graftwood.trees.evaluation.answers import Answers
from graftwood.trees.folds import stratified_folds
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.recipe import Recipe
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
) -> dict[str, Any]:
    """`results` has a score, an error rate and a size for each candidate, in their order.

    It is empty if the table has too few rows to fill this fold and leave some to train on.
    """
    monitor = monitor or Monitor()
    held = stratified_folds(table.labels, folds, seed) == fold
    if held.all() or not held.any():
        return {"fold": fold, "cases": 0.0, "results": []}
    training, test = table.take(np.flatnonzero(~held)), table.take(np.flatnonzero(held))
    families: dict[Hashable, list[int]] = defaultdict(list)
    for index, recipe in enumerate(candidates):
        families[recipe.growing_key].append(index)
    results: dict[int, dict[str, Any]] = {}
    for place, family in enumerate(families.values()):
        part = monitor.part(place / len(families), (place + 1) / len(families))
        grown = grow_for(training, candidates[family[0]], part.part(0, 0.5))
        for step, index in enumerate(family, len(family)):
            pruning = part.part(step / len(family) / 2, (step + 1) / len(family) / 2)
            results[index] = _measure(
                prune_again(grown, candidates[index], pruning).pruned, test, metric
            )
            pruning.report(1)
    ordered = [results[index] for index in range(len(candidates))]
    return {"fold": fold, "cases": float(test.case_weights().sum()), "results": ordered}


def _measure(tree: Tree, test: Table, metric: str) -> dict[str, Any]:
    answers = Answers.of(tree, test)
    error_rate = answers.error_rate()
    score: float | None = error_rate
    if metric == "auc":
        score = answers.auc()
    elif metric == "log_loss":
        score = answers.log_loss()
    elif metric == "cost":
        if not isinstance(tree.decision, Costs):
            raise ValueError("Ranking by cost needs candidates with a cost decision.")
        score = answers.cost(tree.decision)
    return {"score": score, "error_rate": error_rate, "leaves": int(tree.is_leaf.sum())}
