"""MLflow's scoring requests, so that its callers need change only their URL and key."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NotRequired, TypedDict

from flask import Response, request

from graftwood import schemas
from graftwood.declaration import Option, fields_of
from graftwood.errors import InputError
from graftwood.ingest.names import folded, suggestion
from graftwood.ingest.requests.batches import ListColumns, RequestRows
from graftwood.ingest.requests.bodies.tensors import split_columns
from graftwood.logs import request_id
from graftwood.resources import Health
from graftwood.serving.answerer import PredictOptions, ReasonCount, ReasonsFor
from graftwood.serving.responder import are_few
from graftwood.serving.results import Answer, RequestAnswers, Results
from graftwood.serving.routing import RoutingPlan
from graftwood.trees.inspection.reasons import Reason
from graftwood.trees.predictor import MissingRule
from graftwood.trees.reading.categories import typed_classes
from graftwood.trees.table import Feature
from graftwood.trees.wording import counted, shown
from graftwood.web.access import caller, check_may_explain
from graftwood.web.api.arguments import Body, load, parse_loose_json, read_unpacked
from graftwood.web.api.blueprint import RouteGroup
from graftwood.web.api.predictions import BINARY
from graftwood.web.context import service
from graftwood.web.predicting import CSV, ChoiceQuery, choice, table_headers
from graftwood.web.responses import JSON, MalformedError, json_response

_NO_TIME = "NaT"  # what MLflow writes for a date that pandas holds as missing


def rows_or_columns(
    forms: Mapping[str, Any], features: Sequence[Feature], of_canary: Sequence[Feature] = ()
) -> ListColumns | list[Any]:
    """Read the rows from a body in any of MLflow's input formats.

    `forms` is the body without its `params`. Unnamed values are taken in the order of `features`.
    """
    if len(forms) != 1 or None in forms.values():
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
_NAMED_IN_WARNINGS = 10


class InvocationOptions(TypedDict, total=False):
    """What may be given in the query or in `params`."""

    typed_classes: Annotated[
        bool,
        Option(
            "By default, classes are integers or booleans if all the model's are such. "
            "True makes numbers of fractions too, and false keeps every class as text."
        ),
    ]
    reasons: ReasonCount
    reasons_for: ReasonsFor


class InvocationQuery(ChoiceQuery, InvocationOptions):
    pass


class NoParams(InvocationOptions, total=False):
    """A body's `params`. Clients that were generated from OpenAPI know it by this name."""

    missing: MissingRule


def _read_params(given: Any) -> object:
    """Check the known params, and keep the others to warn of."""
    known = schemas.load(NoParams, given, "params", drop_unknown=True)
    return given | known


class Invocation(TypedDict, total=False):
    dataframe_records: Annotated[Any, Option("A list of objects.")]
    dataframe_split: Annotated[dict[str, Any], Option("`columns`, and `data` as a list of lists.")]
    instances: Annotated[Any, Option("A list of objects, or of lists in the features' order.")]
    inputs: Annotated[Any, Option("As `instances`, an object of lists, or one row's object.")]
    params: Annotated[NoParams | None, Option(parse=_read_params)]


class InvocationAnswer(TypedDict):
    predictions: Annotated[list[str | float | bool], Option("See `typed_classes`.")]
    expected: NotRequired[
        Annotated[list[float | None], Option("Each rate times its exposure, if any row gave one.")]
    ]
    reasons: NotRequired[Annotated[list[list[Reason]], Option("Only when asked for.")]]
    versions: NotRequired[
        Annotated[list[int], Option("The version that answered each row, while a canary runs.")]
    ]


def _read_content() -> bytes:
    return read_unpacked(service().predictions.limit, JSON, CSV, PARQUET)


# These need a key, or a stranger could learn the names of models and have them loaded.
PROBE: dict[str, Any] = {"role": "predict", "query": ChoiceQuery, "returns": Health}


@routes.add("GET", "/models/<name>/health", operation="check_model_health", **PROBE)
@routes.add("GET", "/models/<name>/ping", **PROBE)
def ping_model(name: str, query: ChoiceQuery) -> dict[str, str]:
    """Whether a model can predict"""
    service().catalog.routing_plan(name, choice(query))
    return {"status": "ok"}


@routes.add(
    "POST",
    "/models/<name>/invocations",
    role="predict",
    query=InvocationQuery,
    body=Body({JSON: Invocation, CSV: {"type": "string"}, PARQUET: BINARY}, _read_content),
    returns=InvocationAnswer,
)
def invoke(name: str, query: InvocationQuery, body: bytes) -> Response:
    """Predict for each row, as MLflow does"""
    plan = service().catalog.routing_plan(name, choice(query))
    given, params = _read_body(body, plan)
    is_typed, count = (_option(each, query, params) for each in ("typed_classes", "reasons"))
    options: PredictOptions = {"reasons": count, "missing": params.get("missing")}
    options["reasons_for"] = _option("reasons_for", query, params)
    check_may_explain(caller(), options)
    mains = [each.answerer.tree.target.outputs[0] for each in plan.loaded_versions]
    labels = list(dict.fromkeys(label for main in mains for label in main.labels))

    def respond(version: int, columns: Answer, warnings: list[str]) -> Response:
        if labels and is_typed is not False:
            typed = typed_classes(labels, any_number=bool(is_typed))
            columns["predictions"] = [typed[each] for each in columns["predictions"]]
        if all(each is None for each in columns.get("expected", ())):
            columns.pop("expected", None)
        response = json_response(columns)
        response.headers.extend(table_headers(name, version, [*_ignored(params), *warnings]))
        return response

    def render_few(_: str, version: int, answers: list[Answer], warnings: list[str]) -> Response:
        columns = {"predictions": [answer[mains[0].name] for answer in answers]}
        columns["expected"] = [answer.get("expected") for answer in answers]
        if plan.canary:
            columns["versions"] = [version] * len(answers)
        return respond(version, columns, warnings)

    def render(answers: RequestAnswers) -> Response:
        return respond(answers.version, answers.merged(_columns), answers.warnings)

    responder = service().predictions.responder
    if isinstance(given, list) and are_few(plan, given, options):
        return responder.answer_few(plan, given, request_id.get(), render_few, options)
    return responder.answer(plan, given, request_id.get(), render, options)


def _columns(results: Results) -> Answer:
    found = results.predictions
    columns = {"predictions": results.tree.target.answers(found.labels, found.values).tolist()}
    if results.expected is not None:
        columns["expected"] = [x if x == x else None for x in results.expected.tolist()]
    if results.reasons is not None:
        columns["reasons"] = results.reasons
    if results.version is not None:
        columns["versions"] = [results.version] * len(results)
    return columns


def _read_body(body: bytes, plan: RoutingPlan) -> tuple[RequestRows, NoParams]:
    """The rows or columns, and the params."""
    if request.mimetype == CSV:
        return service().predictions.read_table(plan, CSV, body), {}
    if request.mimetype == PARQUET:
        return _read_parquet(body), {}
    forms = load(Invocation, parse_loose_json(body), "body")
    params = forms.pop("params", None) or {}
    features = (each.answerer.tree.features for each in plan.loaded_versions)
    return rows_or_columns(forms, *features), params


def _read_parquet(body: bytes) -> RequestRows:
    from graftwood.ingest.requests.bodies.arrow import read_parquet  # Polars is slow to import

    settings = service().backend.settings
    try:
        return read_parquet(body, settings.max_predict_bytes, settings.max_columns)
    except InputError as error:
        if error.code == "malformed_file":
            raise MalformedError("invalid_parquet", error.detail) from None
        raise


def _option(name: str, query: Mapping[str, Any], params: Mapping[str, Any]) -> Any:
    """An option that may be given in the query or in `params`, or None."""
    wishes = {place[name] for place in (query, params) if name in place}
    if len(wishes) > 1:
        raise InputError("invalid_option", f"The query and `params` disagree on {name}.")
    return next(iter(wishes), None)


def _ignored(params: NoParams) -> list[str]:
    """A warning for each unknown param. MLflow too warns of these, rather than failing."""
    known = list(fields_of(NoParams))
    unknown = sorted(set(params).difference(known))[:_NAMED_IN_WARNINGS]
    return [
        f"The param {shown(name)} is not known and was ignored." + suggestion(name[:100], known)
        for name in unknown
    ]
