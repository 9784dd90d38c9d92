"""Commands for API keys."""

import click


@click.group()
def keys() -> None:
    """Make, list and revoke API keys."""


@keys.command("create")
@click.argument("name")
@click.option(
    "--role",
    type=click.Choice(["predict", "edit", "admin"]),
    required=True,
    help="Each role may do all that the one before may.",
)
@click.option(
    "--no-explain",
    is_flag=True,
    help="Keep a predict key from explanations, reasons and the values of categories.",
)
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="NAME",
    help="Limit a predict or edit key to this model. Repeat it for more.",
)
@click.option("--may-promote", is_flag=True, default=None, help="Let an edit key move production.")
def create_key(
    name: str, role: str, no_explain: bool, models: tuple[str, ...], may_promote: bool | None
) -> None:
    """Make a key and print its secret, this once."""
    from graftwood.cli.work.keys import create

    create(name, role, may_explain=not no_explain, may_promote=may_promote, models=models or None)


@keys.command("list")
def list_keys() -> None:
    """Show every key, without its secret."""
    from graftwood.cli.work.keys import show

    show()


@keys.command("revoke")
@click.argument("key_id", metavar="ID")
def revoke_key(key_id: str) -> None:
    """Revoke the key with this id, for good."""
    from graftwood.cli.work.keys import revoke

    revoke(key_id)


COMMANDS = (keys,)
