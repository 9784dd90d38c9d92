"""The answer to a prediction request as one flat table, in CSV or Arrow."""

import io
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import orjson
import polars as pl

from graftwood.output.reasons import reasons_as_json, reasons_as_lists
from graftwood.output.spreadsheet import without_formulas
from graftwood.serving.portions import RequestAnswers
from graftwood.serving.results import Answer, Results
from graftwood.trees.inspection.reasons import BatchReasons

_FALLBACK = {
    "node": pl.Int32,
    "feature": pl.String,
    "value": pl.String,
    "reason": pl.String,
    "grafted": pl.Boolean,
}
_ERROR = {"code": pl.String, "detail": pl.String}
_KEPT_BLANK_ROWS = 10_000
_KEPT_HEADERS = 64
_HEADERS: dict[object, bytes] = {}
_RECORD = re.compile(rb'(?:"[^"]*+"|[^"\n]++)*+\n')  # A quoted cell may hold line breaks.


def write_csv(results: Results) -> bytes:
    """The whole CSV answer, which `csv_header` and `csv_lines` give in pieces."""
    return _csv_frame(results).write_csv(quote_style="non_numeric").encode()


def csv_header(results: Results) -> bytes:
    extras = (results.reasons, results.explanations)
    key = (results.tree.classes, results.layout, *(each is None for each in extras))
    if (header := _HEADERS.get(key)) is None:
        if len(_HEADERS) >= _KEPT_HEADERS:
            _HEADERS.clear()
        header = _HEADERS[key] = write_csv(results.take(np.arange(0)))
    return header


def csv_lines(results: Results) -> list[bytes]:
    """Each row's record, with its line end."""
    text = _csv_frame(results).write_csv(quote_style="non_numeric", include_header=False).encode()
    lines = text.splitlines(keepends=True)
    return lines if len(lines) == len(results) else _RECORD.findall(text)


def _csv_frame(results: Results) -> pl.DataFrame:
    missing = {row: _text(names) for row, names in results.missing().items()}
    column = pl.Series("missing", results.spread(missing), pl.String)
    return without_formulas(_frame(results, column, reasons_as_json))


def write_arrow(results: Results, as_file: bool) -> bytes:
    return _write_frames(list(map(_arrow_frame, results.parts())), as_file)


def write_divided_arrow(answered: RequestAnswers, as_file: bool) -> bytes:
    """Like `write_arrow`, for rows that may be split between a version and its canary."""
    frames = (
        pl.concat(_arrow_frame(portion.results) for portion in part.portions)[part.order()]
        for part in answered.parts()
    )
    return _write_frames(list(frames), as_file)


def _write_frames(frames: list[pl.DataFrame], as_file: bool) -> bytes:
    content = io.BytesIO()
    frame = frames[0] if len(frames) == 1 else pl.concat(frames, rechunk=False)
    # The oldest layout has no string views, which many Arrow readers lack.
    write = frame.write_ipc if as_file else frame.write_ipc_stream
    write(content, compression="uncompressed", compat_level=pl.CompatLevel.oldest())
    return content.getvalue()


def _arrow_frame(results: Results) -> pl.DataFrame:
    missing, kind = results.missing(), pl.List(pl.String)
    if missing or results.batch.errors:
        texts = {row: _text(names) for row, names in missing.items()}
        column = results.spread(texts | dict.fromkeys(results.batch.errors), "[]")
        names = pl.Series("missing", column, pl.String).str.json_decode(kind)
    else:
        names = _nothing_missing(len(results))
    return _frame(results, names, reasons_as_lists)


def _frame(
    results: Results,
    missing: pl.Series,
    reasons_column: Callable[[BatchReasons, list[int]], pl.Series],
) -> pl.DataFrame:
    classes, predictions = results.tree.classes, results.predictions
    by_class = results.probabilities().items()
    columns = [
        # Indexing, unlike `gather`, does not start Polars' query engine.
        _class_names(classes)[predictions.labels.view(np.uint32)],
        *(pl.Series(f"probability_{name}", column) for name, column in by_class),
        pl.Series("node", predictions.nodes),
    ]
    if len(blends := np.flatnonzero(predictions.nodes < 0)):
        columns[-1] = columns[-1].scatter(blends, None)
    if failed := list(results.batch.errors):
        answered = pl.Series(results.spread(dict.fromkeys(failed, False), True))
        columns = [c.zip_with(answered, c.clear(len(c))) for c in columns]
    fallbacks = {row: f | {"value": _text(f["value"])} for row, f in results.fallbacks.items()}
    columns += [missing, *_flatten(results, "fallback", fallbacks, _FALLBACK)]
    if results.version is not None:
        columns.append(pl.Series("version", results.versions(), pl.Int32))
    if results.segments is not None:
        columns.append(pl.Series("segment", results.segments, pl.String))
    if results.reasons is not None:
        columns.append(reasons_column(results.reasons, failed))
    if results.explanations is not None:
        columns.append(pl.Series("explain", list(map(_text, results.explanations)), pl.String))
    if results.reports_errors:
        columns += _flatten(results, "error", results.errors(), _ERROR)
    return pl.DataFrame(columns)


def _flatten(
    results: Results, prefix: str, entries: dict[int, Answer], fields: dict[str, Any]
) -> list[pl.Series]:
    if not entries and len(results) <= _KEPT_BLANK_ROWS:
        return [_nulls(f"{prefix}_{field}", kind, len(results)) for field, kind in fields.items()]
    return [
        pl.Series(
            f"{prefix}_{field}", results.spread({r: e[field] for r, e in entries.items()}), kind
        )
        for field, kind in fields.items()
    ]


def _text(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if value != value:
        return None
    return str(value) if type(value) is int else orjson.dumps(value).decode()


# Making these small columns anew would take longer than predicting does.
@lru_cache(64)
def _class_names(classes: tuple[str, ...]) -> pl.Series:
    return pl.Series("class", classes, pl.String)


@lru_cache(128)
def _nulls(name: str, kind: Any, rows: int) -> pl.Series:
    return pl.Series(name, dtype=kind).clear(rows)


def _empty_lists(rows: int) -> pl.Series:
    return pl.Series("missing", [[]], pl.List(pl.String)).new_from_index(0, rows)


_kept_empty_lists = lru_cache(16)(_empty_lists)


def _nothing_missing(rows: int) -> pl.Series:
    return _kept_empty_lists(rows) if rows <= _KEPT_BLANK_ROWS else _empty_lists(rows)
