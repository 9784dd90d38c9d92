"""Routes for webhooks, their deliveries, and alerts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

from graftwood.registry import history
from graftwood.registry.records import Alert, Delivery, Webhook
from graftwood.registry.sql.queries import Page
from graftwood.resources import PageQuery, page_of
from graftwood.web.access import caller
from graftwood.web.api.arguments import json_body
from graftwood.web.api.blueprint import RouteGroup
from graftwood.web.context import service, transaction
from graftwood.webhooks import alerts, deliveries, subscriptions
from graftwood.webhooks.alerts import AlertJson
from graftwood.webhooks.deliveries import DeliveryJson
from graftwood.webhooks.events import DeliveryState
from graftwood.webhooks.posting import check_url
from graftwood.webhooks.subscriptions import NewWebhook, WebhookChanges, WebhookJson, WebhookRequest


@dataclass(frozen=True, kw_only=True)
class DeliveryQuery(PageQuery):
    state: DeliveryState | None = None


class AlertQuery(TypedDict, total=False):
    model: str


class AlertList(TypedDict):
    items: list[AlertJson]


routes = RouteGroup("Webhooks", "Being told of jobs, promotions and alerts.")
WEBHOOK = "/webhooks/<webhook_id>"


@routes.add(
    "POST",
    "/webhooks",
    role="admin",
    body=json_body(WebhookRequest),
    returns=NewWebhook,
    status=201,
    refuses=[409],
)
def create_webhook(body: WebhookRequest) -> Webhook:
    """Make a webhook

    Its messages are signed as Standard Webhooks specifies. This is the one time that the secret
    is shown.
    """
    check_url(body["url"], allow_private=service().backend.settings.webhooks_allow_private)
    with transaction() as session:
        webhook = subscriptions.create_webhook(session, **body, by=caller().id)
        history.record(session, "webhook_created", caller().id, subject=webhook.id)
    return webhook


@routes.add("GET", "/webhooks", role="admin", query=PageQuery, returns=page_of(WebhookJson))
def list_webhooks(query: PageQuery) -> Page[Webhook]:
    """List webhooks, newest first"""
    with transaction() as session:
        return subscriptions.list_webhooks(session, query.cursor, query.limit)


@routes.add("GET", WEBHOOK, role="admin", returns=WebhookJson)
def get_webhook(webhook_id: str) -> Webhook:
    """Read a webhook"""
    with transaction() as session:
        return subscriptions.get_webhook(session, webhook_id)


@routes.add("PATCH", WEBHOOK, role="admin", body=json_body(WebhookChanges), returns=WebhookJson)
def edit_webhook(webhook_id: str, body: WebhookChanges) -> Webhook:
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
    "POST", f"{WEBHOOK}/test", role="admin", returns=DeliveryJson, status=202, refuses=[409]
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
    query=DeliveryQuery,
    returns=page_of(DeliveryJson),
)
def list_deliveries(webhook_id: str, query: DeliveryQuery) -> Page[Delivery]:
    """List a webhook's deliveries with their results, newest first"""
    with transaction() as session:
        return deliveries.list_deliveries(session, webhook_id, **vars(query))


@routes.add("GET", f"{WEBHOOK}/deliveries/<delivery_id>", role="admin", returns=DeliveryJson)
def get_delivery(webhook_id: str, delivery_id: str) -> Delivery:
    """Read a delivery"""
    with transaction() as session:
        return deliveries.get_delivery(session, webhook_id, delivery_id)


@routes.add(
    "POST",
    f"{WEBHOOK}/deliveries/<delivery_id>/retry",
    role="admin",
    returns=DeliveryJson,
    status=202,
    refuses=[409],
)
def retry_delivery(webhook_id: str, delivery_id: str) -> Delivery:
    """Send a delivery again, now

    It keeps its id, whatever its state was.
    """
    with transaction() as session:
        return deliveries.retry(session, webhook_id, delivery_id)


@routes.add("GET", "/alerts", role="edit", query=AlertQuery, returns=AlertList)
def list_alerts(query: AlertQuery) -> dict[str, Sequence[Alert]]:
    """List the alerts that are firing, newest first"""
    with transaction() as session:
        return {"items": alerts.list_alerts(session, **query)}
