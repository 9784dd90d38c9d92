"""`graftwood predict`. The rows are read here, so a server keeps no dataset and any key will do."""

import gc
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

import click
import polars as pl

from graftwood.cli.flags import Query
from graftwood.cli.terminal import printable, show_result, warn
from graftwood.cli.work.remote import connect
from graftwood.cli.work.sources import Source, limits, load_tree, scratch_folder
from graftwood.client import Client
from graftwood.client.predicting import Batches, grid_to_send, renumbered
from graftwood.client.progress import progress_bar
from graftwood.errors import InputError
from graftwood.ingest.grid import Grid
from graftwood.ingest.names import names_beside
from graftwood.ingest.options import ReadOptions
from graftwood.ingest.read import read_grid
from graftwood.ingest.requests.files import cells_to_predict, exposures_in
from graftwood.output import files
from graftwood.output.scores import (
    ExtraColumns,
    ranked_columns,
    score_columns,
    write_scores,
)
from graftwood.trees.inspection.reasons import LETTER_REASONS, AskedReasons
from graftwood.trees.wording import counted

# Answering, by a saved tree or by a server.

Answerer = Callable[[Grid, ReadOptions, Callable[[int], object]], dict[str, pl.Series]]
"""Gives the columns of answers to a table's next rows, and reports how many it has done."""


@contextmanager
def answerer(
    url: str | None, choice: str, missing: str | None, additions: ExtraColumns, log: bool
) -> Iterator[Answerer]:
    """`choice` is a saved tree's path or, with a `url`, a model's name and perhaps a version."""
    warn_once = cache(lambda warning: warn([warning]))
    if url:
        with connect(url) as server:
            yield _by_server(server, choice, missing, additions, log, warn_once)
        return
    tree = load_tree(Path(choice))

    def answer(grid: Grid, options: ReadOptions, _: object) -> dict[str, pl.Series]:
        cells, warnings = cells_to_predict(grid, options, tree)
        for warning in (*grid.warnings, *warnings):
            warn_once(warning)
        exposures = exposures_in(grid, options, tree.target.exposure, tree.features)
        return score_columns(tree, cells, missing, additions, exposures=exposures)

    yield answer


def _by_server(
    server: Client,
    choice: str,
    missing: str | None,
    additions: ExtraColumns,
    log: bool,
    warn_once: Callable[[str], None],
) -> Answerer:
    chosen = server.signature(choice)
    query = {"missing": missing, "reasons": additions.reasons, "reasons_for": additions.reasons_for}
    if chosen.get("id_column") is not None:
        query |= {"source": "score", "log": "true" if log else None}
    elif log:
        warn([f"The log of {chosen['model']!r} is off, so nothing is logged."])

    def answer(
        grid: Grid, options: ReadOptions, report: Callable[[int], object]
    ) -> dict[str, pl.Series]:
        for warning in grid.warnings:
            warn_once(warning)
        rows = grid_to_send(grid, options, chosen, warn_once)
        table = Batches(server, chosen, query, warn_once).answer(rows, report)
        if chosen.get("exposure") not in rows.columns:
            table = table.drop("expected", strict=False)
        return _score_columns(table, additions)

    return answer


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


# A file, which is read whole.


def predict_file(answer: Answerer, source: Source, output: Path | None, as_json: bool) -> None:
    grid, options = source.read()
    with progress_bar("Predicting", len(grid.columns[0]), "rows") as bar:
        answers = answer(grid, options, bar.update)
        bar.update(len(grid.columns[0]) - bar.n)  # a saved tree answers all at once
    if as_json:
        click.echo(pl.DataFrame(answers).write_json())
    elif output:
        write_scores(grid, answers, options, output.suffix[1:].lower(), output)
    else:
        write_scores(grid, answers, options, "csv", path := scratch_folder() / "scores")
        _print_csv(path)


def _print_csv(path: Path) -> None:
    with path.open("rb") as file:
        file.seek(len("\ufeff".encode()))  # the mark helps Excel, but not a pipe
        shutil.copyfileobj(file, sys.stdout.buffer)


# A query, whose rows are answered a batch at a time. Its module is late, as SQLAlchemy is slow.


def _by_batches(answer: Answerer, options: ReadOptions) -> Callable[[pl.DataFrame], pl.DataFrame]:
    """Answers each batch of a query in turn, in columns whose names differ from its own."""
    path, allowed, done = scratch_folder() / "batch", limits(), 0

    def answer_batch(batch: pl.DataFrame) -> pl.DataFrame:
        nonlocal done
        batch.write_parquet(path, compression="uncompressed")  # to be read as training reads it
        try:
            answers = answer(*read_grid(path, path.name, None, options, allowed), int)
        except InputError as error:
            raise InputError(error.code, renumbered(error.detail, done)) from None
        done += batch.height
        gc.collect(1)  # httpx's cycles hold each body, and the command collects seldom
        names = names_beside(batch.columns, answers)[batch.width :]
        return pl.DataFrame(dict(zip(names, answers.values(), strict=True)))

    return answer_batch


def predict_into(
    answer: Answerer, query: Query, options: ReadOptions, into: str, mode: str, as_json: bool
) -> None:
    """Write the answers to the query's database. `mode` is as for `write_beside`."""
    from graftwood.cli.work.queries import open_database

    with open_database(query) as database:
        table, rows = database.write_beside(into, mode, _by_batches(answer, options))
    sentence = f"Wrote {counted(rows, 'row')} to {printable(table)}."
    show_result({"table": into, "rows": rows}, as_json, sentence)


def predict_query(
    answer: Answerer, query: Query, options: ReadOptions, output: Path | None, as_json: bool
) -> None:
    """The answers wait on disk until all are known, so a refusal leaves no half of a result."""
    from graftwood.cli.work.queries import Spool, open_database

    answer_batch, spool = _by_batches(answer, options), Spool(scratch_folder())
    with open_database(query) as database, closing(database.batches("Predicting")) as batches:
        for batch in batches:
            answers = answer_batch(batch)
            spool.add(answers if as_json else batch.hstack(answers))
    form = output.suffix.lower() if output else None
    if as_json:
        for at, part in enumerate(spool):
            click.echo(("," if at else "[") + part.write_json()[1:-1], nl=False)
        click.echo("]")
    elif output and form == ".parquet":
        spool.write_parquet(output)
    elif output and form == ".xlsx":
        files.check_fits_sheet(spool.rows, len(spool.names))
        sheet = pl.concat(map(_for_a_sheet, spool))
        sheet = sheet.with_columns(each.cast(pl.String) for each in sheet if _is_past_excel(each))
        files.write_xlsx(spool.names, sheet, output)
    else:
        path = output or scratch_folder() / "scores"
        files.write_csv_parts(spool.names, map(_for_a_sheet, spool), path, ",")
        if not output:
            _print_csv(path)


def _is_past_excel(cells: pl.Series) -> bool:
    """Excel keeps 15 digits of an id, and has no infinity."""
    if cells.dtype == pl.Int64:
        return not cells.is_between(-1e15, 1e15).all()
    return cells.dtype == pl.Float64 and cells.is_infinite().any()


def _for_a_sheet(part: pl.DataFrame) -> pl.DataFrame:
    """The cells in types that CSV and xlsx have. Moments are in UTC, and durations in seconds."""
    part.columns = list(map(str, range(part.width)))  # Polars takes some names for patterns
    return part.with_columns(
        pl.col(pl.Categorical, pl.Time).cast(pl.String),
        pl.selectors.enum().cast(pl.String),
        pl.col(pl.Duration).dt.total_microseconds() / 1e6,
        pl.selectors.datetime().dt.replace_time_zone(None),
        pl.col(pl.Float64).fill_nan(None),
    )
