"""Finding the servers and workers of an older release, which a migration must not run beside.

A process shows its schema in its connections' name, and by a file that it holds open: see
`registry/sql/database.py`. Those of 0.1.0 and 0.2.0 do neither, and are known by what they use.
"""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from textwrap import shorten

import psutil
from sqlalchemy import Connection, inspect, select, text

from graftwood.jobs.heartbeat import heartbeat_file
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

WATCH_SECONDS = 10
"""A live process renews its lease, its stream or its heartbeat at least twice in this."""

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
    """A phrase for each that is seen to be alive. There are none if there is nothing to migrate.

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
    """The Python processes on this machine, other than this release's, with one of these open."""
    wanted = {file.resolve() for file in files}
    for process in psutil.process_iter():
        with suppress(psutil.Error):  # it has ended, or is another user's
            if "python" not in Path(process.exe()).name.lower():
                continue
            held = {Path(file.path) for file in process.open_files()}
            if held & wanted and MIGRATIONS[-1].name not in {file.name for file in held}:
                yield f"process {process.pid} ({shorten(' '.join(process.cmdline()[1:]), 100)})"
