"""Writing a score job's result file: the user's own columns, with the predictions beside them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from graftwood.ingest.grid import Grid
from graftwood.ingest.options import ReadOptions
from graftwood.output import spreadsheet
from graftwood.output.reasons import distinct_lists, ranked_columns
from graftwood.output.spreadsheet import stoppable_file
from graftwood.serving.results import last_unsplit_nodes, segments_by_node
from graftwood.serving.scored_files import VersionRows
from graftwood.trees.inspection.reasons import batch_reasons
from graftwood.trees.monitor import Monitor
from graftwood.trees.predictor import REASONS, Predictions, Predictor
from graftwood.trees.reading.categories import EXACT_INTEGERS
from graftwood.trees.table import Floats
from graftwood.trees.tree import Tree

# A number that a spreadsheet shows as it was written. That rules out 007, 1.10 and 16 digits.
_SHEET_NUMBER = r"^-?(?:0|[1-9][0-9]{0,8})(?:\.[0-9]{0,5}[1-9])?$"


@dataclass(frozen=True)
class ExtraColumns:
    """The columns that a file of scores has only on request."""

    reasons: int | None = None
    node: bool = False
    segment: bool = False


def score_columns(
    tree: Tree,
    cells: Floats,
    missing: str | None,
    additions: ExtraColumns,
    report: Callable[[float], object] | None = None,
) -> dict[str, pl.Series]:
    """Predict the rows, and return the result's columns. `report` gets the reasons' progress."""
    predictor = Predictor(tree)
    answers = predictor.predict(cells, missing)
    columns = answer_columns(tree, answers)
    if additions.node:
        columns["node"] = pl.Series(answers.nodes).set(pl.Series(answers.nodes < 0), None)
    if additions.segment:
        names = pl.Series(segments_by_node(tree).tolist(), dtype=pl.String)
        columns["segment"] = names.gather(last_unsplit_nodes(answers, cells, predictor.predict))
    if count := additions.reasons:
        reasons = batch_reasons(predictor, cells, answers, missing, count, report)
        ranked = ranked_columns(distinct_lists(reasons), count)
        columns |= {name: each.gather(reasons.index_of_row) for name, each in ranked.items()}
    return columns


def merge_scores(
    portions: Sequence[VersionRows], scores: Sequence[dict[str, pl.Series]]
) -> dict[str, pl.Series]:
    """Merge each version's `score_columns` into the file's order, and add a `version` column."""
    by_class = [f"probability_{name}" for each in portions for name in each.tree.classes]
    pieces: dict[str, list[pl.Series]] = {name: [] for name in ("class", *by_class, *scores[0])}
    for portion, columns in zip(portions, scores, strict=True):
        zeros = pl.Series(np.zeros(len(portion.rows)))  # for a class that only the other knows
        for name, column in pieces.items():
            column.append(columns.get(name, zeros))
    pieces["version"] = [pl.Series(np.full(len(each.rows), each.version)) for each in portions]
    order = np.concatenate([each.rows for each in portions]).argsort()
    return {name: pl.concat(column).gather(order) for name, column in pieces.items()}


def answer_columns(tree: Tree, answers: Predictions) -> dict[str, pl.Series]:
    no_fallback = pl.Series(answers.fallback_nodes < 0)
    names = pl.Series([feature.name for feature in tree.features])
    tested = np.maximum(tree.feature[answers.fallback_nodes], 0)
    by_class = zip(tree.classes, answers.probabilities.T, strict=True)
    return {
        "class": pl.Series(tree.classes).gather(answers.labels),
        **{f"probability_{name}": pl.Series(column) for name, column in by_class},
        "fallback_reason": pl.Series(REASONS).gather(answers.reasons).set(no_fallback, None),
        "fallback_feature": names.gather(tested).set(no_fallback, None),
    }


def write_scores(
    grid: Grid,
    answers: dict[str, pl.Series],
    options: ReadOptions,
    form: str,
    path: Path,
    monitor: Monitor | None = None,
) -> None:
    """Write the grid and its answers as `form`: csv, xlsx or parquet."""
    monitor = monitor or Monitor()
    own, prefix = [column.name for column in grid.columns], ""
    while {name.casefold() for name in own} & {f"{prefix}{name}".casefold() for name in answers}:
        prefix += "predicted_"
    names = [*own, *(prefix + name for name in answers)]
    # Numbered, since Polars would take some of the users' names for patterns.
    columns = []
    for at, cells in enumerate(grid.columns):
        monitor.report(0)
        columns.append(_as_written(cells.alias(str(at)), form))
    columns += [cells.alias(f"answer {at}") for at, cells in enumerate(answers.values())]
    frame = pl.DataFrame(columns)
    if form == "parquet":
        frame.columns = names
        with stoppable_file(path, monitor) as file:
            frame.write_parquet(file)
    elif form == "xlsx":
        spreadsheet.write_xlsx(names, frame, path, monitor)
    else:
        if options.decimal == ",":  # so that the answers open as the user's own numbers do
            frame = frame.with_columns(pl.col(pl.Float64).cast(pl.String).str.replace(r"\.", ","))
        separator = "," if options.separator in (None, " ") else str(options.separator)
        spreadsheet.write_csv(names, frame, path, separator, monitor)


def _as_written(cells: pl.Series, form: str) -> pl.Series:
    """A user's column in the type that shows it as they wrote it: 3 and not 3.0, say."""
    if cells.dtype == pl.String and form != "csv" and cells.count():
        is_numeric = (cells.str.contains(_SHEET_NUMBER) | (cells == "")).all()
        cells = cells.cast(pl.Float64, strict=False) if is_numeric else cells
    if (
        cells.dtype == pl.Float64
        and ((cells == cells.floor()) & (cells.abs() < EXACT_INTEGERS)).all()
    ):
        return cells.cast(pl.Int64)
    if cells.dtype == pl.Datetime and (cells == cells.dt.truncate("1d")).all():
        return cells.cast(pl.Date)
    return cells
