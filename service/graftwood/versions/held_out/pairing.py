"""Which of two versions is right more often on a dataset, and whether they had seen its rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from graftwood.backend import Backend
from graftwood.errors import InputError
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
from graftwood.versions.cases import require_same_rows, training_cases, use_of
from graftwood.versions.held_out.learned import learned_cases
from graftwood.versions.held_out.overlap import Shared, shared_cases


class Side(NamedTuple):
    version: Version
    tree: Tree
    seen: SeenRows


class Pairing(PairedTest):
    """What each side had seen, or None where that is unknown.

    training_rows: how many of the rows equal one that it learned from.
    held_out: whether chance explains those.
    holdout: whether only the rows that a side had set aside for its test were counted.
    """

    training_rows: dict[str, int | None]
    held_out: dict[str, bool | None]
    holdout: bool


class _Graded(NamedTuple):
    rows: Ints
    right: NDArray[np.bool_]
    shared: Shared | None

    @property
    def held_out(self) -> bool | None:
        return None if self.shared is None else not self.shared.beyond_chance

    def learned_among(self, cases: Ints) -> int | None:
        return None if self.shared is None else int(self.shared.cases[cases].sum())


def has_holdout_in(version: Version, dataset: str) -> bool:
    return version.dataset == dataset and bool(version.options.get("holdout"))


def pair(
    backend: Backend, old: Side, new: Side, dataset: str, grid: Grid, options: ReadOptions
) -> Pairing:
    """Test two versions on the labelled rows that both can read.

    Of a dataset that a version was trained on with a holdout, only the holdout is used.
    """
    if old.tree.target != new.tree.target:
        targets = f"{shown(old.tree.target)} and {shown(new.tree.target)}"
        raise InputError("targets_differ", f"The versions predict different columns, {targets}.")
    before, after = (_grade(backend, side, dataset, grid, options) for side in (old, new))
    _, in_old, in_new = np.intersect1d(before.rows, after.rows, return_indices=True)
    if not len(in_old):
        raise InputError("no_common_rows", "No row of it is a test row for both versions.")
    learned = {"from": before.learned_among(in_old), "to": after.learned_among(in_new)}
    return {
        **paired_test(before.right[in_old], after.right[in_new]),
        "training_rows": learned,
        "held_out": {"from": before.held_out, "to": after.held_out},
        "holdout": any(has_holdout_in(side.version, dataset) for side in (old, new)),
    }


def _grade(backend: Backend, side: Side, dataset: str, grid: Grid, options: ReadOptions) -> _Graded:
    labelled = labelled_by_model(grid, options, side.tree, side.version.options["weight"])
    if has_holdout_in(side.version, dataset):
        with backend.database.transaction() as session:
            require_same_rows(session, side.version)
        training = training_cases(backend, dataset, side.version.options)
        aside = np.flatnonzero(~np.isin(labelled.rows, training.rows))
        labelled = replace(labelled, table=labelled.table.take(aside), rows=labelled.rows[aside])
    table = labelled.table
    right = Predictor(side.tree).predict(table.cells).labels == table.labels
    return _Graded(labelled.rows, right, _shared(backend, side, table))


def _shared(backend: Backend, side: Side, table: Table) -> Shared | None:
    if use_of(table, side.seen):
        return Shared(np.ones(len(table), np.bool_), 0, beyond_chance=True)
    learned = learned_cases(backend, side.version, side.tree)
    return shared_cases(table, learned) if learned else None
