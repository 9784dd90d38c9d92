"""`graftwood backup`, `restore` and `cleanup`."""

from contextlib import closing
from datetime import timedelta
from pathlib import Path

import click

from graftwood.cli.terminal import note, warn
from graftwood.cli.work.database import migrate_datasets, open_database
from graftwood.errors import ConflictError, NotFoundError
from graftwood.registry.backup import restore_backup, write_backup
from graftwood.registry.files.in_use import remove_unused
from graftwood.registry.files.storage import Storage
from graftwood.registry.sql.database import Database
from graftwood.registry.sql.migration import schema_of
from graftwood.settings import Settings


def backup(path: Path) -> None:
    """Write a backup. This does not migrate, so that it can be run just before an upgrade."""
    if path.exists():
        raise ConflictError("file_exists", f"{str(path)!r} exists. Name a new file.")
    settings = Settings.from_environment()
    with closing(Database(settings.database_url)) as database:
        with database.snapshot() as connection:
            if schema_of(connection) is None:
                detail = "The database is empty. Check GRAFTWOOD_HOME and GRAFTWOOD_DATABASE_URL."
                raise NotFoundError("database_empty", detail)
        absent = write_backup(database, Storage(settings.storage_url), path)
    note(f"Wrote {path}, {path.stat().st_size:,} bytes.")
    if absent:
        warn(f"{name} is not in storage." for name in absent)
        detail = f"The backup lacks {len(absent):,} files. Check GRAFTWOOD_STORAGE_URL."
        raise ConflictError("dataset_gone", detail)


def restore(path: Path) -> None:
    settings = Settings.from_environment()
    with closing(Database(settings.database_url)) as database:
        restore_backup(database, Storage(settings.storage_url), path)
        migrate_datasets(database, settings)
    note(f"Restored {path}.")


def cleanup(hours: int, dry_run: bool) -> None:
    settings = Settings.from_environment()
    with open_database(settings) as database:
        storage, age = Storage(settings.storage_url), timedelta(hours=hours)
        files = remove_unused(database, storage, age, dry_run=dry_run)
    for file in files:
        click.echo(file.name)
    size = sum(file.size for file in files)
    note(f"Files {'to remove' if dry_run else 'removed'}: {len(files):,} ({size:,} bytes).")
