"""Ranking candidates by their cross-validated metric, preferring the smaller among near-equals.

The key `score` holds the value of the metric that candidates are ranked by.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, NotRequired, TypedDict, cast

import numpy as np

from graftwood.declaration import Option
from graftwood.trees.evaluation.metrics import DEFAULT_TASK, Metric, evaluator_for
from graftwood.trees.evaluation.report import Loss
from graftwood.trees.options.recipe import ClassWeights, GrowthOption, PruningOption, Recipe

# The typed records of a comparison, as stored and sent. Importing them does not load the kernels.


class CandidateResult(Loss):
    """One candidate on one fold. It has no `score` if the fold cannot give that metric."""

    score: float | None
    leaves: int


class FoldResult(TypedDict):
    """Every candidate on one fold, in their order. A fold that was too small has no `results`."""

    fold: int
    cases: float
    results: list[CandidateResult]


class RankedCandidate(TypedDict):
    rank: int
    candidate: int
    score: Annotated[float | None, Option("The mean of `metric` over the folds.")]
    standard_error: float | None
    error_rate: NotRequired[float | None]
    rmse: NotRequired[float | None]
    deviance: NotRequired[float | None]
    leaves: float | None
    near_best: Annotated[bool, Option("It scores at least as well as the winner.")]
    growth: GrowthOption
    pruning: PruningOption
    class_weights: ClassWeights
    max_leaves: int | None


class RankingReport(TypedDict):
    metric: str
    folds: int
    note: str
    warnings: list[str]
    ranking: Annotated[list[RankedCandidate], Option("The winner first.")]
    by_size: Annotated[list[RankedCandidate], Option("Those that beat every smaller one.")]


# The ranking.

DOUBLING_PRICE = 0.4
"""The loss that twice the leaves must save, in the best candidate's standard errors.

A price passes over a slightly smaller tree that is clearly worse, which Breiman's rule of the
smallest tree within a standard error would take.
"""
NEAR = 0.6
"""By other metrics, the smallest tree within this many of those standard errors wins."""

UNWEIGHTED = (
    "Candidates were ranked by error, which takes no notice of class_weights and so favours trees "
    "that miss a rare class. To find that class, compare by auc or by cost."
)
OPTIMISM = (
    "The winner's score is optimistic, because the same folds chose it. "
    "For a fair figure, evaluate the winner on other rows."
)


@dataclass(frozen=True)
class CandidateScore:
    """One candidate's means over the folds. A figure that no fold could give is None.

    `loss` is the target's own, whichever metric ranks them.
    """

    candidate: int
    recipe: Recipe
    metric_value: float | None = None
    standard_error: float | None = None
    loss: float | None = None
    leaves: float | None = None


@dataclass(frozen=True)
class Ranking:
    """Candidates in order, the winner first. The first `near_equals` score at least as well."""

    task: str
    metric: str
    folds: int
    scores: tuple[CandidateScore, ...]
    near_equals: int
    warnings: tuple[str, ...] = ()

    @property
    def winner(self) -> Recipe:
        return self.scores[0].recipe

    def by_size(self) -> list[int]:
        """The places of the candidates that beat every smaller one, the smallest first.

        A size is a candidate's mean leaves, to the nearest whole leaf.
        """
        metric = evaluator_for(self.task).metrics[self.metric]
        measured = sorted(
            (round(each.leaves), _loss(each, metric), place)
            for place, each in enumerate(self.scores)
            if each.leaves is not None
        )
        places, least = [], math.inf
        for _, loss, place in measured:
            if loss < least:
                places.append(place)
                least = loss
        return places

    def as_dict(self) -> RankingReport:
        rows = [self._row(place, each) for place, each in enumerate(self.scores)]
        return {
            "metric": self.metric,
            "folds": self.folds,
            "note": OPTIMISM,
            "warnings": list(self.warnings),
            "ranking": rows,
            "by_size": [rows[place] for place in self.by_size()],
        }

    def _row(self, place: int, each: CandidateScore) -> RankedCandidate:
        row = {
            "rank": place + 1,
            "candidate": each.candidate,
            "score": each.metric_value,
            "standard_error": each.standard_error,
            evaluator_for(self.task).loss.key: each.loss,
            "leaves": each.leaves,
            "near_best": place < self.near_equals,
            "growth": each.recipe.as_dict()["growth"],
            "pruning": each.recipe.pruning.as_dict(),
            "class_weights": each.recipe.class_weights,
            "max_leaves": each.recipe.max_leaves,
        }
        return cast(RankedCandidate, row)


def rank(
    candidates: Sequence[Recipe], results: Sequence[FoldResult], by: str, task: str = DEFAULT_TASK
) -> Ranking:
    """Order the candidates `by` a metric. `results` come from `measure_fold`, in any order."""
    metric, loss = evaluator_for(task).metrics[by], evaluator_for(task).loss
    folds = sorted((each for each in results if each["results"]), key=lambda f: f["fold"])
    if not folds:
        unranked = tuple(CandidateScore(index, recipe) for index, recipe in enumerate(candidates))
        warning = "There are too few rows to cross-validate, so the first candidate was taken."
        return Ranking(task, by, 0, unranked, 0, (warning,))
    if all(fold["results"][0]["score"] is None for fold in folds):
        ranking = rank(candidates, [_scored_by(loss, fold) for fold in folds], loss.name, task)
        warning = f"{metric.undefined}, so candidates are ranked by {loss.name}, not by {by}."
        return replace(ranking, warnings=(warning,))
    scores = [_mean_score(index, recipe, folds, loss) for index, recipe in enumerate(candidates)]
    scores.sort(key=lambda each: (_loss(each, metric), each.leaves))
    limit = _near_limit(scores, metric, metric is loss)
    near = sorted((s for s in scores if _loss(s, metric) <= limit), key=lambda s: s.leaves or 0)
    ignores_weights = metric is loss and all(each.class_weights for each in candidates)
    warnings = (UNWEIGHTED,) if ignores_weights else ()
    return Ranking(task, by, len(folds), (*near, *scores[len(near) :]), len(near), warnings)


def _loss(score: CandidateScore, metric: Metric) -> float:
    return round(metric.as_loss(score.metric_value or 0.0), 12)


def _near_limit(scores: Sequence[CandidateScore], metric: Metric, is_loss: bool) -> float:
    """The most loss that the winner may have. `scores` are in order of loss."""
    noise = scores[0].standard_error or 0.0
    if is_loss:
        return _loss_at_price(scores, metric, DOUBLING_PRICE * noise)
    limit = _loss(scores[0], metric) + NEAR * noise
    if metric.worth_doubling:
        return max(limit, _loss_at_price(scores, metric, metric.worth_doubling))
    return limit


def _loss_at_price(scores: Sequence[CandidateScore], metric: Metric, price: float) -> float:
    """The loss of the best candidate once each doubling of the leaves is penalised by `price`."""
    best = min(scores, key=lambda s: _loss(s, metric) + price * math.log2(s.leaves or 1))
    return _loss(best, metric)


def _scored_by(metric: Metric, fold: FoldResult) -> FoldResult:
    return {**fold, "results": [{**each, "score": metric.of(each)} for each in fold["results"]]}


def _mean_score(
    index: int, recipe: Recipe, folds: Sequence[FoldResult], loss: Metric
) -> CandidateScore:
    results = [fold["results"][index] for fold in folds]
    cases = np.array([fold["cases"] for fold in folds])
    values = np.array([each["score"] for each in results], float)
    known = ~np.isnan(values)
    values, weights = values[known], cases[known]
    mean = float(np.average(values, weights=weights))
    variance = float(np.average(np.square(values - mean), weights=weights))
    standard_error = math.sqrt(variance / (len(values) - 1)) if len(values) > 1 else None
    lost = float(np.average(np.array([loss.of(each) for each in results]), weights=cases))
    leaves = float(np.mean([each["leaves"] for each in results]))
    return CandidateScore(index, recipe, mean, standard_error, lost, leaves)
