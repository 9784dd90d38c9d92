"""`graftwood predict`. The file is read here, so a server keeps no dataset and any key will do."""

import io
import json
import shutil
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import polars as pl

from graftwood.cli.client import Client, path_of
from graftwood.cli.terminal import progress, warn
from graftwood.cli.work.sources import Source, load_tree
from graftwood.ingest.grid import Grid
from graftwood.ingest.names import match_names
from graftwood.ingest.options import ReadOptions
from graftwood.ingest.requests.files import (
    cells_to_predict,
    exposures_in,
    read_by_model,
    read_whole_rows,
)
from graftwood.ingest.types.convert import as_text, unnamed
from graftwood.log.ids import grid_ids
from graftwood.output.scores import ExtraColumns, ranked_columns, score_columns, write_scores
from graftwood.trees.conditions import show_threshold
from graftwood.trees.document.format import features_of
from graftwood.trees.inspection.reasons import LETTER_REASONS, AskedReasons
from graftwood.trees.table import Feature

ARROW = {"Content-Type": "application/vnd.apache.arrow.stream"}
CELLS_AT_ONCE = 200_000


def predict(
    url: str | None,
    choice: str,
    source: Source,
    missing: str | None,
    additions: ExtraColumns,
    output: Path | None,
    as_json: bool,
    log: bool,
) -> None:
    """`choice` is a saved tree's path or, with a `url`, a model's name and perhaps a version."""
    tree = None if url else load_tree(Path(choice))
    grid, options = source.read()
    warn(grid.warnings)
    if tree is not None:
        cells, warnings = cells_to_predict(grid, options, tree)
        warn(warnings)
        exposures = exposures_in(grid, options, tree.target.exposure, tree.features)
        answers = score_columns(tree, cells, missing, additions, exposures=exposures)
    else:
        with Client(url or "") as server:
            answers = _ask(server, choice, grid, options, missing, additions, log)

    if as_json:
        click.echo(pl.DataFrame(answers).write_json())
    elif output:
        write_scores(grid, answers, options, output.suffix[1:].lower(), output)
    else:
        with TemporaryDirectory() as folder:
            write_scores(grid, answers, options, "csv", path := Path(folder, "scores"))
            with path.open("rb") as file:
                file.seek(len("\ufeff".encode()))  # the mark helps Excel, but not a pipe
                shutil.copyfileobj(file, sys.stdout.buffer)


def _columns_to_send(
    grid: Grid,
    options: ReadOptions,
    features: Sequence[Feature],
    tested: list[str],
    id_column: str | None,
) -> pl.DataFrame:
    """The table to send: a column for each feature, left empty if the tree never tests it.

    If the model's log is on, the file's untested features and its ids are sent too, to be logged.
    """
    needed = [each for each in features if each.name in tested]
    if id_column is None:
        data = read_by_model(grid, options, needed)
    else:
        data = read_whole_rows(grid, options, features, needed)
    warn(data.warnings)
    columns, empty = data.frame.to_dict(), pl.Series([], dtype=pl.Null).clear(len(grid.columns[0]))
    for feature in features:
        if feature.type in ("time", "duration") and feature.name in columns:  # sent as text
            cells = (
                ms if ms is None else show_threshold(feature, ms) for ms in columns[feature.name]
            )
            columns[feature.name] = pl.Series(list(cells), dtype=pl.String)
    given = {column.name: column for column in grid.columns}
    for name, own in match_names(given, columns).items():
        # An untested cell that could not be read goes as it was written, for the log to keep.
        if columns[name].null_count() > given[own].null_count() and name not in tested:
            written = as_text(unnamed(given[own]))
            written = written.set(written.is_in(options.tokens).fill_null(False), None)
            columns[name] = as_text(unnamed(columns[name])).fill_null(written)
    sent = {each.name: columns.get(each.name, empty) for each in features}
    if id_column is not None and id_column not in sent:
        sent[id_column] = pl.Series(grid_ids(grid, id_column), dtype=pl.String)
    return pl.DataFrame([column.alias(name) for name, column in sent.items()])


def _ask(
    server: Client,
    choice: str,
    grid: Grid,
    options: ReadOptions,
    missing: str | None,
    additions: ExtraColumns,
    log: bool,
) -> dict[str, pl.Series]:
    """The server's answers to the grid's rows, which are sent some at a time."""
    chosen = server.signature(choice)
    features = [
        replace(each, reading=each.reading.with_styles("fractions"))
        if each.name in chosen["fractions"]
        else each
        for each in features_of(chosen)
    ]
    frame = _columns_to_send(grid, options, features, chosen["tested"], chosen.get("id_column"))
    exposures = exposures_in(grid, options, chosen.get("exposure"), features)
    if exposures is not None:
        frame = frame.with_columns(pl.Series(chosen["exposure"], exposures, nan_to_null=True))
    # By number, so that a promotion meanwhile cannot change the tree halfway through the file.
    query = {"version": chosen["version"]} | ({"missing": missing} if missing else {})
    if chosen.get("id_column") is not None:
        query |= {"source": "score", "log": "true"} if log else {"source": "score"}
    elif log:
        warn([f"The log of {chosen['model']!r} is off, so nothing is logged."])
    if additions.reasons:
        query["reasons"] = additions.reasons
    if additions.reasons_for is not None:
        query["reasons_for"] = additions.reasons_for
    path, parts, warnings = path_of(chosen["model"], "predict"), [], dict[str, None]()
    cells_a_row = (
        len(features) + len(chosen.get("classes", ())) + (additions.reasons or LETTER_REASONS)
    )
    rows = max(1, CELLS_AT_ONCE // cells_a_row)
    with progress("Predicting") as report:
        for start in range(0, max(1, frame.height), rows):
            body = io.BytesIO()
            frame.slice(start, rows).write_ipc_stream(body, compat_level=pl.CompatLevel.oldest())
            answer = server.ask("POST", path, params=query, content=body.getvalue(), headers=ARROW)
            parts.append(pl.read_ipc_stream(answer.content))
            warnings |= dict.fromkeys(json.loads(answer.headers["Graftwood-Warnings"]))
            report(start / max(1, frame.height))
    warn(warnings)
    table = pl.concat(parts)
    return _score_columns(
        table.drop("expected", strict=False) if exposures is None else table, additions
    )


def _score_columns(answer: pl.DataFrame, additions: ExtraColumns) -> dict[str, pl.Series]:
    """A server's answer as the columns of a file of scores."""
    # If the tree has no named segments, the server sends no `segment` column.
    columns = {"segment": pl.Series(dtype=pl.String).clear(answer.height)} | answer.to_dict()
    asked = None
    if "reasons" in columns:
        is_coded = "code" in columns["reasons"].list.first().struct.fields
        asked = AskedReasons(additions.reasons or LETTER_REASONS, coded=is_coded)
        columns |= ranked_columns(columns["reasons"], asked)
    outputs = answer.columns[: answer.get_column_index("node")]
    return {name: columns[name] for name in additions.names(outputs, asked)}
