"""Time by the database's clock, so that machines need not agree on it.

Instants are stored as seconds since 1970, on which both databases do the same arithmetic.
"""

from datetime import UTC, datetime

from sqlalchemy import Dialect, Double, TypeDecorator
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement


class Instant(TypeDecorator[datetime]):
    """The type of a column that holds a time."""

    impl = Double
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> float | None:
        return None if value is None else value.timestamp()

    def process_result_value(self, value: float | None, dialect: Dialect) -> datetime | None:
        return None if value is None else datetime.fromtimestamp(value, UTC)


class Now(FunctionElement[float]):
    """The present, as a SQL expression."""

    type = Double()
    inherit_cache = True


@compiles(Now, "sqlite")
def _sqlite_now(element: Now, compiler: SQLCompiler, **_: object) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


@compiles(Now, "postgresql")
def _postgresql_now(element: Now, compiler: SQLCompiler, **_: object) -> str:
    return "date_part('epoch', clock_timestamp())"  # now() stands still within a transaction
