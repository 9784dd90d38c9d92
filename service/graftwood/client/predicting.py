"""Asking a server for predictions as Arrow, in requests that keep within its limits."""

import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import polars as pl

from graftwood.client.frames import to_polars
from graftwood.client.transport import Transport, path_of
from graftwood.errors import GraftwoodError, LimitError
from graftwood.ingest.names import folded, match_names

if TYPE_CHECKING:
    from graftwood.ingest.grid import Grid
    from graftwood.ingest.options import ReadOptions
    from graftwood.web.api.predictions import Signature

ARROW = {"Content-Type": "application/vnd.apache.arrow.stream"}
CELLS_AT_ONCE, BYTES_AT_ONCE = 200_000, 8 * 2**20
"""Far below the server's default limits, so that other callers' requests get their turn."""
CELLS_A_REASON, CELLS_AN_EXPLANATION = 4, 100
Warn = Callable[[str], None]


class Batches:
    """Sends the rows of one table, a request at a time, and gives each warning once.

    Unless `query` names an alias, it asks for the signature's version by number, so that a
    promotion cannot change the tree halfway through the table.
    """

    def __init__(
        self, server: Transport, signature: "Signature", query: Mapping[str, Any], warn: Warn
    ) -> None:
        self._server, self._warn, self._warned = server, warn, set[str]()
        self._path = path_of(signature["model"], "predict")
        self._query = {name: value for name, value in query.items() if value is not None}
        if "alias" not in self._query:
            self._query["version"] = signature["version"]
        cells = len(signature["features"]) + len(signature.get("classes", ())) + CELLS_A_REASON
        cells += CELLS_A_REASON * (query.get("reasons") or 0)
        cells += CELLS_AN_EXPLANATION * bool(query.get("explain"))
        self._most_rows = max(1, CELLS_AT_ONCE // cells)
        self._most_bytes = min(BYTES_AT_ONCE, signature.get("max_bytes", BYTES_AT_ONCE))
        self._answered = 0

    def answer(self, frame: pl.DataFrame, report: Callable[[int], object] = int) -> pl.DataFrame:
        """The answers to the table's next rows. `report` is told how many each request had."""
        parts, start = list[pl.DataFrame](), 0
        while start < frame.height or not parts:
            rows = frame.slice(start, self._most_rows)
            try:
                parts.append(self._ask(rows))
            except LimitError:  # Nothing of a refused request is logged.
                if rows.height <= 1:
                    raise
                self._most_rows = rows.height // 2
                continue
            start += rows.height
            self._answered += rows.height
            report(rows.height)
        return pl.concat(parts, how="diagonal")  # a canary may end, and take its columns with it

    def _ask(self, rows: pl.DataFrame) -> pl.DataFrame:
        # As text, or each request would carry all of a column's categories.
        plain = [c.cast(pl.String) if c.dtype in (pl.Categorical, pl.Enum) else c for c in rows]
        body = io.BytesIO()
        pl.DataFrame(plain).write_ipc_stream(body, compat_level=pl.CompatLevel.oldest())
        if body.tell() > self._most_bytes and rows.height > 1:
            raise LimitError("body_too_large", "The rows do not fit in one request.")
        try:
            response = self._server.ask(
                "POST", self._path, params=self._query, content=body.getvalue(), headers=ARROW
            )
        except GraftwoodError as error:
            detail = renumbered(error.detail, self._answered)
            raise type(error)(error.code, detail) from error.__cause__
        for warning in json.loads(response.headers["Graftwood-Warnings"]):
            if warning not in self._warned:
                self._warned.add(warning)
                self._warn(warning)
        answers = pl.read_ipc_stream(response.content)
        if "error_detail" in answers and self._answered:
            details = [e and renumbered(e, self._answered) for e in answers["error_detail"]]
            answers = answers.with_columns(pl.Series("error_detail", details, pl.String))
        if "alias" in self._query and "version" not in answers:
            number = int(response.headers["Graftwood-Version"])
            answers = answers.with_columns(version=pl.lit(number, pl.Int32))
        return answers


def renumbered(detail: str, before: int) -> str:
    """A refusal with the row's number in the table, in place of that in its batch."""
    return re.sub(
        r"^Row (\d+(?:,\d{3})*)", lambda row: f"Row {int(row[1].replace(',', '')) + before}", detail
    )


def names_in(signatures: Iterable["Signature"]) -> Iterator[str]:
    """The columns that these versions, or their log, would read."""
    for signature in signatures:
        yield from (feature["name"] for feature in signature["features"])
        yield from filter(None, (signature.get("id_column"), signature.get("exposure")))


def frame_to_send(frame: Any, signatures: list["Signature"], strict: bool) -> pl.DataFrame:
    """The columns of a caller's frame that the versions read. The rest stay on this machine."""
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    sent = to_polars(frame, list(names_in(signatures)), only=not strict)
    tested = {folded(name) for signature in signatures for name in signature["tested"]}
    if sent.width and tested <= set(map(folded, sent.columns)):
        return sent
    # The others' names let the server point out one that is misspelled.
    others = [name for name in dict.fromkeys(map(str, frame.columns)) if name not in sent]
    return pl.DataFrame([*sent, *(_empty(len(frame)).alias(name) for name in others)])


def grid_to_send(
    grid: "Grid", options: "ReadOptions", signature: "Signature", warn: Warn
) -> pl.DataFrame:
    """A file's cells as a version reads them: a column for each feature, empty if never tested.

    If the model's log is on, the file's untested features and its ids are sent too, to be logged.
    """
    from graftwood.ingest.requests.files import exposures_in, read_by_model, read_whole_rows
    from graftwood.ingest.types.convert import as_text, unnamed
    from graftwood.log.ids import grid_ids
    from graftwood.trees.conditions import show_threshold
    from graftwood.trees.document.format import features_of

    features = [
        replace(each, reading=each.reading.with_styles("fractions"))
        if each.name in signature["fractions"]
        else each
        for each in features_of(signature)
    ]
    tested, id_column = signature["tested"], signature.get("id_column")
    needed = [each for each in features if each.name in tested]
    if id_column is None:
        data = read_by_model(grid, options, needed)
    else:
        data = read_whole_rows(grid, options, features, needed)
    for warning in data.warnings:
        warn(warning)
    columns = data.frame.to_dict()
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
    empty = _empty(len(grid.columns[0]))
    sent = {each.name: columns.get(each.name, empty) for each in features}
    if id_column is not None and id_column not in sent:
        sent[id_column] = grid_ids(grid, id_column)
    exposure = signature.get("exposure")
    if exposure and (exposures := exposures_in(grid, options, exposure, features)) is not None:
        sent[exposure] = pl.Series(exposures, nan_to_null=True)
    return pl.DataFrame([column.alias(name) for name, column in sent.items()])


def file_to_send(
    grid: "Grid", options: "ReadOptions", signatures: list["Signature"], warn: Warn
) -> pl.DataFrame:
    """As `grid_to_send`, with what a canary needs too."""
    columns: dict[str, pl.Series] = {}
    for signature in signatures:
        for column in grid_to_send(grid, options, signature, warn):
            if column.name not in columns or columns[column.name].dtype == pl.Null:
                columns[column.name] = column
    return pl.DataFrame(columns)


def _empty(rows: int) -> pl.Series:
    return pl.Series(dtype=pl.Null).clear(rows)
