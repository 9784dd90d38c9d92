"""Being told of jobs, promotions and alerts."""

from collections.abc import Sequence

from graftwood.jobs.webhooks.addresses import check_url
from graftwood.registry import history
from graftwood.registry.records.webhooks import Alert, Delivery, Webhook
from graftwood.registry.sql.paging import Page
from graftwood.registry.webhooks import alerts, deliveries, subscriptions
from graftwood.web.access import caller
from graftwood.web.api.arguments import Arguments, json_body
from graftwood.web.api.blueprint import RouteGroup
from graftwood.web.api.schemas.common import PageQuerySchema, page_of
from graftwood.web.api.schemas.webhooks import (
    AlertListSchema,
    AlertQuerySchema,
    DeliveryQuerySchema,
    DeliverySchema,
    NewWebhookSchema,
    WebhookChangesSchema,
    WebhookRequestSchema,
    WebhookSchema,
)
from graftwood.web.context import service, transaction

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
