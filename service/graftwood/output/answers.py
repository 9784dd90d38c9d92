"""The answer to a prediction request as one flat table, in CSV or Arrow."""

import io
import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import orjson
import polars as pl

from graftwood.ingest.requests.bodies.arrow_sizes import buffer_starts
from graftwood.output.files import without_formulas
from graftwood.serving.encoding import encoded_rows, kept
from graftwood.serving.results import Answer, RequestAnswers, Results

_REASON: dict[str, Any] = {"feature": pl.String, "text": pl.String, "contribution": pl.Float64}
_TYPES: dict[str, Any] = {
    "node": pl.Int32,
    "missing": pl.List(pl.String),
    "fallback": {
        "node": pl.Int32,
        "feature": pl.String,
        "value": pl.String,
        "reason": pl.String,
        "grafted": pl.Boolean,
    },
    "version": pl.Int32,
    "segment": pl.String,
    "reasons": pl.List(pl.Struct(_REASON)),
    "explain": pl.String,
    "error": {"code": pl.String, "detail": pl.String},
}
"""The type of each field that follows the outputs. An object has a column for each of its keys."""
_RECORD = re.compile(rb'(?:"[^"]*+"|[^"\n]++)*+\n')  # A quoted cell may hold line breaks.


def _frame(columns: Answer, like: Results, has_lists: bool) -> pl.DataFrame:
    """What `by_column` gives, as a flat table. `like` is any of the results that it came from.

    Without `has_lists`, a list is JSON text.
    """
    flat = [
        pl.Series(name, cells, pl.String if output.labels else pl.Float64, nan_to_null=True)
        for output in like.outputs
        for name, cells in output.by_column(columns.pop(output.name)).items()
    ]
    if "expected" in columns:
        flat.append(pl.Series("expected", columns.pop("expected"), nan_to_null=True))
    for name, cells in columns.items():
        kind = _TYPES[name]
        if isinstance(kind, dict):
            has_any = any(cells)
            for key, own in kind.items():
                part = [each and each[key] for each in cells] if has_any else cells
                flat.append(_series(f"{name}_{key}", part, own))
        elif not isinstance(kind, pl.List):
            flat.append(_series(name, cells, kind))
        elif has_lists:
            flat.append(list_column(name, cells, like.has_codes))
        else:  # In CSV, the cell is empty where nothing was missing.
            texts = [each or None for each in cells] if name == "missing" else cells
            flat.append(_series(name, texts, pl.String))
    return pl.DataFrame(flat)


def _series(name: str, cells: list[Any], kind: Any) -> pl.Series:
    if cells.count(None) == len(cells):
        return _constant(name, kind, len(cells), is_list=False)
    return pl.Series(name, list(map(_text, cells)) if kind == pl.String else cells, kind)


def list_column(name: str, cells: Sequence[list[Any] | None], has_codes: bool) -> pl.Series:
    """A field whose cells are lists. Rows often share one, which is then converted once."""
    is_coded = has_codes and name == "reasons"
    kind = pl.List(pl.Struct(_REASON | {"code": pl.String})) if is_coded else _TYPES[name]
    distinct = {id(cell): cell for cell in cells}
    if list(distinct.values()) == [[]]:
        return _constant(name, kind, len(cells), is_list=True)
    # By way of JSON, which Polars reads far faster than it does Python's lists.
    texts = pl.Series(name, list(map(_text, distinct.values())), pl.String)
    place_of = {key: at for at, key in enumerate(distinct)}
    places = np.array([place_of[id(cell)] for cell in cells], np.uint32)
    return texts.str.json_decode(kind)[places]


@lru_cache(128)  # Making these anew would triple the time of a request.
def _constant(name: str, kind: Any, rows: int, is_list: bool) -> pl.Series:
    """A column of nulls, or of empty lists."""
    return pl.Series(name, [[] if is_list else None], kind).new_from_index(0, rows)


def _text(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if value != value:
        return None
    return str(value) if type(value) is int else orjson.dumps(value).decode()


def write_csv(answers: RequestAnswers) -> bytes:
    first, content = answers.results[0], io.BytesIO()
    content.write(kept(first, "header", lambda: _csv(first.take(np.arange(0)), has_header=True)))
    content.writelines(map(b"".join, encoded_rows(answers, _csv_records, b",%b,", b",,")))
    return content.getvalue()


def _csv_records(results: Results) -> list[bytes]:
    text = _csv(results, has_header=False)
    lines = text.splitlines(keepends=True)
    return lines if len(lines) == len(results) else _RECORD.findall(text)


def _csv(results: Results, has_header: bool) -> bytes:
    frame = without_formulas(_frame(results.by_column(), results, has_lists=False))
    return frame.write_csv(quote_style="non_numeric", include_header=has_header).encode()


def write_arrow(answers: RequestAnswers, as_file: bool) -> bytes:
    parts = list(answers.parts())
    if not as_file and len(parts) == 1 and (template := _template_for(answers)):
        return template.filled(answers.results[0])
    return _write_arrow(parts, as_file)


def _write_arrow(parts: list[RequestAnswers], as_file: bool) -> bytes:
    frames = [_frame(part.by_column(), part.results[0], has_lists=True) for part in parts]
    frame = frames[0] if len(frames) == 1 else pl.concat(frames, rechunk=False)
    write, content = frame.write_ipc if as_file else frame.write_ipc_stream, io.BytesIO()
    # The oldest layout has no string views, which many Arrow readers lack.
    write(content, compression="uncompressed", compat_level=pl.CompatLevel.oldest())
    return content.getvalue()


class _ArrowTemplate:
    """An Arrow stream that is written once, then copied and overwritten with each new answer.

    Streams of plain leaf answers with the same number of rows differ only in their outputs and
    nodes. This earns its lines: with Polars writing each one, a request of 1,000 rows takes twice
    as long. The template has the longest label in every row, so that any other fits.
    """

    def __init__(self, results: Results) -> None:
        names = [name.encode() for name in results.outputs[0].labels or [""]]
        self._lengths = np.array(list(map(len, names)), "<i8")
        self._names = np.array(names, object)
        labels = np.full_like(results.predictions.labels, self._lengths.argmax())
        longest = replace(results, predictions=results.predictions._replace(labels=labels))
        self._blank = _write_arrow([RequestAnswers(0, [longest], [])], as_file=False)
        self._starts = buffer_starts(self._blank)

    def filled(self, results: Results) -> bytes:
        found, buffers = results.predictions, list[bytes]()
        # A column starts with a buffer for nulls, which stays. Text has offsets, then bytes.
        for output in results.outputs:
            if output.labels:
                offsets = bytes(8) + self._lengths.take(found.labels).cumsum().tobytes()
                buffers += b"", offsets, b"".join(self._names.take(found.labels).tolist())
            for at in output.places:
                buffers += b"", found.values[:, at].tobytes()
        if results.expected is not None:
            buffers += b"", results.expected.tobytes()
        buffers += b"", found.nodes.tobytes()
        content = bytearray(self._blank)
        for start, buffer in zip(self._starts, buffers, strict=False):
            content[start : start + len(buffer)] = buffer
        return bytes(content)


_KEPT_TEMPLATES, _LABEL_CHARACTERS = 16, 64
_TEMPLATES: dict[Hashable, _ArrowTemplate] = {}


def _template_for(answers: RequestAnswers) -> _ArrowTemplate | None:
    results = answers.results[0]
    has_more = results.reports_errors or results.segments is not None or results.version is not None
    if has_more or not len(results) or results.unusual().any():
        return None
    nulls = None if results.expected is None else int(np.isnan(results.expected).sum())
    if nulls not in (None, 0, len(results)):  # the template's own nulls stay
        return None
    if (template := _TEMPLATES.get(key := (results.outputs, len(results), nulls))) is None:
        if any(len(label) > _LABEL_CHARACTERS for label in results.outputs[0].labels):
            return None
        if len(_TEMPLATES) >= _KEPT_TEMPLATES:
            _TEMPLATES.clear()
        template = _TEMPLATES[key] = _ArrowTemplate(results)
    return template
