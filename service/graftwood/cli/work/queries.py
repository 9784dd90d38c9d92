"""The user's own database: reading a query's rows in batches, and writing answers beside them.

This runs where the command does, so no server learns a database's address.
"""

import json
import os
import re
import secrets
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal

import polars as pl
import sqlalchemy as sa
from polars.io.plugins import register_io_source
from sqlalchemy.types import NullType, TypeEngine

from graftwood.cli.flags import Query
from graftwood.cli.terminal import printable
from graftwood.client.progress import progress_bar
from graftwood.errors import ConflictError, InputError, UnavailableError
from graftwood.ingest.options import AskedType
from graftwood.ingest.types.identifiers import SAMPLE_ROWS, is_repeated_id, text_identifier
from graftwood.trees.wording import shown

PASSWORD = "GRAFTWOOD_FROM_PASSWORD"
ROWS_AT_ONCE, CELLS_AT_ONCE = 10_000, 500_000

# Connecting.

_WILL_NOT_PASS = re.compile("authentication failed|no password|does not exist|pg_hba|invalid")


def _address(text: str) -> sa.URL:
    """The URL, with any password from the environment. No refusal repeats a part of it."""
    if re.search(r"://[^:/]*:[^@]*@.*@", text):  # the password's end would be taken for the host
        raise InputError("invalid_option", f"--from: write @ as %40, or set {PASSWORD}.")
    try:
        url = sa.make_url(re.sub("^postgres://", "postgresql://", text))
    except (sa.exc.ArgumentError, ValueError):
        detail = "--from must be a URL, such as postgresql://USER@HOST/NAME or sqlite:///FILE."
        raise InputError("invalid_option", detail) from None
    if url.get_backend_name() != "sqlite":
        return url if url.password else url.set(password=os.environ.get(PASSWORD) or None)
    if "uri" not in url.query and not Path(url.database or "").is_file():  # SQLite would make it
        raise InputError("invalid_option", f"--from: there is no file {url.database or ''!r}.")
    return url


@contextmanager
def open_database(query: Query) -> Iterator["Database"]:
    """Open the query's database. Its errors become refusals, which never hold the password."""
    url = _address(query.url)
    passwords = [url.password, *url.normalized_query.get("password", ())]

    def cause(error: Exception) -> str:
        text = str(getattr(error, "orig", error))
        for password in filter(None, passwords):
            text = text.replace(password, "***")
        return printable(text.partition("\n")[0].rstrip(".")) + "."

    try:
        connection = sa.create_engine(url, poolclass=sa.NullPool).connect()
    except (sa.exc.SQLAlchemyError, ImportError, TypeError, ValueError) as error:
        is_down = isinstance(error, sa.exc.OperationalError)
        kind = UnavailableError if is_down and not _WILL_NOT_PASS.search(str(error)) else InputError
        raise kind("database_unavailable", f"--from cannot be opened: {cause(error)}") from None
    try:
        with connection:
            yield Database(connection, query.sql)
    except sa.exc.SQLAlchemyError as error:
        is_down = getattr(error, "connection_invalidated", False) or "is locked" in cause(error)
        kind = UnavailableError if is_down else InputError
        raise kind("database_error", f"The database says: {cause(error)}") from None


class Database:
    """A connection, and the query whose rows are wanted. Only `write_beside` commits."""

    def __init__(self, connection: sa.Connection, sql: str) -> None:
        self._connection = connection
        self._sql = re.sub(r";[;\s]*(?:--[^\n']*\s*)*\Z", "", sql)
        self._is_sqlite = connection.dialect.name == "sqlite"
        self._scratch = f"graftwood_{secrets.token_hex(4)}"
        # SQLite's values have no type for booleans, and its results name none. A view's columns do.
        self._declared: dict[str, TypeEngine[Any]] = {}
        if self._is_sqlite:
            self._run(f"CREATE TEMPORARY VIEW {self._scratch}_view AS {self._sql}")
            self._declared = self._columns(f"{self._scratch}_view")

    def _run(self, sql: str, **options: Any) -> sa.CursorResult[Any]:
        """Run SQL as it is written: a % or a colon in it marks no parameter."""
        options["no_parameters"] = True
        return self._connection.exec_driver_sql(sql, execution_options=options)

    def _quoted(self, *names: str | None) -> str:
        dialect = self._connection.dialect
        name = ".".join(map(dialect.identifier_preparer.quote_identifier, filter(None, names)))
        return name.replace("%%", "%") if dialect.paramstyle.endswith("format") else name

    def _columns(self, table: str, schema: str | None = None) -> dict[str, TypeEngine[Any]]:
        with warnings.catch_warnings(action="ignore", category=sa.exc.SAWarning):  # unknown types
            found = sa.inspect(self._connection).get_columns(table, schema)
        return {column["name"]: column["type"] for column in found}

    # Reading.

    def batches(self, label: str) -> Generator[pl.DataFrame]:
        """The query's rows, some at a time. With no rows there is one empty frame."""
        return self._batches(self._sql, label, None)

    def _batches(self, sql: str, label: str, total: int | None) -> Generator[pl.DataFrame]:
        with self._run(sql, stream_results=True) as result, progress_bar(label, total, "rows") as bar:
            names = list(result.keys())
            for name in (name for at, name in enumerate(names) if name in names[:at]):
                detail = f"The query has two columns called {shown(name)}. Rename one with AS."
                raise InputError("duplicate_column", detail)
            size = max(1, min(ROWS_AT_ONCE, CELLS_AT_ONCE // len(names)))
            is_empty = True
            for rows in result.partitions(size):
                is_empty = False
                columns = zip(names, zip(*rows, strict=True), strict=True)
                yield pl.DataFrame({n: _series(c, self._declared.get(n)) for n, c in columns})
                bar.update(len(rows))
            if is_empty:
                yield pl.DataFrame(schema=dict.fromkeys(names, pl.Null))

    def is_text(self, column: str) -> bool:
        """Whether a column of strings is so by its type. In SQLite, any column can hold some."""
        return isinstance(self._declared.get(column, sa.Text()), sa.String)

    # Writing.

    def write_beside(
        self, into: str, if_exists: str, answer: Callable[[pl.DataFrame], pl.DataFrame]
    ) -> tuple[str, int]:
        """Write the rows and their answers to a table. Returns its quoted name, and how many.

        `if_exists` is refuse, append or replace.

        The rows are copied to a temporary table, and joined to their answers in the database. So
        their own cells keep their types exactly, `into` may be a table that the query reads, and
        it is locked only at the end.
        """
        place = self._place(into)
        table = self._quoted(*reversed(place))
        exists = sa.inspect(self._connection).has_table(*place)
        if exists and if_exists == "refuse":
            detail = f"The table {printable(table)} exists. Give --append or --replace."
            raise ConflictError("table_exists", detail)

        key = self._scratch
        numbered = f"SELECT row_number() OVER () AS {key}, q.* FROM (\n{self._sql}\n) q"
        self._run(f"CREATE TEMPORARY TABLE {key}_rows AS {numbered}")
        count: int = self._run(f"SELECT count(*) FROM {key}_rows").scalar_one()
        if self._is_sqlite:  # its driver would commit each CREATE and DROP by itself
            self._run("BEGIN")
        staged = None
        batches = self._batches(f"SELECT * FROM {key}_rows", "Predicting", count)
        with closing(batches):
            for batch in batches:
                keys = batch.drop_in_place(key)
                answers = answer(batch)
                if staged is None:
                    staged = self._stage(answers)
                    names, select = self._joined(batch.columns, answers.columns)
                    insert = f"INSERT INTO {table} ({', '.join(map(self._quoted, names))}) {select}"
                    if exists and if_exists == "append":
                        self._run(f"EXPLAIN {insert}").close()  # refuses a misfit early
                if batch.height:
                    rows = zip(keys, *(each.to_list() for each in answers), strict=True)
                    fields = staged.columns.keys()
                    values = [dict(zip(fields, row, strict=True)) for row in rows]
                    self._connection.execute(staged.insert(), values)
        assert staged is not None

        shape = f"{key}_shape"
        self._create(f"TEMPORARY TABLE {shape}", names, select, staged)
        if exists and if_exists == "replace":
            # A table of the same shape is emptied, and so keeps its grants, indexes and views.
            if repr(self._columns(*place)) == repr(self._columns(shape)):
                self._run(f"{'DELETE FROM' if self._is_sqlite else 'TRUNCATE TABLE'} {table}")
            else:
                self._run(f"DROP TABLE {table}")
                exists = False
        if not exists:
            self._create(f"TABLE {table}", names, select, staged)
        self._run(f"{insert} ORDER BY r.{key}")
        self._connection.commit()
        return table, count

    def _place(self, into: str) -> tuple[str, str | None]:
        """The table and the schema that TABLE or SCHEMA.TABLE names."""
        schema, name = into.split(".", 1) if "." in into else (None, into)
        if schema is not None and schema not in sa.inspect(self._connection).get_schema_names():
            raise InputError("invalid_option", f"--into: there is no schema {shown(schema)}.")
        # PostgreSQL would cut a longer name short, perhaps to that of another table.
        if not 0 < len(name.encode()) <= (most := self._connection.dialect.max_identifier_length):
            raise InputError("invalid_option", f"--into takes a name of 1 to {most:,} bytes.")
        return name, schema

    def _stage(self, answers: pl.DataFrame) -> sa.Table:
        """Make the temporary table of answers. Its columns are numbered, and so need no quotes."""
        columns = [
            sa.Column(f"a{at}", sa.Double if t.is_float() else sa.BigInteger if t.is_integer() else sa.Text)
            for at, t in enumerate(answers.dtypes)
        ]
        key = sa.Column("n", sa.BigInteger, primary_key=True, autoincrement=False)
        name = f"{self._scratch}_answers"
        table = sa.Table(name, sa.MetaData(), key, *columns, prefixes=["TEMPORARY"])
        table.create(self._connection)
        return table

    def _joined(self, own: list[str], added: list[str]) -> tuple[list[str], str]:
        """The result's column names, and the SELECT that sets each row beside its answer."""
        key = self._scratch
        cells = [f"r.{self._quoted(name)}" for name in own]
        cells += [f"a.a{at} AS {self._quoted(name)}" for at, name in enumerate(added)]
        tables = f"{key}_rows r JOIN {key}_answers a ON a.n = r.{key}"
        return [*own, *added], f"SELECT {', '.join(cells)} FROM {tables}"

    def _create(self, what: str, names: list[str], select: str, staged: sa.Table) -> None:
        """Make an empty table with the columns of `select`."""
        if not self._is_sqlite:
            self._run(f"CREATE {what} AS {select} WHERE 1 = 0")
            return
        # By that statement, SQLite would declare a BOOLEAN or a DATE as NUM.
        types = [*self._declared.values(), *(column.type for column in staged.columns[1:])]
        dialect = self._connection.dialect
        columns = (
            f"{self._quoted(name)} {'' if isinstance(kind, NullType) else kind.compile(dialect)}"
            for name, kind in zip(names, types, strict=True)
        )
        self._run(f"CREATE {what} ({', '.join(columns)})")


def save(query: Query, path: Path) -> dict[str, AskedType]:
    """Save the rows as Parquet. Returns types for the text that would be guessed to be numbers."""
    spool = Spool(path.parent)
    with open_database(query) as database, closing(database.batches("Reading")) as batches:
        for batch in batches:
            spool.add(batch)
    if not spool.rows:
        raise InputError("empty_file", f"--{query.name} gave no rows.")
    spool.write_parquet(path)
    rows, types = pl.scan_parquet(path, glob=False), dict[str, AskedType]()
    for at, (name, kind) in enumerate(rows.collect_schema().items()):
        if kind != pl.String or not database.is_text(name):
            continue
        text = rows.select(pl.nth(at).alias("text")).collect().to_series().drop_nulls()
        if 2 * text.str.strip_chars().cast(pl.Float64, strict=False).count() > len(text):
            counts, sample = (text.n_unique(), len(text)), list(set(text.head(SAMPLE_ROWS)))
            is_id = text_identifier(*counts, name) or is_repeated_id(name, sample, *counts)
            types[name.strip()] = "ignored" if is_id else "categorical"
    return types


class Spool:
    """Batches kept in files in a folder, to be read back with one type for each column.

    Their own types may differ: in one batch, a column may be all NULL, or all whole numbers.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, self._count, self._empty = folder, 0, pl.DataFrame()
        self.names, self.rows = list[str](), 0

    def add(self, batch: pl.DataFrame) -> None:
        batch.write_parquet(self._folder / f"batch-{self._count}")
        shapes = [self._empty, batch.clear()] if self._count else [batch.clear()]
        self._empty = pl.concat(shapes, how="vertical_relaxed")
        self._count, self.rows, self.names = self._count + 1, self.rows + batch.height, batch.columns

    def __iter__(self) -> Iterator[pl.DataFrame]:
        for at in range(self._count):
            batch = pl.read_parquet((self._folder / f"batch-{at}").read_bytes())
            yield pl.concat([self._empty, batch], how="vertical_relaxed")

    def write_parquet(self, path: Path) -> None:
        rows = register_io_source(lambda *_: iter(self), schema=self._empty.schema)
        rows.sink_parquet(path, row_group_size=5 * ROWS_AT_ONCE)


# From the driver's values to typed columns.


def _series(cells: Sequence[Any], declared: TypeEngine[Any] | None) -> pl.Series:
    kinds = set(map(type, cells)) - {type(None)}

    def each(convert: Callable[[Any], Any], dtype: Any) -> pl.Series:
        return pl.Series([None if cell is None else convert(cell) for cell in cells], dtype=dtype)

    if isinstance(declared, sa.Boolean) and set(cells) <= {0, 1, None}:
        return each(bool, pl.Boolean)
    if kinds in (set(), {bool}, {float}, {str}, {date}, {timedelta}):
        return pl.Series(cells)
    if kinds == {datetime}:
        if any(cell and cell.tzinfo for cell in cells):
            return each(lambda cell: cell.astimezone(UTC), pl.Datetime("us", "UTC"))
        return pl.Series(cells)
    if kinds == {time} and not any(cell and cell.tzinfo for cell in cells):
        return pl.Series(cells)
    if kinds <= {int, float, Decimal}:
        numbers = each(float, pl.Float64)
        if float in kinds or not (numbers.is_finite() & (numbers == numbers.floor())).all():
            return numbers
        if (numbers.abs() < 2.0**63).all():  # Whole numbers may be ids, which need every digit.
            return each(int, pl.Int64)
    return each(_text, pl.String)


def _text(cell: Any) -> str:
    if isinstance(cell, dict | list | bool):
        return json.dumps(cell, default=str, ensure_ascii=False)
    return cell.hex() if isinstance(cell, bytes | memoryview) else str(cell)
