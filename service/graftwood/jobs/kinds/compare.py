"""The compare job: measure candidates in a task for each fold, rank them, and train the winner."""

from typing import TypedDict

from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.declaration import null_is_default
from graftwood.jobs import ledger
from graftwood.jobs.kinds.kind import (
    Body,
    DatasetRequest,
    Store,
    VersionResult,
    Warned,
    check_data,
    filled_in,
    keep_protection,
    mark_optimistic,
    read_request,
    store_version,
)
from graftwood.registry import versions
from graftwood.registry.contents import version_options
from graftwood.registry.records import Job
from graftwood.schemas import load
from graftwood.trees.evaluation.metrics import evaluator_for
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.recipe import Recipe, RecipeOptions, SharedOptions, parse_recipe
from graftwood.trees.options.request import (
    CLASSIFICATION,
    Candidate,
    ComparisonOptions,
    check_metric,
    default_folds,
    parse_candidates,
)
from graftwood.trees.search.ranking import OPTIMISM, FoldResult, Ranking, RankingReport, rank
from graftwood.versions import stored_cases


@null_is_default
class CompareRequest(DatasetRequest, ComparisonOptions):
    """What a caller may ask of a comparison."""


class CompareJob(CompareRequest, Warned):
    """A request as it is queued, with every default filled in."""


class FoldTask(TypedDict):
    """One task. It lists the candidates, so that the default ones are chosen only once."""

    candidates: list[RecipeOptions]
    folds: int
    fold: int


class CompareResult(VersionResult, RankingReport):
    optimistic: bool


def check(session: Session, backend: Backend, model: str, body: Body) -> CompareJob:
    asked = load(CompareRequest, body)
    keep_protection(session, model, asked)
    data = check_data(session, backend, model, asked)
    warnings = versions.check_target(session, model, data.options)
    task = data.options["task"]
    usual = parse_recipe({**asked, "task": task}, data.classes)  # as the default grid grows
    shared = {**filled_in(SharedOptions, usual.as_dict()), "task": task}
    shared["max_leaves"] = asked.get("max_leaves")  # a learner's own default limits no other
    given = asked.get("candidates")
    recipes = parse_candidates(given, data.classes, shared) if given else [usual]
    settled = {
        "warnings": warnings + data.check(recipes) or None,
        "candidates": given and [filled_in(Candidate, each.as_dict()) for each in recipes],
        "folds": asked.get("folds") or default_folds(data.rows),
        "metric": check_metric(asked.get("metric"), usual.decision, usual.class_weights, task),
    }
    return filled_in(CompareJob, asked, data.options, shared, settled)


def _recipes(fold: FoldTask, request: CompareJob) -> list[Recipe]:
    return [parse_recipe({**each, "task": request.get("task")}) for each in fold["candidates"]]


def work(backend: Backend, job: Job, request: CompareJob, monitor: Monitor) -> Store | ledger.Tasks:
    """Divide the job into folds or, once they are done, finish it."""
    if job.tasks_left is None:
        return _divide(backend, request)
    return _finish(backend, job, request, monitor.part(ledger.TASKS_SHARE, 1))


def work_on_fold(backend: Backend, task: Job, fold: FoldTask, monitor: Monitor) -> Store:
    from graftwood.trees.search.search import measure_fold

    assert task.parent is not None
    with backend.database.transaction() as session:
        request = read_request(CompareJob, ledger.get_job(session, task.parent))
    table = stored_cases.training_cases(backend, request["dataset"], version_options(request)).table
    recipes = _recipes(fold, request)
    result = measure_fold(
        table, recipes, request["metric"], fold["folds"], fold["fold"], request["seed"], monitor
    )
    return lambda _session: result


def _divide(backend: Backend, request: CompareJob) -> ledger.Tasks:
    table = stored_cases.training_cases(backend, request["dataset"], version_options(request)).table
    # Read now, so that a bad cell is found before the folds' work.
    stored_cases.other_cases(
        backend, "test_dataset", request["test_dataset"], request["weight"], table
    )
    shared = {**filled_in(SharedOptions, request), "task": table.target.task}
    if request["candidates"] is None:
        recipes = evaluator_for(table.target.task).candidates(table, request["metric"], shared)
    else:
        recipes = parse_candidates(request["candidates"], None, shared)
    candidates, folds = [recipe.as_dict() for recipe in recipes], request["folds"]
    assert folds is not None
    tasks = [FoldTask(candidates=candidates, folds=folds, fold=fold) for fold in range(folds)]
    return ledger.Tasks("fold", tasks)


def _finish(backend: Backend, job: Job, request: CompareJob, monitor: Monitor) -> Store:
    from graftwood.versions.training.drafts import make_draft

    ranking = _rank_folds(backend, job, request)
    folds = request["folds"] if ranking.folds else None
    options = version_options({**request, **ranking.winner.as_dict(), "folds": folds})
    draft = make_draft(backend, request["dataset"], options, monitor)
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
        made = store_version(backend, job, draft, "trained", request["promote"], session)
        return {**made, "optimistic": True, **ranking.as_dict(), "warnings": draft.warnings}

    return store


def _rank_folds(backend: Backend, job: Job, request: CompareJob) -> Ranking:
    with backend.database.transaction() as session:
        folds = ledger.tasks_of(session, job.id)
    recipes = _recipes(read_request(FoldTask, folds[0]), request)
    results: list[FoldResult] = [fold.result for fold in folds]
    return rank(recipes, results, request["metric"], request.get("task", CLASSIFICATION))
