"""MLflow's scoring requests, so that its callers need change only their URL and key."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from flask import Response, request
from marshmallow import INCLUDE, Schema, fields, validate

from graftwood.errors import InputError
from graftwood.ingest.requests.batches import ListColumns, RequestRows
from graftwood.ingest.requests.bodies.tensors import split_columns
from graftwood.ingest.requests.names import folded
from graftwood.ingest.wording import counted, shown, suggestion
from graftwood.logs import request_id
from graftwood.serving.portions import RequestAnswers
from graftwood.serving.responder import are_few
from graftwood.serving.results import Answer, Results
from graftwood.serving.routing import RoutingPlan
from graftwood.trees.kernels.constants import MISSING_RULES
from graftwood.trees.reading.categories import likeness
from graftwood.trees.table import Feature
from graftwood.web.access import caller, check_may_explain
from graftwood.web.api.arguments import Arguments, Body, load, parse_loose_json
from graftwood.web.api.blueprint import RouteGroup
from graftwood.web.api.health import HealthSchema
from graftwood.web.api.predictions import BINARY
from graftwood.web.api.protocols.compression import read_unpacked
from graftwood.web.api.schemas.common import Flag, about
from graftwood.web.api.schemas.predictions import (
    ChoiceQuerySchema,
    ReasonSchema,
    query_flag,
    reason_count,
)
from graftwood.web.context import service
from graftwood.web.predicting import CSV, choice, table_headers
from graftwood.web.problems import MalformedError
from graftwood.web.responses import JSON, json_response

_NO_TIME = "NaT"  # what MLflow writes for a date that pandas holds as missing


def rows_or_columns(
    forms: Mapping[str, Any], features: Sequence[Feature], of_canary: Sequence[Feature] = ()
) -> ListColumns | list[Any]:
    """Read the rows from a body in any of MLflow's input formats.

    `forms` is the body without its `params`. Unnamed values are taken in the order of `features`.
    """
    if len(forms) != 1:
        detail = "Give one of dataframe_records, dataframe_split, instances and inputs."
        raise InputError("invalid_option", detail)
    [(form, given)] = forms.items()
    table = _read_form(form, given, [feature.name for feature in features])
    read = (*features, *of_canary)
    times = {folded(each.name) for each in read if each.type not in ("numeric", "categorical")}
    return _without_nat(table, times) if times else table


def _without_nat(table: ListColumns | list[Any], times: set[str]) -> ListColumns | list[Any]:
    """Replace "NaT" with None in the date and time features, whose folded names are `times`."""
    if isinstance(table, list):
        return [_row_without_nat(row, times) for row in table]
    columns = {name: table.texts(name) for name in table.names}
    return ListColumns(
        {
            name: [None if value == _NO_TIME else value for value in values]
            if folded(name) in times
            else list(values)
            for name, values in columns.items()
        }
    )


def _read_form(form: str, given: Any, names: list[str]) -> ListColumns | list[Any]:
    if form == "dataframe_split":
        return split_columns(_column_names(given.get("columns", names), names), given.get("data"))
    if form != "dataframe_records":
        if isinstance(given, dict):
            is_one_row = given and all(map(_is_scalar, given.values()))
            return [given] if is_one_row else ListColumns(given)
        values = given if isinstance(given, list) else [given]
        if values and all(map(_is_scalar, values)):
            return _only_column(form, values, names)
    if not isinstance(given, list):
        raise InputError("invalid_row", f"`{form}` must be a list of rows.")
    return split_columns(names, given) if given and isinstance(given[0], list) else given


def _is_scalar(value: object) -> bool:
    return not isinstance(value, list | dict)


def _only_column(form: str, values: list[Any], names: list[str]) -> ListColumns:
    if len(names) != 1:
        raise InputError(
            "invalid_row",
            f"`{form}` must be a list of rows, each a list or an object, "
            f"since the model has {counted(len(names), 'feature')}.",
        )
    return ListColumns({names[0]: values})


def _column_names(columns: Any, names: list[str]) -> Any:
    """Whole numbers are names, but the 0, 1, 2... of a frame made from an array are positions."""
    if not isinstance(columns, list):
        return columns
    spelled = [str(column) if type(column) is int else column for column in columns]
    if not all(type(column) is int for column in columns) or columns != list(range(len(names))):
        return spelled
    shared = set(spelled) & set(names)
    if 0 < len(shared) < len(names):
        raise InputError(
            "invalid_row",
            "The numbers in `columns` may be positions or names, since some features have such "
            "names. Send names as text, or leave `columns` out to go by position.",
        )
    return spelled if shared else names


def _row_without_nat(row: Any, times: set[str]) -> Any:
    if not isinstance(row, dict) or _NO_TIME not in row.values():
        return row
    return {
        name: None if value == _NO_TIME and folded(name) in times else value
        for name, value in row.items()
    }


# The routes.

routes = RouteGroup("MLflow", "For callers of an MLflow scoring server.")
PARQUET = "application/vnd.apache.parquet"
_TYPED = (
    "By default, classes are integers or booleans if all the model's are such. "
    "True makes numbers of fractions too, and false keeps every class as text."
)
_INTEGER = re.compile(r"(0|-?[1-9][0-9]*)(\.0)?")  # pandas writes 1.0 in a column that has gaps
_REASONS = "Add `reasons`, with this many of the strongest for each row."
_NAMED_IN_WARNINGS = 10
_PARAMS: dict[str, fields.Field[Any]] = {
    "typed_classes": Flag(metadata=about(_TYPED)),
    "missing": fields.String(validate=validate.OneOf(MISSING_RULES)),
    "reasons": reason_count(_REASONS, strict=True),
}
# Clients that were generated from the OpenAPI document know the schema by this name.
ParamsSchema = Schema.from_dict(_PARAMS, name="NoParamsSchema")


class InvocationQuerySchema(ChoiceQuerySchema):
    typed_classes = query_flag(_TYPED)
    reasons = reason_count(_REASONS)


class InvocationSchema(Schema):
    dataframe_records = fields.Raw(metadata=about("A list of objects."))
    dataframe_split = fields.Dict(metadata=about("`columns`, and `data` as a list of lists."))
    instances = fields.Raw(metadata=about("A list of objects, or of lists in the features' order."))
    inputs = fields.Raw(metadata=about("As `instances`, an object of lists, or one row's object."))
    params = fields.Nested(ParamsSchema, allow_none=True, unknown=INCLUDE)


class InvocationAnswerSchema(Schema):
    predictions = fields.List(
        fields.Raw(metadata=about("See `typed_classes`.", type=["string", "number", "boolean"]))
    )
    reasons = fields.List(
        fields.List(fields.Nested(ReasonSchema)), metadata=about("Only when asked for.")
    )
    versions = fields.List(
        fields.Integer(), metadata=about("The version that answered each row, while a canary runs.")
    )


def _read_content() -> bytes:
    return read_unpacked(service().predictions.limit, JSON, CSV, PARQUET)


# These need a key, or a stranger could learn the names of models and have them loaded.
PROBE: dict[str, Any] = {"role": "predict", "query": ChoiceQuerySchema, "returns": HealthSchema}


@routes.add("GET", "/models/<name>/health", operation="check_model_health", **PROBE)
@routes.add("GET", "/models/<name>/ping", **PROBE)
def ping_model(name: str, query: Arguments) -> dict[str, str]:
    """Whether a model can predict"""
    service().catalog.routing_plan(name, choice(query))
    return {"status": "ok"}


@routes.add(
    "POST",
    "/models/<name>/invocations",
    role="predict",
    query=InvocationQuerySchema,
    body=Body({JSON: InvocationSchema, CSV: {"type": "string"}, PARQUET: BINARY}, _read_content),
    returns=InvocationAnswerSchema,
)
def invoke(name: str, query: Arguments, body: bytes) -> Response:
    """Predict a class for each row, as MLflow does"""
    plan = service().catalog.routing_plan(name, choice(query))
    given, params = _read_body(body, plan)
    is_typed, count = (_option(each, query, params) for each in ("typed_classes", "reasons"))
    check_may_explain(caller(), {"reasons": count})

    def respond(version: int, columns: Answer, warnings: list[str]) -> Response:
        if is_typed is not False:
            known = (each for one in plan.loaded_versions for each in one.answerer.tree.classes)
            typed = _typed_classes(list(dict.fromkeys(known)), any_number=bool(is_typed))
            columns["predictions"] = [typed[each] for each in columns["predictions"]]
        response = json_response(columns)
        response.headers.extend(table_headers(name, version, [*_ignored(params), *warnings]))
        return response

    def render_few(_: str, version: int, answers: list[Answer], warnings: list[str]) -> Response:
        columns = {"predictions": [answer["class"] for answer in answers]}
        if plan.canary:
            columns["versions"] = [version] * len(answers)
        return respond(version, columns, warnings)

    def render(answered: RequestAnswers) -> Response:
        columns = {"predictions": answered.column(Results.classes)}
        if count:
            columns["reasons"] = answered.column(Results.reasons_by_row)
        if plan.canary:
            columns["versions"] = answered.column(Results.versions)
        return respond(answered.version, columns, answered.warnings)

    responder, missing = service().predictions.responder, params.get("missing")
    if isinstance(given, list) and are_few(plan, given) and not count:
        return responder.answer_few(plan, given, request_id.get(), render_few, missing)
    return responder.answer(plan, given, request_id.get(), render, missing, reasons=count)


def _read_body(body: bytes, plan: RoutingPlan) -> tuple[RequestRows, Arguments]:
    """The rows or columns, and the params."""
    if request.mimetype == CSV:
        return service().predictions.read_table(plan, CSV, body), {}
    if request.mimetype == PARQUET:
        return _read_parquet(body), {}
    forms = load(InvocationSchema(), parse_loose_json(body), "body")
    params = forms.pop("params", None) or {}
    features = (each.answerer.tree.features for each in plan.loaded_versions)
    return rows_or_columns(forms, *features), params


def _read_parquet(body: bytes) -> RequestRows:
    from graftwood.ingest.requests.bodies.parquet import read_parquet  # Polars is slow to import

    settings = service().backend.settings
    try:
        return read_parquet(body, settings.max_predict_bytes, settings.max_columns)
    except InputError as error:
        if error.code == "malformed_file":
            raise MalformedError("invalid_parquet", error.detail) from None
        raise


def _option(name: str, query: Arguments, params: Arguments) -> Any:
    """An option that may be given in the query or in `params`, or None."""
    wishes = {place[name] for place in (query, params) if name in place}
    if len(wishes) > 1:
        raise InputError("invalid_option", f"The query and `params` disagree on {name}.")
    return next(iter(wishes), None)


def _typed_classes(classes: Sequence[str], any_number: bool) -> Mapping[str, str | float | bool]:
    """Each class in the type that all of them share. No two may become one, as 1 and 1.0 would.

    Without `any_number`, only plain integers count as numbers, so that 1.10 keeps its spelling.
    """
    values = {name: likeness(name) for name in classes}
    if len(set(values.values())) == len(classes):
        if set(values.values()) <= {"true", "false"}:
            return {name: value == "true" for name, value in values.items()}
        numbers = {name: value for name, value in values.items() if isinstance(value, float)}
        if len(numbers) == len(classes) and (any_number or all(map(_INTEGER.fullmatch, classes))):
            return {name: int(x) if x.is_integer() else x for name, x in numbers.items()}
    return {name: name for name in classes}


def _ignored(params: Arguments) -> list[str]:
    """A warning for each unknown param. MLflow too warns of these, rather than failing."""
    unknown = sorted(params.keys() - _PARAMS.keys())[:_NAMED_IN_WARNINGS]
    return [
        f"The param {shown(name)} is not known and was ignored."
        + suggestion(name[:100], list(_PARAMS))
        for name in unknown
    ]
