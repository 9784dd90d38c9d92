"""`graftwood keys`. It goes straight to the database, so it works when every admin key is lost."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, get_args

import click

from graftwood.cli.terminal import note, show_table
from graftwood.resources import KeyRequest, Role

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

    from graftwood.registry.records import Key


@click.group()
def keys() -> None:
    """Make, list and revoke API keys."""


@keys.command("create")
@click.argument("name")
@click.option(
    "--role",
    type=click.Choice(get_args(Role)),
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
@click.option(
    "--expires-at",
    metavar="TIME",
    help="When it stops working, like 2031-03-31 or 2031-03-31T14:30. The default zone is UTC.",
)
def create(
    name: str,
    role: str,
    no_explain: bool,
    models: tuple[str, ...],
    may_promote: bool | None,
    expires_at: str | None,
) -> None:
    """Make a key and print its secret, this once."""
    from graftwood.registry.keys import create_key
    from graftwood.schemas import load

    asked = load(KeyRequest, {"name": name, "role": role, "expires_at": expires_at})
    with _transaction() as session:
        key, secret = create_key(
            session,
            name,
            role,
            None,
            not no_explain,
            may_promote=may_promote,
            models=models or None,
            expires_at=asked["expires_at"],
        )
    # The secret is alone on standard output, for `KEY=$(graftwood keys create ...)`.
    note(f"Made the {role} key {key.id}. Its secret cannot be shown again.")
    click.echo(secret)


@keys.command("list")
def show() -> None:
    """Show every key, without its secret."""
    from graftwood.registry.keys import every_key

    with _transaction() as session:
        found = every_key(session)
    rows: list[tuple[str, ...]] = [
        ("ID", "ROLE", "CREATED", "REVOKED", "EXPIRES", "LAST USED", "NAME")
    ]
    for key in reversed(found):
        days = map(_day, (key.created_at, key.revoked_at, key.expires_at, key.last_used_at))
        rows.append((key.id, key.role, *days, _with_limits(key)))
    show_table(rows)


def _day(time: datetime | None) -> str:
    return f"{time:%Y-%m-%d}" if time else "-"


def _with_limits(key: "Key") -> str:
    limits = []
    if key.models:
        limits.append(f"only {', '.join(key.models)}")
    if key.may_promote:
        limits.append("may promote")
    if not key.may_explain:
        limits.append("may not explain")
    return f"{key.name} ({'; '.join(limits)})" if limits else key.name


@keys.command("revoke")
@click.argument("key_id", metavar="ID")
def revoke(key_id: str) -> None:
    """Revoke the key with this id, for good."""
    from graftwood.registry.keys import revoke_key

    with _transaction() as session:
        key = revoke_key(session, key_id)
    click.echo(f"Revoked {key.id} ({key.name}).")


@contextmanager
def _transaction() -> Iterator["Session"]:
    from graftwood.cli.work.database import open_database
    from graftwood.settings import Settings

    opened = open_database(Settings.from_environment(), uses_stores=False)
    with opened as database, database.transaction() as session:
        yield session


COMMANDS = (keys,)
