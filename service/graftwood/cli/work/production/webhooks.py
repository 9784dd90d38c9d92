"""`graftwood webhooks` and `graftwood alerts`."""

import time
from typing import Any
from urllib.parse import quote

import click

from graftwood.cli.client import Client
from graftwood.cli.terminal import note, printable, show_json, show_table
from graftwood.errors import GraftwoodError

PATIENCE_SECONDS, POLL_SECONDS = 60, 0.2


def create(url: str, receiver: str, events: list[str], model: str | None, as_json: bool) -> None:
    with Client(url) as server:
        body = {"url": receiver, "events": events, "model": model}
        webhook = server.call("POST", "/webhooks", json=body)
    if as_json:
        return show_json(webhook)
    # The secret is alone on standard output, for `SECRET=$(graftwood webhooks create ...)`.
    note(f"Made the webhook {webhook['id']}. Its secret cannot be shown again.")
    return click.echo(webhook["secret"])


def show(url: str, as_json: bool) -> None:
    with Client(url) as server:
        webhooks = list(server.items("/webhooks"))
    return show_json(webhooks) if as_json else _tabulate(webhooks)


def edit(url: str, webhook_id: str, changes: dict[str, object], as_json: bool) -> None:
    with Client(url) as server:
        webhook = server.call("PATCH", _path(webhook_id), json=changes)
    return show_json(webhook) if as_json else _tabulate([webhook])


def _tabulate(webhooks: list[dict[str, Any]]) -> None:
    rows = [
        (each["id"], each["state"], each["model"] or "-", each["url"], " ".join(each["events"]))
        for each in webhooks
    ]
    show_table([("ID", "STATE", "MODEL", "URL", "EVENTS"), *rows])


def show_deliveries(url: str, webhook_id: str, state: str | None, as_json: bool) -> None:
    with Client(url) as server:
        query = {"state": state} if state else {}
        deliveries = server.call("GET", _path(webhook_id, "deliveries"), params=query)["items"]
    if as_json:
        return show_json(deliveries)
    rows = [("ID", "CREATED", "EVENT", "STATE", "ATTEMPTS", "RESULT")]
    for each in deliveries:
        attempts, created = each["attempts"], each["created_at"][:19]
        result = (attempts[-1]["error"] or attempts[-1]["status"]) if attempts else "-"
        rows.append((each["id"], created, each["event"], each["state"], str(len(attempts)), result))
    return show_table(rows)


def send_test(url: str, webhook_id: str) -> None:
    _send(url, webhook_id, _path(webhook_id, "test"))


def retry(url: str, webhook_id: str, delivery_id: str) -> None:
    _send(url, webhook_id, _path(webhook_id, "deliveries", delivery_id, "retry"))


def delete(url: str, webhook_id: str) -> None:
    with Client(url) as server:
        server.ask("DELETE", _path(webhook_id))
    click.echo(f"Deleted {webhook_id}.")


def show_alerts(url: str, model: str | None, as_json: bool) -> None:
    with Client(url) as server:
        alerts = server.call("GET", "/alerts", params={"model": model} if model else {})["items"]
    if as_json:
        return show_json(alerts)
    if not alerts:
        return note("No alert is firing.")
    rows = [(a["model"], a["version"], a["kind"], a["fired_at"][:19], a["detail"]) for a in alerts]
    return show_table([("MODEL", "VERSION", "KIND", "SINCE", "DETAIL"), *rows])


def _send(url: str, webhook_id: str, path: str) -> None:
    """Ask for a delivery, and report how its next attempt goes."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    with Client(url) as server:
        delivery = server.call("POST", path)
        earlier = delivery["attempts"]
        if server.call("GET", _path(webhook_id))["paused"]:
            detail = f"The webhook is paused, so {delivery['id']} waits until it is resumed."
            raise GraftwoodError("not_delivered", detail)
        while delivery["attempts"] == earlier:
            if time.monotonic() > deadline:
                detail = f"{delivery['id']} has not been tried within {PATIENCE_SECONDS} seconds."
                raise GraftwoodError("not_delivered", detail)
            time.sleep(POLL_SECONDS)
            delivery = server.call("GET", _path(webhook_id, "deliveries", delivery["id"]))
    attempt = delivery["attempts"][-1]
    if attempt["error"]:
        again = " It will be tried again." if delivery["state"] == "pending" else ""
        detail = f"{delivery['id']} was not delivered. {attempt['error']}{again}"
        raise GraftwoodError("not_delivered", printable(detail))
    click.echo(f"Delivered {delivery['id']}: the receiver answered {attempt['status']}.")


def _path(*parts: str) -> str:
    return "/".join(["/webhooks", *(quote(part, safe="") for part in parts)])
