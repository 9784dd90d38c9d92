"""`graftwood keys`. It goes straight to the database, so it works when every admin key is lost."""

from collections.abc import Iterator
from contextlib import contextmanager

import click
from sqlalchemy.orm import Session

from graftwood.cli.terminal import show_table
from graftwood.cli.work.database import open_database
from graftwood.registry.keys import create_key, list_keys, revoke_key
from graftwood.settings import Settings


def create(name: str, role: str, may_explain: bool) -> None:
    with _transaction() as session:
        key, secret = create_key(session, name, role, may_explain=may_explain)
    # The secret is alone on standard output, for `KEY=$(graftwood keys create ...)`.
    click.echo(f"Made the {role} key {key.id}. Its secret cannot be shown again.", err=True)
    click.echo(secret)


def show() -> None:
    with _transaction() as session:
        page = list_keys(session)
        keys = list(page.items)
        while page.next:
            page = list_keys(session, page.next)
            keys += page.items
    rows = [("ID", "ROLE", "CREATED", "REVOKED", "NAME")]
    for key in keys:
        revoked = f"{key.revoked_at:%Y-%m-%d}" if key.revoked_at else "-"
        name = key.name if key.may_explain else f"{key.name} (may not explain)"
        rows.append((key.id, key.role, f"{key.created_at:%Y-%m-%d}", revoked, name))
    show_table(rows)


def revoke(key_id: str) -> None:
    with _transaction() as session:
        key = revoke_key(session, key_id)
    click.echo(f"Revoked {key.id} ({key.name}).")


@contextmanager
def _transaction() -> Iterator[Session]:
    with open_database(Settings.from_environment()) as database, database.transaction() as session:
        yield session
