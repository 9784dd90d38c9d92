"""Commands for a server's webhooks and alerts."""

import time
from typing import TYPE_CHECKING, get_args
from urllib.parse import quote

import click

from graftwood.cli import flags
from graftwood.cli.terminal import note, printable, show_json, show_result, show_table
from graftwood.cli.work.remote import pass_server
from graftwood.client import Client
from graftwood.errors import GraftwoodError
from graftwood.webhooks.events import EVENTS, DeliveryState

if TYPE_CHECKING:
    from graftwood.webhooks.alerts import AlertJson
    from graftwood.webhooks.deliveries import DeliveryJson
    from graftwood.webhooks.subscriptions import NewWebhook, WebhookJson

PATIENCE_SECONDS, POLL_SECONDS = 60, 0.2

webhook_id = click.argument("webhook_id", metavar="ID")


@click.group()
def webhooks() -> None:
    """Tell other programs of ended jobs, promotions and alerts."""


@webhooks.command("create")
@click.argument("receiver")
@click.option(
    "--event",
    "events",
    type=click.Choice(list(EVENTS)),
    multiple=True,
    help="An event to post. Repeat it for more; leave it out for all.",
)
@click.option("--model", help="Post only this model's events.")
@pass_server
@flags.as_json
def create_webhook(
    server: Client, receiver: str, events: tuple[str, ...], model: str | None, as_json: bool
) -> None:
    """Make a webhook and print its secret, this once.

    RECEIVER is the URL that the server posts to.
    """
    body = {"url": receiver, "events": list(events or EVENTS), "model": model}
    webhook: NewWebhook = server.call("POST", "/webhooks", json=body)
    if model and all(each["name"] != model for each in server.items("/models")):
        note(f"No model is named {model!r}, so it is told of nothing until one is.")
    if not as_json:
        note(f"Made the webhook {webhook['id']}. Its secret cannot be shown again.")
    # The secret is alone on standard output, for `SECRET=$(graftwood webhooks create ...)`.
    show_result(webhook, as_json, webhook["secret"])


@webhooks.command("list")
@pass_server
@flags.as_json
def list_webhooks(server: Client, as_json: bool) -> None:
    """Show every webhook, without its secret."""
    listed = list(server.items("/webhooks"))
    return show_json(listed) if as_json else _tabulate(listed)


def _tabulate(listed: "list[WebhookJson]") -> None:
    rows = [
        (each["id"], each["state"], each["model"] or "-", each["url"], " ".join(each["events"]))
        for each in listed
    ]
    show_table([("ID", "STATE", "MODEL", "URL", "EVENTS"), *rows])


@webhooks.command("edit")
@webhook_id
@click.option("--receiver", help="The URL to post to.")
@click.option(
    "--event",
    "events",
    type=click.Choice(list(EVENTS)),
    multiple=True,
    help="An event to post, in place of those that it has. Repeat it for more.",
)
@click.option("--model", help="Post only this model's events.")
@click.option("--every-model", is_flag=True, help="Post the events of every model.")
@pass_server
@flags.as_json
def edit_webhook(
    server: Client,
    webhook_id: str,
    receiver: str | None,
    events: tuple[str, ...],
    model: str | None,
    every_model: bool,
    as_json: bool,
) -> None:
    """Change a webhook. It keeps its secret and its deliveries."""
    given = {"url": receiver, "events": events or None, "model": model}
    changes: dict[str, object] = {name: each for name, each in given.items() if each is not None}
    if every_model:
        if model is not None:
            raise click.UsageError("Give --model or --every-model, not both.")
        changes["model"] = None
    if not changes:
        raise click.UsageError("Give --receiver, --event, --model or --every-model.")
    _edit(server, webhook_id, changes, as_json)


@webhooks.command("pause")
@webhook_id
@pass_server
@flags.as_json
def pause_webhook(server: Client, webhook_id: str, as_json: bool) -> None:
    """Keep a webhook's messages, and send none until it is resumed."""
    _edit(server, webhook_id, {"paused": True}, as_json)


@webhooks.command("resume")
@webhook_id
@pass_server
@flags.as_json
def resume_webhook(server: Client, webhook_id: str, as_json: bool) -> None:
    """Send a paused webhook's messages, the oldest first."""
    _edit(server, webhook_id, {"paused": False}, as_json)


def _edit(server: Client, webhook_id: str, changes: dict[str, object], as_json: bool) -> None:
    webhook = server.call("PATCH", _path(webhook_id), json=changes)
    return show_json(webhook) if as_json else _tabulate([webhook])


@webhooks.command("test")
@webhook_id
@pass_server
def send_test(server: Client, webhook_id: str) -> None:
    """Send a test message. This fails unless the receiver takes it at once."""
    _send(server, webhook_id, _path(webhook_id, "test"))


@webhooks.command("deliveries")
@webhook_id
@click.option("--state", type=click.Choice(get_args(DeliveryState)), help="Show only these.")
@pass_server
@flags.as_json
def list_deliveries(server: Client, webhook_id: str, state: str | None, as_json: bool) -> None:
    """Show a webhook's latest 100 deliveries, with their results."""
    path, query = _path(webhook_id, "deliveries"), {"state": state} if state else {}
    deliveries: list[DeliveryJson] = server.call("GET", path, params=query)["items"]
    if as_json:
        return show_json(deliveries)
    rows: list[tuple[object, ...]] = [("ID", "CREATED", "EVENT", "STATE", "ATTEMPTS", "RESULT")]
    for each in deliveries:
        attempts, created = each["attempts"], str(each["created_at"])[:19]
        result = (attempts[-1]["error"] or attempts[-1]["status"]) if attempts else "-"
        rows.append((each["id"], created, each["event"], each["state"], len(attempts), result))
    return show_table(rows)


@webhooks.command("retry")
@webhook_id
@click.argument("delivery")
@pass_server
def retry_delivery(server: Client, webhook_id: str, delivery: str) -> None:
    """Send a delivery again. This fails unless the receiver takes it at once."""
    _send(server, webhook_id, _path(webhook_id, "deliveries", delivery, "retry"))


def _send(server: Client, webhook_id: str, path: str) -> None:
    """Ask for a delivery, and report how its next attempt goes."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    delivery: DeliveryJson = server.call("POST", path)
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


@webhooks.command("delete")
@webhook_id
@pass_server
def delete_webhook(server: Client, webhook_id: str) -> None:
    """Delete a webhook with its deliveries."""
    server.ask("DELETE", _path(webhook_id))
    click.echo(f"Deleted {webhook_id}.")


def _path(*parts: str) -> str:
    return "/".join(["/webhooks", *(quote(part, safe="") for part in parts)])


@click.command()
@click.argument("model", required=False)
@pass_server
@flags.as_json
def alerts(server: Client, model: str | None, as_json: bool) -> None:
    """List the alerts that are firing, of all models or MODEL."""
    query = {"model": model} if model else {}
    firing: list[AlertJson] = server.call("GET", "/alerts", params=query)["items"]
    if as_json:
        return show_json(firing)
    if not firing:
        return note("No alert is firing.")
    rows = [
        (each["model"], each["version"], each["kind"], str(each["fired_at"])[:19], each["detail"])
        for each in firing
    ]
    return show_table([("MODEL", "VERSION", "KIND", "SINCE", "DETAIL"), *rows])


COMMANDS = (webhooks, alerts)
