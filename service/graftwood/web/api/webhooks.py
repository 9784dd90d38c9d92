"""Routes for webhooks, their deliveries, and alerts."""

from collections.abc import Sequence

import orjson
from marshmallow import Schema, fields, validate

from graftwood.registry import history
from graftwood.registry.records import Alert, Delivery, Webhook
from graftwood.registry.sql.queries import Page
from graftwood.web.access import caller
from graftwood.web.api.arguments import Arguments, json_body
from graftwood.web.api.blueprint import RouteGroup
from graftwood.web.api.schemas.common import Flag, PageQuerySchema, Text, about, page_of
from graftwood.web.context import service, transaction
from graftwood.webhooks import alerts, deliveries, subscriptions
from graftwood.webhooks.alerts import KINDS
from graftwood.webhooks.deliveries import STATES
from graftwood.webhooks.events import EVENTS
from graftwood.webhooks.posting import check_url

# The schemas.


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


# The routes.

routes = RouteGroup("Webhooks", "Being told of jobs, promotions and alerts.")
WEBHOOK = "/webhooks/<webhook_id>"


@routes.add(
    "POST",
    "/webhooks",
    role="admin",
    body=json_body(WebhookRequestSchema),
    returns=NewWebhookSchema,
    status=201,
    refuses=[409],
)
def create_webhook(body: Arguments) -> Webhook:
    """Make a webhook

    Its messages are signed as Standard Webhooks specifies. This is the one time that the secret
    is shown.
    """
    check_url(body["url"], allow_private=service().backend.settings.webhooks_allow_private)
    with transaction() as session:
        webhook = subscriptions.create_webhook(
            session, body["url"], body["events"], body.get("model"), caller().id
        )
        history.record(session, "webhook_created", caller().id, subject=webhook.id)
    return webhook


@routes.add("GET", "/webhooks", role="admin", query=PageQuerySchema, returns=page_of(WebhookSchema))
def list_webhooks(query: Arguments) -> Page[Webhook]:
    """List webhooks, newest first"""
    with transaction() as session:
        return subscriptions.list_webhooks(session, **query)


@routes.add("GET", WEBHOOK, role="admin", returns=WebhookSchema)
def get_webhook(webhook_id: str) -> Webhook:
    """Read a webhook"""
    with transaction() as session:
        return subscriptions.get_webhook(session, webhook_id)


@routes.add(
    "PATCH", WEBHOOK, role="admin", body=json_body(WebhookChangesSchema), returns=WebhookSchema
)
def edit_webhook(webhook_id: str, body: subscriptions.WebhookChanges) -> Webhook:
    """Edit, pause or resume a webhook

    What is left out stays as it is, and so does the secret.
    """
    with transaction() as session:
        url = subscriptions.get_webhook(session, webhook_id).url
    if body.get("url", url) != url:
        check_url(body["url"], allow_private=service().backend.settings.webhooks_allow_private)
    with transaction() as session:
        changed = subscriptions.edit_webhook(session, webhook_id, body)
        # The history gets the fields' names alone, since a URL may hold a token.
        if edited := [name for name in changed if name != "paused"]:
            text = f"Changed: {', '.join(edited)}."
            history.record(session, "webhook_edited", caller().id, subject=webhook_id, text=text)
        if "paused" in changed:
            action = "webhook_paused" if body["paused"] else "webhook_resumed"
            history.record(session, action, caller().id, subject=webhook_id)
        return subscriptions.get_webhook(session, webhook_id)


@routes.add("DELETE", WEBHOOK, role="admin", status=204)
def delete_webhook(webhook_id: str) -> None:
    """Delete a webhook

    Its deliveries go with it, and those that are pending are not sent.
    """
    with transaction() as session:
        subscriptions.delete_webhook(session, webhook_id)
        history.record(session, "webhook_deleted", caller().id, subject=webhook_id)


@routes.add(
    "POST", f"{WEBHOOK}/test", role="admin", returns=DeliverySchema, status=202, refuses=[409]
)
def send_test(webhook_id: str) -> Delivery:
    """Send a test message

    Its type is `webhook.test`. It is signed, tried again and listed like any other.
    """
    with transaction() as session:
        return deliveries.send_test(session, webhook_id)


@routes.add(
    "GET",
    f"{WEBHOOK}/deliveries",
    role="admin",
    query=DeliveryQuerySchema,
    returns=page_of(DeliverySchema),
)
def list_deliveries(webhook_id: str, query: Arguments) -> Page[Delivery]:
    """List a webhook's deliveries with their results, newest first"""
    with transaction() as session:
        return deliveries.list_deliveries(session, webhook_id, **query)


@routes.add("GET", f"{WEBHOOK}/deliveries/<delivery_id>", role="admin", returns=DeliverySchema)
def get_delivery(webhook_id: str, delivery_id: str) -> Delivery:
    """Read a delivery"""
    with transaction() as session:
        return deliveries.get_delivery(session, webhook_id, delivery_id)


@routes.add(
    "POST",
    f"{WEBHOOK}/deliveries/<delivery_id>/retry",
    role="admin",
    returns=DeliverySchema,
    status=202,
    refuses=[409],
)
def retry_delivery(webhook_id: str, delivery_id: str) -> Delivery:
    """Send a delivery again, now

    It keeps its id, whatever its state was.
    """
    with transaction() as session:
        return deliveries.retry(session, webhook_id, delivery_id)


@routes.add("GET", "/alerts", role="edit", query=AlertQuerySchema, returns=AlertListSchema)
def list_alerts(query: Arguments) -> dict[str, Sequence[Alert]]:
    """List the alerts that are firing, newest first"""
    with transaction() as session:
        return {"items": alerts.list_alerts(session, **query)}
