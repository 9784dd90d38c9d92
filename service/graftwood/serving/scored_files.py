"""Giving a score job's rows the same canary routing, logging and traffic counts as a request's."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from graftwood.ingest.grid import Grid
from graftwood.ingest.options import ReadOptions
from graftwood.ingest.requests.batches import Batch
from graftwood.ingest.requests.files import batch_to_predict, cells_to_predict
from graftwood.ingest.requests.names import match_names
from graftwood.log.spool.cells import RowWriter, json_numbers
from graftwood.log.spool.entries import batch_entries
from graftwood.log.store.entries import NewEntry
from graftwood.registry.aliases import Canary
from graftwood.registry.records import Origin
from graftwood.registry.traffic import Counts
from graftwood.serving.canary import canary_rows
from graftwood.serving.results import Results, last_unsplit_nodes
from graftwood.serving.traffic import TrafficCounter
from graftwood.trees.predictor import Predictor
from graftwood.trees.table import Ints
from graftwood.trees.tree import Tree

FRAME_CELLS = 500_000


@dataclass(frozen=True, eq=False)
class VersionRows:
    """The rows of a file that one version answers. `rows` has their indices, ascending."""

    version: int
    tree: Tree
    rows: Ints
    batch: Batch
    ids: list[str | None]

    def entries(
        self, time: float, request_id: str | None, missing: str | None, origin: Origin
    ) -> Iterator[NewEntry]:
        predictions = Predictor(self.tree).predict(self.batch.cells, missing)
        stamp = time, self.version, request_id, missing, origin.value
        writer = RowWriter(self.tree.features)
        return batch_entries(stamp, writer, self.ids, self.batch, predictions)

    def entry_frames(self, missing: str | None) -> Iterator[pl.DataFrame]:
        """The same log entries as `entries`, as data frames for a bulk `BulkLoad`.

        They are sorted by id, which is fastest for the log's index. Rows with the same id keep
        their order, so that the last stays the latest.
        """
        predictor, writer = Predictor(self.tree), RowWriter(self.tree.features)
        ids = pl.DataFrame({"id": pl.Series(self.ids, dtype=pl.String)}).with_row_index()
        size = 1 + FRAME_CELLS // (len(self.tree.features) + len(self.tree.classes))
        for part in ids.sort("id", maintain_order=True).iter_slices(size):
            batch = self.batch.take(part["index"].to_numpy().astype(np.int64))
            found = predictor.predict(batch.cells, missing)
            shares = [pl.lit(json_numbers(each)) for each in found.probabilities.T]
            yield part.select(
                "id",
                version=self.version,
                row=writer.write_all(batch.cells, batch.value),
                label=pl.Series(found.labels),
                probabilities=pl.format("[{}]", pl.concat_str(shares, separator=",")),
                node=pl.Series(found.nodes).set(pl.Series(found.nodes < 0), None),
            )

    def traffic(self, model: str, version_id: str, missing: str | None) -> Counts:
        """What these rows would add to the version's traffic as one request."""
        predictor, cells = Predictor(self.tree), self.batch.cells
        predictions = predictor.predict(cells, missing)
        blends = np.flatnonzero(predictions.nodes < 0)
        divided_at = last_unsplit_nodes(predictions, cells, predictor.predict)[blends]
        counter = TrafficCounter(model, version_id, self.tree, set())
        results = Results(self.tree, self.batch, predictions, None, reports_errors=False)
        counter.count_batch(results, blends, divided_at)
        return counter.take()


def whole_file(grid: Grid, options: ReadOptions, tree: Tree, version: int) -> VersionRows:
    """Every row, for a model with no log and no canary. Only the tested features are read."""
    cells, warnings = cells_to_predict(grid, options, tree)
    columns = {column.name: column for column in grid.columns}
    names = match_names(columns, (feature.name for feature in tree.tested_features))
    batch = Batch(cells, {}, warnings, lambda name, row: columns[names[name]][row])
    return VersionRows(version, tree, np.arange(cells.shape[1]), batch, [])


def split_for_canary(
    grid: Grid,
    options: ReadOptions,
    model: str,
    trees: dict[int, Tree],
    version: int,
    canary: Canary | None,
    ids: list[str | None],
) -> list[VersionRows]:
    """Split a file's rows between `version` and its canary. Both must be able to read every row."""
    batch = batch_to_predict(grid, options, trees[version])
    if canary is None:
        return [VersionRows(version, trees[version], np.arange(len(ids)), batch, ids)]

    def portion(number: int, whole: Batch, rows: Ints) -> VersionRows:
        own = whole.take(rows)._replace(warnings=whole.warnings)
        return VersionRows(number, trees[number], rows, own, [ids[row] for row in rows.tolist()])

    writer = RowWriter(trees[version].features)
    flags = canary_rows(model, *canary, ids, writer, batch.cells, batch.value)
    other = batch_to_predict(grid, options, trees[canary.version])
    return [
        portion(version, batch, np.flatnonzero(~flags)),
        portion(canary.version, other, np.flatnonzero(flags)),
    ]
