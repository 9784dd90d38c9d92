"""Bringing a database to this release's schema, and checking that it is there."""

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection, func, select

from graftwood.errors import UnavailableError
from graftwood.registry.changed_answers import Change, find_changes, record_changes
from graftwood.registry.sql.database import SCHEMAS, Database, reachable
from graftwood.registry.sql.database import schema_of as schema_of

ADVISORY_LOCK = int.from_bytes(b"graftwd")


def alembic_config(connection: Connection | None = None) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "graftwood_migrations:.")
    return config


def migrate(database: Database) -> list[Change]:
    """Upgrade in one transaction. Of several callers, one works while the others wait."""
    with reachable(), database.engine.begin() as connection:
        lock_schema(connection)
        return [] if is_current(connection) else upgrade(connection)


def lock_schema(connection: Connection) -> None:
    """Keep others from migrating until the transaction ends."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    else:
        connection.execute(select(func.pg_advisory_xact_lock(ADVISORY_LOCK)))


def upgrade(connection: Connection, revision: str = "head") -> list[Change]:
    """Migrate to `revision`. Record and return the versions whose predictions this changes."""
    changes = find_changes(connection) if revision == "head" else []
    command.upgrade(alembic_config(connection), revision)
    record_changes(connection, changes)
    return changes


def check_migrated(database: Database) -> None:
    """Raise unless the database answers and has this release's schema."""
    with reachable(), database.engine.connect() as connection:
        if not is_current(connection):
            raise UnavailableError(
                "database_not_migrated", "The database needs migrating: run `graftwood migrate`."
            )


def is_known(revision: str) -> bool:
    return revision in SCHEMAS


def is_current(connection: Connection) -> bool:
    return schema_of(connection) == SCHEMAS[-1]
