"""Commands for a server's webhooks and alerts."""

import click

from graftwood.cli import flags
from graftwood.webhooks.events import EVENTS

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
@flags.url
@flags.as_json
def create_webhook(
    receiver: str, events: tuple[str, ...], model: str | None, url: str, as_json: bool
) -> None:
    """Make a webhook and print its secret, this once.

    RECEIVER is the URL that the server posts to.
    """
    from graftwood.cli.work.production.webhooks import create

    create(url, receiver, list(events or EVENTS), model, as_json)


@webhooks.command("list")
@flags.url
@flags.as_json
def list_webhooks(url: str, as_json: bool) -> None:
    """Show every webhook, without its secret."""
    from graftwood.cli.work.production.webhooks import show

    show(url, as_json)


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
@flags.url
@flags.as_json
def edit_webhook(
    webhook_id: str,
    receiver: str | None,
    events: tuple[str, ...],
    model: str | None,
    every_model: bool,
    url: str,
    as_json: bool,
) -> None:
    """Change a webhook. It keeps its secret and its deliveries."""
    from graftwood.cli.work.production.webhooks import edit

    given = {"url": receiver, "events": events or None, "model": model}
    changes: dict[str, object] = {name: each for name, each in given.items() if each is not None}
    if every_model:
        if model is not None:
            raise click.UsageError("Give --model or --every-model, not both.")
        changes["model"] = None
    if not changes:
        raise click.UsageError("Give --receiver, --event, --model or --every-model.")
    edit(url, webhook_id, changes, as_json)


@webhooks.command("pause")
@webhook_id
@flags.url
@flags.as_json
def pause_webhook(webhook_id: str, url: str, as_json: bool) -> None:
    """Keep a webhook's messages, and send none until it is resumed."""
    from graftwood.cli.work.production.webhooks import edit

    edit(url, webhook_id, {"paused": True}, as_json)


@webhooks.command("resume")
@webhook_id
@flags.url
@flags.as_json
def resume_webhook(webhook_id: str, url: str, as_json: bool) -> None:
    """Send a paused webhook's messages, the oldest first."""
    from graftwood.cli.work.production.webhooks import edit

    edit(url, webhook_id, {"paused": False}, as_json)


@webhooks.command("test")
@webhook_id
@flags.url
def send_test(webhook_id: str, url: str) -> None:
    """Send a test message. This fails unless the receiver takes it at once."""
    from graftwood.cli.work.production.webhooks import send_test

    send_test(url, webhook_id)


@webhooks.command("deliveries")
@webhook_id
@click.option(
    "--state", type=click.Choice(["pending", "delivered", "failed"]), help="Show only these."
)
@flags.url
@flags.as_json
def list_deliveries(webhook_id: str, state: str | None, url: str, as_json: bool) -> None:
    """Show a webhook's latest 100 deliveries, with their results."""
    from graftwood.cli.work.production.webhooks import show_deliveries

    show_deliveries(url, webhook_id, state, as_json)


@webhooks.command("retry")
@webhook_id
@click.argument("delivery")
@flags.url
def retry_delivery(webhook_id: str, delivery: str, url: str) -> None:
    """Send a delivery again. This fails unless the receiver takes it at once."""
    from graftwood.cli.work.production.webhooks import retry

    retry(url, webhook_id, delivery)


@webhooks.command("delete")
@webhook_id
@flags.url
def delete_webhook(webhook_id: str, url: str) -> None:
    """Delete a webhook with its deliveries."""
    from graftwood.cli.work.production.webhooks import delete

    delete(url, webhook_id)


@click.command()
@click.argument("model", required=False)
@flags.url
@flags.as_json
def alerts(model: str | None, url: str, as_json: bool) -> None:
    """List the alerts that are firing, of all models or MODEL."""
    from graftwood.cli.work.production.webhooks import show_alerts

    show_alerts(url, model, as_json)


COMMANDS = (webhooks, alerts)
