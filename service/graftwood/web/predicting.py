"""Handling the predict route, from the request's bytes to the response's.

It does not use Flask, so that the route and `shortcut.py` can share it.
"""

import io
import json
from collections.abc import Mapping
from functools import partial
from typing import Any

import orjson

from graftwood.errors import InputError
from graftwood.ingest.options import Limits
from graftwood.ingest.requests.batches import ListColumns, SentColumns
from graftwood.ingest.requests.bodies.plain import (
    are_plain_features,
    plain_arrow,
    plain_csv,
    plain_rows,
)
from graftwood.log.spool.spool import Spool
from graftwood.registry.aliases import PRODUCTION
from graftwood.registry.keys import Caller
from graftwood.serving.catalog import Catalog
from graftwood.serving.encoding import arrow_stream, json_columns, json_rows
from graftwood.serving.portions import RequestAnswers
from graftwood.serving.responder import LIMIT_NAME, Responder, are_few
from graftwood.serving.results import Answer
from graftwood.serving.routing import RoutingPlan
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
_EXPLAINING = ("explain", "explain_limit", "reasons")
OPTIONS = (*_EXPLAINING, "missing", "strict", "on_error")
WARNINGS_BYTES = 3000
"""The longest that the warnings header may be, since proxies refuse long headers."""
PLAIN_ROWS_BYTES = 30_000
"""Below this size, parsing JSON is quicker than checking whether the bulk reader can take it."""

Reply = tuple[bytes, list[tuple[str, str]]]
"""A body and its headers."""

_ENVELOPE = PredictionRequestSchema()


def choice(query: Mapping[str, Any]) -> int | str:
    """The version's number, or the alias, that a query asks for."""
    chosen: int | str = query.get("version") or query.get("alias", PRODUCTION)
    return chosen


class PredictionHandler:
    """Parses a JSON, CSV or Arrow request, predicts, and encodes the answer in the same format."""

    def __init__(self, catalog: Catalog, settings: Settings, spool: Spool) -> None:
        self._catalog, self._limits = catalog, Limits(columns=settings.max_columns)
        self.limit = BodyLimit(settings.max_predict_bytes, LIMIT_NAME)
        self.responder = Responder(spool, settings.max_predict_bytes)

    def reply(
        self,
        model: str,
        query: Mapping[str, Any],
        media_type: str,
        content: bytes,
        caller: Caller | None = None,
        request_id: str | None = None,
    ) -> Reply:
        options = {name: query[name] for name in OPTIONS if name in query} if query else {}
        if media_type != JSON:
            if options:
                check_may_explain(caller, options)
            plan = self._routing_plan(model, query)
            columns = self.read_table(plan, media_type, content)
            render = partial(_table, model, media_type)
            return self.responder.answer(plan, columns, request_id, render, **options)
        if options:
            detail = f"With a JSON body, {next(iter(options))!r} goes in the body, not the query."
            raise InputError("unknown_option", detail)
        is_large = len(content) >= PLAIN_ROWS_BYTES
        body = self._reply_plain_rows(model, query, content, request_id) if is_large else None
        body = body or self._reply_json(model, query, content, caller, request_id)
        return body, [("Content-Type", JSON)]

    def _routing_plan(self, model: str, query: Mapping[str, Any]) -> RoutingPlan:
        if query.get("source") == "score":
            return self._catalog.routing_plan_for_file(model, choice(query), query.get("log"))
        return self._catalog.routing_plan(model, choice(query))

    def _reply_plain_rows(
        self, model: str, query: Mapping[str, Any], content: bytes, request_id: str | None
    ) -> bytes | None:
        if not (columns := plain_rows(content)):
            return None
        plan = self._routing_plan(model, query)
        features = plan.main.answerer.tree.features
        if not (_takes_floats(plan) and are_plain_features(columns.names, features)):
            return None
        return self.responder.answer(plan, columns, request_id, partial(_json_rows, model))

    def _reply_json(
        self,
        model: str,
        query: Mapping[str, Any],
        content: bytes,
        caller: Caller | None,
        request_id: str | None,
    ) -> bytes:
        options = _read_envelope(content)
        if len(options) > 1:
            check_may_explain(caller, options)
        plan, responder = self._routing_plan(model, query), self.responder
        if (rows := options.pop("rows", None)) is None:
            columns, render = ListColumns(options.pop("columns")), partial(_json_columns, model)
            return responder.answer(plan, columns, request_id, render, **options)
        if are_few(plan, rows):
            if not options:
                return responder.answer_few(plan, rows, request_id, _json_few)
            if not any(map(options.get, _EXPLAINING)):
                rest = {name: value for name, value in options.items() if name not in _EXPLAINING}
                return responder.answer_few(plan, rows, request_id, _json_few, **rest)
        return responder.answer(plan, rows, request_id, partial(_json_rows, model), **options)

    def read_table(self, plan: RoutingPlan, kind: str, content: bytes) -> SentColumns:
        # Polars is slow to import.
        from graftwood.ingest.requests.bodies.arrow import read_arrow
        from graftwood.ingest.requests.bodies.csv import read_csv

        # By its lines, so that too many are refused before they are read.
        if kind == CSV and len(content) > self.responder.most_rows(plan):
            self.responder.check_rows(plan, max(content.count(b"\n"), content.count(b"\r")) - 1)
        features, limits, size = plan.main.answerer.tree.features, self._limits, self.limit.size
        try:
            if kind != CSV:
                return plain_arrow(content, size) or read_arrow(content, size)
            plain = plain_csv(content, features, limits) if _takes_floats(plan) else None
            return plain or read_csv(content, features, limits)
        except InputError as error:
            if error.code in ("invalid_arrow", "unreadable_file"):
                raise MalformedError(error.code, error.detail) from None
            raise


def _takes_floats(plan: RoutingPlan) -> bool:
    """Whether the bulk readers may be used: their floats could alter an id or a category."""
    return plan.id_column is None and plan.canary is None


def _json_few(model: str, version: int, answers: list[Answer], warnings: list[str]) -> bytes:
    answer = {"model": model, "version": version, "predictions": answers, "warnings": warnings}
    return orjson.dumps(answer, option=orjson.OPT_SERIALIZE_NUMPY)


def _json_rows(model: str, answered: RequestAnswers) -> bytes:
    parts = answered.encoded(lambda by, results: by.encoded(results, by.as_json, JSON))
    return json_rows({"model": model, "version": answered.version}, parts, answered.warnings)


def _json_columns(model: str, answered: RequestAnswers) -> bytes:
    head = {"model": model, "version": answered.version, "warnings": answered.warnings}
    return json_columns(head, answered)


def _table(model: str, kind: str, answered: RequestAnswers) -> Reply:
    headers = table_headers(model, answered.version, answered.warnings)
    if kind == CSV:
        return _csv(answered), [("Content-Type", f"{CSV}; charset=utf-8"), *headers]
    return _arrow(answered, kind), [("Content-Type", kind), *headers]


def _arrow(answered: RequestAnswers, kind: str) -> bytes:
    from graftwood.output.answers import write_arrow, write_divided_arrow

    if len(answered.portions) > 1:
        return write_divided_arrow(answered, kind == ARROW_FILE)
    results = answered.portions[0].results
    if kind == ARROW_FILE:
        return write_arrow(results, True)
    return arrow_stream(results, lambda each: write_arrow(each, False))


def _csv(answered: RequestAnswers) -> bytes:
    from graftwood.output.answers import csv_header, csv_lines

    content = io.BytesIO()
    content.write(csv_header(answered.portions[0].results))
    for lines in answered.encoded(lambda by, results: by.encoded(results, csv_lines, CSV)):
        content.write(b"".join(lines))
    return content.getvalue()


def table_headers(model: str, version: int, warnings: list[str]) -> list[tuple[str, str]]:
    """Headers with the model, version and warnings, for a body that has no place for them."""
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
