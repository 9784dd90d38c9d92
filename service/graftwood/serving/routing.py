"""Which version answers each row of a request: the one that was asked for, or its canary.

A canary is a second version that answers a share of the rows. Rows are assigned by a hash, so a row
gets the same version in every process, through every endpoint and at any time.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from hashlib import blake2b
from typing import Any

import numpy as np

from graftwood.errors import InputError
from graftwood.ingest.requests.batches import (
    Batch,
    RequestRows,
    columns_without,
    read_given,
    rows_without,
)
from graftwood.ingest.requests.rows import sent_in
from graftwood.log.spool.entries import RowWriter, Sent
from graftwood.registry.records import Origin
from graftwood.serving.answerer import (
    Answerer,
    ExplanationBuilder,
    PredictOptions,
    reading_options,
)
from graftwood.serving.results import Results
from graftwood.trees.table import Flags, Floats
from graftwood.trees.targets.outputs import aligned


@dataclass(slots=True)
class LoadedVersion:
    """A version that is loaded and ready to answer.

    After a restore its `number` may be reused for another tree, but its `id` never is.
    """

    number: int
    id: str
    answerer: Answerer


@dataclass(slots=True)
class RoutingPlan:
    """Which versions answer a request, and how their answers are logged.

    `main` is the version that was asked for, and `canary` takes `share` of the rows. `id_column` is
    None unless the model's log is on. `origin` is the `Origin` that the log entries get.
    """

    model: str
    main: LoadedVersion
    id_column: str | None = None
    canary: LoadedVersion | None = None
    share: float = 0.0
    is_logged: bool = True  # if the log is on
    origin: int = Origin.REQUEST.value

    @property
    def loaded_versions(self) -> list[LoadedVersion]:
        return [self.main, self.canary] if self.canary else [self.main]


def goes_to_canary(model: str, canary: int, share: float, key: bytes) -> bool:
    """Whether the canary answers the row with this key.

    `key` is the row's id or, if it has none, its values as the main version reads them. Raising the
    share keeps every key that the canary already had. The canary's number is part of the hash, so
    that it is not always the same people who get the untried version.
    """
    hashed = blake2b(f"{model}/{canary}/".encode() + key, digest_size=6).digest()
    return int.from_bytes(hashed) < share * 2**48


def canary_rows(
    model: str,
    canary: int,
    share: float,
    ids: Sequence[str | None],
    writer: RowWriter,
    cells: Floats,
    sent: Sent,
) -> Flags:
    """For each row, whether the canary answers it.

    `writer`, `cells` and `sent` are the main version's, and give a key to a row with no id.
    """
    keys = (
        writer.write(cells[:, row].tolist(), sent, row) if id_ is None else id_.encode()
        for row, id_ in enumerate(ids)
    )
    chosen_rows = (goes_to_canary(model, canary, share, key) for key in keys)
    return np.fromiter(chosen_rows, np.bool_, len(ids))


def assign_row(
    plan: RoutingPlan, canary: LoadedVersion, rows: list[Any], id_: str | None, strict: bool
) -> tuple[LoadedVersion, list[Any]]:
    """Choose the version for a one-row request, and drop the features that only the other has."""
    main, answerer = plan.main, plan.main.answerer
    if id_ is None:
        own = rows_without(rows, partial(_is_foreign, main, canary))
        cells, errors, _ = answerer.reader.read(own, strict, "row")
        if errors:
            return main, own
        key = answerer.writer.write(cells[0], partial(sent_in, own), 0)
    else:
        key = id_.encode()
    is_canary = goes_to_canary(plan.model, canary.number, plan.share, key)
    chosen, other = (canary, main) if is_canary else (main, canary)
    return chosen, rows_without(rows, partial(_is_foreign, chosen, other))


def answer_with_canary(
    plan: RoutingPlan,
    canary: LoadedVersion,
    given: RequestRows,
    ids: Sequence[str | None],
    options: PredictOptions,
    builder: ExplanationBuilder,
) -> list[tuple[LoadedVersion, Results]]:
    """Answer each row with the version that it is assigned to.

    Returns the answers of each version that got rows, or the main one's for an empty request. Both
    versions read every row, so that a table's notation and the row numbers in errors are the same
    as with no canary. A version's error fails the request only on a row assigned to it.
    """
    main, (strict, on_error) = plan.main, reading_options(options)
    batch = _read(main, canary, given, strict)
    hashing = plan.model, canary.number, plan.share
    flags = canary_rows(*hashing, ids, main.answerer.writer, batch.cells, batch.value)
    flags[[row for row in batch.errors if ids[row] is None]] = False  # No key to hash.
    readings = []
    if not flags.all() or not len(flags):
        readings.append((main, np.flatnonzero(~flags), batch))
    if flags.any():
        readings.append((canary, np.flatnonzero(flags), _read(canary, main, given, strict)))
    failures = {
        row: failure
        for loaded, _, read in readings
        for row, failure in read.errors.items()
        if flags[row] == (loaded is canary)
    }
    if failures and on_error != "row":
        raise InputError(*failures[min(failures)])

    trees = [main.answerer.tree, canary.answerer.tree]
    outputs = aligned([tree.target.outputs for tree in trees])
    answered = []
    for loaded, rows, read in readings:
        own = read.take(rows)._replace(warnings=read.warnings)
        results = loaded.answerer.predict(own, options, builder)
        if results.segments is None and any(tree.names for tree in trees):
            results = replace(results, segments=[None] * len(rows))
        if results.expected is None and any(tree.target.exposure for tree in trees):
            results = replace(results, expected=np.full(len(rows), np.nan))
        shared = outputs[loaded is canary]
        answered.append(
            (loaded, replace(results, rows=rows, outputs=shared, version=loaded.number))
        )
    return answered


def _read(loaded: LoadedVersion, other: LoadedVersion, given: RequestRows, strict: bool) -> Batch:
    hide = partial(_is_foreign, loaded, other)
    own = rows_without(given, hide) if isinstance(given, list) else columns_without(given, hide)
    return read_given(loaded.answerer.reader, own, strict, "row")


def _is_foreign(loaded: LoadedVersion, other: LoadedVersion, name: str) -> bool:
    """Whether only `other` has this feature. Callers must send both versions' features."""
    return not loaded.answerer.reader.knows(name) and other.answerer.reader.knows(name)
