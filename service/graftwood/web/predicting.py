"""Handling the predict route, from the request's bytes to the response's.

It does not use Flask, so that the route and `shortcut.py` can share it.
"""

import json
from functools import partial
from typing import Annotated, Any, TypedDict, cast

from graftwood.declaration import Invalid, Option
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
from graftwood.registry.records import Source
from graftwood.resources import VersionNumber
from graftwood.serving.answerer import Explain, PredictOptions, ReasonsFor, Strict
from graftwood.serving.catalog import Catalog
from graftwood.serving.encoding import json_columns, json_few, json_rows
from graftwood.serving.responder import LIMIT_NAME, Responder, are_few
from graftwood.serving.results import RequestAnswers
from graftwood.serving.routing import RoutingPlan
from graftwood.settings import Settings
from graftwood.web.access import check_may_explain
from graftwood.web.api.arguments import BodyLimit, load, parse_json
from graftwood.web.responses import JSON, MalformedError

CSV = "text/csv"
ARROW_STREAM = "application/vnd.apache.arrow.stream"
ARROW_FILE = "application/vnd.apache.arrow.file"
MEDIA_TYPES = (JSON, CSV, ARROW_STREAM, ARROW_FILE)
WARNINGS_BYTES = 3000
"""The longest that the warnings header may be, since proxies refuse long headers."""
PLAIN_ROWS_BYTES = 30_000
"""Below this size, parsing JSON is quicker than checking whether the bulk reader can take it."""

Reply = tuple[bytes, list[tuple[str, str]]]
"""A body and its headers."""


class ChoiceQuery(TypedDict, total=False):
    version: Annotated[VersionNumber, Option("A version's number.")]
    alias: Annotated[str, Option("An alias. With no `version` either, it is `production`.")]


class PredictionQuery(ChoiceQuery, PredictOptions, total=False):
    source: Annotated[
        Source, Option("With `score`, rows are logged only if production serves the version.")
    ]
    log: Annotated[bool, Option("With `source=score`: true logs them whatever the version.")]


def _unwalked(kind: type, wanted: str, given: object) -> object:
    """Check only the outside of the rows or columns. The model's features check their cells."""
    if not isinstance(given, kind):
        raise Invalid(f"must be {wanted}")
    return given


class PredictionRequest(PredictOptions, total=False):
    rows: Annotated[
        list[dict[str, Any]],
        Option(
            "Each row maps feature names to values. Null or absent is missing.",
            example=[{"outlook": "sunny", "humidity": 70}],
            parse=partial(_unwalked, list, 'a list of objects, such as [{"age": 41}]'),
        ),
    ]
    columns: Annotated[
        dict[str, list[Any]],
        Option(
            "In place of `rows`: a list of values under each feature's name.",
            parse=partial(_unwalked, dict, 'an object of lists, such as {"age": [41, 29]}'),
        ),
    ]
    # Examples only here: the docs page would send a query's too, which a JSON body does not allow.
    explain: Annotated[Explain, Option(example=False)]
    strict: Annotated[Strict, Option(example=False)]
    reasons_for: Annotated[ReasonsFor | None, Option(example=None)]


def choice(query: ChoiceQuery) -> int | str:
    """The version's number, or the alias, that a query asks for."""
    if "version" in query and "alias" in query:
        raise InputError("invalid_option", "Give version or alias, not both.")
    return query.get("version") or query.get("alias", PRODUCTION)


class PredictionHandler:
    """Parses a JSON, CSV or Arrow request, predicts, and encodes the answer in the same format."""

    def __init__(self, catalog: Catalog, settings: Settings, spool: Spool) -> None:
        self._catalog, self._limits = catalog, Limits(columns=settings.max_columns)
        self.limit = BodyLimit(settings.max_predict_bytes, LIMIT_NAME)
        self.responder = Responder(spool, settings.max_predict_bytes)

    def reply(
        self,
        model: str,
        query: PredictionQuery,
        media_type: str,
        content: bytes,
        caller: Caller | None = None,
        request_id: str | None = None,
    ) -> Reply:
        options = _options_in(query)
        if media_type != JSON:
            check_may_explain(caller, options)
            plan = self._routing_plan(model, query)
            columns = self.read_table(plan, media_type, content)
            render = partial(_table, model, media_type)
            return self.responder.answer(plan, columns, request_id, render, options)
        if options:
            detail = f"With a JSON body, {next(iter(options))!r} goes in the body, not the query."
            raise InputError("unknown_option", detail)
        is_large = len(content) >= PLAIN_ROWS_BYTES
        body = self._reply_plain_rows(model, query, content, request_id) if is_large else None
        body = body or self._reply_json(model, query, content, caller, request_id)
        return body, [("Content-Type", JSON)]

    def _routing_plan(self, model: str, query: PredictionQuery) -> RoutingPlan:
        is_file = query.get("source") == "score"
        if "log" in query and not (query["log"] and is_file):
            raise InputError("invalid_option", "log can only be true, and goes with source=score.")
        if is_file:
            return self._catalog.routing_plan_for_file(model, choice(query), query.get("log"))
        return self._catalog.routing_plan(model, choice(query))

    def _reply_plain_rows(
        self, model: str, query: PredictionQuery, content: bytes, request_id: str | None
    ) -> bytes | None:
        if not (columns := plain_rows(content)):
            return None
        plan = self._routing_plan(model, query)
        features = plan.main.answerer.reader.features
        if not (_takes_floats(plan) and are_plain_features(columns.names, features)):
            return None
        return self.responder.answer(plan, columns, request_id, partial(json_rows, model), {})

    def _reply_json(
        self,
        model: str,
        query: PredictionQuery,
        content: bytes,
        caller: Caller | None,
        request_id: str | None,
    ) -> bytes:
        options = _read_request(content)
        rows, columns = options.pop("rows", None), options.pop("columns", None)
        if (rows is None) == (columns is None):
            raise InputError("invalid_option", "Give either rows or columns.")
        check_may_explain(caller, options)
        plan, responder = self._routing_plan(model, query), self.responder
        if rows is None:
            render = partial(json_columns, model)
            return responder.answer(plan, ListColumns(columns or {}), request_id, render, options)
        if are_few(plan, rows, options):
            return responder.answer_few(plan, rows, request_id, json_few, options)
        return responder.answer(plan, rows, request_id, partial(json_rows, model), options)

    def read_table(self, plan: RoutingPlan, kind: str, content: bytes) -> SentColumns:
        # Polars is slow to import.
        from graftwood.ingest.requests.bodies.arrow import read_arrow
        from graftwood.ingest.requests.bodies.csv import read_csv

        # By its lines, so that too many are refused before they are read.
        if kind == CSV and len(content) > self.responder.most_rows(plan):
            self.responder.check_rows(plan, max(content.count(b"\n"), content.count(b"\r")) - 1)
        features, limits, size = plan.main.answerer.reader.features, self._limits, self.limit.size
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


def _options_in(query: PredictionQuery) -> PredictOptions:
    names = PredictOptions.__optional_keys__
    return cast(PredictOptions, query and {k: v for k, v in query.items() if k in names})


def _table(model: str, kind: str, answers: RequestAnswers) -> Reply:
    from graftwood.output.answers import write_arrow, write_csv  # Polars is slow to import

    headers = table_headers(model, answers.version, answers.warnings)
    if kind == CSV:
        return write_csv(answers), [("Content-Type", f"{CSV}; charset=utf-8"), *headers]
    return write_arrow(answers, as_file=kind == ARROW_FILE), [("Content-Type", kind), *headers]


def table_headers(model: str, version: int, warnings: list[str]) -> list[tuple[str, str]]:
    """Headers with the model, version and warnings, for a body that has no place for them."""
    return [
        ("Graftwood-Model", model),
        ("Graftwood-Version", str(version)),
        ("Graftwood-Warnings", _header(warnings)),
    ]


def _read_request(content: bytes) -> PredictionRequest:
    given = parse_json(content)
    # The commonest requests have nothing for marshmallow to check, and it costs more than a row.
    bare = type(given) is dict and len(given) == 1
    if bare and (type(given.get("rows")) is list or type(given.get("columns")) is dict):
        return cast(PredictionRequest, given)
    return load(PredictionRequest, given, "body")


def _header(warnings: list[str]) -> str:
    """A JSON list in ASCII, so that no name can break out of the header."""
    text, kept = json.dumps(warnings), len(warnings)
    while len(text) > WARNINGS_BYTES:
        kept //= 2
        text = json.dumps([*warnings[:kept], f"And {len(warnings) - kept:,} more."])
    return text
