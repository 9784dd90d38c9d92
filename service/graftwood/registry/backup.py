"""Writing and restoring a backup: one zip of the database's rows and the files that they name.

Each row is a JSON line, in the schema of the release that wrote it. A later release builds that
schema, loads the rows and then migrates, so an archive needs no upgrade path of its own.
"""

import base64
import itertools
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from importlib.metadata import version
from operator import itemgetter
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory
from typing import Any, NamedTuple, NotRequired, TypedDict
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile
from zlib import error as ZlibError

import orjson
from sqlalchemy import JSON, Connection, LargeBinary, MetaData, Table, select, update
from sqlalchemy.exc import DataError, IntegrityError
from sqlalchemy.orm import Session

from graftwood.errors import ConflictError, InputError, UnavailableError
from graftwood.registry.files.in_use import files_in_use
from graftwood.registry.files.storage import FILE, MARK, Storage, sync
from graftwood.registry.installation import (
    SpoolFolder,
    Store,
    describe,
    owner_of,
    read_installation,
)
from graftwood.registry.keys import every_key
from graftwood.registry.names import new_id
from graftwood.registry.records import Installation, Key, Now, Record, Webhook
from graftwood.registry.sql import migration
from graftwood.registry.sql.database import SCHEMAS, Database, reachable
from graftwood.registry.sql.migration import Change
from graftwood.registry.sql.queries import insert_rows
from graftwood.schemas import load

FORMAT, MANIFEST = 1, "manifest.json"
LEFT_OUT = ("alembic_version", "sign_ins")
# These have rows even if nobody has stored anything.
BOOKKEEPING = (*LEFT_OUT, "revision", "totals", "spool_streams", "installation")
ROWS_AT_ONCE = 100
# These may have millions of rows, which are short.
LONG_TABLES, LONG_ROWS_AT_ONCE = ("log_entries", "log_outcomes", "log_tallies"), 2000
DAMAGE = (BadZipFile, ZlibError, KeyError, TypeError, ValueError, DataError, IntegrityError)


class Manifest(TypedDict):
    """What an archive says of itself. `rows` counts each table's."""

    format: int
    release: str
    schema: str
    rows: dict[str, int]
    made_at: NotRequired[datetime]


def write_backup(database: Database, storage: Storage, path: Path) -> list[str]:
    """Write an archive, whole or not at all. Returns the files that storage had already lost."""
    earlier = None
    while True:
        with TemporaryDirectory(dir=path.parent) as folder:
            (partial := Path(folder, "backup")).touch(0o600)  # it holds the users' rows
            with ZipFile(partial, "w", ZIP_DEFLATED, compresslevel=1) as archive:
                needed = _write_rows(database, archive)
                absent = [name for name in needed if not _write_file(storage, archive, name)]
            # A file that is newly absent may belong to a dataset that was deleted meanwhile.
            if not absent or absent == earlier:
                sync(partial)
                partial.replace(path)
                return absent
        earlier = absent


def _write_rows(database: Database, archive: ZipFile) -> list[str]:
    with database.snapshot() as connection, Session(connection) as session:
        schema, made_at, rows = migration.schema_of(connection), datetime.now(UTC), {}
        for table in _tables(connection):
            if table.name not in LEFT_OUT:
                rows[str(table.name)] = _write_table(connection, table, archive)
        assert schema is not None
        about = Manifest(
            format=FORMAT, release=version("graftwood"), schema=schema, rows=rows, made_at=made_at
        )
        archive.writestr(MANIFEST, orjson.dumps(about))
        return sorted(files_in_use(session))


def _write_table(connection: Connection, table: Table, archive: ZipFile) -> int:
    # A task comes after its job, so that it can refer to it.
    later = [key.parent.is_not(None) for key in table.foreign_keys if key.column.table is table]
    query = select(table).order_by(*later, *table.primary_key)
    names, written = [str(column.name) for column in table.columns], 0
    with archive.open(f"tables/{table.name}.jsonl", "w", force_zip64=True) as member:
        streamed = connection.execute(query.execution_options(yield_per=_batch_size(table)))
        for batch in streamed.partitions():
            member.write(b"".join(_line(dict(zip(names, row, strict=True))) for row in batch))
            written += len(batch)
    return written


def _line(cells: dict[str, Any]) -> bytes:
    return orjson.dumps(cells, lambda cell: base64.b64encode(cell).decode()) + b"\n"


def _batch_size(table: Table) -> int:
    return LONG_ROWS_AT_ONCE if table.name in LONG_TABLES else ROWS_AT_ONCE


def _write_file(storage: Storage, archive: ZipFile, name: str) -> bool:
    place, digest = storage.locate(name)
    try:
        source = place.open(digest)
    except ConflictError:
        return False
    with source, archive.open(f"files/{name}", "w", force_zip64=True) as member:
        shutil.copyfileobj(source, member, 2**20)
    return True


class Restored(NamedTuple):
    """What an operator should know of a restore."""

    made_at: datetime  # without a time zone if the archive has none
    paused_webhooks: int
    taken_from: list[str]  # the owners of the storage and the spool, if they were taken over
    changes: list[Change]  # the versions that answer otherwise in this release
    keys: list[Key]  # those in force


def restore_backup(
    database: Database,
    storage: Storage,
    path: Path,
    spool: SpoolFolder | None = None,
    *,
    take_over: bool = False,
) -> Restored:
    """Load an archive into an empty database. A failure leaves the database unchanged.

    The result is a new installation. With `take_over` it takes over the storage and spools of the
    installation that was backed up, and of whichever one owns this storage and this spool.
    """
    storage = storage.guarded(None)
    stores: list[Store] = [storage, *([spool] if spool else [])]
    with ExitStack() as undo:
        with _opened(path) as archive, reachable(), database.engine.begin() as connection:
            about = _read_manifest(archive)
            migration.lock_schema(connection)
            with Session(connection) as session:
                # `graftwood migrate` may have made this database, and marked the stores for it.
                ours = empty.id if (empty := read_installation(session)) else new_id("inst")
            _drop_empty_tables(connection)
            owners = {store: owner_of(store) for store in stores}
            others = {store: owner for store, owner in owners.items() if owner and owner != ours}
            if others and not take_over:
                raise _in_use(others)

            migration.upgrade(connection, about["schema"])
            for table in _tables(connection):
                if table.name not in LEFT_OUT:
                    _read_table(connection, table, archive, about["rows"][table.name])
            changes = migration.upgrade(connection)
            original = connection.execute(select(Installation)).one()
            inherited = {original.id, *original.predecessors, *others.values()} - {ours}
            predecessors = sorted(inherited) if take_over else []
            connection.execute(update(Installation).values(id=ours, predecessors=predecessors))
            paused = _pause_webhooks(connection)
            with Session(connection) as session:
                keys = [key for key in every_key(session) if key.is_in_force]

            if owners[storage] is None:
                if (owner := storage.write_mark(ours)) != ours:
                    raise _in_use({storage: owner})
                undo.callback(_empty, storage)
            for member in archive.namelist():
                if FILE.fullmatch(name := member.removeprefix("files/")):
                    _read_file(storage, archive, name)
            zipped_at = datetime(*archive.getinfo(MANIFEST).date_time)  # noqa: DTZ001 (it has no zone)
        undo.pop_all()
    # Only now, so that a restore that fails leaves the original its storage and its spool.
    for store in others:
        store.write_mark(ours, replace=True)
    return Restored(
        about.get("made_at", zipped_at), paused, sorted(set(others.values())), changes, keys
    )


@contextmanager
def _opened(path: Path) -> Iterator[ZipFile]:
    try:
        with ZipFile(path) as archive:
            yield archive
    except DAMAGE as error:
        cause = str(error).partition("\n")[0]
        detail = f"{str(path)!r} is damaged, or is not a backup of Graftwood: {cause}"
        raise InputError("invalid_backup", detail) from error


def _read_manifest(archive: ZipFile) -> Manifest:
    given = orjson.loads(archive.read(MANIFEST))
    if given["format"] > FORMAT or given["schema"] not in SCHEMAS:  # the rest may differ then
        detail = f"The backup is from a newer release, {given['release']}: upgrade Graftwood."
        raise ConflictError("backup_too_new", detail)
    return load(Manifest, given, "manifest", drop_unknown=True)


def _in_use(owners: dict[Store, str]) -> ConflictError:
    found = " ".join(f"{describe(store, owner)}." for store, owner in owners.items())
    return ConflictError(
        "storage_foreign" if isinstance(next(iter(owners)), Storage) else "spool_foreign",
        f"{found} Nothing was restored. For a copy, set GRAFTWOOD_HOME, and GRAFTWOOD_STORAGE_URL "
        "and GRAFTWOOD_SPOOL if you use them, to new places. To replace the original for good, "
        "stop it and add --take-over.",
    )


def _empty(storage: Storage) -> None:
    """Free a storage again that a failed restore had begun to fill."""
    with suppress(UnavailableError):
        for name in (*(file.name for file in storage.files()), MARK):
            storage.remove_named(name)


def _pause_webhooks(connection: Connection) -> int:
    """Pause them all: one may have been deleted since, and receivers cannot tell a copy."""
    return connection.execute(update(Webhook).values(paused_at=Now())).rowcount


def _drop_empty_tables(connection: Connection) -> None:
    """Drop what `graftwood migrate` made, which may be of a later schema than the archive's."""
    tables = _tables(connection)
    if tables and migration.schema_of(connection) is None:
        raise ConflictError("database_in_use", "The database has another program's tables.")
    for table in tables:
        if table.name not in BOOKKEEPING and connection.execute(select(table).limit(1)).first():
            detail = f"The database already holds {table.name}. Restore into a new one."
            raise ConflictError("database_in_use", detail)
    for table in reversed(tables):
        table.drop(connection)


def _read_file(storage: Storage, archive: ZipFile, name: str) -> None:
    place, digest = storage.locate(name)
    with archive.open(f"files/{name}") as member, NamedTemporaryFile() as file:
        shutil.copyfileobj(member, file, 2**20)
        file.flush()
        if place.put(Path(file.name)) != digest:
            raise BadZipFile(f"the content of {name} has changed")


def _read_table(connection: Connection, table: Table, archive: ZipFile, expected: int) -> None:
    binary = [column.name for column in table.columns if isinstance(column.type, LargeBinary)]
    connection.execute(table.delete())  # what its migration put there
    with archive.open(f"tables/{table.name}.jsonl") as member:
        rows: Iterator[dict[str, Any]] = map(orjson.loads, member)
        while batch := list(itertools.islice(rows, _batch_size(table))):
            for row, name in itertools.product(batch, binary):
                row[name] = base64.b64decode(row[name])
            _insert(connection, table, batch)
            expected -= len(batch)
    if expected:
        raise BadZipFile(f"the table {table.name} is not whole")


def _insert(connection: Connection, table: Table, batch: list[dict[str, Any]]) -> None:
    if table.name not in LONG_TABLES:
        connection.execute(table.insert(), batch)
        return
    documents = [column.name for column in table.columns if isinstance(column.type, JSON)]
    for row, name in itertools.product(batch, documents):
        if row[name] is not None:
            row[name] = orjson.dumps(row[name]).decode()
    insert_rows(connection, table, map(itemgetter(*table.columns.keys()), batch))


def _tables(connection: Connection) -> list[Table]:
    """Our tables, as the database has them, each after those that it refers to."""
    ours = {*Record.metadata.tables, *LEFT_OUT}  # keep a table's name here if a release drops it
    (found := MetaData()).reflect(connection, only=lambda name, _: name in ours)
    for table in found.tables.values():
        for column in table.columns:
            if isinstance(column.type, JSON):
                column.type = JSON(none_as_null=True)
    return found.sorted_tables
