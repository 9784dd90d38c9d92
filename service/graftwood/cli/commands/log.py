"""Commands for a model's prediction log, its outcomes and its live performance."""

from datetime import datetime
from pathlib import Path

import click

from graftwood.cli import flags

model = click.argument("model")
row_id = click.argument("row_id", metavar="ID")


@click.group()
def log() -> None:
    """Log a model's answers, and measure them by their outcomes."""


@log.command("on")
@model
@click.option("--id-column", required=True, help="The column that names a row.")
@click.option("--days", type=int, help="How long entries are kept. By default as before, or 90.")
@flags.url
@flags.as_json
def turn_on(model: str, id_column: str, days: int | None, url: str, as_json: bool) -> None:
    """Start logging a model's answers, or change how."""
    from graftwood.cli.work.production.log import turn_on

    turn_on(url, model, id_column, days, as_json)


@log.command("off")
@model
@flags.url
@flags.as_json
def turn_off(model: str, url: str, as_json: bool) -> None:
    """Stop logging. Entries stay until they expire."""
    from graftwood.cli.work.production.log import turn_off

    turn_off(url, model, as_json)


@log.command()
@model
@flags.url
@flags.as_json
def status(model: str, url: str, as_json: bool) -> None:
    """Say whether the log is on, what it holds, and if it has gaps."""
    from graftwood.cli.work.production.log import show_state

    show_state(url, model, as_json)


@log.command()
@model
@row_id
@click.option(
    "--limit",
    type=click.IntRange(1, 1000),
    default=10,
    show_default=True,
    help="The most entries to show.",
)
@flags.url
@flags.as_json
def show(model: str, row_id: str, limit: int, url: str, as_json: bool) -> None:
    """Show what was answered for an id and why, newest first."""
    from graftwood.cli.work.production.log import show_entries

    show_entries(url, model, row_id, limit, as_json)


@log.command()
@model
@row_id
@flags.url
@flags.as_json
def erase(model: str, row_id: str, url: str, as_json: bool) -> None:
    """Erase an id from the log and its copies, for good."""
    from graftwood.cli.work.production.log import erase

    erase(url, model, row_id, as_json)


@log.command()
@model
@click.argument("file", type=flags.FILE)
@click.option("--id-column", help="The column of ids. By default, the log's.")
@click.option("--target", help="The column of classes. By default, the latest version's target.")
@flags.names
@flags.reading
@flags.url
@flags.as_json
def outcomes(
    model: str,
    file: Path,
    id_column: str | None,
    target: str | None,
    names: Path | None,
    reading: flags.Assignments,
    url: str,
    as_json: bool,
) -> None:
    """Send a file of outcomes: the true class for each id.

    Only its ids and classes leave the machine.
    """
    from graftwood.cli.work.production.outcomes import send_outcomes
    from graftwood.cli.work.sources import Source

    send_outcomes(url, model, Source.of(file, names, dict(reading)), id_column, target, as_json)


@log.command()
@model
@click.option(
    "--period",
    type=click.Choice(["day", "week", "month"]),
    default="week",
    show_default=True,
    help="Give figures for each such period.",
)
@click.option(
    "--since",
    type=click.DateTime(["%Y-%m-%d"]),
    metavar="YYYY-MM-DD",
    help="The first day to count, in UTC.",
)
@click.option("--leaves", is_flag=True, help="Add each leaf's promised and real rate.")
@flags.url
@flags.as_json
def performance(
    model: str, period: str, since: datetime | None, leaves: bool, url: str, as_json: bool
) -> None:
    """Show live accuracy and AUC, by version and over time."""
    from graftwood.cli.work.production.log import show_performance

    show_performance(url, model, period, since.date() if since else None, leaves, as_json)


# Commands that read a server's prediction log to find a better version.

since = click.option(
    "--since", metavar="TIME", help="Only entries from this time on, such as 2024-03-31 (UTC)."
)
until = click.option("--until", metavar="TIME", help="Only entries before this time.")


@click.command()
@click.argument("model")
@click.argument("version", type=int)
@click.option(
    "--against", type=int, metavar="VERSION", help="Compare with this version, not production's."
)
@since
@until
@flags.url
@flags.as_json
def replay(
    model: str,
    version: int,
    against: int | None,
    since: str | None,
    until: str | None,
    url: str,
    as_json: bool,
) -> None:
    """Compare a version with production's on the logged rows."""
    from graftwood.cli.work.production.challengers import replay

    request = {"version": version, "since": since, "until": until}
    replay(url, model, request | ({"against": against} if against else {}), as_json)


@log.command()
@click.argument("model")
@click.option("--name", help="What to call the dataset.")
@since
@until
@flags.url
@flags.as_json
def dataset(
    model: str, name: str | None, since: str | None, until: str | None, url: str, as_json: bool
) -> None:
    """Make a dataset of the logged rows that have an outcome."""
    from graftwood.cli.work.production.challengers import make_dataset

    make_dataset(url, model, {"name": name, "since": since, "until": until}, as_json)


COMMANDS = (
    log,
    replay,
)
