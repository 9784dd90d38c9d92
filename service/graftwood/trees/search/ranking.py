"""Ranking candidates by a metric's values on the folds, and by size among near-equals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from graftwood.trees.options.recipe import Recipe
from graftwood.trees.search.results import FoldResult, RankedCandidate, RankingReport

NEAR = 0.6
"""Candidates within this many of the best one's standard errors are its near-equals.

Breiman's whole standard error gives up more accuracy than its smaller trees are worth.
"""

OPTIMISM = (
    "The winner's score is optimistic, because the same folds chose it. "
    "For a fair figure, evaluate the winner on other rows."
)


@dataclass(frozen=True)
class Standing:
    """One candidate's means over the folds. A figure that no fold could give is None."""

    candidate: int
    recipe: Recipe
    metric_value: float | None = None
    standard_error: float | None = None
    error_rate: float | None = None
    leaves: float | None = None


@dataclass(frozen=True)
class Ranking:
    """Candidates in order, the winner first. The first `near_equals` are as good as the best."""

    metric: str
    folds: int
    standings: tuple[Standing, ...]
    near_equals: int
    warnings: tuple[str, ...] = ()

    @property
    def winner(self) -> Recipe:
        return self.standings[0].recipe

    def as_dict(self) -> RankingReport:
        rows: list[RankedCandidate] = [
            {
                "rank": place + 1,
                "candidate": each.candidate,
                "score": each.metric_value,
                "standard_error": each.standard_error,
                "error_rate": each.error_rate,
                "leaves": each.leaves,
                "near_best": place < self.near_equals,
                "growth": each.recipe.growth.as_dict(),
                "pruning": each.recipe.pruning.as_dict(),
                "class_weights": each.recipe.class_weights,
            }
            for place, each in enumerate(self.standings)
        ]
        return {
            "metric": self.metric,
            "folds": self.folds,
            "note": OPTIMISM,
            "warnings": list(self.warnings),
            "ranking": rows,
        }


def rank(candidates: Sequence[Recipe], fold_results: Sequence[FoldResult], metric: str) -> Ranking:
    """Put the candidates in order. `fold_results` come from `measure_fold`, in any order."""
    folds = sorted((each for each in fold_results if each["results"]), key=lambda f: f["fold"])
    if not folds:
        unranked = tuple(Standing(index, recipe) for index, recipe in enumerate(candidates))
        warning = "There are too few rows to cross-validate, so the first candidate was taken."
        return Ranking(metric, 0, unranked, 0, (warning,))
    if all(fold["results"][0]["score"] is None for fold in folds):
        ranking = rank(candidates, [_by_error(fold) for fold in folds], "error")
        warning = f"No fold holds two classes, so candidates are ranked by error, not by {metric}."
        return replace(ranking, warnings=(warning,))

    def loss(standing: Standing) -> float:
        value = standing.metric_value or 0.0
        return round(-value if metric == "auc" else value, 12)

    standings = [_standing(index, recipe, folds) for index, recipe in enumerate(candidates)]
    standings.sort(key=lambda each: (loss(each), each.leaves))
    limit = loss(standings[0]) + NEAR * (standings[0].standard_error or 0.0)
    near = sorted((s for s in standings if loss(s) <= limit), key=lambda s: s.leaves or 0.0)
    return Ranking(metric, len(folds), (*near, *standings[len(near) :]), len(near))


def _by_error(fold: FoldResult) -> FoldResult:
    return {**fold, "results": [{**each, "score": each["error_rate"]} for each in fold["results"]]}


def _standing(index: int, recipe: Recipe, folds: Sequence[FoldResult]) -> Standing:
    results = [fold["results"][index] for fold in folds]
    cases = np.array([fold["cases"] for fold in folds])
    values = np.array([each["score"] for each in results], float)
    known = ~np.isnan(values)
    values, weights = values[known], cases[known]
    mean = float(np.average(values, weights=weights))
    variance = float(np.average(np.square(values - mean), weights=weights))
    standard_error = math.sqrt(variance / (len(values) - 1)) if len(values) > 1 else None
    error_rate = float(np.average([each["error_rate"] for each in results], weights=cases))
    leaves = float(np.mean([each["leaves"] for each in results]))
    return Standing(index, recipe, mean, standard_error, error_rate, leaves)
