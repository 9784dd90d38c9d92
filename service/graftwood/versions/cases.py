"""Loading the cases (labelled rows) that a version is trained, pruned and tested on."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.datasets.stored import find, original_grid
from graftwood.datasets.upload import load_dataset
from graftwood.errors import ConflictError, InputError
from graftwood.ingest.groups import groupings
from graftwood.ingest.holdout import hold_out
from graftwood.ingest.labelled import LabelledRows, training_table
from graftwood.ingest.options import Limits
from graftwood.ingest.requests.files import labelled_by_model
from graftwood.ingest.requests.names import match_names
from graftwood.ingest.typed import TypedFrame
from graftwood.ingest.wording import counted
from graftwood.registry.contents import SeenRows, VersionOptions
from graftwood.registry.records import Dataset, Version
from graftwood.registry.versions import read_seen_rows
from graftwood.trees.evaluation.overlap import case_hashes
from graftwood.trees.evaluation.proof import Grouping
from graftwood.trees.table import Ints, Table
from graftwood.trees.tree import Tree
from graftwood.trees.weighting import as_cases


@dataclass(frozen=True, eq=False)
class VersionCases:
    """A version's training, test and pruning cases, and the groups that reports break down by.

    `test` is the `test_dataset` if there is one, or else the holdout. A holdout is never in
    `training`, even when a child version is tested on another dataset.
    """

    options: VersionOptions
    training: LabelledRows
    test: LabelledRows | None = None
    pruning: LabelledRows | None = None
    training_groups: Mapping[str, Grouping] = field(default_factory=dict)
    test_groups: Mapping[str, Grouping] = field(default_factory=dict)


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
            f"This needs the rows of version {version.number}, but {version.dataset}, the dataset "
            "that it was grown on, is gone.",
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
            f"{counted(lost, 'row')} out of {version.dataset}, the dataset that it was grown on. "
            "It still predicts. Train again on that dataset for a version without them.",
        )


def training_cases(backend: Backend, dataset_id: str, options: VersionOptions) -> LabelledRows:
    """A stored dataset's training cases, without any holdout."""
    data = load_dataset(backend, find(backend, dataset_id))
    return _split(data, options, backend.settings.limits)[0]


def version_cases(backend: Backend, dataset_id: str, options: VersionOptions) -> VersionCases:
    """All the cases that a version with these options needs, from stored datasets."""
    data = load_dataset(backend, find(backend, dataset_id))
    found = cases_in(data, options, backend.settings.limits)
    table, weight, tested_on = found.training.table, options["weight"], options.get("test_dataset")
    if tested_on and (test := other_cases(backend, "test_dataset", tested_on, weight, table)):
        groups = stored_groups(backend, tested_on, options.get("groups"), test)
        found = replace(found, test=test, test_groups=groups)
    pruning = other_cases(backend, "pruning_dataset", options.get("pruning_dataset"), weight, table)
    return replace(found, pruning=pruning and to_learn_from(pruning, options))


def cases_in(data: TypedFrame, options: VersionOptions, limits: Limits) -> VersionCases:
    """The cases that a version takes from its own dataset."""
    training, test = _split(data, options, limits)
    names = options.get("groups") or ()
    return VersionCases(
        options,
        training,
        test,
        training_groups=groupings(data, names, training.rows),
        test_groups=groupings(data, names, test.rows) if test else {},
    )


def _split(
    data: TypedFrame, options: VersionOptions, limits: Limits
) -> tuple[LabelledRows, LabelledRows | None]:
    ignore = options.get("ignore", ())
    whole = training_table(data, options["target"], ignore, limits, options["weight"])
    holdout = options.get("holdout")
    training, test = hold_out(data, whole, holdout, options["seed"]) if holdout else (whole, None)
    return to_learn_from(training, options), test


def to_learn_from(labelled: LabelledRows, options: VersionOptions) -> LabelledRows:
    """The cases with their weights scaled for training. Test rows keep the file's weights."""
    if not options.get("scales_weights"):
        return labelled
    return replace(labelled, table=as_cases(labelled.table))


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
) -> LabelledRows | None:
    """Load a test or pruning dataset, if any, with the features and classes of `like`.

    `option` is the request's option that named the dataset, for error messages.
    """
    if dataset_id is None:
        return None
    grid, reading = original_grid(backend, find(backend, dataset_id))
    try:
        return labelled_by_model(grid, reading, like, weight)
    except InputError as error:
        raise InputError(error.code, f"`{option}`: {error.detail}") from error


def fingerprint(table: Table) -> str:
    """A hash that is equal for the same cases in any order, whatever file they came from."""
    return f"{len(table)}:{int(case_hashes(table).sum()):016x}"


def use_of(table: Table, seen: SeenRows) -> str | None:
    """Return "training" or "pruning" if a version used exactly these cases for that, else None."""
    return {seen["pruning"]: "pruning", seen["training"]: "training"}.get(fingerprint(table))


def seen_rows(labelled: LabelledRows, cases: Ints, pruning: Table | None) -> SeenRows:
    """Which rows a version was grown on, and the fingerprints of all that it learned from."""
    used = np.zeros(labelled.dataset_rows, np.bool_)
    used[labelled.rows[cases]] = True
    return {
        "rows": len(used),
        "used": base64.b64encode(np.packbits(used).tobytes()).decode(),
        "training": fingerprint(labelled.table),
        "pruning": None if pruning is None else fingerprint(pruning),
    }


def cases_grown_on(labelled: LabelledRows, rows: SeenRows, version: Version) -> Ints:
    """Which of the dataset's cases a version was grown on."""
    if (labelled.dataset_rows, fingerprint(labelled.table)) != (rows["rows"], rows["training"]):
        detail = f"The dataset no longer gives the rows that grew version {version.number}."
        raise ConflictError("rows_differ", detail)
    used = np.unpackbits(np.frombuffer(base64.b64decode(rows["used"]), np.uint8))
    return np.flatnonzero(used[labelled.rows])


def same_rows_refusal() -> InputError:
    detail = "`pruning_dataset` holds the training rows, but rep needs rows new to the tree."
    return InputError("invalid_option", detail)
