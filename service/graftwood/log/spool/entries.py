"""Making log entries from predictions, and taking each row's id out of a request or a file.

The id column is removed before predicting, so that no version reports it as an unknown feature.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from graftwood.errors import InputError
from graftwood.ingest.grid import Grid
from graftwood.ingest.requests.batches import Batch, SentColumns, columns_without
from graftwood.ingest.requests.names import folded
from graftwood.ingest.requests.rows import sent_in
from graftwood.ingest.wording import counted, shown
from graftwood.log.spool.cells import RowWriter
from graftwood.log.store.entries import NewEntry
from graftwood.log.store.ids import id_text
from graftwood.serving.results import PART_CELLS
from graftwood.serving.routing import RoutingPlan
from graftwood.trees.predictor import Prediction, Predictions

Stamp = tuple[float, int, str | None, str | None, int]
"""What a version's entries of a request share: time, version, request id, `missing` and origin."""


def row_entries(
    stamp: Stamp,
    writer: RowWriter,
    ids: Sequence[str | None],
    rows: Sequence[Any],
    cells: Sequence[Sequence[float]],
    predictions: Mapping[int, Prediction],
) -> list[NewEntry]:
    """Log entries for rows that were predicted one by one. `predictions` omits failed rows."""
    time, version, request_id, missing, origin = stamp
    sent, entries = partial(sent_in, rows), []
    for index, (label, probabilities, node, _, _, _) in predictions.items():
        row = writer.write(cells[index], sent, index)
        entries.append(
            NewEntry(
                ids[index],
                time,
                version,
                request_id,
                row,
                label,
                probabilities,
                node,
                missing,
                origin,
            )
        )
    return entries


def batch_entries(
    stamp: Stamp,
    writer: RowWriter,
    ids: Sequence[str | None],
    batch: Batch,
    predictions: Predictions,
) -> Iterator[NewEntry]:
    """Yield a log entry for each row of a batch that did not fail."""
    time, version, request_id, missing, origin = stamp
    size = PART_CELLS // (len(batch.cells) + predictions.probabilities.shape[1]) + 1
    for start in range(0, len(ids), size):
        part = np.s_[start : start + size]
        columns = (batch.cells.T, predictions.labels, predictions.probabilities, predictions.nodes)
        answers = zip(ids[part], *(column[part].tolist() for column in columns), strict=True)
        for index, (id_, cells, label, probabilities, node) in enumerate(answers, start):
            if index not in batch.errors:
                row, decided = writer.write(cells, batch.value, index), None if node < 0 else node
                yield NewEntry(
                    id_,
                    time,
                    version,
                    request_id,
                    row,
                    label,
                    probabilities,
                    decided,
                    missing,
                    origin,
                )


def take_row_ids(plan: RoutingPlan, id_column: str, rows: list[Any]) -> list[str | None]:
    """Each row's id. Unless it is also a feature, it is removed from the row."""
    ids: list[str | None] = []
    is_feature = _is_feature(plan, id_column)
    for row in rows:
        if (
            not isinstance(row, dict)
            or (name := id_column if id_column in row else id_name(row, id_column)) is None
        ):
            ids.append(None)
        else:
            cell = row[name] if is_feature else row.pop(name)
            try:
                ids.append(id_text(cell))
            except InputError as error:
                raise _bad_id(f"Row {len(ids) + 1}", name, error) from None
    return ids


def take_column_ids(
    plan: RoutingPlan, id_column: str, columns: SentColumns
) -> tuple[list[str | None], SentColumns]:
    """Each row's id, and the columns without theirs unless it is also a feature."""
    if (name := id_name(columns.names, id_column)) is None:
        return [None] * columns.height, columns
    cells = (columns.value(name, row) for row in range(columns.height))
    ids = _read_ids(name, cells, lambda row: f"Row {row + 1}")
    return ids, columns if _is_feature(plan, name) else columns_without(columns, name.__eq__)


def grid_ids(grid: Grid, id_column: str | None) -> list[str | None]:
    """The id of each row of a file, whatever type its dataset gave the column."""
    import polars as pl  # It is slow to import, and JSON has no need of it.

    from graftwood.ingest.types.convert import as_text, unnamed

    columns = {column.name: column for column in grid.columns}
    if id_column is None or (name := id_name(columns, id_column)) is None:
        return [None] * len(grid.columns[0])
    column = unnamed(columns[name])
    cells = as_text(column) if column.dtype == pl.Datetime else column
    return _read_ids(name, cells.to_list(), grid.place)


def id_name(names: Iterable[str], id_column: str) -> str | None:
    """Find the id column among `names`: an exact match, or else the only loose match."""
    key = folded(id_column)
    alike = [name for name in names if folded(name) == key]
    if id_column in alike:
        return id_column
    return alike[0] if len(alike) == 1 else None


@lru_cache(256)  # A caller that sends no id does so every time.
def no_id_warning(rows: int, id_column: str) -> str:
    return (
        f"{counted(rows, 'row')} had no {shown(id_column)}, the log's id column. "
        "An entry with no id cannot be looked up or given an outcome."
    )


def _is_feature(plan: RoutingPlan, name: str) -> bool:
    if plan.main.answerer.reader.knows(name):
        return True
    return plan.canary is not None and plan.canary.answerer.reader.knows(name)


def _read_ids(name: str, cells: Iterable[Any], place: Callable[[int], str]) -> list[str | None]:
    ids: list[str | None] = []
    for cell in cells:
        try:
            ids.append(id_text(cell))
        except InputError as error:
            raise _bad_id(place(len(ids)), name, error) from None
    return ids


def _bad_id(place: str, name: str, error: InputError) -> InputError:
    return InputError(error.code, f"{place}, column {shown(name)}: {error.detail}")
