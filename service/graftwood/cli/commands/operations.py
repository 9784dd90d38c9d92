"""Commands that run the service, or work on its database directly."""

from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import click

from graftwood.cli import flags
from graftwood.cli.terminal import note, show_table, warn
from graftwood.errors import ConflictError, NotFoundError

if TYPE_CHECKING:
    from graftwood.registry.backup import Restored


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    default=8045,
    show_default=True,
    type=click.IntRange(1, 65535),
    metavar="PORT",
    help="The port to listen on.",
)
@click.option(
    "--workers",
    default=1,
    show_default=True,
    type=click.IntRange(1),
    help="How many processes answer HTTP requests.",
)
@click.option("--demo", is_flag=True, help="Train a model on synthetic loans; show how to call it.")
def serve(host: str, port: int, workers: int, demo: bool) -> None:
    """Run the API and the dashboard.

    Unless GRAFTWOOD_BROKER_URL is set, this also migrates the database and runs a worker.
    """
    from graftwood.cli.processes.serve import serve

    serve(host, port, workers, demo=demo)


@click.command()
@click.option("--claims", is_flag=True, help="Print motor policies and their claims instead.")
def example(claims: bool) -> None:
    """Print the tutorial's table of synthetic loans, as CSV."""
    from graftwood.cli.work.demo_table import claims_csv, tutorial_csv

    click.echo(claims_csv() if claims else tutorial_csv(), nl=False)


@click.command()
@click.option("--concurrency", type=click.IntRange(1), help="How many jobs to run at once.")
@click.option(
    "--check", is_flag=True, help="Start none; exit with 0 if this host's worker is healthy."
)
def worker(concurrency: int | None, check: bool) -> None:
    """Run the server's jobs, such as training and scoring."""
    from graftwood.cli.processes.worker import become_worker, check_worker

    if check:
        check_worker()
    else:
        become_worker(concurrency)


@click.command()
@click.option("--dry-run", is_flag=True, help="Only say what would change.")
@click.option("--force", is_flag=True, help="Go on though older processes seem to be running.")
def migrate(dry_run: bool, force: bool) -> None:
    """Bring the database and the datasets up to date.

    It names each version whose answers change, and refuses while an older release is running.
    """
    from graftwood.cli.work.database import preview_migration, run_migration

    if dry_run:
        preview_migration()
    else:
        run_migration(force=force)


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def backup(file: Path) -> None:
    """Write the database and its files to one archive. The service may keep running."""
    from graftwood.cli.work.database import connect
    from graftwood.registry.backup import write_backup
    from graftwood.registry.installation import claim_stores, open_storage
    from graftwood.registry.sql.database import schema_of
    from graftwood.settings import Settings

    if file.exists():
        raise ConflictError("file_exists", f"{str(file)!r} exists. Name a new file.")
    settings = Settings.from_environment()
    with connect(settings) as database:  # with no migration, since an upgrade may come next
        with database.snapshot() as connection:
            if schema_of(connection) is None:
                detail = "The database is empty. Check GRAFTWOOD_HOME and GRAFTWOOD_DATABASE_URL."
                raise NotFoundError("database_empty", detail)
        warn(claim_stores(database, settings))
        absent = write_backup(database, open_storage(database, settings), file)
    note(f"Wrote {file}, {file.stat().st_size:,} bytes.")
    if absent:
        warn(f"{name} is not in storage." for name in absent)
        detail = f"The backup lacks {len(absent):,} files. Check GRAFTWOOD_STORAGE_URL."
        raise ConflictError("dataset_gone", detail)


@click.command()
@click.argument("file", type=flags.FILE)
@click.option(
    "--take-over",
    is_flag=True,
    help="Replace the original: take its storage and spool, which it can then no longer use.",
)
def restore(file: Path, take_over: bool) -> None:
    """Load an archive into an empty database, as a new installation."""
    from graftwood.cli.work.database import connect, migrate_datasets
    from graftwood.registry.backup import restore_backup
    from graftwood.registry.files.storage import Storage
    from graftwood.registry.installation import SpoolFolder
    from graftwood.settings import Settings

    settings = Settings.from_environment()
    with connect(settings) as database:
        storage, spool = Storage(settings.storage_url), SpoolFolder(settings)
        _report(file, restore_backup(database, storage, file, spool, take_over=take_over))
        migrate_datasets(database, settings)


def _report(path: Path, restored: "Restored") -> None:
    from graftwood.registry.installation import UNMARKED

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
    if not restored.keys:
        note("No stored key is in force.")
        return
    note("These keys are in force, even if they were revoked after the backup was made.")
    note("Revoke one with `graftwood keys revoke ID`.")
    rows = [(key.id, key.role, f"{key.created_at:%Y-%m-%d}", key.name) for key in restored.keys]
    show_table([("ID", "ROLE", "CREATED", "NAME"), *rows])


@click.command()
@click.option(
    "--older-than",
    "hours",
    metavar="HOURS",
    type=click.IntRange(1, 10**6),
    default=24,
    show_default=True,
    help="Leave younger files, which may be about to be used.",
)
@click.option("--dry-run", is_flag=True, help="Only list them.")
def cleanup(hours: int, dry_run: bool) -> None:
    """Remove stored files that nothing refers to."""
    from graftwood.cli.work.database import open_database
    from graftwood.registry.files.in_use import remove_unused
    from graftwood.registry.installation import open_storage
    from graftwood.settings import Settings

    settings = Settings.from_environment()
    with open_database(settings) as database:
        storage, age = open_storage(database, settings), timedelta(hours=hours)
        files = remove_unused(database, storage, age, dry_run=dry_run)
    for file in files:
        click.echo(file.name)
    size = sum(file.size for file in files)
    note(f"Files {'to remove' if dry_run else 'removed'}: {len(files):,} ({size:,} bytes).")


COMMANDS = (serve, example, worker, migrate, backup, restore, cleanup)
