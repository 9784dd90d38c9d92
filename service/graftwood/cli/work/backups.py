"""`graftwood backup`, `restore` and `cleanup`."""

from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

import click
from sqlalchemy import select

from graftwood.cli.terminal import note, show_table, warn
from graftwood.cli.work.database import connect, migrate_datasets, open_database
from graftwood.errors import ConflictError, NotFoundError
from graftwood.registry.backup import Restored, restore_backup, write_backup
from graftwood.registry.files.in_use import remove_unused
from graftwood.registry.files.marks import SpoolFolder
from graftwood.registry.files.storage import Storage
from graftwood.registry.installation import UNMARKED, claim_stores, open_storage
from graftwood.registry.records import Key
from graftwood.registry.sql.migration import schema_of
from graftwood.settings import Settings


def backup(path: Path) -> None:
    """Write a backup. This does not migrate, so that it can be run just before an upgrade."""
    if path.exists():
        raise ConflictError("file_exists", f"{str(path)!r} exists. Name a new file.")
    settings = Settings.from_environment()
    with connect(settings) as database:
        with database.snapshot() as connection:
            if schema_of(connection) is None:
                detail = "The database is empty. Check GRAFTWOOD_HOME and GRAFTWOOD_DATABASE_URL."
                raise NotFoundError("database_empty", detail)
        warn(claim_stores(database, settings))
        absent = write_backup(database, open_storage(database, settings), path)
    note(f"Wrote {path}, {path.stat().st_size:,} bytes.")
    if absent:
        warn(f"{name} is not in storage." for name in absent)
        detail = f"The backup lacks {len(absent):,} files. Check GRAFTWOOD_STORAGE_URL."
        raise ConflictError("dataset_gone", detail)


def restore(path: Path, *, take_over: bool = False) -> None:
    settings = Settings.from_environment()
    with connect(settings) as database:
        storage, spool = Storage(settings.storage_url), SpoolFolder(settings)
        restored = restore_backup(database, storage, path, spool, take_over=take_over)
        _report(path, restored)
        with database.transaction() as session:
            in_force = select(Key).filter_by(revoked_at=None).order_by(Key.id)
            _show_keys(session.scalars(in_force).all())
        migrate_datasets(database, settings)


def _report(path: Path, restored: Restored) -> None:
    zone = restored.made_at.tzname() or "by the clock of the machine that made it"
    note(f"Restored {path}, a backup of {restored.made_at:%Y-%m-%d %H:%M} {zone}.")
    warn(map(str, restored.changes))
    for owner in restored.taken_from:
        if owner == UNMARKED:
            note("Took over from an earlier release. It cannot tell, so never start it again.")
        else:
            note(f"Took over from the installation {owner}.")
    if restored.paused_webhooks:
        note(
            f"Webhooks paused: {restored.paused_webhooks:,}. An admin resumes those that are "
            "still wanted with `graftwood webhooks resume ID`."
        )


def _show_keys(keys: Sequence[Key]) -> None:
    if not keys:
        note("No stored key is in force.")
        return
    note("These keys are in force, even if they were revoked after the backup was made.")
    note("Revoke one with `graftwood keys revoke ID`.")
    rows = [(key.id, key.role, f"{key.created_at:%Y-%m-%d}", key.name) for key in keys]
    show_table([("ID", "ROLE", "CREATED", "NAME"), *rows])


def cleanup(hours: int, dry_run: bool) -> None:
    settings = Settings.from_environment()
    with open_database(settings) as database:
        storage, age = open_storage(database, settings), timedelta(hours=hours)
        files = remove_unused(database, storage, age, dry_run=dry_run)
    for file in files:
        click.echo(file.name)
    size = sum(file.size for file in files)
    note(f"Files {'to remove' if dry_run else 'removed'}: {len(files):,} ({size:,} bytes).")
