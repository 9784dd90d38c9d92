"""A model's prediction log, its outcomes, and the performance that they show."""

from typing import Any, get_args

from marshmallow import Schema, ValidationError, fields, validate, validates_schema

from graftwood.registry.log.switch import MAX_DAYS
from graftwood.versions.live.figures import Period
from graftwood.versions.live.lookup import REASONS
from graftwood.web.api.schemas.common import PageQuerySchema, Text, about, page_of
from graftwood.web.api.schemas.predictions import FallbackSchema, ReasonSchema, reason_count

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
