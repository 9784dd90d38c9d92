"""Commands that manage a server's models."""

from pathlib import Path

import click

from graftwood.cli import flags

reason = click.option("--reason", help="Why, for the history.")


@click.command()
@click.argument("model", required=False)
@flags.url
@flags.as_json
def models(model: str | None, url: str, as_json: bool) -> None:
    """List a server's models, or the versions of MODEL."""
    from graftwood.cli.work.production import models

    if model is None:
        models.list_models(url, as_json)
    else:
        models.list_versions(url, model, as_json)


@click.command()
@click.argument("model")
@click.argument("version", type=int)
@flags.alias
@reason
@flags.url
@flags.as_json
def promote(
    model: str, version: int, alias: str, reason: str | None, url: str, as_json: bool
) -> None:
    """Point an alias, such as production, at a version.

    Callers of the alias are then answered by that version, and any canary ends.
    """
    from graftwood.cli.work.production.models import set_alias

    set_alias(url, model, alias, {"version": version}, reason, as_json)


@click.command()
@click.argument("model")
@flags.alias
@reason
@flags.url
@flags.as_json
def rollback(model: str, alias: str, reason: str | None, url: str, as_json: bool) -> None:
    """End an alias's canary, or else undo its last promotion."""
    from graftwood.cli.work.production.models import roll_back

    roll_back(url, model, alias, reason, as_json)


@click.command()
@click.argument("model")
@click.argument("version", type=int, required=False)
@click.option("--share", type=float, help="How much of the traffic it answers: 0.1 is a tenth.")
@click.option("--end", is_flag=True, help="Give the alias's own version all the traffic again.")
@flags.alias
@reason
@flags.url
@flags.as_json
def canary(
    model: str,
    version: int | None,
    share: float | None,
    end: bool,
    alias: str,
    reason: str | None,
    url: str,
    as_json: bool,
) -> None:
    """Send a share of an alias's traffic to another version."""
    from graftwood.cli.work.production.models import set_alias

    starts = version is not None and share is not None and not end
    ends = end and version is None and share is None
    if not (starts or ends):
        raise click.UsageError("Give VERSION and --share, or --end alone.")
    if share is not None and not 0 < share <= 1:
        raise click.UsageError("--share must be above 0 and at most 1: 0.1 is a tenth.")
    wanted = None if end else {"version": version, "share": share}
    set_alias(url, model, alias, {"canary": wanted}, reason, as_json)


@click.command("import")
@click.argument("tree", type=flags.FILE)
@click.argument("model")
@click.option("--promote", metavar="ALIAS", help="Point this alias at the new version.")
@flags.url
@flags.as_json
def import_tree(tree: Path, model: str, promote: str | None, url: str, as_json: bool) -> None:
    """Add a saved tree or a bundle to a server.

    It becomes the next version of MODEL.
    """
    from graftwood.cli.work.production.models import import_tree

    import_tree(url, tree, model, promote, as_json)


COMMANDS = (models, promote, rollback, canary, import_tree)
