"""Finding the servers and workers of an older release, which a migration must not run beside.

A process shows its schema in its connections' name, and by a file that it holds open: see
`registry/sql/database.py`. Those of 0.1.0 and 0.2.0 do neither, and are known by what they use.
"""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil
from sqlalchemy import Connection, inspect, select, text

from graftwood.jobs.heartbeat import is_beating
from graftwood.registry.records import Job
from graftwood.registry.records.shipping import SpoolStream
from graftwood.registry.sql.clock import Now
from graftwood.registry.sql.database import (
    CONNECTION_NAME,
    MIGRATIONS,
    SCHEMAS,
    Database,
    schema_of,
)
from graftwood.settings import Settings

WATCH_SECONDS = 1.0
"""A worker renews its lease several times in this, and a killed process is gone by then."""
STREAM_SECONDS = 10
"""A server that logs reports on its stream twice in this."""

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
    """A phrase for each that is seen to be alive. There are none if there is nothing to migrate."""
    with database.snapshot() as connection:
        if not _is_older(connection):
            return []
        leases = _leases(connection)
        if not leases and not any(_seen(connection, settings)):
            return []
    time.sleep(WATCH_SECONDS)
    with database.snapshot() as connection:
        if not _is_older(connection):  # another process has migrated it
            return []
        renewed = [
            f"the worker {worker}, running a job" for worker, _ in _leases(connection) - leases
        ]
        return sorted({*renewed, *_seen(connection, settings)})


def _is_older(connection: Connection) -> bool:
    return schema_of(connection) in SCHEMAS[:-1]


def _leases(connection: Connection) -> set[tuple[object, ...]]:
    held = select(Job.worker, Job.lease_expires_at).where(Job.lease_expires_at > Now())
    return set(map(tuple, connection.execute(held)))


def _seen(connection: Connection, settings: Settings) -> Iterator[str]:
    files = [settings.home / "broker.db"] if settings.embedded else []
    if connection.dialect.name == "sqlite":
        files.append(Path(str(connection.engine.url.database)))
    else:
        for pid, name, address in connection.execute(CONNECTIONS, {"ours": CONNECTION_NAME}):
            yield (
                name or f"a connection from {address or 'its own machine'} (PostgreSQL's pid {pid})"
            )
    if files:
        yield from _holding(files)
    if not settings.embedded and is_beating(settings):
        yield f"a worker on this machine, alive within {settings.lease_seconds:g} seconds"
    if inspect(connection).has_table(SpoolStream.__tablename__):
        recent = SpoolStream.seen_at > Now() - STREAM_SECONDS
        for name in connection.scalars(select(SpoolStream.name).where(SpoolStream.is_open, recent)):
            yield f"the server of the spool stream {name}, alive within {STREAM_SECONDS} seconds"


def _holding(files: list[Path]) -> Iterator[str]:
    """The Python processes on this machine, other than this release's, with one of these open."""
    wanted = {file.resolve() for file in files}
    for process in psutil.process_iter():
        with suppress(psutil.Error):  # it has ended, or is another user's
            if "python" not in Path(process.exe()).name.lower():
                continue
            held = {Path(file.path) for file in process.open_files()}
            if held & wanted and MIGRATIONS[-1].name not in {file.name for file in held}:
                yield f"process {process.pid} ({' '.join(process.cmdline()[1:])[:80]})"
