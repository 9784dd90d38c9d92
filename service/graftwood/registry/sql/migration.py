"""Bringing a database to this release's schema, and finding the answers that this changes."""

import zlib
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from sqlalchemy import Connection, func, select
from sqlalchemy.orm import Session

from graftwood.errors import UnavailableError
from graftwood.registry import history
from graftwood.registry.records import Dataset, Version, VersionPart
from graftwood.registry.sql.database import SCHEMAS, Database, reachable
from graftwood.registry.sql.database import schema_of as schema_of
from graftwood.trees.wording import listed, shown

if TYPE_CHECKING:
    from alembic.config import Config

    from graftwood.trees.tree import Tree

ADVISORY_LOCK = int.from_bytes(b"graftwd")
SCHEMA_OF_0_1, SCHEMA_OF_0_2 = "0001", "0008"
MOST_NAMED = 5


class Change(NamedTuple):
    """A version whose predictions an upgrade changes. `text` tells the user how."""

    model: str
    version: int
    text: str

    def __str__(self) -> str:
        return f"Answers change for {self.model} version {self.version}. {self.text}"


def alembic_config(connection: Connection | None = None) -> "Config":
    from alembic.config import Config  # slow to import, and only migrating needs it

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
    from alembic import command

    changes = find_changes(connection) if revision == "head" else []
    command.upgrade(alembic_config(connection), revision)
    with Session(connection) as session:
        for model, number, text in changes:
            history.record(session, "answers_changed", None, model=model, version=number, text=text)
        session.flush()
    return changes


def check_migrated(database: Database) -> None:
    """Raise unless the database answers and has this release's schema."""
    with reachable(), database.engine.connect() as connection:
        if not is_current(connection):
            raise UnavailableError(
                "database_not_migrated", "The database needs migrating: run `graftwood migrate`."
            )


def is_current(connection: Connection) -> bool:
    return schema_of(connection) == SCHEMAS[-1]


def find_changes(connection: Connection) -> list[Change]:
    """The stored versions whose predictions a migration would change, and for which cells.

    It reads columns that every schema has, so that a dry run writes nothing. A cell that the older
    release refused, and that all versions can read after it, is not reported.
    """
    schema = schema_of(connection)
    if schema is None or schema > SCHEMA_OF_0_2:
        return []
    from graftwood.registry.versions import unpack_tree  # NumPy is slow to import

    changes = []
    versions = select(Version.id, Version.model, Version.number, Version.dataset)
    versions = versions.order_by(Version.model, Version.number)
    for version_id, model, number, dataset in connection.execute(versions).all():
        part = select(VersionPart.content).filter_by(version_id=version_id, name="pruned")
        try:
            tree = unpack_tree(connection.scalar(part) or b"")
        except (zlib.error, ValueError):
            continue  # a damaged version gives no answers, and must not stop the upgrade
        sentences = list(_since_0_1(connection, tree, dataset)) if schema == SCHEMA_OF_0_1 else []
        if sentences := [*sentences, *_since_0_2(tree, schema)]:
            changes.append(Change(model, number, " ".join(sentences)))
    return changes


def _since_0_1(connection: Connection, tree: "Tree", dataset_id: str | None) -> Iterator[str]:
    """The changes from migration 0002, by which a version reads rows as in its training file."""
    stored = select(Dataset.columns, Dataset.warnings, Dataset.reading).filter_by(id=dataset_id)
    dataset = connection.execute(stored).first()
    tested = [feature.name for feature in tree.tested_features]
    if dataset is None or not tested:
        return
    columns, warnings, options = dataset
    if tokens := options["missing"]:
        yield f"It takes {_listed(tokens)} for a missing value in {_listed(tested)}."
    own_reading = import_module("graftwood_migrations.versions.0002_reading")._own_reading
    marked = {column["name"] for column in columns if own_reading(column, warnings, options)}
    if names := [name for name in tested if name in marked]:
        yield f"It reads {_listed(names)} by its training file's decimal mark, unit or date order."


def _since_0_2(tree: "Tree", schema: str) -> Iterator[str]:
    """The changes from this release's rules for cells, which apply to unchanged trees too."""
    from graftwood.ingest.requests.rows import features_to_read
    from graftwood.trees.reading.categories import CategoryRule, likeness

    booleans, fractions, lenient = [], [], []
    tested = {feature.name for feature in tree.tested_features}
    for feature in features_to_read(tree):
        if feature.name not in tested:
            continue
        if CategoryRule(feature.values).alike.keys() - map(likeness, feature.values):
            booleans.append(feature.name)
        if "fractions" in feature.reading.styles and not feature.zero_one:
            fractions.append(feature.name)
        if feature.reading.unreadable and (feature.type == "date" or feature.zero_one):
            lenient.append(feature.name)
    if booleans:
        yield f"Other words for true and false match the values of {_listed(booleans)}."
    if fractions and schema != SCHEMA_OF_0_1:  # which refused the sign
        yield f"In a table, 19% is 0.19 and not 19 in {_listed(fractions)}."
    if lenient:
        yield f"More spellings are read, and not taken for missing, in {_listed(lenient)}."


def _listed(texts: Sequence[str]) -> str:
    return listed(list(map(shown, texts)), MOST_NAMED)
