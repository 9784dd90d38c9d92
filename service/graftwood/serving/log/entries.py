"""Answers as entries of the log. Every door's are made here."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from graftwood.ingest.requests.batches import Batch
from graftwood.ingest.requests.rows import sent_in
from graftwood.registry.log.entries import NewEntry
from graftwood.serving.answering.results import PART_CELLS
from graftwood.serving.log.cells import RowWriter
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
    """For rows that were answered one by one. `predictions` lacks those that failed."""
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
    """For each row of a batch that did not fail, made as they are read."""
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
