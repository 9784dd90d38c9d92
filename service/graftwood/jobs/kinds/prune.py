"""The prune job: prune a version's grown tree again, as a new version."""

from functools import partial
from typing import Annotated, Required, TypedDict, cast

from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.declaration import Option
from graftwood.errors import InputError
from graftwood.jobs.kinds.kind import (
    Body,
    Promote,
    Store,
    check_pruning_dataset,
    dataset_with,
    filled_in,
    mark_optimistic,
    store_version,
    version_columns,
)
from graftwood.registry import versions
from graftwood.registry.contents import VersionOptions
from graftwood.registry.records import Job, Version
from graftwood.schemas import load
from graftwood.trees.editing.edits import EDITED_NEEDS_ALPHA
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.recipe import (
    DecisionOption,
    MaxLeaves,
    PruningOption,
    Recipe,
    parse_recipe,
)
from graftwood.trees.options.request import Folds, PruningDataset, TestDataset
from graftwood.versions import stored_cases
from graftwood.versions.edits.request import is_edited, require_test_dataset


class PruneRequest(TypedDict, total=False):
    """An option that is absent is the parent's, and one that is null is off."""

    pruning: Required[Annotated[PruningOption, Option(example={"confidence": 0.1})]]
    decision: DecisionOption
    max_leaves: MaxLeaves
    pruning_dataset: PruningDataset
    folds: Folds
    test_dataset: TestDataset
    promote: Promote


class PruneJob(PruneRequest):
    version: int


def check(session: Session, backend: Backend, model: str, body: Body) -> PruneJob:
    asked = load(PruneJob, body)
    parent = versions.get_version(session, model, asked["version"])
    stored_cases.require_training_data(session, backend, parent)
    columns = version_columns(session, parent)
    options: Body = {**parent.options, "pruning_dataset": None, **asked}
    classes = versions.read_document(session, parent.id, "signature").get("classes")
    recipe, prune_by = parse_recipe(options, classes), asked.get("pruning_dataset")
    check_pruning_dataset(session, prune_by, recipe, stored_cases.dataset_of(parent), columns)
    if recipe.pruning.method == "rep" and prune_by is None:
        _require_rows_set_aside(parent)
    if "test_dataset" not in asked:
        require_test_dataset(session, parent)
    if is_edited(parent):
        _refuse_cross_validation(parent, options, recipe)
    if (test := options.get("test_dataset")) is not None:
        dataset_with(session, "test_dataset", test, columns)
    return filled_in(PruneJob, options, recipe.as_dict())


def work(backend: Backend, job: Job, request: PruneJob, monitor: Monitor) -> Store:
    from graftwood.versions.edits.editing import pruned_draft
    from graftwood.versions.training.drafts import make_draft

    with backend.database.transaction() as session:
        parent = versions.get_version(session, job.model, request["version"])
    changes = filled_in(PruneRequest, request)
    promote = changes.pop("promote")
    options = cast(VersionOptions, {**parent.options, **changes})
    if is_edited(parent):
        draft = pruned_draft(backend, parent, options, monitor)
    else:
        draft = make_draft(backend, stored_cases.dataset_of(parent), options, monitor, parent)
    earlier = parent.metrics["cross_validation"]
    if earlier and earlier["optimistic"]:  # its growth was chosen on these same rows
        mark_optimistic(draft)
    return partial(store_version, backend, job, draft, "pruned", promote)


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
    if options.get("folds"):
        raise InputError(
            "invalid_option",
            f"Version {parent.number} was edited, and `folds` cannot repeat edits. "
            "Measure it on a `test_dataset`.",
        )
    if recipe.pruning.method == "ccp" and recipe.pruning.options["alpha"] is None:
        raise InputError("invalid_option", EDITED_NEEDS_ALPHA)
