"""The train job: grow and prune a tree on a dataset, as a new version."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.errors import InputError
from graftwood.jobs.kinds import checks
from graftwood.jobs.kinds.kind import Body, Store, store_version
from graftwood.registry import versions
from graftwood.registry.contents import (
    ColumnRoles,
    RecipeOptions,
    VersionOptions,
    case_options,
    recipe_options,
    version_options,
)
from graftwood.registry.records import Job, Version
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.recipe import ClassWeights, parse_recipe
from graftwood.versions.edits.request import learned_with
from graftwood.versions.training.forecast import slow_warnings

REPEATED = (
    "target",
    "weight",
    "growth",
    "pruning",
    "class_weights",
    "decision",
    "seed",
    "max_leaves",
    "pruning_dataset",
    "folds",
)
"""The options that `retrain` takes from its version."""


@dataclass(frozen=True, kw_only=True)
class TrainRequest:
    dataset: str
    target: str
    ignore: list[str]
    weight: str | None
    growth: dict[str, Any]
    pruning: dict[str, Any]
    class_weights: ClassWeights
    decision: Mapping[str, Any] | None
    seed: int
    pruning_dataset: str | None
    folds: int | None
    test_dataset: str | None
    promote: str | None
    max_leaves: int | None = None
    holdout: Mapping[str, Any] | None = None
    groups: list[str] | None = None
    warnings: list[str] | None = None
    retrain: int | None = None


def check(session: Session, backend: Backend, model: str, body: Body) -> TrainRequest:
    checks.refuse_unknown(body, TrainRequest)
    if body.get("retrain") is not None:
        body = _repeating(session, versions.get_version(session, model, body["retrain"]), body)
    data = checks.training_data(session, backend, body)
    recipe = parse_recipe(body, data.classes)
    checks.check_recipe(recipe, data)
    return TrainRequest(
        dataset=data.dataset.id,
        **data.roles,
        **recipe_options(recipe),
        pruning_dataset=checks.pruning_dataset(
            session, body, recipe, data.dataset.id, data.columns
        ),
        test_dataset=checks.test_dataset(session, body, data.test_columns),
        holdout=data.holdout,
        groups=data.groups,
        folds=checks.folds(body),
        promote=checks.promote(body),
        warnings=slow_warnings(data.features, [recipe.growth]) or None,
        retrain=body.get("retrain"),
    )


def _repeating(session: Session, version: Version, body: Body) -> Body:
    """The request with the options of the version that it trains again."""
    if given := [name for name in REPEATED if body.get(name) is not None]:
        detail = (
            f"`retrain` repeats the options of version {version.number}, so give no `{given[0]}`."
        )
        raise InputError("invalid_option", detail)
    learned: Body = learned_with(session, version) or {}
    options: Body = {**version.options, **learned}
    return {**body, **{name: options.get(name) for name in REPEATED}}


def work(backend: Backend, job: Job, request: TrainRequest, monitor: Monitor) -> Store:
    from graftwood.versions.edits.retraining import retrained_draft
    from graftwood.versions.training.drafts import make_draft

    if request.retrain is None:
        draft = make_draft(backend, request.dataset, _options(request), monitor)
    else:
        with backend.database.transaction() as session:
            parent = versions.get_version(session, job.model, request.retrain)
        draft = retrained_draft(backend, parent, request.dataset, _options(request), monitor)
    return partial(store_version, backend, job, draft, "trained", request.promote)


def _options(request: TrainRequest) -> VersionOptions:
    roles = ColumnRoles(target=request.target, ignore=request.ignore, weight=request.weight)
    recipe: RecipeOptions = {
        "growth": request.growth,
        "pruning": request.pruning,
        "class_weights": request.class_weights,
        "decision": request.decision,
        "seed": request.seed,
        "max_leaves": request.max_leaves,
    }
    cases = case_options(roles, request.seed, request.holdout, request.groups)
    return version_options(
        cases, recipe, request.folds, request.test_dataset, request.pruning_dataset
    )
