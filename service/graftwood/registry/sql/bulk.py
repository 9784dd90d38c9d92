"""Many rows or values in one statement, each database's quickest way."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import orjson
from sqlalchemy import (
    JSON,
    Column,
    Connection,
    Table,
    TableValuedAlias,
    Text,
    cast,
    column,
    func,
    literal,
)
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session


def insert_rows(connection: Connection, table: Table, rows: Iterable[Sequence[Any]]) -> None:
    """Insert rows that have a cell for each of the table's columns, in order.

    Cells go to the driver as they are, past SQLAlchemy's types: JSON must already be text.
    """
    if connection.dialect.name == "sqlite":
        _execute_many(connection, table, list(map(tuple, rows)))
        return
    statement = f"COPY {_target(connection, table)} FROM STDIN"
    failure = connection.dialect.loaded_dbapi.Error
    try:
        with connection.connection.cursor() as cursor, cursor.copy(statement) as copy:  # type: ignore[attr-defined]
            for row in rows:
                copy.write_row(row)
    except failure as error:
        # As SQLAlchemy would raise it, so that an outage is known for one.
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
