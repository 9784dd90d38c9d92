"""From stored datasets to the cases that a version is grown on or tested with."""

import base64

import numpy as np
from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.datasets.stored import find, original_grid
from graftwood.datasets.upload import load_dataset
from graftwood.errors import ConflictError, InputError
from graftwood.ingest.labelled import LabelledRows, training_table
from graftwood.ingest.requests.files import labelled_by_model
from graftwood.registry.contents import ColumnRoles, SeenRows
from graftwood.registry.records import Dataset, Version
from graftwood.trees.table import Ints, Table
from graftwood.trees.tree import Tree

MIXER = np.uint64(0x9E3779B97F4A7C15)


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


def training_cases(backend: Backend, dataset_id: str, roles: ColumnRoles) -> LabelledRows:
    """A stored dataset as cases to learn from."""
    data, limits = load_dataset(backend, find(backend, dataset_id)), backend.settings.limits
    return training_table(data, roles["target"], roles["ignore"], limits, roles["weight"])


def other_cases(
    backend: Backend,
    option: str,
    dataset_id: str | None,
    weight: str | None,
    like: Table | Tree,
) -> LabelledRows | None:
    """A dataset to test or prune with, if any, read by the features and classes of `like`.

    `option` names it in a refusal.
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
    hashes = table.labels.astype(np.uint64) + MIXER
    for cells in table.cells:
        bits = np.where(np.isnan(cells), np.inf, cells + 0.0).view(np.uint64)  # one NaN, one zero
        for _ in range(2):
            hashes = (hashes ^ (hashes >> np.uint64(32))) * MIXER
        hashes ^= bits
    for _ in range(2):
        hashes = (hashes ^ (hashes >> np.uint64(32))) * MIXER
    return f"{len(table)}:{int(hashes.sum()):016x}"


def seen_rows(labelled: LabelledRows, cases: Ints, holdout: Table | None) -> SeenRows:
    """Which rows a version was grown on, and the fingerprints of all that it learned from."""
    used = np.zeros(labelled.dataset_rows, np.bool_)
    used[labelled.rows[cases]] = True
    return {
        "rows": len(used),
        "used": base64.b64encode(np.packbits(used).tobytes()).decode(),
        "training": fingerprint(labelled.table),
        "pruning": None if holdout is None else fingerprint(holdout),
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
