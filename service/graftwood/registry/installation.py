"""Keeps one installation from using another's storage or spool, whose files it would delete.

An installation is one database and the processes that use it. Its id is in the database, and in a
marker file (the mark) in its file storage and in each spool. A spool is the folder where a server
keeps prediction log entries until they reach the database.
"""

import re
from collections.abc import Callable
from contextlib import suppress

from sqlalchemy import inspect, select
from sqlalchemy.orm import Session

from graftwood.errors import ConflictError, UnavailableError
from graftwood.registry.files.in_use import files_in_use
from graftwood.registry.files.storage import FILE, MARK, Storage, mark_folder, parse_mark
from graftwood.registry.records import Installation
from graftwood.registry.sql.database import Database
from graftwood.settings import Settings

UNMARKED = "unmarked"
"""Stands for the owner of what releases 0.1.0 and 0.2.0 stored, since they left no mark."""
UNMARKED_STREAM = re.compile(r"\d+-[0-9a-f]{16}")
"""The name of a spool file from release 0.2.0, which ignores our longer names."""


class SpoolFolder:
    """Reads and writes the mark of the spool, the folder where log entries wait on disk."""

    def __init__(self, settings: Settings) -> None:
        self.path = settings.spool or settings.home / "spool"

    def read_mark(self) -> str | None:
        try:
            return parse_mark((self.path / MARK).read_bytes())
        except FileNotFoundError:
            return None

    def write_mark(self, installation: str, *, replace: bool = False) -> str:
        """Mark the spool as an installation's. Return its owner, who may have won a race."""
        mark_folder(self.path, installation, replace=replace)
        return self.read_mark() or installation

    def has_unmarked_streams(self) -> bool:
        return any(UNMARKED_STREAM.fullmatch(path.name) for path in self.path.glob("*"))


Store = Storage | SpoolFolder


class ForeignStoreError(UnavailableError):
    """The storage or the spool is another installation's."""


def read_installation(session: Session) -> Installation | None:
    """None until the database is migrated."""
    if not inspect(session.connection()).has_table(Installation.__tablename__):
        return None
    return session.scalars(select(Installation)).one()


def owner_of(store: Store) -> str | None:
    """The id in a store's mark; UNMARKED if it is in use without one; None if it is unused."""
    if mark := store.read_mark():
        return mark
    if isinstance(store, Storage):
        is_used = any(FILE.fullmatch(file.name) for file in store.files())
    else:
        is_used = store.has_unmarked_streams()
    # Another process may have marked it, and begun to use it, in the meantime.
    return (store.read_mark() or UNMARKED) if is_used else None


def describe(store: Store, owner: str) -> str:
    """The start of a refusal. A storage's URL is not repeated, since it may hold a password."""
    what = "The storage" if isinstance(store, Storage) else f"The spool {store.path}"
    if owner == UNMARKED:
        return f"{what} is in use by an installation that has not marked it, as 0.2.0 does not"
    return f"{what} belongs to another installation, {owner}"


def refusal(store: Store, owner: str, ours: str | None) -> ForeignStoreError:
    code, setting = ("storage", "STORAGE_URL") if isinstance(store, Storage) else ("spool", "SPOOL")
    remedy = f"write {ours} into" if ours else "delete"
    return ForeignStoreError(
        f"{code}_foreign",
        f"{describe(store, owner)}. Check GRAFTWOOD_DATABASE_URL, or set GRAFTWOOD_{setting} to a "
        f"place of this installation's own. Only if no other database uses the {code}, {remedy} "
        f"the file {MARK!r} in it, and start again.",
    )


def claim(database: Database, store: Store) -> Installation | None:
    """Raise unless the store is this installation's. Mark it if it is free or inherited."""
    owner = owner_of(store)  # first: whoever marks it has migrated the database before
    with database.transaction() as session:
        ours = read_installation(session)
        if ours is None:
            if owner is None or owner == UNMARKED:
                return None
            raise refusal(store, owner, None)
        is_inherited = owner in ours.predecessors
    if is_inherited and owner == UNMARKED and isinstance(store, Storage):
        stored = {file.name for file in store.files()}
        with database.transaction() as session:
            is_inherited = not stored.isdisjoint(files_in_use(session))
    if owner is None or is_inherited:
        owner = store.write_mark(ours.id, replace=owner not in (None, UNMARKED))
    if owner != ours.id:
        raise refusal(store, owner, ours.id)
    return ours


def open_storage(database: Database, settings: Settings) -> Storage:
    """The installation's storage. Each use reads its mark, since it can be taken over any time."""
    storage = Storage(settings.storage_url)
    return storage.guarded(_guard(database, storage))


def _guard(database: Database, storage: Storage) -> Callable[[], None]:
    known: Installation | None = None

    def check() -> None:
        nonlocal known
        if known is None or storage.read_mark() != known.id:
            known = claim(database, storage)

    return check


def claim_stores(database: Database, settings: Settings) -> list[str]:
    """At startup, raise if the storage or spool is another's. Return outages as warnings."""
    storage, spool = Storage(settings.storage_url), SpoolFolder(settings)
    stores: list[Store] = [storage]
    with suppress(OSError):  # A spool that cannot be used says why when it is written.
        if spool.path.is_dir():  # Only a server needs one, and makes it.
            # What has an owner comes first, so that a process that is refused marks nothing.
            stores = [spool, storage] if owner_of(spool) else [storage, spool]
    warnings = []
    for store in stores:
        try:
            claim(database, store)
        except ForeignStoreError as error:
            raise ConflictError(error.code, error.detail) from None  # no wait would mend it
        except (UnavailableError, OSError) as error:
            warnings.append(str(error))
    return warnings
