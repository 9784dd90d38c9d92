"""Helpers for large tables: bulk writes, each database's fastest way, and paged reads."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from itertools import chain
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import orjson
from sqlalchemy import (
    JSON,
    Column,
    Connection,
    Dialect,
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
ROWS_A_STATEMENT = (200, 20, 1)
"""SQLite inserts twice as fast with many rows in a statement, and Python gives up the GIL once.

The smaller sizes take the rows that are left over, so that few statements need be compiled.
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
        _insert_cells(connection, table, list(chain.from_iterable(rows)), {})
        return
    with _copying(connection, f"COPY {_target(connection, table)} FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)


def insert_columns(
    connection: Connection, table: Table, columns: Mapping[str, Sequence[Any]]
) -> None:
    """Like `insert_rows`, from each column's cells, by name."""
    ordered = [columns[each.name] for each in table.columns]
    if connection.dialect.name != "sqlite":
        insert_rows(connection, table, zip(*ordered, strict=True))
        return
    # Binding a value is much of the cost, so one that every row has is bound once.
    shared = {name: c[0] for name, c in columns.items() if c[0] == c[-1] and len(set(c)) == 1}
    if len(shared) == len(columns):
        shared = {}
    own = [columns[each.name] for each in table.columns if each.name not in shared]
    _insert_cells(connection, table, _interleaved(own), shared)


def prepare_insert(
    dialect: Dialect, table: Table, frame: "pl.DataFrame", shared: Mapping[str, Any]
) -> Callable[[Connection], None]:
    """A function that inserts a frame's rows, which are converted now, while no lock is held.

    `shared` has one value for each column that the frame lacks.
    """
    import polars as pl

    names = table.columns.keys()
    if dialect.name == "sqlite":
        integers = (each for each in frame if each.dtype.is_integer() and not each.has_nulls())
        same = {each.name: each[0] for each in integers if each.min() == each.max()}
        shared = {**shared, **same}
        cells = _interleaved([frame[name].to_list() for name in names if name not in shared])
        return partial(_insert_cells, table=table, cells=cells, shared=shared)
    whole = frame.with_columns(**{name: pl.lit(value) for name, value in shared.items()})
    # JSON is full of commas and double quotes, which would all have to be quoted.
    whole.select(names).write_csv(
        text := BytesIO(), include_header=False, separator="\t", quote_char="`"
    )

    def insert(connection: Connection) -> None:
        form = "FORMAT csv, DELIMITER E'\\t', QUOTE '`'"
        with _copying(connection, f"COPY {_target(connection, table)} FROM STDIN ({form})") as copy:
            copy.write(text.getbuffer())

    return insert


def _interleaved(columns: Sequence[Sequence[Any]]) -> list[Any]:
    """The cells of columns, row after row."""
    cells: list[Any] = [None] * sum(map(len, columns))
    for place, cells_of_column in enumerate(columns):
        cells[place :: len(columns)] = cells_of_column
    return cells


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
        _insert_cells(connection, table, list(chain.from_iterable(rows)), {}, conflict)
    elif rows:
        # An array for each column, since PostgreSQL would plan a statement anew for every row.
        types = (each.type.compile(connection.dialect) for each in table.columns)
        arrays = ", ".join(f"%s::{each.partition(' COLLATE')[0]}[]" for each in types)
        statement = f"INSERT INTO {_target(connection, table)} SELECT * FROM unnest({arrays})"
        columns = tuple(map(list, zip(*rows, strict=True)))
        connection.exec_driver_sql(f"{statement} {conflict}", columns)


def _insert_cells(
    connection: Connection,
    table: Table,
    cells: list[Any],
    shared: Mapping[str, Any],
    conflict: str = "",
) -> None:
    """Insert into SQLite. `cells` has, row after row, the columns that are not in `shared`."""
    columns = sorted(table.columns, key=lambda each: each.name not in shared)
    same, width = [shared[each.name] for each in columns[: len(shared)]], len(columns) - len(shared)
    places = ", ".join([*(f"?{at + 1}" for at in range(len(same))), *"?" * width])
    # OR FAIL leaves the undoing to our transaction, so that SQLite keeps no journal of its own.
    start = f"INSERT OR FAIL INTO {table.name} ({_names(connection, columns)}) VALUES"
    end = 0
    for rows in ROWS_A_STATEMENT:
        step = width * rows
        first, end = end, len(cells) - (len(cells) - end) % step
        if parts := [(*same, *cells[at : at + step]) for at in range(first, end, step)]:
            values = ", ".join([f"({places})"] * rows)
            connection.exec_driver_sql(f"{start} {values} {conflict}", parts)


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
