"""The prune job: prune a version's grown tree again, as a new version."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.errors import InputError
from graftwood.jobs.kinds import checks
from graftwood.jobs.kinds.kind import Body, Store, mark_optimistic, store_version
from graftwood.registry import versions
from graftwood.registry.contents import VersionOptions
from graftwood.registry.records import Job, Version
from graftwood.trees.editing.edits import EDITED_NEEDS_ALPHA
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.recipe import Recipe, parse_recipe
from graftwood.versions import cases
from graftwood.versions.edits.request import is_edited, require_test_dataset


@dataclass(frozen=True, kw_only=True)
class PruneRequest:
    version: int
    pruning: dict[str, Any]
    decision: Mapping[str, Any] | None
    pruning_dataset: str | None
    folds: int | None
    test_dataset: str | None
    promote: str | None
    max_leaves: int | None = None


def check(session: Session, backend: Backend, model: str, body: Body) -> PruneRequest:
    """Fill in the request. An option that is absent is the parent's; one that is null is off."""
    checks.refuse_unknown(body, PruneRequest)
    parent = versions.get_version(session, model, body["version"])
    cases.require_training_data(session, backend, parent)
    signature = checks.signature(session, parent)
    options = {**parent.options, "pruning": None, **body}
    recipe = parse_recipe(options, signature.classes)
    training = cases.dataset_of(parent)
    pruning_dataset = checks.pruning_dataset(session, body, recipe, training, signature.columns)
    if recipe.pruning.method == "rep" and pruning_dataset is None:
        _require_rows_set_aside(parent)
    if "test_dataset" not in body:
        require_test_dataset(session, parent)
    if is_edited(parent):
        _refuse_cross_validation(parent, options, recipe)
    return PruneRequest(
        version=parent.number,
        pruning=recipe.pruning.as_dict(),
        max_leaves=recipe.max_leaves,
        decision=recipe.decision,
        pruning_dataset=pruning_dataset,
        test_dataset=checks.test_dataset(session, options, signature.columns),
        folds=checks.folds(options),
        promote=checks.promote(body),
    )


def work(backend: Backend, job: Job, request: PruneRequest, monitor: Monitor) -> Store:
    from graftwood.versions.edits.editing import pruned_draft
    from graftwood.versions.training.drafts import make_draft

    with backend.database.transaction() as session:
        parent = versions.get_version(session, job.model, request.version)
    options: VersionOptions = {
        **parent.options,
        "pruning": request.pruning,
        "max_leaves": request.max_leaves,
        "decision": request.decision,
        "pruning_dataset": request.pruning_dataset,
        "folds": request.folds,
        "test_dataset": request.test_dataset,
    }
    if is_edited(parent):
        draft = pruned_draft(backend, parent, options, monitor)
    else:
        draft = make_draft(backend, cases.dataset_of(parent), options, monitor, parent)
    earlier = parent.metrics["cross_validation"]
    if earlier and earlier["optimistic"]:  # its growth was chosen on these same rows
        mark_optimistic(draft)
    return partial(store_version, backend, job, draft, "pruned", request.promote)


def _require_rows_set_aside(parent: Version) -> None:
    if parent.metrics["rows_grown_on"] == parent.metrics["rows"]:
        raise InputError(
            "pruning_dataset_needed",
            f"Version {parent.number} was grown on all its rows, and rep needs rows that the tree "
            "has not seen. Give another dataset as `pruning_dataset`, or train with rep, which "
            "sets a third aside.",
        )


def _refuse_cross_validation(parent: Version, options: Body, recipe: Recipe) -> None:
    """Refuse to cross-validate an edited tree.

    The folds' trees would be grown without the edits, so their figures would not be this tree's.
    """
    if checks.folds(options):
        raise InputError(
            "invalid_option",
            f"Version {parent.number} was edited, and `folds` cannot repeat edits. "
            "Measure it on a `test_dataset`.",
        )
    if recipe.pruning.method == "ccp" and recipe.pruning.options["alpha"] is None:
        raise InputError("invalid_option", EDITED_NEEDS_ALPHA)
