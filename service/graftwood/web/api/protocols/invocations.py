"""MLflow's scoring requests, so that its callers need change only their URL and key."""

from collections.abc import Mapping, Sequence
from typing import Any

from flask import Response, request
from marshmallow import INCLUDE, Schema, fields, validate

from graftwood.errors import InputError
from graftwood.ingest.requests.batches import SentColumns
from graftwood.ingest.wording import shown, suggestion
from graftwood.serving.answers import Answerer
from graftwood.trees.kernels.constants import MISSING_RULES
from graftwood.trees.reading.categories import likeness
from graftwood.web.access import caller, check_may_explain
from graftwood.web.api.arguments import Arguments, Body, load, parse_loose_json
from graftwood.web.api.blueprint import RouteGroup
from graftwood.web.api.protocols.compression import read_unpacked
from graftwood.web.api.protocols.mlflow_rows import rows_or_columns
from graftwood.web.api.schemas.common import Flag, about
from graftwood.web.api.schemas.predictions import ChoiceQuerySchema, ReasonSchema, reason_count
from graftwood.web.context import service
from graftwood.web.predicting import CSV, choice, table_headers
from graftwood.web.responses import JSON, json_response

routes = RouteGroup("MLflow", "For callers of an MLflow scoring server.")
_TYPED = "Answer with numbers or booleans, not text, if all the model's classes are such."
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
    typed_classes = fields.Boolean(
        truthy={"true", "True"}, falsy={"false", "False"}, metadata=about(_TYPED)
    )
    reasons = reason_count(_REASONS)


class InvocationSchema(Schema):
    dataframe_records = fields.Raw(metadata=about("A list of objects."))
    dataframe_split = fields.Dict(metadata=about("`columns`, and `data` as a list of lists."))
    instances = fields.Raw(metadata=about("A list of objects, or of lists in the features' order."))
    inputs = fields.Raw(metadata=about("As `instances`, an object of lists, or one row's object."))
    params = fields.Nested(ParamsSchema, allow_none=True, unknown=INCLUDE)


class InvocationAnswerSchema(Schema):
    predictions = fields.List(
        fields.Raw(
            metadata=about("Text, unless `typed_classes`.", type=["string", "number", "boolean"])
        )
    )
    reasons = fields.List(
        fields.List(fields.Nested(ReasonSchema)), metadata=about("Only when asked for.")
    )


def _read_content() -> bytes:
    return read_unpacked(service().predictions.limit, JSON, CSV)


@routes.add(
    "POST",
    "/models/<name>/invocations",
    role="predict",
    query=InvocationQuerySchema,
    body=Body({JSON: InvocationSchema, CSV: {"type": "string"}}, _read_content),
    returns=InvocationAnswerSchema,
)
def invoke(name: str, query: Arguments, body: bytes) -> Response:
    """Predict a class for each row, as MLflow does"""
    number, answerer = service().catalog.choose(name, choice(query))
    given, params = _read_body(body, answerer)
    is_typed, count = (_option(each, query, params) for each in ("typed_classes", "reasons"))
    check_may_explain(caller(), {"reasons": count})
    classes, reasons, warnings = _predict(answerer, given, params.get("missing"), count)
    if is_typed:
        typed = _typed_classes(answerer.tree.classes)
        classes = [typed[each] for each in classes]
    response = json_response({"predictions": classes} | ({"reasons": reasons} if count else {}))
    response.headers.extend(table_headers(name, number, [*_ignored(params), *warnings]))
    return response


def _read_body(body: bytes, answerer: Answerer) -> tuple[SentColumns | list[Any], Arguments]:
    """The rows or columns, and the params."""
    if request.mimetype == CSV:
        return service().predictions.read_table(answerer, CSV, body), {}
    forms = load(InvocationSchema(), parse_loose_json(body), "body")
    params = forms.pop("params", None) or {}
    return rows_or_columns(forms, answerer.tree.features), params


def _predict(
    answerer: Answerer, given: SentColumns | list[Any], missing: str | None, count: int | None
) -> tuple[Sequence[Any], Sequence[Any], list[str]]:
    """A class for each row, `count` reasons for each if any are asked for, and warnings."""
    handler = service().predictions
    if isinstance(given, list):
        answers, warnings = handler.answer_rows(answerer, given, missing=missing, reasons=count)
        reasons = [answer["reasons"] for answer in answers] if count else []
        return [answer["class"] for answer in answers], reasons, warnings
    results = handler.answer_columns(answerer, given, missing=missing, reasons=count)
    return results.classes(), results.reasons_by_row() if count else [], results.batch.warnings


def _option(name: str, query: Arguments, params: Arguments) -> Any:
    """An option that may be given in either place, or None."""
    wishes = {place[name] for place in (query, params) if name in place}
    if len(wishes) > 1:
        raise InputError("invalid_option", f"The query and `params` disagree on {name}.")
    return next(iter(wishes), None)


def _typed_classes(classes: Sequence[str]) -> Mapping[str, str | float | bool]:
    """Each class in the type that all of them share. No two may become one, as 1 and 1.0 would."""
    values = {name: likeness(name) for name in classes}
    if len(set(values.values())) == len(classes):
        if set(values.values()) <= {"true", "false"}:
            return {name: value == "true" for name, value in values.items()}
        numbers = {name: value for name, value in values.items() if isinstance(value, float)}
        if len(numbers) == len(classes):
            return {name: int(x) if x.is_integer() else x for name, x in numbers.items()}
    return {name: name for name in classes}


def _ignored(params: Arguments) -> list[str]:
    """MLflow, too, warns of the params that a model does not take, and goes on."""
    unknown = sorted(params.keys() - _PARAMS.keys())[:_NAMED_IN_WARNINGS]
    return [
        f"The param {shown(name)} is not known and was ignored."
        + suggestion(name[:100], list(_PARAMS))
        for name in unknown
    ]
