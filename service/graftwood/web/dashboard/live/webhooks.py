"""Webhooks with their deliveries, and the alerts that the home page shows."""

from collections.abc import Sequence
from typing import get_args

from flask import Blueprint, render_template, request

from graftwood.registry.records import Alert
from graftwood.schemas import load
from graftwood.web.access import requires
from graftwood.web.context import transaction
from graftwood.webhooks import alerts, deliveries, subscriptions
from graftwood.webhooks.events import EVENTS, DeliveryState

pages = Blueprint("webhooks", __name__)
DELIVERIES_SHOWN = 50


@pages.get("/webhooks")
@requires("admin")
def list_webhooks() -> str:
    with transaction() as session:
        return render_template(
            "webhooks/list.html",
            page=subscriptions.list_webhooks(session, request.args.get("cursor")),
            pending=deliveries.count_deliveries(session, "pending"),
            failed=deliveries.count_deliveries(session, "failed"),
            events=EVENTS,
        )


@pages.get("/webhooks/<webhook_id>")
@requires("admin")
def show_webhook(webhook_id: str) -> str:
    cursor, given = request.args.get("cursor"), request.args.get("state")
    state = load(DeliveryState, given, "state") if given else None
    with transaction() as session:
        webhook = subscriptions.get_webhook(session, webhook_id)
        page = deliveries.list_deliveries(
            session, webhook_id, cursor, DELIVERIES_SHOWN, state=state
        )
    return render_template(
        "webhooks/deliveries.html",
        webhook=webhook,
        page=page,
        states=get_args(DeliveryState),
        state=state,
        events=EVENTS,
    )


@pages.app_template_global()
def firing_alerts() -> Sequence[Alert]:
    """The alerts of the models that the caller may see."""
    with transaction() as session:
        return alerts.list_alerts(session)
