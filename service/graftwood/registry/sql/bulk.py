"""Many rows or values in one statement, each database's quickest way."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import orjson
from sqlalchemy import JSON, Connection, Table, TableValuedAlias, Text, cast, column, func, literal
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session


def insert_rows(connection: Connection, table: Table, rows: Iterable[Sequence[Any]]) -> None:
    """Insert rows that have a cell for each of the table's columns, in order.

    Cells go to the driver as they are, past SQLAlchemy's types: JSON must already be text.
    """
    quote = connection.dialect.identifier_preparer.quote
    target = f"{quote(table.name)} ({', '.join(quote(each.name) for each in table.columns)})"
    if connection.dialect.name == "sqlite":
        places = ", ".join("?" * len(table.columns))
        if listed := list(map(tuple, rows)):
            connection.exec_driver_sql(f"INSERT INTO {target} VALUES ({places})", listed)
        return
    statement, failure = f"COPY {target} FROM STDIN", connection.dialect.loaded_dbapi.Error
    try:
        with connection.connection.cursor() as cursor, cursor.copy(statement) as copy:  # type: ignore[attr-defined]
            for row in rows:
                copy.write_row(row)
    except failure as error:
        # As SQLAlchemy would raise it, so that an outage is known for one.
        raise DBAPIError.instance(statement, None, error, failure) from error


def text_values(session: Session, texts: Collection[str]) -> TableValuedAlias:
    """Texts as a table with the one column `value`, sent as a single parameter."""
    listed = literal(orjson.dumps(list(texts)).decode(), Text)
    if session.get_bind().dialect.name == "sqlite":
        return func.json_each(listed).table_valued(column("value", Text))
    return func.json_array_elements_text(cast(listed, JSON)).table_valued(column("value", Text))
