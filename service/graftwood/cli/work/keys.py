"""`graftwood keys`. It goes straight to the database, so it works when every admin key is lost."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import click
from sqlalchemy.orm import Session

from graftwood.cli.terminal import show_table
from graftwood.cli.work.database import open_database
from graftwood.registry.keys import create_key, list_keys, revoke_key
from graftwood.registry.records import Key
from graftwood.settings import Settings


def create(
    name: str,
    role: str,
    *,
    may_explain: bool,
    may_promote: bool | None,
    models: Sequence[str] | None,
) -> None:
    with _transaction() as session:
        key, secret = create_key(
            session, name, role, may_explain=may_explain, may_promote=may_promote, models=models
        )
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
        rows.append((key.id, key.role, f"{key.created_at:%Y-%m-%d}", revoked, _with_limits(key)))
    show_table(rows)


def _with_limits(key: Key) -> str:
    limits = []
    if key.models:
        limits.append(f"only {', '.join(key.models)}")
    if key.may_promote:
        limits.append("may promote")
    if not key.may_explain:
        limits.append("may not explain")
    return f"{key.name} ({'; '.join(limits)})" if limits else key.name


def revoke(key_id: str) -> None:
    with _transaction() as session:
        key = revoke_key(session, key_id)
    click.echo(f"Revoked {key.id} ({key.name}).")


@contextmanager
def _transaction() -> Iterator[Session]:
    opened = open_database(Settings.from_environment(), uses_stores=False)
    with opened as database, database.transaction() as session:
        yield session
