"""Splitting a request's rows between an alias's main version and its canary.

A canary is a second version that answers a share of the rows. Rows are assigned by a hash, so a row
gets the same version in every process, through every endpoint and at any time.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from hashlib import blake2b
from typing import Any

import numpy as np

from graftwood.errors import InputError
from graftwood.ingest.requests.batches import (
    Batch,
    RequestRows,
    columns_without,
    read_columns,
    read_rows,
    rows_without,
)
from graftwood.ingest.requests.rows import sent_in
from graftwood.log.spool.cells import RowWriter, Sent
from graftwood.serving.explanations import ExplanationBuilder
from graftwood.serving.portions import VersionAnswers
from graftwood.serving.routing import LoadedVersion, RoutingPlan
from graftwood.trees.table import Flags, Floats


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
    explanation_builder: ExplanationBuilder,
    missing: str | None,
    strict: bool,
    on_error: str,
) -> list[VersionAnswers]:
    """Answer each row with the version that it is assigned to.

    Returns the answers of each version that got rows, or the main one's for an empty request. Both
    versions read every row, so that a table's notation and the row numbers in errors are the same
    as with no canary. A version's error fails the request only on a row assigned to it.
    """
    main = plan.main
    batch = _read(main, canary, given, strict)
    flags = canary_rows(
        plan.model,
        canary.number,
        plan.share,
        ids,
        main.answerer.writer,
        batch.cells,
        batch.value,
    )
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
    classes = tuple(dict.fromkeys(name for tree in trees for name in tree.classes))
    portions = []
    for loaded, rows, read in readings:
        own = read.take(rows)._replace(warnings=read.warnings)
        results = loaded.answerer.predict(own, explanation_builder, missing, on_error)
        if results.segments is None and any(tree.names for tree in trees):
            results = replace(results, segments=[None] * len(rows))
        results = replace(results, version=loaded.number, all_classes=classes)
        portions.append(VersionAnswers(loaded, results, rows))
    return portions


def _read(loaded: LoadedVersion, other: LoadedVersion, given: RequestRows, strict: bool) -> Batch:
    is_hidden = partial(_is_foreign, loaded, other)
    if isinstance(given, list):
        return read_rows(loaded.answerer.reader, rows_without(given, is_hidden), strict, "row")
    return read_columns(loaded.answerer.reader, columns_without(given, is_hidden), strict, "row")


def _is_foreign(loaded: LoadedVersion, other: LoadedVersion, name: str) -> bool:
    """Whether only `other` has this feature. Callers must send both versions' features."""
    return not loaded.answerer.reader.knows(name) and other.answerer.reader.knows(name)
