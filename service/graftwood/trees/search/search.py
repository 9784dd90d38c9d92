"""A whole comparison in one process."""

from collections.abc import Sequence

from graftwood.trees.options.comparison import FOLDS, check_metric, default_folds
from graftwood.trees.options.recipe import Recipe
from graftwood.trees.resources.monitor import Monitor
from graftwood.trees.search.candidates import default_candidates
from graftwood.trees.search.fold import measure_fold
from graftwood.trees.search.ranking import Ranking, rank
from graftwood.trees.table import Table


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
