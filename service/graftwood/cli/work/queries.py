"""The user's own database: reading a query's rows in batches, and writing answers beside them.

This runs where the command does, so no server learns a database's address.
"""

import json
import logging
import os
import re
import secrets
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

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
from graftwood.trees.reading.record import MISSING_NUMBER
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

    # After Ctrl-C or a lost connection, it would log a traceback for the cursor it cannot close.
    logging.getLogger("sqlalchemy.pool.impl.NullPool.query").disabled = True
    try:
        engine = sa.create_engine(url, poolclass=sa.NullPool, pool_logging_name="query")
        connection = engine.connect()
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
        self.not_text = set[str]()
        """The columns in which any value that was read so far is other than text."""
        if self._is_sqlite:
            self._run(f"CREATE TEMPORARY VIEW {self._scratch}_view AS {self._sql}")
            self._declared = self._columns(f"{self._scratch}_view")
            if any(":" in name for name in self._declared):  # a view calls a second `id` `id:1`
                with self._run(self._sql) as result:
                    _check_names(list(result.keys()))
        elif connection.dialect.driver == "psycopg":
            _read_odd_dates_as_text(connection.connection.driver_connection)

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
        with (
            self._run(sql, stream_results=True) as result,
            progress_bar(label, total, "rows") as bar,
        ):
            _check_names(names := list(result.keys()))
            size = max(1, min(ROWS_AT_ONCE, CELLS_AT_ONCE // len(names)))
            is_empty = True
            for rows in result.partitions(size):
                is_empty = False
                columns = zip(names, zip(*rows, strict=True), strict=True)
                yield pl.DataFrame({name: self._column(name, cells) for name, cells in columns})
                bar.update(len(rows))
            if is_empty:
                yield pl.DataFrame(schema=dict.fromkeys(names, pl.Null))

    def _column(self, name: str, cells: Sequence[Any]) -> pl.Series:
        kinds = set(map(type, cells)) - {type(None)}
        if kinds - {str}:
            self.not_text.add(name)
        if isinstance(self._declared.get(name), sa.Boolean) and set(cells) <= {0, 1, None}:
            return _converted(cells, bool, pl.Boolean)
        return _series(cells, kinds)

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
        if not self._is_sqlite and self._connection.dialect.name != "postgresql":
            # MySQL and Oracle, for two, commit at each CREATE and DROP.
            raise InputError("invalid_option", "--into writes to PostgreSQL or SQLite. Give -o.")
        place = self._place(into)
        table = self._quoted(*reversed(place))
        exists = sa.inspect(self._connection).has_table(*place)
        if exists and if_exists == "refuse":
            detail = f"The table {printable(table)} exists. Give --append or --replace."
            raise ConflictError("table_exists", detail)
        is_replaced = exists and if_exists == "replace"

        key = self._scratch
        numbered = f"SELECT row_number() OVER () AS {key}, q.* FROM (\n{self._sql}\n) q"
        self._run(f"CREATE TEMPORARY TABLE {key}_rows AS {numbered}")
        count: int = self._run(f"SELECT count(*) FROM {key}_rows").scalar_one()
        staged = None
        with closing(self._batches(f"SELECT * FROM {key}_rows", "Predicting", count)) as batches:
            for batch in batches:
                keys = batch.drop_in_place(key)
                _check_names(batch.columns)
                answers = answer(batch)
                if staged is None:
                    staged = self._stage(answers)
                    names, select = self._joined(batch.columns, answers.columns)
                    insert = f"INSERT INTO {table} ({', '.join(map(self._quoted, names))}) {select}"
                    # A missing right or a misfit should not wait for the last batch.
                    self._create(f"TEMPORARY TABLE {key}_shape", names, select, staged)
                    if not exists and not self._is_sqlite:  # SQLite would lock the whole file
                        self._create(f"TABLE {table}", names, select, staged)
                        exists = True
                    elif exists and not is_replaced:
                        self._run(f"EXPLAIN {insert}").close()
                self._add(staged, [keys, *answers])
        assert staged is not None

        if self._is_sqlite:  # its driver would commit each CREATE and DROP by itself
            self._connection.commit()
            self._run("BEGIN IMMEDIATE")
        if is_replaced:
            # A table of the same shape is emptied, and so keeps its grants, indexes and views.
            if exists := repr(self._columns(*place)) == repr(self._columns(f"{key}_shape")):
                self._run(f"{'DELETE FROM' if self._is_sqlite else 'TRUNCATE TABLE'} {table}")
            else:
                self._run(f"DROP TABLE {table}")
        if not exists:
            self._create(f"TABLE {table}", names, select, staged)
        self._run(f"{insert} ORDER BY r.{key}")
        for part in ("rows", "answers", "shape"):  # behind a pooler, the session outlives us
            self._run(f"DROP TABLE {key}_{part}")
        self._connection.commit()
        return table, count

    def _add(self, staged: sa.Table, columns: list[pl.Series]) -> None:
        """Insert a batch by the driver's quickest way."""
        if columns[0].is_empty():
            return
        if self._is_sqlite:
            rows = list(zip(*(each.to_list() for each in columns), strict=True))
            marks = ", ".join("?" * len(columns))
            self._connection.exec_driver_sql(f"INSERT INTO {staged.name} VALUES ({marks})", rows)
        else:  # one statement, with an array for each column
            arrays = [
                sa.cast(sa.literal(cells.to_list(), sa.ARRAY(each.type)), sa.ARRAY(each.type))
                for cells, each in zip(columns, staged.columns, strict=True)
            ]
            unnested = sa.select(*map(sa.func.unnest, arrays))
            self._connection.execute(staged.insert().from_select(staged.columns.keys(), unnested))

    def _place(self, into: str) -> tuple[str, str | None]:
        """The table and the schema that TABLE or SCHEMA.TABLE names."""
        schema, name = into.split(".", 1) if "." in into else (None, into)
        if schema is not None and schema not in sa.inspect(self._connection).get_schema_names():
            raise InputError("invalid_option", f"--into: there is no schema {shown(schema)}.")
        # PostgreSQL would cut a longer name short, perhaps to that of another table.
        most = self._connection.dialect.max_identifier_length
        if not 0 < len(name.encode()) <= most:
            raise InputError("invalid_option", f"--into takes a name of 1 to {most:,} bytes.")
        return name, schema

    def _stage(self, answers: pl.DataFrame) -> sa.Table:
        """Make the temporary table of answers. Its columns are numbered, and so need no quotes."""
        columns = [
            sa.Column(
                f"a{at}",
                sa.Double if t.is_float() else sa.BigInteger if t.is_integer() else sa.Text,
            )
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
        if kind != pl.String or name in database.not_text:
            continue
        text = rows.select(pl.nth(at).alias("text")).collect().to_series().drop_nulls()
        text = text.str.strip_chars()
        text = text.filter(~text.str.to_lowercase().is_in(MISSING_NUMBER))
        if 2 * text.cast(pl.Float64, strict=False).is_finite().sum() > len(text):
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
        self.rows = 0

    @property
    def names(self) -> list[str]:
        return self._empty.columns

    def add(self, batch: pl.DataFrame) -> None:
        batch.write_parquet(self._folder / f"batch-{self._count}")
        shapes = [self._empty, batch.clear()] if self._count else [batch.clear()]
        self._empty = pl.concat(shapes, how="vertical_relaxed")
        self._count += 1
        self.rows += batch.height

    def __iter__(self) -> Iterator[pl.DataFrame]:
        for at in range(self._count):
            batch = pl.read_parquet((self._folder / f"batch-{at}").read_bytes())
            yield pl.concat([self._empty, batch], how="vertical_relaxed")

    def write_parquet(self, path: Path) -> None:
        rows = register_io_source(lambda *_: iter(self), schema=self._empty.schema)
        rows.sink_parquet(path, row_group_size=5 * ROWS_AT_ONCE)


# From the driver's values to typed columns.


def _check_names(names: list[str]) -> None:
    if not names:
        raise InputError("empty_file", "The query selects no columns.")
    for name in (name for at, name in enumerate(names) if name in names[:at]):
        detail = f"The query has two columns called {shown(name)}. Rename one with AS."
        raise InputError("duplicate_column", detail)


def _read_odd_dates_as_text(connection: Any) -> None:
    """Python has no date for `infinity`, and psycopg would refuse the whole query for one."""
    import psycopg

    for name in ("date", "timestamp", "timestamptz"):
        oid = connection.adapters.types[name].oid

        class Loader(psycopg.adapt.Loader):
            usual = connection.adapters.get_loader(oid, psycopg.pq.Format.TEXT)(oid, connection)

            def load(self, data: Any) -> Any:
                try:
                    return self.usual.load(data)
                except psycopg.DataError:
                    return bytes(data).decode()

        connection.adapters.register_loader(oid, Loader)


def _series(cells: Sequence[Any], kinds: set[type]) -> pl.Series:
    """`kinds` are the types of the cells that are not NULL. A mixture becomes text."""
    if kinds in (set(), {bool}, {float}, {str}, {date}, {timedelta}):
        return pl.Series(cells)
    if kinds in ({datetime}, {time}) and not any(cell and cell.tzinfo for cell in cells):
        return pl.Series(cells)
    if kinds == {datetime}:
        with suppress(OverflowError):  # past the year 9999 in UTC
            return _converted(cells, lambda cell: cell.astimezone(UTC), pl.Datetime("us", "UTC"))
    if kinds == {int}:
        with suppress(OverflowError, TypeError):  # past 64 bits
            return pl.Series(cells, dtype=pl.Int64)
    if kinds <= {int, float, Decimal}:
        numbers = _converted(cells, float, pl.Float64)
        if float in kinds or not (numbers.is_finite() & (numbers == numbers.floor())).all():
            return numbers
        if (numbers.abs() < 2.0**63).all():  # Whole numbers may be ids, which need every digit.
            return _converted(cells, int, pl.Int64)
    return _converted(cells, _text, pl.String)


def _converted(cells: Sequence[Any], convert: Callable[[Any], Any], dtype: Any) -> pl.Series:
    return pl.Series([None if cell is None else convert(cell) for cell in cells], dtype=dtype)


def _text(cell: Any) -> str:
    if isinstance(cell, dict | list | bool):
        return json.dumps(cell, default=str, ensure_ascii=False)
    return cell.hex() if isinstance(cell, bytes | memoryview) else str(cell)
