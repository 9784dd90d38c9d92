"""The compare job: measure candidates in a task for each fold, rank them, and train the winner."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.jobs import ledger, tasks
from graftwood.jobs.kinds import checks
from graftwood.jobs.kinds.kind import (
    Body,
    Store,
    VersionResult,
    mark_optimistic,
    read_request,
    store_version,
)
from graftwood.registry.contents import (
    CaseOptions,
    ColumnRoles,
    RecipeOptions,
    case_options,
    recipe_options,
    version_options,
)
from graftwood.registry.records import Job
from graftwood.trees.monitor import Monitor
from graftwood.trees.options import comparison
from graftwood.trees.options.recipe import ClassWeights, parse_recipe
from graftwood.trees.search.candidates import default_candidates
from graftwood.trees.search.ranking import OPTIMISM, FoldResult, Ranking, RankingReport, rank
from graftwood.versions import cases
from graftwood.versions.training.forecast import slow_warnings


@dataclass(frozen=True, kw_only=True)
class CompareRequest:
    dataset: str
    target: str
    ignore: list[str]
    weight: str | None
    candidates: list[dict[str, Any]] | None
    metric: str
    class_weights: ClassWeights
    decision: Mapping[str, Any] | None
    seed: int
    folds: int
    test_dataset: str | None
    promote: str | None
    max_leaves: int | None = None
    holdout: Mapping[str, Any] | None = None
    groups: list[str] | None = None
    warnings: list[str] | None = None

    @property
    def case_options(self) -> CaseOptions:
        roles = ColumnRoles(target=self.target, ignore=self.ignore, weight=self.weight)
        return case_options(roles, self.seed, self.holdout, self.groups)


@dataclass(frozen=True, kw_only=True)
class FoldRequest:
    """One task. It lists the candidates, so that the default ones are chosen only once."""

    candidates: list[RecipeOptions]
    classes: list[str]
    folds: int
    fold: int


class CompareResult(VersionResult, RankingReport):
    optimistic: bool


def check(session: Session, backend: Backend, model: str, body: Body) -> CompareRequest:
    checks.refuse_unknown(body, CompareRequest)
    data = checks.training_data(session, backend, body)
    shared = parse_recipe(body, data.classes)
    candidates, recipes = None, [shared]  # the default grid has the default growth
    if body.get("candidates") is not None:
        recipes = comparison.parse_candidates(
            body["candidates"],
            data.classes,
            shared.class_weights,
            shared.decision,
            shared.seed,
            shared.max_leaves,
        )
        for recipe in recipes:
            checks.check_recipe(recipe, data)
        candidates = [
            {key: each.as_dict()[key] for key in comparison.CANDIDATE_KEYS} for each in recipes
        ]
    return CompareRequest(
        dataset=data.dataset.id,
        **data.roles,
        candidates=candidates,
        class_weights=shared.class_weights,
        decision=shared.decision,
        seed=shared.seed,
        test_dataset=checks.test_dataset(session, body, data.test_columns),
        holdout=data.holdout,
        groups=data.groups,
        folds=checks.folds(body) or comparison.default_folds(data.rows),
        metric=comparison.check_metric(body.get("metric"), shared.decision, shared.class_weights),
        promote=checks.promote(body),
        max_leaves=shared.max_leaves,
        warnings=slow_warnings(data.features, (each.growth for each in recipes)) or None,
    )


def work(
    backend: Backend, job: Job, request: CompareRequest, monitor: Monitor
) -> Store | tasks.Tasks:
    """Divide the job into folds or, once they are done, finish it."""
    if job.tasks_left is None:
        return _divide(backend, request)
    return _finish(backend, job, request, monitor.part(tasks.SHARE, 1))


def work_on_fold(backend: Backend, task: Job, fold: FoldRequest, monitor: Monitor) -> Store:
    from graftwood.trees.search.search import measure_fold

    assert task.parent is not None
    with backend.database.transaction() as session:
        request = read_request(CompareRequest, ledger.get_job(session, task.parent))
    table = cases.training_cases(backend, request.dataset, request.case_options).table
    recipes = [parse_recipe(each, table.classes) for each in fold.candidates]
    result = measure_fold(
        table, recipes, request.metric, fold.folds, fold.fold, request.seed, monitor
    )
    return lambda _session: result


def _divide(backend: Backend, request: CompareRequest) -> tasks.Tasks:
    table = cases.training_cases(backend, request.dataset, request.case_options).table
    # Read now, so that a bad cell is found before the folds' work.
    cases.other_cases(backend, "test_dataset", request.test_dataset, request.weight, table)
    weights, decision, seed = request.class_weights, request.decision, request.seed
    if request.candidates is None:
        recipes = default_candidates(
            table, request.metric, seed, weights, decision, request.max_leaves
        )
    else:
        recipes = comparison.parse_candidates(
            request.candidates, table.classes, weights, decision, seed, request.max_leaves
        )
    candidates, classes = [recipe_options(recipe) for recipe in recipes], list(table.classes)
    folds = [
        FoldRequest(candidates=candidates, classes=classes, folds=request.folds, fold=fold)
        for fold in range(request.folds)
    ]
    return tasks.Tasks("fold", folds)


def _finish(backend: Backend, job: Job, request: CompareRequest, monitor: Monitor) -> Store:
    from graftwood.versions.training.drafts import make_draft

    ranking = _rank_folds(backend, job, request.metric)
    folds, recipe = request.folds if ranking.folds else None, recipe_options(ranking.winner)
    options = version_options(request.case_options, recipe, folds, request.test_dataset)
    draft = make_draft(backend, request.dataset, options, monitor)
    mark_optimistic(draft)
    draft.metrics["comparison"] = {
        "metric": ranking.metric,
        "score": ranking.scores[0].metric_value,
        "standard_error": ranking.scores[0].standard_error,
        "candidates": len(ranking.scores),
        "optimistic": True,
        "note": OPTIMISM,
    }
    draft.warnings.extend(ranking.warnings)

    def store(session: Session) -> CompareResult:
        made = store_version(backend, job, draft, "trained", request.promote, session)
        return {**made, "optimistic": True, **ranking.as_dict(), "warnings": draft.warnings}

    return store


def _rank_folds(backend: Backend, job: Job, metric: str) -> Ranking:
    with backend.database.transaction() as session:
        folds = tasks.tasks_of(session, job.id)
    first = read_request(FoldRequest, folds[0])
    recipes = [parse_recipe(each, first.classes) for each in first.candidates]
    results: list[FoldResult] = [fold.result for fold in folds]
    return rank(recipes, results, metric)
