"""Commands that manage a server's models."""

from pathlib import Path

import click

from graftwood.cli import flags

alias = click.option("--alias", default="production", show_default=True)


@click.command()
@click.argument("model", required=False)
@flags.url
@flags.as_json
def models(model: str | None, url: str, as_json: bool) -> None:
    """List a server's models, or the versions of MODEL."""
    from graftwood.cli.work import models

    if model is None:
        models.list_models(url, as_json)
    else:
        models.list_versions(url, model, as_json)


@click.command()
@click.argument("model")
@click.argument("version", type=int)
@alias
@flags.url
@flags.as_json
def promote(model: str, version: int, alias: str, url: str, as_json: bool) -> None:
    """Point an alias at a version."""
    from graftwood.cli.work.models import move_alias

    move_alias(url, model, alias, version, as_json)


@click.command()
@click.argument("model")
@alias
@flags.url
@flags.as_json
def rollback(model: str, alias: str, url: str, as_json: bool) -> None:
    """Undo an alias's last promotion."""
    from graftwood.cli.work.models import move_alias

    move_alias(url, model, alias, None, as_json)


@click.command("import")
@click.argument("tree", type=flags.FILE)
@click.argument("model")
@click.option("--promote", metavar="ALIAS", help="Point this alias at the new version.")
@flags.url
@flags.as_json
def import_tree(tree: Path, model: str, promote: str | None, url: str, as_json: bool) -> None:
    """Add a saved tree or a bundle to a server, as a new version of MODEL."""
    from graftwood.cli.work.models import import_tree

    import_tree(url, tree, model, promote, as_json)


COMMANDS = (models, promote, rollback, import_tree)
