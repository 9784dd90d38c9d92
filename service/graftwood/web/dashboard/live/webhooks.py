"""Webhooks with their deliveries, and the alerts that the pages of models show."""

import re
from typing import get_args

from flask import Blueprint, render_template, request

from graftwood.errors import NotFoundError
from graftwood.registry import models
from graftwood.registry.records import Alert
from graftwood.schemas import load
from graftwood.trees.conditions import conditions
from graftwood.web.access import requires
from graftwood.web.context import transaction
from graftwood.web.dashboard.version.viewer import find_version, outline_of
from graftwood.webhooks import alerts, deliveries, subscriptions
from graftwood.webhooks.events import EVENTS, DeliveryState

pages = Blueprint("webhooks", __name__)
DELIVERIES_SHOWN = 50
NODE = re.compile(r"(to|in) node (\d+)(?=\.$|, against \d+% in training\.$)")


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
def firing_alerts(model: str | None = None) -> list[tuple[Alert, str]]:
    """The alerts of one model, or of all that the caller may see, each with its text."""
    with transaction() as session:
        firing = alerts.list_alerts(session, model)
    return [(alert, _with_branch_named(alert)) for alert in firing]


def _with_branch_named(alert: Alert) -> str:
    """An alert's own text has only a node's number, since a webhook must carry no cell's value."""
    if not (found := NODE.search(alert.detail)):
        return alert.detail
    try:
        tree = outline_of(find_version(alert.model, alert.version), "pruned").tree
    except NotFoundError:  # it was deleted, and its alert is about to clear
        return alert.detail
    path = ", ".join(each.label() for each in conditions(tree, int(found[2])))
    if found[1] == "to":
        place = f"down the branch “{path}”"
    elif path:
        place = f"under “{path}”"
    else:
        place = "at the root"
    return alert.detail[: found.start()] + place + alert.detail[found.end() :]


@pages.app_template_global()
def model_names() -> list[str]:
    """For the fields that name a model, so that a mistyped name is noticed."""
    with transaction() as session:
        return [model.name for model in models.list_models(session, limit=1000).items]
