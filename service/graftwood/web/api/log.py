"""Routes for a model's prediction log: its entries, their outcomes, and live performance."""

from typing import Any, get_args

from marshmallow import Schema, ValidationError, fields, validate, validates_schema
from sqlalchemy.orm import Session

from graftwood.log.erasure import Receipt, erase
from graftwood.log.ids import checked_id
from graftwood.log.live.figures import LivePerformance, Period
from graftwood.log.live.lookup import REASONS, ExplainedEntry, look_up
from graftwood.log.live.outcomes import (
    Recorded,
    outcomes_in_dataset,
    outcomes_in_json,
    record_outcomes,
)
from graftwood.log.live.performance import measure
from graftwood.log.store import logs, shipping
from graftwood.log.store.logs import MAX_DAYS
from graftwood.registry.sql.queries import Page
from graftwood.web.access import caller
from graftwood.web.api.arguments import Arguments, json_body
from graftwood.web.api.blueprint import RouteGroup
from graftwood.web.api.datasets import as_dataset, json_or_file
from graftwood.web.api.schemas.common import PageQuerySchema, Text, about, page_of
from graftwood.web.api.schemas.predictions import FallbackSchema, ReasonSchema, reason_count
from graftwood.web.context import service, transaction

# The schemas.

DEFAULT_DAYS = 90


class LogRequestSchema(Schema):
    id_column = Text(
        required=True, metadata=about("The column that names a row.", example="customer")
    )
    days = fields.Integer(
        strict=True,
        validate=validate.Range(1, MAX_DAYS),
        metadata=about(f"How long entries are kept. By default as before, or {DEFAULT_DAYS}."),
    )


class GapSchema(Schema):
    since = fields.DateTime()
    until = fields.DateTime(allow_none=True, metadata=about("Null while it is open."))
    cause = fields.String()
    entries = fields.Integer(allow_none=True, metadata=about("How many were lost, if known."))
    detail = fields.String()


class LogSchema(Schema):
    model = fields.String()
    on = fields.Boolean()
    id_column = fields.String(allow_none=True)
    days = fields.Integer(allow_none=True)
    entries = fields.Integer()
    waiting_outcomes = fields.Integer(metadata=about("Outcomes that have found no entry yet."))
    gaps = fields.List(
        fields.Nested(GapSchema), metadata=about("When entries were lost, or may have been.")
    )


class EntryQuerySchema(PageQuerySchema):
    id = Text(metadata=about("Without it, the entries of every id."))
    reasons = reason_count("How many of the strongest reasons to give.", load_default=REASONS)


class EntrySchema(Schema):
    id = fields.String(allow_none=True)
    time = fields.DateTime()
    version = fields.Integer()
    request_id = fields.String(allow_none=True)
    source = fields.String(metadata=about("`request`, or `score` for a row of a scored file."))
    row = fields.Dict(metadata=about("The features as they were read. Null is missing."))
    label = fields.String(data_key="class")
    probabilities = fields.Dict(fields.String(), fields.Float())
    node = fields.Integer(allow_none=True, metadata=about("The deciding node; null for a blend."))
    outcome = fields.String(allow_none=True)
    missing = fields.List(fields.String(), metadata=about("Tested features that had no value."))
    fallback = fields.Nested(FallbackSchema, allow_none=True)
    segment = fields.String(allow_none=True, metadata=about("The nearest name on its path."))
    path = fields.List(
        fields.Dict(),
        allow_none=True,
        metadata=about("The tests passed. It and what follows are null if the version is deleted."),
    )
    reasons = fields.List(fields.Nested(ReasonSchema), allow_none=True)
    explain = fields.Dict(allow_none=True, metadata=about("As in a prediction."))


EntryPageSchema = page_of(EntrySchema)


class ErasureQuerySchema(Schema):
    id = Text(required=True)


class ErasedCopySchema(Schema):
    kind = fields.String(
        metadata=about("`dataset`, `score_file`, `replay`, `traffic` or a waiting `outcome`.")
    )
    id = fields.String(
        allow_none=True, metadata=about("The dataset's or the job's id, or the version's number.")
    )
    rows = fields.Integer(metadata=about("How many of its rows were the id's."))
    detail = fields.String()


class ErasureSchema(Schema):
    erased = fields.Integer(metadata=about("How many entries the id had."))
    copies = fields.List(
        fields.Nested(ErasedCopySchema),
        metadata=about("Each other place that the id was taken out of."),
    )


def _is_list(value: object) -> None:
    if not isinstance(value, list):
        raise ValidationError('Must be a list of objects, such as [{"id": "c7", "class": "paid"}].')


class OutcomesRequestSchema(Schema):
    outcomes = fields.Raw(  # Raw, because a schema is slow over so many.
        validate=_is_list,
        metadata=about(
            "An id and the class that it turned out to have, for each.",
            type="array",
            items={"type": "object", "required": ["id", "class"]},
            example=[{"id": "c7", "class": "paid"}],
        ),
    )
    dataset = Text(metadata=about("In place of `outcomes`: a dataset's id."))
    id_column = Text(metadata=about("The dataset's column of ids. By default, the log's."))
    target = Text(metadata=about("Its column of classes. By default, the latest version's target."))

    @validates_schema
    def one_source(self, given: dict[str, Any], **_: Any) -> None:
        if ("outcomes" in given) == ("dataset" in given):
            raise ValidationError("Give either outcomes or dataset.")
        if "outcomes" in given and len(given) > 1:
            raise ValidationError("id_column and target go only with a dataset.")


class RecordedOutcomesSchema(Schema):
    matched = fields.Integer(metadata=about("Outcomes that found an entry."))
    unmatched = fields.Integer(metadata=about("The rest, which are kept until an entry arrives."))
    warnings = fields.List(fields.String())


class PerformanceQuerySchema(Schema):
    period = fields.String(load_default="week", validate=validate.OneOf(get_args(Period)))
    since = fields.Date(metadata=about("Only the answers given from this day on, in UTC."))


def _interval() -> fields.List[float]:
    return fields.List(fields.Float(), allow_none=True, metadata=about("Wilson's, at 95%."))


class LiveFiguresSchema(Schema):
    rows = fields.Integer()
    rows_with_outcome = fields.Integer()
    correct = fields.Integer()
    accuracy = fields.Float(allow_none=True, metadata=about("Of the rows with an outcome."))
    accuracy_interval = _interval()
    auc = fields.Float(allow_none=True, metadata=about("Null until outcomes have two classes."))


class LivePeriodSchema(LiveFiguresSchema):
    start = fields.Date()


class LiveLeafSchema(Schema):
    node = fields.Integer(allow_none=True, metadata=about("Null for blends."))
    label = fields.String(data_key="class", metadata=about("What it answered."))
    rows = fields.Integer()
    rows_with_outcome = fields.Integer()
    promised = fields.Float(allow_none=True, metadata=about("The probability given to `class`."))
    rate = fields.Float(allow_none=True, metadata=about("The share that turned out so."))
    interval = _interval()
    outcomes = fields.Dict(fields.String(), fields.Integer(), metadata=about("Rows by outcome."))


class LiveVersionSchema(LiveFiguresSchema):
    version = fields.Integer()
    deleted = fields.Boolean()
    periods = fields.List(fields.Nested(LivePeriodSchema))
    leaves = fields.List(fields.Nested(LiveLeafSchema))
    leaves_left_out = fields.Integer(metadata=about("The least busy, if they are many."))


class CanarySpanSchema(Schema):
    since = fields.DateTime()
    until = fields.DateTime(allow_none=True)
    canary = fields.Nested(LiveFiguresSchema)
    production = fields.Nested(LiveFiguresSchema)


class CanaryFiguresSchema(Schema):
    version = fields.Integer()
    against = fields.Integer(metadata=about("Production's version."))
    spans = fields.List(
        fields.Nested(CanarySpanSchema), metadata=about("One for each share, the latest first.")
    )
    accuracy = fields.Float(allow_none=True, metadata=about("Null until both have outcomes."))
    against_accuracy = fields.Float(allow_none=True)
    standing = fields.String(
        allow_none=True, metadata=about("`above` or `below`, if the canary clearly is.")
    )


class LivePerformanceSchema(LiveFiguresSchema):
    model = fields.String()
    period = fields.String()
    since = fields.Date(allow_none=True)
    versions = fields.List(fields.Nested(LiveVersionSchema), metadata=about("Newest first."))
    periods = fields.List(fields.Nested(LivePeriodSchema), metadata=about("Oldest first."))
    canary = fields.Nested(
        CanaryFiguresSchema,
        allow_none=True,
        metadata=about("Production's canary against production, since the canary began."),
    )


# The routes.

routes = RouteGroup("Log", "What a model answered, and what came of it.")
LOG = "/models/<name>/log"


@routes.add("GET", LOG, role="edit", returns=LogSchema)
def get_log(name: str) -> dict[str, Any]:
    """Read the state of a model's prediction log"""
    service().shipper.catch_up()
    with transaction() as session:
        return _described(session, name)


@routes.add("PUT", LOG, role="admin", body=json_body(LogRequestSchema), returns=LogSchema)
def turn_log_on(name: str, body: Arguments) -> dict[str, Any]:
    """Turn a model's prediction log on, or change it

    Fewer `days` also expire the entries that are there already.
    """
    with transaction() as session:
        days = body.get("days") or logs.state(session, name).days or DEFAULT_DAYS
        logs.turn_on(session, name, body["id_column"], days, caller().id)
        described = _described(session, name)
    service().catalog.catch_up()
    return described


@routes.add("DELETE", LOG, role="admin", status=204)
def turn_log_off(name: str) -> None:
    """Turn a model's prediction log off

    Its entries stay until they expire, and still take outcomes.
    """
    with transaction() as session:
        logs.turn_off(session, name, caller().id)
    service().catalog.catch_up()


@routes.add("GET", f"{LOG}/entries", role="edit", query=EntryQuerySchema, returns=EntryPageSchema)
def list_entries(name: str, query: Arguments) -> Page[ExplainedEntry]:
    """Look up the answers given for an id, newest first"""
    service().shipper.catch_up()
    return look_up(service().backend, name, query.pop("id", None), **query, by=caller().id)


@routes.add(
    "DELETE", f"{LOG}/entries", role="admin", query=ErasureQuerySchema, returns=ErasureSchema
)
def erase_entries(name: str, query: Arguments) -> Receipt:
    """Erase an id from the log, and from the copies that were made or taken in for it

    The copies are datasets made from the log, outcome files, scored files and their scores,
    replays' samples, and rare values in the traffic. An interrupted erasure can be repeated.
    """

    row_id = checked_id(query["id"])
    service().shipper.catch_up()
    service().recorder.flush()
    return erase(service().backend, name, row_id, caller().id)


@routes.add(
    "POST",
    "/models/<name>/outcomes",
    role="edit",
    body=json_or_file(OutcomesRequestSchema),
    returns=RecordedOutcomesSchema,
    refuses=[409],
)
def send_outcomes(name: str, body: Arguments) -> Recorded:
    """Record what came of some answers

    An outcome belongs to the latest entry of its id, and replaces any that the id had.
    """
    backend = service().backend
    with as_dataset(body) as given:
        if "dataset" in given:
            columns = given.get("id_column"), given.get("target")
            sent = outcomes_in_dataset(backend, name, given["dataset"], *columns)
        else:
            sent = outcomes_in_json(given["outcomes"])
        service().shipper.catch_up()
        return record_outcomes(backend, name, sent, caller().id)


@routes.add(
    "GET",
    "/models/<name>/performance",
    role="edit",
    query=PerformanceQuerySchema,
    returns=LivePerformanceSchema,
)
def get_performance(name: str, query: Arguments) -> LivePerformance:
    """Read a model's live performance, by version and by period"""
    service().shipper.catch_up()
    with transaction() as session:
        return measure(session, name, **query)


def _described(session: Session, name: str) -> dict[str, Any]:
    state = logs.state(session, name)
    return {"model": name, **vars(state), "gaps": shipping.read_gaps(session, name)}
