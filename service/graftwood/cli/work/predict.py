"""`graftwood predict`. The file is read here, so a server keeps no dataset and any key will do."""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import polars as pl

from graftwood.cli.terminal import warn
from graftwood.cli.work.remote import connect
from graftwood.cli.work.sources import Source, load_tree
from graftwood.client import Client
from graftwood.client.predicting import Batches, grid_to_send
from graftwood.client.progress import progress_bar
from graftwood.ingest.grid import Grid
from graftwood.ingest.options import ReadOptions
from graftwood.ingest.requests.files import cells_to_predict, exposures_in
from graftwood.output.scores import ExtraColumns, ranked_columns, score_columns, write_scores
from graftwood.trees.inspection.reasons import LETTER_REASONS, AskedReasons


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
        with connect(url or "") as server:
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


def _ask(
    server: Client,
    choice: str,
    grid: Grid,
    options: ReadOptions,
    missing: str | None,
    additions: ExtraColumns,
    log: bool,
) -> dict[str, pl.Series]:
    """The server's answers to the grid's rows."""
    chosen, warnings = server.signature(choice), list[str]()
    rows = grid_to_send(grid, options, chosen, lambda warning: warn([warning]))
    query = {
        "missing": missing,
        "reasons": additions.reasons or None,
        "reasons_for": additions.reasons_for,
    }
    if chosen.get("id_column") is not None:
        query |= {"source": "score", "log": "true" if log else None}
    elif log:
        warn([f"The log of {chosen['model']!r} is off, so nothing is logged."])
    with progress_bar("Predicting", rows.height, "rows") as bar:
        table = Batches(server, chosen, query, warnings.append).answer(rows, bar.update)
    warn(warnings)
    if chosen.get("exposure") not in rows.columns:
        table = table.drop("expected", strict=False)
    return _score_columns(table, additions)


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
