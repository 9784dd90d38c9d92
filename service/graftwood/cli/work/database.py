"""How every command comes by a database that has this release's schema."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

import click

from graftwood.cli.terminal import note, printable, warn
from graftwood.cli.work.older_processes import older_processes
from graftwood.errors import ConflictError, NotFoundError
from graftwood.registry.changed_answers import Change, find_changes
from graftwood.registry.datasets import without_cells
from graftwood.registry.installation import claim_stores, open_storage
from graftwood.registry.sql.database import SCHEMAS, Database, make_private, schema_of, sqlite_files
from graftwood.registry.sql.migration import check_migrated, migrate
from graftwood.settings import Settings


@contextmanager
def open_database(settings: Settings, *, uses_stores: bool = True) -> Iterator[Database]:
    """Embedded, it is migrated as a matter of course; one that others share, only when asked."""
    with connect(settings) as database:
        if settings.embedded:
            _refuse_older_processes(database, settings)
            warn(map(str, migrate(database)))
        else:
            check_migrated(database)
        if uses_stores:
            warn(outages := claim_stores(database, settings))
            if settings.embedded and not outages:  # predictions need no storage
                migrate_datasets(database, settings)
        yield database


def connect(settings: Settings) -> closing[Database]:
    """The database as it is. What an older release left open to others in `home` is closed."""
    # Not the folder itself, which may hold more than ours.
    kept = [settings.home / name for name in ("files", "spool", "demo.key")]
    for name in ("graftwood.db", "broker.db"):
        kept += sqlite_files(settings.home / name)
    make_private(*kept)
    return closing(Database(settings.database_url))


def run_migration(*, force: bool) -> None:
    settings = Settings.from_environment()
    with connect(settings) as database:
        if not force:
            _refuse_older_processes(database, settings)
        _show(migrate(database))
        warn(claim_stores(database, settings))
        migrate_datasets(database, settings)
    click.echo("The database is up to date.")


def preview_migration() -> None:
    """Say what `run_migration` would do. It only reads, so the old release may keep running."""
    settings = Settings.from_environment()
    with closing(Database(settings.database_url)) as database:
        with database.snapshot() as connection:
            schema, changes = schema_of(connection), find_changes(connection)
        if schema == SCHEMAS[-1]:
            with database.transaction() as session:
                waiting = len(without_cells(session))
            datasets = f"Datasets to migrate: {waiting:,}."
            click.echo(datasets if waiting else "The database is up to date.")
            return
        start = f"schema {schema}" if schema else "empty"
        click.echo(f"The database would go from {start} to schema {SCHEMAS[-1]}.")
        click.echo(f"Versions whose answers would change: {len(changes):,}.")
        _show(changes)
        warn(f"Stop this first: {each}." for each in older_processes(database, settings))
    click.echo("Nothing was changed.")


def _show(changes: Iterable[Change]) -> None:
    for change in changes:
        click.echo(printable(str(change)))


def _refuse_older_processes(database: Database, settings: Settings) -> None:
    if running := older_processes(database, settings):
        listed = "".join(f"\n  {printable(each)}" for each in running)
        raise ConflictError(
            "older_processes_running",
            f"The database is not migrated, since an older release seems to be using it:{listed}\n"
            "Stop every server and worker, and try again. If these are not Graftwood's, run "
            "`graftwood migrate --force`.",
        )


def migrate_datasets(database: Database, settings: Settings) -> None:
    """Store the cells of earlier releases' datasets, one by one, so that it may be interrupted."""
    with database.transaction() as session:
        waiting = without_cells(session)
    if not waiting:
        return
    from graftwood.datasets.migration import store_cells  # slow to import

    note(f"Datasets to migrate: {len(waiting):,}.")
    storage = open_storage(database, settings)
    for dataset in waiting:
        try:
            store_cells(database, storage, dataset)
        except (ConflictError, NotFoundError) as error:
            warn([f"{dataset.name} ({dataset.id}) is not migrated. {error.detail}"])
