"""The train job: grow and prune a tree on a dataset, as a new version."""

from functools import partial
from typing import Annotated, Any, cast

from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.datasets.stored import columns_of
from graftwood.declaration import Option, fields_of, null_is_default
from graftwood.errors import InputError
from graftwood.jobs.kinds.kind import (
    Body,
    DatasetRequest,
    Store,
    Warned,
    check_data,
    check_pruning_dataset,
    filled_in,
    keep_protection,
    store_version,
)
from graftwood.registry import versions
from graftwood.registry.contents import version_options
from graftwood.registry.datasets import get_dataset
from graftwood.registry.records import Job, Version
from graftwood.schemas import load
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.options.request import CLASSIFICATION, TrainingOptions
from graftwood.trees.wording import shown
from graftwood.versions.cases import inherited_keep_together
from graftwood.versions.edits.request import learned_with

PROTECTED_FOLDS = 5
"""Protected groups are compared on held-out rows, so a request that names none gets folds."""
OF_THE_DATASET = ("ignore", "keep_together", "holdout", "groups", "test_dataset")
REPEATED = [name for name in fields_of(TrainingOptions) if name not in OF_THE_DATASET]
"""The options that `retrain` takes from its version."""


@null_is_default
class TrainRequest(DatasetRequest, TrainingOptions, total=False):
    retrain: Annotated[
        int | None,
        Option(
            "A version to train again: its options are repeated, and its edits by hand are kept.",
            example=None,
        ),
    ]


class TrainJob(TrainRequest, Warned):
    """A request as it is queued, with every default filled in."""


def check(session: Session, backend: Backend, model: str, body: Body) -> TrainJob:
    asked = load(TrainRequest, body)
    warnings = []
    if (number := asked.get("retrain")) is not None:
        version = versions.get_version(session, model, number)
        asked = _repeating(session, version, asked)
        if asked["keep_together"] is None and (column := version.options.get("keep_together")):
            warnings.append(
                f"Version {number} kept rows together by {shown(column)}, which this dataset "
                "lacks. If its rows repeat, name their column in `keep_together`."
            )
    keep_protection(session, model, asked)
    data = check_data(session, backend, model, asked)
    warnings += versions.check_target(session, model, data.options)
    recipe = parse_recipe({**asked, **data.options}, data.classes)
    warnings += data.check([recipe])
    if asked.get("protected") and not any(map(asked.get, ("holdout", "test_dataset"))):
        asked.setdefault("folds", PROTECTED_FOLDS)
    check_pruning_dataset(
        session, asked.get("pruning_dataset"), recipe, asked["dataset"], data.columns
    )
    return filled_in(
        TrainJob, asked, data.options, recipe.as_dict(), {"warnings": warnings or None}
    )


def _repeating(session: Session, version: Version, asked: TrainRequest) -> TrainRequest:
    """The request with the options of the version that it trains again."""
    options: dict[str, Any] = {**version.options, **(learned_with(session, version) or {})}
    for name in REPEATED:
        if asked.get(name) is not None:
            subject = f"`retrain` repeats the options of version {version.number}"
            raise InputError("invalid_option", f"{subject}, so give no `{name}`.")
    options.setdefault("task", CLASSIFICATION)
    repeated = {name: options[name] for name in REPEATED if name in options}
    if asked.get("keep_together") is None:
        columns = columns_of(get_dataset(session, asked["dataset"]))
        repeated["keep_together"] = inherited_keep_together(version.options, columns)
    return cast(TrainRequest, asked | repeated)


def asked_again(request: Body) -> Body:
    """A stored request as a retry sends it. One with `retrain` may not give what that repeats."""
    repeated = REPEATED if request.get("retrain") is not None else ()
    return {name: value for name, value in request.items() if name not in repeated}


def work(backend: Backend, job: Job, request: TrainJob, monitor: Monitor) -> Store:
    from graftwood.versions.edits.retraining import retrained_draft
    from graftwood.versions.training.drafts import make_draft

    dataset, options = request["dataset"], version_options(request)
    if (number := request.get("retrain")) is None:
        draft = make_draft(backend, dataset, options, monitor)
    else:
        with backend.database.transaction() as session:
            parent = versions.get_version(session, job.model, number)
        draft = retrained_draft(backend, parent, dataset, options, monitor)
    return partial(store_version, backend, job, draft, "trained", request["promote"])
