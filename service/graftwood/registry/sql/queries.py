"""Helpers for large tables: bulk writes, each database's fastest way, and paged reads."""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import repeat
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import orjson
from sqlalchemy import (
    JSON,
    Column,
    Connection,
    Select,
    Table,
    TableValuedAlias,
    Text,
    cast,
    column,
    func,
    literal,
)
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import InstrumentedAttribute, Session

from graftwood.errors import InputError
from graftwood.registry.names import is_name
from graftwood.registry.sql.database import Database

if TYPE_CHECKING:
    import polars as pl

BUSY_SECONDS = 0.2
"""How long a series of transactions may run before it leaves a gap for other writers."""
GAP_SECONDS = 0.11
"""The length of that gap.

A writer that waits for SQLite retries every tenth of a second. On PostgreSQL, a waiting writer can
lose the lock to our next transaction if that begins at once.
"""


class PacedTransactions:
    """Runs one long write as many transactions, with gaps in which other writers get the lock."""

    def __init__(self, database: Database) -> None:
        self._database, self._next_at, self._busy_seconds = database, 0.0, 0.0

    @contextmanager
    def transaction(self) -> Iterator[Session]:
        time.sleep(max(0, self._next_at - time.monotonic()))
        began = time.monotonic()
        with self._database.transaction() as session:
            yield session
        self._busy_seconds += (ended := time.monotonic()) - began
        if self._busy_seconds >= BUSY_SECONDS:
            self._next_at, self._busy_seconds = ended + GAP_SECONDS, 0.0


def insert_rows(connection: Connection, table: Table, rows: Iterable[Sequence[Any]]) -> None:
    """Insert rows that have a cell for each of the table's columns, in order.

    Cells go to the driver as they are, past SQLAlchemy's types: JSON must already be text.
    """
    if connection.dialect.name == "sqlite":
        _execute_many(connection, table, list(map(tuple, rows)))
        return
    with _copying(connection, f"COPY {_target(connection, table)} FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)


def insert_frame(
    connection: Connection, table: Table, frame: "pl.DataFrame", shared: Mapping[str, Any]
) -> None:
    """Like `insert_rows`, from a frame. `shared` has one value for each column that it lacks."""
    import polars as pl

    names = table.columns.keys()
    if connection.dialect.name == "sqlite":
        columns = (repeat(shared[n]) if n in shared else frame[n].to_list() for n in names)
        _execute_many(connection, table, list(zip(*columns, strict=False)))
        return
    whole = frame.with_columns(**{name: pl.lit(value) for name, value in shared.items()})
    text = whole.select(names).write_csv(include_header=False)
    statement = f"COPY {_target(connection, table)} FROM STDIN (FORMAT csv)"
    with _copying(connection, statement) as copy:
        copy.write(text)


@contextmanager
def _copying(connection: Connection, statement: str) -> Iterator[Any]:
    failure = connection.dialect.loaded_dbapi.Error
    try:
        with connection.connection.cursor() as cursor, cursor.copy(statement) as copy:  # type: ignore[attr-defined]
            yield copy
    except failure as error:
        # Wrapped as SQLAlchemy would wrap it, so that `reachable` recognises an outage.
        raise DBAPIError.instance(statement, None, error, failure) from error


def upsert_rows(
    connection: Connection, table: Table, rows: Sequence[tuple[Any, ...]], assignments: str
) -> None:
    """As `insert_rows`, but where a row's key is taken, apply the SQL `assignments` instead."""
    conflict = f"ON CONFLICT ({_names(connection, table.primary_key)}) DO UPDATE SET {assignments}"
    if connection.dialect.name == "sqlite":
        _execute_many(connection, table, rows, conflict)
    elif rows:
        # An array for each column, since PostgreSQL would plan a statement anew for every row.
        types = (each.type.compile(connection.dialect) for each in table.columns)
        arrays = ", ".join(f"%s::{each.partition(' COLLATE')[0]}[]" for each in types)
        statement = f"INSERT INTO {_target(connection, table)} SELECT * FROM unnest({arrays})"
        columns = tuple(map(list, zip(*rows, strict=True)))
        connection.exec_driver_sql(f"{statement} {conflict}", columns)


def _execute_many(
    connection: Connection, table: Table, rows: Sequence[tuple[Any, ...]], conflict: str = ""
) -> None:
    if rows:
        places = ", ".join("?" * len(table.columns))
        statement = f"INSERT INTO {_target(connection, table)} VALUES ({places}) {conflict}"
        connection.exec_driver_sql(statement, list(rows))


def _target(connection: Connection, table: Table) -> str:
    return f"{table.name} ({_names(connection, table.columns)})"


def _names(connection: Connection, columns: Iterable[Column[Any]]) -> str:
    return ", ".join(connection.dialect.identifier_preparer.quote(each.name) for each in columns)


def text_values(session: Session, texts: Collection[str]) -> TableValuedAlias:
    """Texts as a table with the one column `value`, sent as a single parameter."""
    listed = literal(orjson.dumps(list(texts)).decode(), Text)
    if session.get_bind().dialect.name == "sqlite":
        return func.json_each(listed).table_valued(column("value", Text))
    return func.json_array_elements_text(cast(listed, JSON)).table_valued(column("value", Text))


T = TypeVar("T")
PAGE_SIZE = 100


@dataclass(frozen=True)
class Page(Generic[T]):
    """Part of a list. `next` is the cursor of the following page, or None on the last."""

    items: list[T]
    next: str | None


def page(
    session: Session,
    query: Select[T],
    key: InstrumentedAttribute[Any],
    cursor: str | None,
    limit: int,
    *,
    descending: bool = True,
) -> Page[T]:
    """Read one page of a query, ordered by `key`.

    A page starts after the key in `cursor`, so the thousandth costs no more than the first.
    """
    if cursor is not None:
        numeric = key.type.python_type is int
        if not is_name(cursor) or (numeric and not (cursor.isdecimal() and len(cursor) < 10)):
            raise InputError("invalid_cursor", "The cursor is not the `next` of an earlier page.")
        last = int(cursor) if numeric else cursor
        query = query.where(key < last if descending else key > last)
    items = list(
        session.scalars(query.order_by(key.desc() if descending else key).limit(limit + 1))
    )
    following = str(getattr(items[limit - 1], key.key)) if len(items) > limit else None
    return Page(items[:limit], following)
