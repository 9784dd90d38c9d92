"""Ranking candidates by their scores on the folds, and by size among near-equals."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from graftwood.trees.options.recipe import Recipe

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
    score: float | None = None
    standard_error: float | None = None
    error_rate: float | None = None
    leaves: float | None = None


@dataclass(frozen=True)
class Ranking:
    """`standings` starts with the winner; the first `near_equals` are as good as the best."""

    metric: str
    folds: int
    standings: tuple[Standing, ...]
    near_equals: int
    warnings: tuple[str, ...] = ()

    @property
    def winner(self) -> Recipe:
        return self.standings[0].recipe

    def as_dict(self) -> dict[str, Any]:
        rows = [
            {
                "rank": place + 1,
                "candidate": each.candidate,
                "score": each.score,
                "standard_error": each.standard_error,
                "error_rate": each.error_rate,
                "leaves": each.leaves,
                "near_best": place < self.near_equals,
                **{k: v for k, v in each.recipe.as_dict().items() if k not in ("decision", "seed")},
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


def rank(
    candidates: Sequence[Recipe], fold_results: Sequence[Mapping[str, Any]], metric: str
) -> Ranking:
    """`fold_results` come from `measure_fold`, in any order."""
    folds = sorted((each for each in fold_results if each["results"]), key=lambda f: f["fold"])
    if not folds:
        unranked = tuple(Standing(*each) for each in enumerate(candidates))
        warning = "There are too few rows to cross-validate, so the first candidate was taken."
        return Ranking(metric, 0, unranked, 0, (warning,))
    if all(fold["results"][0]["score"] is None for fold in folds):
        by_error = [
            {**fold, "results": [each | {"score": each["error_rate"]} for each in fold["results"]]}
            for fold in folds
        ]
        ranking = rank(candidates, by_error, "error")
        warning = f"No fold holds two classes, so candidates are ranked by error, not by {metric}."
        return Ranking("error", ranking.folds, ranking.standings, ranking.near_equals, (warning,))

    def loss(standing: Standing) -> float:
        return round((standing.score or 0.0) * (-1 if metric == "auc" else 1), 12)

    standings = [_standing(index, recipe, folds) for index, recipe in enumerate(candidates)]
    standings.sort(key=lambda each: (loss(each), each.leaves))
    limit = loss(standings[0]) + NEAR * (standings[0].standard_error or 0.0)
    near = sorted((s for s in standings if loss(s) <= limit), key=lambda s: s.leaves or 0.0)
    return Ranking(metric, len(folds), (*near, *standings[len(near) :]), len(near))


def _standing(index: int, recipe: Recipe, folds: Sequence[Mapping[str, Any]]) -> Standing:
    results = [fold["results"][index] for fold in folds]
    cases = np.array([fold["cases"] for fold in folds])
    scores, error_rates, leaves = (
        np.array([each[name] for each in results], float)
        for name in ("score", "error_rate", "leaves")
    )
    scored = ~np.isnan(scores)
    scores, weights = scores[scored], cases[scored]
    score = float(np.average(scores, weights=weights))
    variance = float(np.average(np.square(scores - score), weights=weights))
    spread = math.sqrt(variance / (len(scores) - 1)) if len(scores) > 1 else None
    error_rate = float(np.average(error_rates, weights=cases))
    return Standing(index, recipe, score, spread, error_rate, float(leaves.mean()))
