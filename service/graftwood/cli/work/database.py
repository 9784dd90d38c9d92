"""Opening the database for a command, and migrating it when no older process is using it.

A process shows its schema in its connections' name, and by a file that it holds open: see
`registry/sql/database.py`. Those of 0.1.0 and 0.2.0 do neither, and are known by what they use.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from textwrap import shorten

import click
import psutil
from sqlalchemy import Connection, inspect, select, text

from graftwood.cli.terminal import note, printable, warn
from graftwood.errors import ConflictError, NotFoundError
from graftwood.jobs.heartbeat import heartbeat_file
from graftwood.registry.datasets import without_cells
from graftwood.registry.installation import claim_stores, open_storage
from graftwood.registry.records import Job, Now, SpoolStream
from graftwood.registry.sql.database import (
    CONNECTION_NAME,
    MIGRATIONS,
    SCHEMAS,
    Database,
    make_private,
    schema_of,
    sqlite_files,
)
from graftwood.registry.sql.migration import Change, check_migrated, find_changes, migrate
from graftwood.settings import Settings

# Finding the servers and workers of an older release, which a migration must not run beside.

WATCH_SECONDS = 10
"""A live process renews its lease, its stream or its heartbeat at least twice in this time."""

# Most other programs, such as psql and pg_dump, name their connections.
CONNECTIONS = text("""
    SELECT pid, application_name, host(client_addr) FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid() AND (
        starts_with(application_name, 'graftwood schema ')
            AND NOT starts_with(application_name, :ours)
        OR application_name = '' AND usename = session_user AND backend_type = 'client backend'
    )
""")


def older_processes(database: Database, settings: Settings) -> list[str]:
    """Describe each live process of an older release, unless there is nothing to migrate.

    A killed process leaves its last heartbeat behind, so one counts only when it is renewed.
    """
    earlier: dict[str, object] | None = None
    for _ in range(WATCH_SECONDS):
        with database.snapshot() as connection:
            if schema_of(connection) not in SCHEMAS[:-1]:
                break
            running = set(_connected(connection, settings))
            beats = dict(_heartbeats(connection, settings))
        if earlier is not None:  # by now, one that was just stopped has gone
            running |= {name for name, beat in beats.items() if beat != earlier.get(name)}
            if running:
                return sorted(running)
        if not running and not beats:
            break
        earlier = beats
        time.sleep(1)
    return []


def _heartbeats(connection: Connection, settings: Settings) -> Iterator[tuple[str, object]]:
    leases = select(Job.id, Job.worker, Job.lease_expires_at).where(Job.lease_expires_at > Now())
    for job_id, worker, expires_at in connection.execute(leases):
        yield f"the worker {worker}, running {job_id}", expires_at
    if inspect(connection).has_table(SpoolStream.__tablename__):
        recent = SpoolStream.is_open & (SpoolStream.seen_at > Now() - WATCH_SECONDS)
        streams = select(SpoolStream.name, SpoolStream.seen_at).where(recent)
        for name, seen_at in connection.execute(streams):
            yield f"the server that writes the spool's stream {name}", seen_at
    with suppress(OSError):
        if (touched_at := heartbeat_file(settings).stat().st_mtime) > time.time() - WATCH_SECONDS:
            yield "a worker on this machine", touched_at


def _connected(connection: Connection, settings: Settings) -> Iterator[str]:
    files = [settings.home / "broker.db"] if settings.embedded else []
    if connection.dialect.name == "sqlite":
        files.append(Path(str(connection.engine.url.database)))
    else:
        for pid, name, address in connection.execute(CONNECTIONS, {"ours": CONNECTION_NAME}):
            yield name or f"a connection from {address or 'a local socket'} (PostgreSQL pid {pid})"
    if files:
        yield from _holding(files)


def _holding(files: list[Path]) -> Iterator[str]:
    """The Python processes on this machine that have one of `files` open, less this release's."""
    wanted = {file.resolve() for file in files}
    for process in psutil.process_iter():
        with suppress(psutil.Error):  # it has ended, or is another user's
            if "python" not in Path(process.exe()).name.lower():
                continue
            held = {Path(file.path) for file in process.open_files()}
            if held & wanted and MIGRATIONS[-1].name not in {file.name for file in held}:
                yield f"process {process.pid} ({shorten(' '.join(process.cmdline()[1:]), 100)})"


# Opening and migrating the database.


@contextmanager
def open_database(settings: Settings, *, uses_stores: bool = True) -> Iterator[Database]:
    """Open the database at this release's schema.

    In embedded mode it is migrated here. A shared one must have had `graftwood migrate` run on it.
    """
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
    """Connect without migrating, and make private the files that older releases left readable."""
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
