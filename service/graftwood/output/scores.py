"""Writing a score job's result file: the user's own columns, with the predictions beside them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from graftwood.ingest.grid import Grid
from graftwood.ingest.names import names_beside
from graftwood.ingest.options import ReadOptions
from graftwood.output import files
from graftwood.output.answers import list_column
from graftwood.serving.results import last_unsplit_nodes, segments_by_node
from graftwood.trees.inspection.reasons import AskedReasons, asked_reasons, batch_reasons
from graftwood.trees.monitor import Monitor
from graftwood.trees.predictor import REASONS, Predictor
from graftwood.trees.reading.categories import EXACT_INTEGERS
from graftwood.trees.table import Floats
from graftwood.trees.targets.outputs import Outputs
from graftwood.trees.tree import Tree

# A number that a spreadsheet shows as it was written. That rules out 007, 1.10 and 16 digits.
_SHEET_NUMBER = r"^-?(?:0|[1-9][0-9]{0,8})(?:\.[0-9]{0,5}[1-9])?$"
REASON_SUFFIXES = {
    "text": "",
    "feature": "_feature",
    "contribution": "_contribution",
    "code": "_code",
}


@dataclass(frozen=True)
class ExtraColumns:
    """The columns that a file of scores has only on request."""

    reasons: int | None = None
    node: bool = False
    segment: bool = False
    reasons_for: str | None = None

    def asked_reasons(self, trees: Sequence[Tree]) -> AskedReasons | None:
        return asked_reasons(self.reasons, self.reasons_for, trees)

    def names(self, outputs: list[str], asked: AskedReasons | None) -> list[str]:
        """The names of all the answer's columns, given those of the target's outputs."""
        names = [*outputs, "fallback_reason", "fallback_feature"]
        names += ["node"] * self.node + ["segment"] * self.segment
        return [*names, *(_reason_columns(asked) if asked else ())]


def _reason_columns(asked: AskedReasons) -> dict[str, tuple[int, str]]:
    """The columns of reasons, each with the place in a row's list and the field that it shows."""
    return {
        f"reason_{place + 1}{suffix}": (place, field)
        for place in range(asked.most)
        for field, suffix in REASON_SUFFIXES.items()
        if field != "code" or asked.coded
    }


def score_columns(
    tree: Tree,
    cells: Floats,
    missing: str | None,
    additions: ExtraColumns,
    report: Callable[[float], object] | None = None,
    outputs: Outputs = (),
    trees: Sequence[Tree] = (),
    exposures: Floats | None = None,
) -> dict[str, pl.Series]:
    """Predict the rows, and return the result's columns.

    `report` gets the reasons' progress. While a canary runs, `outputs` replace the tree's own,
    and `trees` are both versions'.
    With `exposures`, each rate's product with its row's is added as `expected`.
    """
    predictor = Predictor(tree)
    answers = predictor.predict(cells, missing)
    columns = {}
    for output in outputs or tree.target.outputs:
        if output.labels:
            columns[output.name] = pl.Series(output.labels).gather(answers.labels)
        else:
            numbers = map(pl.Series, output.numbers(answers.values))
            columns.update(zip(output.columns, numbers, strict=True))
    if exposures is not None:
        columns["expected"] = pl.Series(answers.values[:, 0] * exposures, nan_to_null=True)
    no_fallback = pl.Series(answers.fallback_nodes < 0)
    features = pl.Series([feature.name for feature in tree.features])
    tested = np.maximum(tree.feature[answers.fallback_nodes], 0)
    columns["fallback_reason"] = pl.Series(REASONS).gather(answers.reasons).set(no_fallback, None)
    columns["fallback_feature"] = features.gather(tested).set(no_fallback, None)
    if additions.node:
        columns["node"] = pl.Series(answers.nodes).set(pl.Series(answers.nodes < 0), None)
    if additions.segment:
        names = pl.Series(segments_by_node(tree).tolist(), dtype=pl.String)
        columns["segment"] = names.gather(last_unsplit_nodes(answers, cells, predictor.predict))
    if asked := additions.asked_reasons(trees or [tree]):
        reasons = batch_reasons(predictor, cells, answers, missing, asked, report)
        ranked = ranked_columns(list_column("reasons", reasons.lists, asked.coded), asked)
        columns |= {name: each.gather(reasons.index_of_row) for name, each in ranked.items()}
    return columns


def ranked_columns(lists: pl.Series, asked: AskedReasons) -> dict[str, pl.Series]:
    """Lists of reasons as flat columns for each rank, which are null where a list has run out."""
    ranks = [lists.list.get(place, null_on_oob=True) for place in range(asked.most)]
    return {
        name: ranks[at].struct.field(field) for name, (at, field) in _reason_columns(asked).items()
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
    names = names_beside([column.name for column in grid.columns], answers)
    # Numbered, since Polars would take some of the users' names for patterns.
    columns = []
    for at, cells in enumerate(grid.columns):
        monitor.report(0)
        columns.append(_as_written(cells.alias(str(at)), form))
    columns += [cells.alias(f"answer {at}") for at, cells in enumerate(answers.values())]
    frame = pl.DataFrame(columns)
    if form == "parquet":
        files.write_parquet(names, frame, path, monitor)
    elif form == "xlsx":
        files.write_xlsx(names, frame, path, monitor)
    else:
        if options.decimal == ",":  # so that the answers open as the user's own numbers do
            frame = frame.with_columns(pl.col(pl.Float64).cast(pl.String).str.replace(r"\.", ","))
        separator = "," if options.separator in (None, " ") else str(options.separator)
        files.write_csv(names, frame, path, separator, monitor)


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
