"""Loading a version's cases from stored datasets, and refusing if they are gone or have changed."""

import base64
from dataclasses import replace

import numpy as np
from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.datasets.stored import columns_of, find, load_dataset, original_grid
from graftwood.errors import ConflictError, InputError
from graftwood.ingest.groups import groupings, kept_together
from graftwood.ingest.holdout import hold_out
from graftwood.ingest.labelled import (
    LabelledRows,
    choose_columns,
    target_rows,
)
from graftwood.ingest.names import match_names
from graftwood.ingest.requests.files import labelled_by_model
from graftwood.registry.contents import SeenRows, VersionOptions
from graftwood.registry.records import Dataset, Version
from graftwood.registry.versions import read_seen_rows
from graftwood.trees.evaluation.proof import Grouping
from graftwood.trees.options.request import (
    CLASSIFICATION,
    Holdout,
    KeepTogether,
)
from graftwood.trees.table import Ints, Table
from graftwood.trees.tree import Tree
from graftwood.trees.wording import counted
from graftwood.versions.cases import (
    VersionCases,
    cases_in,
    chosen_keep_together,
    fingerprint,
    inherited_keep_together,
    split_cases,
    to_learn_from,
)


def dataset_of(version: Version) -> str:
    if version.dataset is None:
        detail = (
            f"This needs the rows of version {version.number}, but it was imported without them."
        )
        raise ConflictError("dataset_gone", detail)
    return version.dataset


def require_training_data(session: Session, backend: Backend, version: Version) -> None:
    dataset = session.get(Dataset, dataset_of(version))
    if dataset is None or not backend.storage.has(dataset.parquet_digest):
        raise ConflictError(
            "dataset_gone",
            f"This needs the rows of version {version.number}, but the dataset that it was grown "
            "on is gone.",
        )
    require_same_rows(session, version)


def require_same_rows(session: Session, version: Version) -> None:
    """Refuse a version whose dataset has lost rows, since its holdout would differ too."""
    dataset = session.get(Dataset, dataset_of(version))
    lost = read_seen_rows(session, version.id).get("rows", 0) - dataset.rows if dataset else 0
    if lost > 0:
        raise ConflictError(
            "rows_differ",
            f"This needs the rows of version {version.number}, but an erasure has since taken "
            f"{counted(lost, 'row')} out of the dataset that it was grown on. "
            "It still predicts. Train again on that dataset for a version without them.",
        )


def training_cases(backend: Backend, dataset_id: str, options: VersionOptions) -> LabelledRows:
    """A stored dataset's training cases, without any holdout."""
    data = load_dataset(backend, find(backend, dataset_id))
    return split_cases(data, options, backend.settings.limits)[0]


def version_cases(backend: Backend, dataset_id: str, options: VersionOptions) -> VersionCases:
    """All the cases that a version with these options needs, from stored datasets."""
    data = load_dataset(backend, find(backend, dataset_id))
    found = cases_in(data, options, backend.settings.limits)
    table, weight, tested_on = found.training.table, options["weight"], options.get("test_dataset")
    together = options.get("keep_together")
    test = other_cases(backend, "test_dataset", tested_on, weight, table, together)
    if tested_on and test:
        groups = stored_groups(backend, tested_on, options.get("groups"), test)
        found = replace(found, test=test, test_groups=groups)
    pruned_by = options.get("pruning_dataset")
    pruning = other_cases(backend, "pruning_dataset", pruned_by, weight, table, together)
    return replace(found, pruning=pruning and to_learn_from(pruning, options))


def rows_set_aside(
    backend: Backend, dataset: Dataset, options: VersionOptions, holdout: Holdout
) -> Ints:
    """The numbers of the rows that training a version again with this `holdout` would set aside."""
    columns, limits = columns_of(dataset), backend.settings.limits
    task, roles = options.get("task", CLASSIFICATION), ("target", "weight", "exposure")
    names = [str(options.get(role) or "") for role in roles]
    spelled = match_names((column.name for column in columns), filter(None, names))
    target, weight, exposure = map(spelled.get, names)
    chosen = choose_columns(columns, target, (), limits, weight, task, exposure).target
    together = chosen_keep_together(
        inherited_keep_together(options, columns), columns, chosen, weight
    )
    needed = {chosen.name, weight, exposure, together or None, holdout.get("column")}
    cells = load_dataset(backend, dataset, only=needed)
    whole = target_rows(cells, chosen, limits, weight, task, exposure)
    whole = kept_together(whole, cells, together) if together else whole
    return hold_out(cells, whole, holdout, options.get("seed", 0))[1].rows  # an import has no seed


def with_groups(
    backend: Backend, dataset_id: str, together: KeepTogether, labelled: LabelledRows
) -> LabelledRows:
    """A stored dataset's cases with their `group_ids`, if it has the column `together`."""
    if not together:
        return labelled
    dataset = find(backend, dataset_id)
    own = match_names((column["name"] for column in dataset.columns), [together]).values()
    if not own:
        return labelled
    return kept_together(labelled, load_dataset(backend, dataset, set(own)), together)


def stored_groups(
    backend: Backend, dataset_id: str, names: list[str] | None, labelled: LabelledRows
) -> dict[str, Grouping]:
    """The groups of a stored dataset's cases, by those of the named columns that it has."""
    if not names:
        return {}
    dataset = find(backend, dataset_id)
    own = match_names((column["name"] for column in dataset.columns), names).values()
    return groupings(load_dataset(backend, dataset, set(own)), names, labelled.rows) if own else {}


def other_cases(
    backend: Backend,
    option: str,
    dataset_id: str | None,
    weight: str | None,
    like: Table | Tree,
    together: KeepTogether = None,
) -> LabelledRows | None:
    """Load a test or pruning dataset, if any, with the features and classes of `like`.

    `option` is the request's option that named the dataset, for error messages.
    """
    if dataset_id is None:
        return None
    grid, reading = original_grid(backend, find(backend, dataset_id))
    try:
        labelled = labelled_by_model(grid, reading, like, weight)
    except InputError as error:
        raise InputError(error.code, f"`{option}`: {error.detail}") from error
    return with_groups(backend, dataset_id, together, labelled)


def cases_grown_on(labelled: LabelledRows, rows: SeenRows, version: Version) -> Ints:
    """Which of the dataset's cases a version was grown on."""
    if (labelled.dataset_rows, fingerprint(labelled.table)) != (rows["rows"], rows["training"]):
        detail = f"The dataset no longer gives the rows that grew version {version.number}."
        raise ConflictError("rows_differ", detail)
    used = np.unpackbits(np.frombuffer(base64.b64decode(rows["used"]), np.uint8))
    return np.flatnonzero(used[labelled.rows])
