"""The work of a compare job: divide it into folds, score each, then rank and train the winner."""

from typing import Any

from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.jobs import ledger, tasks
from graftwood.jobs.kinds.table import Store
from graftwood.jobs.kinds.train import store_version
from graftwood.registry.records import Job
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.search.candidates import default_candidates
from graftwood.trees.search.fold import measure_fold
from graftwood.trees.search.ranking import OPTIMISM, rank
from graftwood.versions import cases
from graftwood.versions.assessing import mark_optimistic
from graftwood.versions.drafts import make_draft


def compare(backend: Backend, job: Job, monitor: Monitor) -> Store | tasks.Tasks:
    if job.tasks_left is None:
        return _divide(backend, job.request)
    return _finish(backend, job, monitor.part(tasks.SHARE, 1))


def score(backend: Backend, task: Job, monitor: Monitor) -> Store:
    with backend.database.transaction() as session:
        request = ledger.get_job(session, task.parent or "").request
    table = cases.training_cases(backend, request["dataset"], request).table
    recipes = [parse_recipe(each, table.classes) for each in task.request["candidates"]]
    metric, fold = request["metric"], task.request["fold"]
    result = measure_fold(
        table, recipes, metric, task.request["folds"], fold, request["seed"], monitor
    )
    return lambda _: result


def _divide(backend: Backend, request: dict[str, Any]) -> tasks.Tasks:
    """Each task lists the candidates, so that workers of different releases score the same."""
    table = cases.training_cases(backend, request["dataset"], request).table
    cases.other_cases(backend, "test_dataset", request, table, request["dataset"])  # fail early
    shared = {key: request[key] for key in ("class_weights", "decision", "seed")}
    if request["candidates"] is None:
        recipes = default_candidates(table, request["metric"], **shared)
    else:
        recipes = [parse_recipe(shared | each, table.classes) for each in request["candidates"]]
    common = {
        "candidates": [recipe.as_dict() for recipe in recipes],
        "classes": table.classes,
        "folds": request["folds"],
    }
    return tasks.Tasks("fold", [common | {"fold": fold} for fold in range(request["folds"])])


def _finish(backend: Backend, job: Job, monitor: Monitor) -> Store:
    request = job.request
    with backend.database.transaction() as session:
        folds = tasks.tasks_of(session, job.id)
    plan = folds[0].request
    recipes = [parse_recipe(each, tuple(plan["classes"])) for each in plan["candidates"]]
    ranking = rank(recipes, [fold.result or {} for fold in folds], request["metric"])
    options = {
        **{key: request[key] for key in ("target", "ignore", "weight", "test_dataset")},
        **ranking.winner.as_dict(),
        "pruning_dataset": None,
        "folds": request["folds"] if ranking.folds else None,
    }
    draft = make_draft(backend, request["dataset"], options, monitor)
    mark_optimistic(draft.metrics)
    draft.metrics["comparison"] = {
        "metric": ranking.metric,
        "score": ranking.standings[0].score,
        "standard_error": ranking.standings[0].standard_error,
        "candidates": len(recipes),
        "optimistic": True,
        "note": OPTIMISM,
    }
    draft.warnings.extend(ranking.warnings)

    def store(session: Session) -> dict[str, Any]:
        made = store_version(backend, job, draft, session)
        return made | {"optimistic": True} | ranking.as_dict()

    return store
