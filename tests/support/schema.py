"""Migrating a test's empty database quickly, by repeating the SQL of a real migration.

Most of a migration's time is Alembic's, in loading the scripts and reading tables back.
"""

import secrets

from sqlalchemy import event, inspect, update

from graftwood.registry.records import Installation
from graftwood.registry.sql.migration import migrate

RECORDED = {}  # by dialect


def migrate_quickly(database):
    engine = database.engine
    if inspect(engine).get_table_names():
        migrate(database)
    elif engine.dialect.name not in RECORDED:
        RECORDED[engine.dialect.name] = _record(database)
    else:
        with engine.begin() as connection:
            for statement, parameters in RECORDED[engine.dialect.name]:
                connection.exec_driver_sql(statement, parameters)
            connection.execute(update(Installation).values(id=f"inst_{secrets.token_hex(13)}"))


def _record(database):
    statements = []

    def record(_connection, _cursor, statement, parameters, *_):
        if not statement.lstrip().startswith(("SELECT", "PRAGMA")):
            statements.append((statement, parameters))

    event.listen(database.engine, "before_cursor_execute", record)
    migrate(database)
    event.remove(database.engine, "before_cursor_execute", record)
    return statements
