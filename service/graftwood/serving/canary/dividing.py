"""Dividing a request's rows between an alias's version and its canary."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from graftwood.errors import InputError
from graftwood.ingest.requests.batches import Batch, Given, read_columns, read_rows
from graftwood.ingest.requests.hiding import columns_without, rows_without
from graftwood.ingest.requests.rows import sent_in
from graftwood.serving.answering.grounds import Grounds
from graftwood.serving.canary.lots import canary_rows, falls_to_canary
from graftwood.serving.lineup import Contender, Lineup
from graftwood.serving.portions import Portion


def assign_row(
    lineup: Lineup, canary: Contender, rows: list[Any], id_: str | None, strict: bool
) -> tuple[Contender, list[Any]]:
    """Who answers a request's only row, and the request as that version is to see it."""
    main, answerer = lineup.main, lineup.main.answerer
    if id_ is None:
        own = rows_without(rows, partial(_is_foreign, main, canary))
        cells, errors, _ = answerer.reader.read(own, strict, "row")
        if errors:
            return main, own
        key = answerer.writer.write(cells[0], partial(sent_in, own), 0)
    else:
        key = id_.encode()
    is_canary = falls_to_canary(lineup.model, canary.number, lineup.share, key)
    chosen, other = (canary, main) if is_canary else (main, canary)
    return chosen, rows_without(rows, partial(_is_foreign, chosen, other))


def answer_divided(
    lineup: Lineup,
    canary: Contender,
    given: Given,
    ids: Sequence[str | None],
    grounds: Grounds,
    missing: str | None,
    strict: bool,
    on_error: str,
) -> list[Portion]:
    """A portion for each version that has rows to answer, or the main one's if there are none.

    Each version reads every row, so that a table's notation and the numbers of its rows are what
    they would be with no canary. Only its own rows can fail the request.
    """
    main = lineup.main
    batch = _read(main, canary, given, strict)
    flags = canary_rows(
        lineup.model,
        canary.number,
        lineup.share,
        ids,
        main.answerer.writer,
        batch.cells,
        batch.value,
    )
    flags[[row for row in batch.errors if ids[row] is None]] = False  # They have no lot.
    readings = []
    if not flags.all() or not len(flags):
        readings.append((main, np.flatnonzero(~flags), batch))
    if flags.any():
        readings.append((canary, np.flatnonzero(flags), _read(canary, main, given, strict)))
    failures = {
        row: failure
        for contender, _, read in readings
        for row, failure in read.errors.items()
        if flags[row] == (contender is canary)
    }
    if failures and on_error != "row":
        raise InputError(*failures[min(failures)])

    trees = [main.answerer.tree, canary.answerer.tree]
    classes = tuple(dict.fromkeys(name for tree in trees for name in tree.classes))
    portions = []
    for contender, rows, read in readings:
        own = read.take(rows)._replace(warnings=read.warnings)
        results = contender.answerer.predict(own, grounds, missing, on_error)
        if results.segments is None and any(tree.names for tree in trees):
            results = replace(results, segments=[None] * len(rows))
        results = replace(results, version=contender.number, all_classes=classes)
        portions.append(Portion(contender, results, rows))
    return portions


def _read(contender: Contender, other: Contender, given: Given, strict: bool) -> Batch:
    is_hidden = partial(_is_foreign, contender, other)
    if isinstance(given, list):
        return read_rows(contender.answerer.reader, rows_without(given, is_hidden), strict, "row")
    return read_columns(contender.answerer.reader, columns_without(given, is_hidden), strict, "row")


def _is_foreign(contender: Contender, other: Contender, name: str) -> bool:
    """A caller must send both versions' features, so neither calls the other's unknown."""
    return not contender.answerer.reader.knows(name) and other.answerer.reader.knows(name)
