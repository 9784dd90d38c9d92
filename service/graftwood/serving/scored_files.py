"""A file that is scored as the other doors answer: with the canary, and for the log."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from graftwood.ingest.grid import Grid
from graftwood.ingest.options import ReadOptions
from graftwood.ingest.requests.batches import Batch
from graftwood.ingest.requests.files import batch_to_predict
from graftwood.registry.aliases import Canary
from graftwood.registry.log.entries import NewEntry
from graftwood.serving.canary.lots import canary_rows
from graftwood.serving.log.cells import RowWriter
from graftwood.serving.log.entries import batch_entries
from graftwood.trees.predictor import Predictor
from graftwood.trees.table import Ints
from graftwood.trees.tree import Tree


@dataclass(frozen=True, eq=False)
class FilePortion:
    """The rows of a file that one version is to answer. `rows` has their places, ascending."""

    version: int
    tree: Tree
    rows: Ints
    batch: Batch
    ids: list[str | None]

    def entries(
        self, time: float, request_id: str | None, missing: str | None
    ) -> Iterator[NewEntry]:
        predictions = Predictor(self.tree).predict(self.batch.cells, missing)
        stamp, writer = (time, self.version, request_id, missing), RowWriter(self.tree.features)
        return batch_entries(stamp, writer, self.ids, self.batch, predictions)


def divide_file(
    grid: Grid,
    options: ReadOptions,
    model: str,
    trees: dict[int, Tree],
    version: int,
    canary: Canary | None,
    ids: list[str | None],
) -> list[FilePortion]:
    """A portion for `version`, and one for its canary. Each must be able to read every row."""
    batch = batch_to_predict(grid, options, trees[version])
    if canary is None:
        return [FilePortion(version, trees[version], np.arange(len(ids)), batch, ids)]

    def portion(number: int, whole: Batch, rows: Ints) -> FilePortion:
        own = whole.take(rows)._replace(warnings=whole.warnings)
        return FilePortion(number, trees[number], rows, own, [ids[row] for row in rows.tolist()])

    writer = RowWriter(trees[version].features)
    flags = canary_rows(model, *canary, ids, writer, batch.cells, batch.value)
    other = batch_to_predict(grid, options, trees[canary.version])
    return [
        portion(version, batch, np.flatnonzero(~flags)),
        portion(canary.version, other, np.flatnonzero(flags)),
    ]
