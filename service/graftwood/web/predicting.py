"""The one handler of prediction requests, from a body's bytes to an answer's. It needs no Flask."""

import io
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import orjson

from graftwood.errors import InputError, LimitError
from graftwood.ingest.limits import Limits
from graftwood.ingest.requests.batches import ListColumns, SentColumns
from graftwood.ingest.requests.plain_rows import plain_rows
from graftwood.ingest.requests.plain_tables import are_plain_features, plain_arrow, plain_csv
from graftwood.registry.aliases import PRODUCTION
from graftwood.registry.keys import Caller
from graftwood.serving.answers import Answerer, RowAnswers
from graftwood.serving.arrow_forms import arrow_stream
from graftwood.serving.catalog import Catalog
from graftwood.serving.encoding import json_columns, json_rows
from graftwood.serving.kernel import FEWEST_ROWS
from graftwood.serving.results import Answer, Results
from graftwood.settings import Settings
from graftwood.web.access import check_may_explain
from graftwood.web.api.arguments import Arguments, BodyLimit, load, parse_json
from graftwood.web.api.schemas.predictions import PredictionRequestSchema
from graftwood.web.problems import MalformedError
from graftwood.web.responses import JSON

CSV = "text/csv"
ARROW_STREAM = "application/vnd.apache.arrow.stream"
ARROW_FILE = "application/vnd.apache.arrow.file"
MEDIA_TYPES = (JSON, CSV, ARROW_STREAM, ARROW_FILE)
OPTIONS = ("explain", "explain_limit", "reasons", "missing", "strict", "on_error")
WARNINGS_BYTES = 3000
"""Proxies refuse long headers."""
PLAIN_ROWS_BYTES = 30_000
"""Below this, JSON is parsed sooner than its rows are shown to be plain."""

Reply = tuple[bytes, list[tuple[str, str]]]
"""A body and its headers."""

_ENVELOPE = PredictionRequestSchema()


def choice(query: Mapping[str, Any]) -> int | str:
    chosen: int | str = query.get("version") or query.get("alias", PRODUCTION)
    return chosen


class PredictionHandler:
    def __init__(self, catalog: Catalog, settings: Settings, spool: Any = None) -> None:
        self._catalog, self._limits = catalog, Limits(columns=settings.max_columns)
        self.limit = BodyLimit(settings.max_predict_bytes, "set by GRAFTWOOD_MAX_PREDICT_BYTES")
        self._most_bytes = 2 * settings.max_predict_bytes  # of explanations and reasons

    def reply(
        self,
        model: str,
        query: Mapping[str, Any],
        media_type: str,
        content: bytes,
        caller: Caller | None = None,
    ) -> Reply:
        options = {name: query[name] for name in OPTIONS if name in query} if query else {}
        if media_type != JSON:
            if options:
                check_may_explain(caller, options)
            return self._reply_table(model, query, options, media_type, content)
        if options:
            detail = f"With a JSON body, {next(iter(options))!r} goes in the body, not the query."
            raise InputError("unknown_option", detail)
        body = self._reply_plain_rows(model, query, content)
        return body or self._reply_json(model, query, content, caller), [("Content-Type", JSON)]

    def _reply_plain_rows(
        self, model: str, query: Mapping[str, Any], content: bytes
    ) -> bytes | None:
        if len(content) < PLAIN_ROWS_BYTES or not (columns := plain_rows(content)):
            return None
        version, answerer = self._catalog.choose(model, choice(query))
        if not are_plain_features(columns.names, answerer.tree.features):
            return None
        results = self.answer_columns(answerer, columns)
        return _json_rows({"model": model, "version": version}, answerer, results)

    def _reply_json(
        self, model: str, query: Mapping[str, Any], content: bytes, caller: Caller | None
    ) -> bytes:
        options = _read_envelope(content)
        if len(options) > 1:
            check_may_explain(caller, options)
        version, answerer = self._catalog.choose(model, choice(query))
        answer: dict[str, Any] = {"model": model, "version": version}
        if "rows" not in options:
            results = self.answer_columns(answerer, ListColumns(options.pop("columns")), **options)
            return json_columns(answer | {"warnings": results.batch.warnings}, results)
        if len(options["rows"]) < FEWEST_ROWS:
            answer["predictions"], answer["warnings"] = self.answer_rows(answerer, **options)
            return orjson.dumps(answer, option=orjson.OPT_SERIALIZE_NUMPY)
        return _json_rows(answer, answerer, self.answer_batch(answerer, **options))

    def answer_batch(self, answerer: Answerer, rows: Sequence[Any], **options: Any) -> Results:
        self._check_rows(len(rows), answerer)
        return answerer.answer_batch(rows, most_bytes=self._most_bytes, **options)

    def answer_rows(
        self, answerer: Answerer, rows: Sequence[Any], **options: Any
    ) -> tuple[Iterable[Answer], list[str]]:
        """A list for a few rows. Many rows' answers are made as they are read."""
        if len(rows) >= FEWEST_ROWS:
            results = self.answer_batch(answerer, rows, **options)
            return RowAnswers(answerer, results), results.batch.warnings
        self._check_rows(len(rows), answerer)
        return answerer.answer(rows, most_bytes=self._most_bytes, **options)

    def answer_columns(self, answerer: Answerer, columns: SentColumns, **options: Any) -> Results:
        self._check_rows(columns.height, answerer)
        return answerer.answer_columns(columns, most_bytes=self._most_bytes, **options)

    def read_table(self, answerer: Answerer, kind: str, content: bytes) -> SentColumns:
        # Polars is slow to import.
        from graftwood.ingest.requests.bodies import read_arrow
        from graftwood.ingest.requests.csv_body import read_csv

        # By its lines, so that too many are refused before they are read.
        if kind == CSV and len(content) > self._most_rows(answerer):
            self._check_rows(max(content.count(b"\n"), content.count(b"\r")) - 1, answerer)
        features, limits, size = answerer.tree.features, self._limits, self.limit.size
        try:
            if kind == CSV:
                return plain_csv(content, features, limits) or read_csv(content, features, limits)
            return plain_arrow(content, size) or read_arrow(content, size)
        except InputError as error:
            if error.code in ("invalid_arrow", "unreadable_file"):
                raise MalformedError(error.code, error.detail) from None
            raise

    def _reply_table(
        self, model: str, query: Mapping[str, Any], options: Arguments, kind: str, content: bytes
    ) -> Reply:
        version, answerer = self._catalog.choose(model, choice(query))
        columns = self.read_table(answerer, kind, content)
        results = self.answer_columns(answerer, columns, **options)
        answer = _csv(answerer, results) if kind == CSV else _arrow(results, kind)
        return answer, [
            ("Content-Type", f"{CSV}; charset=utf-8" if kind == CSV else kind),
            *table_headers(model, version, results.batch.warnings),
        ]

    def _most_rows(self, answerer: Answerer) -> int:
        """A few bytes can name a row, but it takes a cell for every feature and class."""
        return max(1, self.limit.size // (2 * answerer.width))

    def _check_rows(self, rows: int, answerer: Answerer) -> None:
        if rows > (most := self._most_rows(answerer)):
            raise LimitError(
                "limit_exceeded",
                f"The request has {rows:,} rows. This model takes {most:,} at once, "
                f"the limit {self.limit.name}.",
            )


def _json_rows(head: Answer, answerer: Answerer, results: Results) -> bytes:
    parts = answerer.encoded(results, answerer.as_json, JSON)
    return json_rows(head, parts, results.batch.warnings)


def _arrow(results: Results, kind: str) -> bytes:
    from graftwood.output.answers import write_arrow

    if kind == ARROW_FILE:
        return write_arrow(results, True)
    return arrow_stream(results, lambda each: write_arrow(each, False))


def _csv(answerer: Answerer, results: Results) -> bytes:
    from graftwood.output.answers import csv_header, csv_lines

    content = io.BytesIO()
    content.write(csv_header(results))
    for lines in answerer.encoded(results, csv_lines, (CSV, results.reports_errors)):
        content.write(b"".join(lines))
    return content.getvalue()


def table_headers(model: str, version: int, warnings: list[str]) -> list[tuple[str, str]]:
    """What an answer has no room for in its body."""
    return [
        ("Graftwood-Model", model),
        ("Graftwood-Version", str(version)),
        ("Graftwood-Warnings", _header(warnings)),
    ]


def _read_envelope(content: bytes) -> Arguments:
    given = parse_json(content)
    # The commonest requests have nothing for marshmallow to check, and it costs more than a row.
    bare = type(given) is dict and len(given) == 1
    if bare and (type(given.get("rows")) is list or type(given.get("columns")) is dict):
        return dict(given)
    return load(_ENVELOPE, given, "body")


def _header(warnings: list[str]) -> str:
    """A JSON list in ASCII, so that no name can break out of the header."""
    text, kept = json.dumps(warnings), len(warnings)
    while len(text) > WARNINGS_BYTES:
        kept //= 2
        text = json.dumps([*warnings[:kept], f"And {len(warnings) - kept:,} more."])
    return text
