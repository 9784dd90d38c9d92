"""The one handler of prediction requests, from a body's bytes to an answer's. It needs no Flask."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import orjson

from graftwood.errors import InputError, LimitError
from graftwood.ingest.limits import Limits
from graftwood.ingest.requests.batches import ListColumns, SentColumns
from graftwood.registry.aliases import PRODUCTION
from graftwood.serving.answers import Answerer
from graftwood.serving.catalog import Catalog
from graftwood.serving.results import Answer, Results
from graftwood.settings import Settings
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

Reply = tuple[bytes, list[tuple[str, str]]]
"""A body and its headers."""

_ENVELOPE = PredictionRequestSchema()


def choice(query: Mapping[str, Any]) -> int | str:
    chosen: int | str = query.get("version") or query.get("alias", PRODUCTION)
    return chosen


class PredictionHandler:
    def __init__(self, catalog: Catalog, settings: Settings) -> None:
        self._catalog, self._limits = catalog, Limits(columns=settings.max_columns)
        self.limit = BodyLimit(settings.max_predict_bytes, "set by GRAFTWOOD_MAX_PREDICT_BYTES")
        self._most_bytes = 2 * settings.max_predict_bytes  # of explanations and reasons

    def reply(self, model: str, query: Mapping[str, Any], media_type: str, content: bytes) -> Reply:
        options = {name: query[name] for name in OPTIONS if name in query} if query else {}
        if media_type != JSON:
            return self._reply_table(model, query, options, media_type, content)
        if options:
            detail = f"With a JSON body, {next(iter(options))!r} goes in the body, not the query."
            raise InputError("unknown_option", detail)
        options = _read_envelope(content)
        version, answerer = self._catalog.choose(model, choice(query))
        answer: dict[str, Any] = {"model": model, "version": version}
        if "rows" in options:
            answer["predictions"], answer["warnings"] = self.answer_rows(answerer, **options)
        else:
            results = self.answer_columns(answerer, ListColumns(options.pop("columns")), **options)
            answer |= {"warnings": results.batch.warnings, "columns": results.by_column()}
        return orjson.dumps(answer, option=orjson.OPT_SERIALIZE_NUMPY), [("Content-Type", JSON)]

    def answer_rows(
        self, answerer: Answerer, rows: Sequence[Any], **options: Any
    ) -> tuple[list[Answer], list[str]]:
        self._check_rows(len(rows), answerer)
        return answerer.answer(rows, most_bytes=self._most_bytes, **options)

    def answer_columns(self, answerer: Answerer, columns: SentColumns, **options: Any) -> Results:
        self._check_rows(columns.height, answerer)
        return answerer.answer_columns(columns, most_bytes=self._most_bytes, **options)

    def read_table(self, answerer: Answerer, kind: str, content: bytes) -> SentColumns:
        # Polars is slow to import.
        from graftwood.ingest.requests.bodies import read_arrow
        from graftwood.ingest.requests.csv_body import read_csv

        if kind == CSV:  # by its lines, so that too many are refused before they are read
            self._check_rows(max(content.count(b"\n"), content.count(b"\r")) - 1, answerer)
        try:
            if kind == CSV:
                return read_csv(content, answerer.tree.features, self._limits)
            return read_arrow(content, self.limit.size)
        except InputError as error:
            if error.code in ("invalid_arrow", "unreadable_file"):
                raise MalformedError(error.code, error.detail) from None
            raise

    def _reply_table(
        self, model: str, query: Mapping[str, Any], options: Arguments, kind: str, content: bytes
    ) -> Reply:
        from graftwood.output.answers import write_arrow, write_csv

        version, answerer = self._catalog.choose(model, choice(query))
        columns = self.read_table(answerer, kind, content)
        results = self.answer_columns(answerer, columns, **options)
        answer = write_csv(results) if kind == CSV else write_arrow(results, kind == ARROW_FILE)
        return answer, [
            ("Content-Type", f"{CSV}; charset=utf-8" if kind == CSV else kind),
            *table_headers(model, version, results.batch.warnings),
        ]

    def _check_rows(self, rows: int, answerer: Answerer) -> None:
        """A few bytes can name a row, but it takes a cell for every feature and class."""
        most = max(1, self.limit.size // (2 * answerer.width))
        if rows > most:
            raise LimitError(
                "limit_exceeded",
                f"The request has {rows:,} rows. This model takes {most:,} at once, "
                f"the limit {self.limit.name}.",
            )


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
