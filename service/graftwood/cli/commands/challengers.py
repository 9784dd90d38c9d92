"""Commands that read a server's prediction log to find a better version."""

import click

from graftwood.cli import flags
from graftwood.cli.commands.log import log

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


COMMANDS = (replay,)
