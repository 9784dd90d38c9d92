"""Connections and transactions, alike on SQLite and PostgreSQL.

Both run as READ COMMITTED: Python's SQLite driver begins a transaction only at the first write.
Races are therefore settled by conditional updates and unique constraints, never by a prior read.
"""

import math
import os
import socket
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import orjson
import sqlalchemy
from sqlalchemy import Connection, Engine, event, exc
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import Session
from sqlalchemy.pool import ConnectionPoolEntry

import graftwood_migrations
from graftwood.errors import ConflictError, InputError, UnavailableError
from graftwood.registry.records import Record

SQLITE_PATIENCE_SECONDS = 30
# Without these, a server that vanishes holds a request for minutes.
POSTGRESQL_TIMEOUTS = {"connect_timeout": "3", "tcp_user_timeout": "10000", "keepalives_idle": "10"}
POSTGRESQL_DISK_FULL = "53100"
# The second is SQLite's failure to grow the index of its log, which it meets first on a full disk.
SQLITE_DISK_FULL = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE)

MIGRATIONS = sorted(Path(graftwood_migrations.__file__).parent.glob("versions/[0-9]*.py"))
SCHEMAS = [path.name[:4] for path in MIGRATIONS]
"""The schema revisions that this release knows. The last is the current one."""
SCHEMA_CHECK_SECONDS = 1.0
CONNECTION_NAME = f"graftwood schema {SCHEMAS[-1]}"
"""How this release's connections to PostgreSQL start their `application_name`."""


class Database:
    """The source of transactions. It connects on first use; make one in each process."""

    def __init__(self, url: str) -> None:
        self.engine = create_engine(url)
        self._checked_at = -math.inf

    def set_deadline(self, seconds: float, *, allow_long_statements: bool = False) -> None:
        """Give up on a call when PostgreSQL is silent for this long. Call it before first use.

        With `allow_long_statements`, a call goes on while PostgreSQL says that it is working on it.
        """
        if self.engine.dialect.name == "postgresql":
            from graftwood.registry.sql.deadline import set_deadline  # psycopg is slow to import

            set_deadline(self.engine, seconds, allow_long_statements=allow_long_statements)

    @contextmanager
    def transaction(self) -> Iterator[Session]:
        """A session that commits unless the block raises. Its records stay readable after.

        Raises UnavailableError, as in an outage, once a newer release has migrated the database.
        """
        with reachable(), Session(self.engine, expire_on_commit=False) as session, session.begin():
            if (now := time.monotonic()) - self._checked_at > SCHEMA_CHECK_SECONDS:
                try:
                    schema_of(session.connection())
                except ConflictError as error:
                    raise UnavailableError(error.code, error.detail) from None
                self._checked_at = now
            yield session

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """A connection that reads everything as of one moment, while others go on writing."""
        with reachable(), self.engine.connect() as connection:
            if connection.dialect.name == "sqlite":
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    def close(self) -> None:
        self.engine.dispose()


def schema_of(connection: Connection) -> str | None:
    """The database's revision, if it has been migrated at all. A newer one is refused."""
    if not sqlalchemy.inspect(connection).has_table("alembic_version"):
        return None
    schema: str | None = connection.scalar(
        sqlalchemy.text("SELECT version_num FROM alembic_version")
    )
    if schema is not None and schema not in SCHEMAS:
        raise ConflictError(
            "database_too_new",
            f"The database has schema {schema}, from a newer release: upgrade Graftwood.",
        )
    return schema


@contextmanager
def reachable() -> Iterator[None]:
    """Turn the driver's errors for a database that is down or full into UnavailableError."""
    try:
        yield
    except (exc.OperationalError, exc.InterfaceError, exc.TimeoutError) as error:
        if isinstance(error, exc.DBAPIError) and _is_disk_full(error.orig):
            detail = "The database cannot be written: its disk is full."
            raise UnavailableError("storage_unavailable", detail) from error
        raise UnavailableError("database_unavailable", "The database cannot be used.") from error


def _is_disk_full(error: BaseException | None) -> bool:
    return (
        getattr(error, "sqlstate", None) == POSTGRESQL_DISK_FULL
        or getattr(error, "sqlite_errorcode", None) in SQLITE_DISK_FULL
    )


def insert(session: Session, record: type[Record]) -> postgresql.Insert | sqlite.Insert:
    """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
    if session.get_bind().dialect.name == "sqlite":
        return sqlite.insert(record)
    return postgresql.insert(record)


def create_engine(text: str) -> Engine:
    try:
        url = sqlalchemy.make_url(text)
    except (exc.ArgumentError, ValueError):
        raise InputError("invalid_setting", "GRAFTWOOD_DATABASE_URL is not a valid URL.") from None
    options = {
        "json_serializer": lambda value: orjson.dumps(value).decode(),
        "json_deserializer": orjson.loads,
        "hide_parameters": True,
    }
    _hold_migration_open()
    if url.get_backend_name() != "sqlite":
        name = f"{CONNECTION_NAME}, process {os.getpid()} on {socket.gethostname()}"
        query = {**POSTGRESQL_TIMEOUTS, "application_name": name, **url.query}
        url = url.set(drivername="postgresql+psycopg", query=query | {"client_encoding": "utf8"})
        # Behind a pooler, the next transaction may be on a connection that has prepared nothing.
        unprepared = {"prepare_threshold": None}
        engine = sqlalchemy.create_engine(
            url, connect_args=unprepared, pool_pre_ping=True, pool_timeout=10, **options
        )
        event.listen(engine, "connect", _check_encoding, insert=True)
        event.listen(engine, "begin", _read_floats_exactly)
        return engine
    if not url.database or url.database == ":memory:":
        raise InputError("invalid_setting", "GRAFTWOOD_DATABASE_URL must name a SQLite file.")
    _create_private(Path(url.database).resolve())
    engine = sqlalchemy.create_engine(
        url, connect_args={"timeout": SQLITE_PATIENCE_SECONDS}, **options
    )
    event.listen(engine, "connect", _configure_sqlite)
    event.listen(engine, "checkin", _restore_pragmas)
    return engine


@cache
def _hold_migration_open() -> None:
    """Keep the newest migration's file open, so that `migrate` can see this process's schema."""
    os.open(MIGRATIONS[-1], os.O_RDONLY)


def _check_encoding(connection: Any, _: object) -> None:
    if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
        connection.close()
        raise ConflictError(
            "database_not_utf8",
            f"The database's encoding is {encoding}, and Graftwood needs UTF-8. Make one with "
            "`createdb --encoding UTF8 --locale C --template template0 NAME`, copy any data to it "
            "with `pg_dump OLD | psql NAME`, and name it in GRAFTWOOD_DATABASE_URL.",
        )


def _read_floats_exactly(connection: Connection) -> None:
    """Some hosts round floats to 15 digits, so a time would not equal itself once it was read.

    It is set for each transaction, since a pooler keeps no setting between them.
    """
    connection.exec_driver_sql("SET LOCAL extra_float_digits = 3")


def _create_private(database: Path) -> None:
    """Create the file for its owner alone. SQLite copies its mode to the -wal and -shm files."""
    database.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Only if it is new: closing a file drops every lock that this process has on it.
    with suppress(FileExistsError):
        database.touch(0o600, exist_ok=False)
    make_private(*sqlite_files(database))


def sqlite_files(database: Path) -> list[Path]:
    return [Path(f"{database}{suffix}") for suffix in ("", "-wal", "-shm")]


def make_private(*paths: Path) -> None:
    """Close files or folders to all but their owner, if they exist and are ours to change."""
    for path in paths:
        with suppress(OSError):
            if (mode := path.stat().st_mode) & 0o077:
                path.chmod(mode & 0o700)


def set_pragmas(session: Session, **values: int) -> None:
    """Change SQLite's settings until this transaction has ended. On PostgreSQL it does nothing."""
    if (connection := session.connection()).dialect.name == "sqlite":
        usual = connection.info.setdefault("pragmas", {})
        for name, value in values.items():
            usual.setdefault(name, connection.exec_driver_sql(f"PRAGMA {name}").scalar())
            connection.exec_driver_sql(f"PRAGMA {name} = {value}").close()


def _restore_pragmas(connection: sqlite3.Connection | None, entry: ConnectionPoolEntry) -> None:
    if connection is not None:
        for name, value in entry.info.pop("pragmas", {}).items():
            connection.execute(f"PRAGMA {name} = {value}").close()


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA foreign_keys = ON")
    deadline = time.monotonic() + SQLITE_PATIENCE_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            # When two processes open a new file, this one statement ignores the busy timeout.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
