"""Webhooks, their deliveries, and alerts."""

import orjson
from marshmallow import Schema, fields, validate

from graftwood.registry.webhooks.alerts import KINDS
from graftwood.registry.webhooks.deliveries import STATES
from graftwood.registry.webhooks.events import EVENTS
from graftwood.web.api.schemas.common import Flag, PageQuerySchema, Text, about


class WebhookRequestSchema(Schema):
    url = Text(
        required=True,
        metadata=about("Where messages are posted.", example="https://hooks.example/graftwood"),
    )
    events = fields.List(
        fields.String(validate=validate.OneOf(EVENTS)),
        required=True,
        validate=validate.Length(min=1),
        metadata=about("What it is told of.", example=["alert.fired"]),
    )
    model = Text(
        allow_none=True, metadata=about("Only this model's events. It need not exist yet.")
    )


class WebhookChangesSchema(WebhookRequestSchema):
    url = Text(metadata=about("Pending messages go there too. It enables a disabled webhook."))
    events = fields.List(
        fields.String(validate=validate.OneOf(EVENTS)), validate=validate.Length(min=1)
    )
    paused = Flag(metadata=about("While it is paused, its messages are kept and not sent."))


class WebhookSchema(WebhookRequestSchema):
    id = fields.String()
    state = fields.String(validate=validate.OneOf(["on", "paused", "throttled", "disabled"]))
    paused = fields.Function(lambda each: each.paused_at is not None, metadata={"type": "boolean"})
    paused_at = fields.DateTime(allow_none=True)
    throttled_until = fields.DateTime(
        allow_none=True, metadata=about("The end of the last wait that its receiver asked for.")
    )
    created_by = fields.String(allow_none=True)
    created_at = fields.DateTime()
    disabled_at = fields.DateTime(
        allow_none=True, metadata=about("When its receiver answered 410 Gone.")
    )


class NewWebhookSchema(WebhookSchema):
    secret = fields.String(metadata=about("What signs its messages. It is never shown again."))


class DeliveryQuerySchema(PageQuerySchema):
    state = fields.String(validate=validate.OneOf(STATES))


class AttemptSchema(Schema):
    time = fields.String(metadata={"format": "date-time"})
    seconds = fields.Float()
    status = fields.Integer(allow_none=True, metadata=about("Null if no answer came."))
    error = fields.String(allow_none=True, metadata=about("Null if the receiver took it."))


class DeliverySchema(Schema):
    id = fields.String(metadata=about("Sent as `webhook-id`, the same at every attempt."))
    event = fields.String()
    state = fields.String(validate=validate.OneOf(STATES))
    payload = fields.Function(
        lambda delivery: orjson.loads(delivery.body), metadata=about("The body.", type="object")
    )
    attempts = fields.List(
        fields.Nested(AttemptSchema), attribute="results", metadata=about("The oldest first.")
    )
    next_attempt_at = fields.DateTime(attribute="due_at", allow_none=True)
    created_at = fields.DateTime()
    finished_at = fields.DateTime(allow_none=True)


class AlertQuerySchema(Schema):
    model = Text()


class AlertSchema(Schema):
    id = fields.String()
    model = fields.String()
    version = fields.Integer()
    kind = fields.String(validate=validate.OneOf(KINDS))
    detail = fields.String()
    value = fields.Float(
        metadata=about("A branch's share of rows, the share that fell back, or the accuracy.")
    )
    expected = fields.Float(metadata=about("What `value` is held against."))
    rows = fields.Integer(metadata=about("The recent rows that were looked at."))
    fired_at = fields.DateTime()


class AlertListSchema(Schema):
    items = fields.List(fields.Nested(AlertSchema))
