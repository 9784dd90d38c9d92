"""Connections and transactions, alike on SQLite and PostgreSQL.

Both run as READ COMMITTED: Python's SQLite driver begins a transaction only at the first write.
Races are therefore settled by conditional updates and unique constraints, never by a prior read.
"""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import orjson
import sqlalchemy
from sqlalchemy import Connection, Engine, event, exc
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import Session

from graftwood.errors import InputError, UnavailableError
from graftwood.registry.records import Record

SQLITE_PATIENCE_SECONDS = 30
# Without these, a server that vanishes holds a request for minutes.
POSTGRESQL_TIMEOUTS = {"connect_timeout": "3", "tcp_user_timeout": "10000", "keepalives_idle": "10"}
POSTGRESQL_DISK_FULL = "53100"
# The second is SQLite's failure to grow the index of its log, which it meets first on a full disk.
SQLITE_DISK_FULL = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE)


class Database:
    """The source of transactions. It connects on first use; make one in each process."""

    def __init__(self, url: str) -> None:
        self.engine = create_engine(url)

    def set_deadline(self, seconds: float) -> None:
        """Give up on a call when PostgreSQL is silent for this long. Call it before first use."""
        if self.engine.dialect.name == "postgresql":
            from graftwood.registry.sql.deadline import set_deadline  # psycopg is slow to import

            set_deadline(self.engine, seconds)

    @contextmanager
    def transaction(self) -> Iterator[Session]:
        """A session that commits unless the block raises. Its records stay readable after."""
        with reachable(), Session(self.engine, expire_on_commit=False) as session, session.begin():
            yield session

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """For reading everything as of one moment, while others go on writing."""
        with reachable(), self.engine.connect() as connection:
            if connection.dialect.name == "sqlite":
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    def close(self) -> None:
        self.engine.dispose()


@contextmanager
def reachable() -> Iterator[None]:
    """Turn the driver's ways of saying that the database is down or full into UnavailableError."""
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
    if url.get_backend_name() != "sqlite":
        url = url.set(drivername="postgresql+psycopg", query={**POSTGRESQL_TIMEOUTS, **url.query})
        # Behind a pooler, the next transaction may be on a connection that has prepared nothing.
        unprepared = {"prepare_threshold": None}
        return sqlalchemy.create_engine(
            url, connect_args=unprepared, pool_pre_ping=True, pool_timeout=10, **options
        )
    if not url.database or url.database == ":memory:":
        raise InputError("invalid_setting", "GRAFTWOOD_DATABASE_URL must name a SQLite file.")
    Path(url.database).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    engine = sqlalchemy.create_engine(
        url, connect_args={"timeout": SQLITE_PATIENCE_SECONDS}, **options
    )
    event.listen(engine, "connect", _configure_sqlite)
    return engine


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
