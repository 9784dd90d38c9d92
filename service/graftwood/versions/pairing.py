"""Which of two versions is right more often on a dataset, and whether they had seen its rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from graftwood.backend import Backend
from graftwood.datasets import stored
from graftwood.errors import ConflictError, InputError, NotFoundError
from graftwood.ingest.grid import Grid
from graftwood.ingest.options import ReadOptions
from graftwood.ingest.requests.files import labelled_by_model
from graftwood.ingest.wording import shown
from graftwood.registry.contents import SeenRows
from graftwood.registry.records import Version
from graftwood.trees.evaluation.paired import PairedTest, paired_test
from graftwood.trees.predictor import Predictor
from graftwood.trees.table import Ints, Table
from graftwood.trees.tree import Tree
from graftwood.versions.cases import fingerprint


class Side(NamedTuple):
    version: Version
    tree: Tree
    seen: SeenRows


class Pairing(PairedTest):
    """`training_rows`: how many of the rows each side learned from, or None if that is unknown."""

    training_rows: dict[str, int | None]


class _Graded(NamedTuple):
    rows: Ints
    right: NDArray[np.bool_]
    learned: NDArray[np.bool_] | None

    def learned_among(self, cases: Ints) -> int | None:
        return None if self.learned is None else int(self.learned[cases].sum())


def pair(backend: Backend, old: Side, new: Side, grid: Grid, options: ReadOptions) -> Pairing:
    """Test two versions on the labelled rows that both can read."""
    if old.tree.target != new.tree.target:
        targets = f"{shown(old.tree.target)} and {shown(new.tree.target)}"
        raise InputError("targets_differ", f"The versions predict different columns, {targets}.")
    before, after = (_grade(backend, side, grid, options) for side in (old, new))
    _, in_old, in_new = np.intersect1d(before.rows, after.rows, return_indices=True)
    learned = {"from": before.learned_among(in_old), "to": after.learned_among(in_new)}
    return {**paired_test(before.right[in_old], after.right[in_new]), "training_rows": learned}


def _grade(backend: Backend, side: Side, grid: Grid, options: ReadOptions) -> _Graded:
    labelled = labelled_by_model(grid, options, side.tree, side.version.options["weight"])
    table = labelled.table
    right = Predictor(side.tree).predict(table.cells).labels == table.labels
    return _Graded(labelled.rows, right, _learned(backend, side, table))


def _learned(backend: Backend, side: Side, table: Table) -> NDArray[np.bool_] | None:
    """Which cases equal, in every feature and the class, one that made the version."""
    if fingerprint(table) in (side.seen["training"], side.seen["pruning"]):
        return np.ones(len(table), np.bool_)
    version = side.version
    if version.dataset is None:
        return None
    known: set[bytes] = set()
    for dataset in filter(None, (version.dataset, version.options.get("pruning_dataset"))):
        try:
            grid, options = stored.original_grid(backend, stored.find(backend, dataset))
        except (NotFoundError, ConflictError):  # the dataset or its file is gone
            return None
        own = labelled_by_model(grid, options, side.tree, version.options["weight"])
        known.update(_as_bytes(own.table))
    return np.array([case in known for case in _as_bytes(table)], np.bool_)


def _as_bytes(table: Table) -> list[bytes]:
    cells = np.where(np.isnan(table.cells), np.inf, table.cells + 0.0)  # one NaN, one zero
    return [case.tobytes() for case in np.vstack([cells, table.labels]).T]
