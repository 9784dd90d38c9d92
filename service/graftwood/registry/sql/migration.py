"""Bringing a database to this release's schema, and checking that it is there."""

from functools import cache

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, func, select

from graftwood.errors import ConflictError, UnavailableError
from graftwood.registry.sql.database import Database, reachable

ADVISORY_LOCK = int.from_bytes(b"graftwd")


def alembic_config(connection: Connection | None = None) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "graftwood_migrations:.")
    return config


def migrate(database: Database) -> None:
    """Upgrade in one transaction. Of several callers, one works while the others wait."""
    with reachable(), database.engine.begin() as connection:
        lock_schema(connection)
        if not _is_current(connection):
            upgrade(connection)


def lock_schema(connection: Connection) -> None:
    """Keep others from migrating until the transaction ends."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    else:
        connection.execute(select(func.pg_advisory_xact_lock(ADVISORY_LOCK)))


def upgrade(connection: Connection, revision: str = "head") -> None:
    command.upgrade(alembic_config(connection), revision)


def check_migrated(database: Database) -> None:
    """Raise unless the database answers and has this release's schema."""
    with reachable(), database.engine.connect() as connection:
        if not _is_current(connection):
            raise UnavailableError(
                "database_not_migrated", "The database needs migrating: run `graftwood migrate`."
            )


@cache
def _revisions() -> list[str]:
    """The schemas that this release knows, newest first."""
    scripts = ScriptDirectory.from_config(alembic_config())
    return [script.revision for script in scripts.walk_revisions()]


def is_known(revision: str) -> bool:
    return revision in _revisions()


def schema_of(connection: Connection) -> str | None:
    """The database's revision, if it has been migrated at all. A newer one is refused."""
    revision = MigrationContext.configure(connection).get_current_revision()
    if revision is not None and not is_known(revision):
        raise ConflictError(
            "database_too_new",
            f"The database has schema {revision}, from a newer release: upgrade Graftwood.",
        )
    return revision


def _is_current(connection: Connection) -> bool:
    return schema_of(connection) == _revisions()[0]
