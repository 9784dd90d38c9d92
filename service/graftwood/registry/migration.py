"""Bringing a database to this release's schema, and checking that it is there."""

from functools import cache

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, func, select

from graftwood.errors import ConflictError, UnavailableError
from graftwood.registry.database import Database, reachable

ADVISORY_LOCK = int.from_bytes(b"graftwd")


def alembic_config(connection: Connection | None = None) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "graftwood_migrations:.")
    return config


def migrate(database: Database) -> None:
    """Upgrade in one transaction. Of several callers, one works while the others wait."""
    with reachable(), database.engine.begin() as connection:
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            connection.execute(select(func.pg_advisory_xact_lock(ADVISORY_LOCK)))
        if not _is_current(connection):
            command.upgrade(alembic_config(connection), "head")


def check_migrated(database: Database) -> None:
    """Raise unless the database answers and has this release's schema."""
    with reachable(), database.engine.connect() as connection:
        if not _is_current(connection):
            raise UnavailableError(
                "database_not_migrated", "The database needs migrating: run `graftwood migrate`."
            )


@cache
def _revisions() -> list[str]:
    """Newest first."""
    scripts = ScriptDirectory.from_config(alembic_config())
    return [script.revision for script in scripts.walk_revisions()]


def _is_current(connection: Connection) -> bool:
    revision = MigrationContext.configure(connection).get_current_revision()
    if revision is not None and revision not in _revisions():
        raise ConflictError(
            "database_too_new",
            f"The database has schema {revision}, from a newer release: upgrade Graftwood.",
        )
    return revision == _revisions()[0]
