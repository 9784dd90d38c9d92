"""Finding the stored versions whose predictions an upgrade changes, and for which cells.

They are found before migrating, from columns that every schema has, so that a dry run only reads. A
cell that the older release refused, and that all versions can read after it, is not reported.
"""

import zlib
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from sqlalchemy import Connection, select
from sqlalchemy.orm import Session

from graftwood.ingest.wording import shown
from graftwood.registry import history
from graftwood.registry.records import Dataset, Version, VersionPart
from graftwood.registry.sql.database import schema_of

if TYPE_CHECKING:
    from graftwood.trees.tree import Tree

SCHEMA_OF_0_1, SCHEMA_OF_0_2 = "0001", "0008"
MOST_NAMED = 5


class Change(NamedTuple):
    """A version whose predictions an upgrade changes. `text` tells the user how."""

    model: str
    version: int
    text: str

    def __str__(self) -> str:
        return f"Answers change for {self.model} version {self.version}. {self.text}"


def find_changes(connection: Connection) -> list[Change]:
    """What migrating the database from its present schema would change."""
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


def record_changes(connection: Connection, changes: Sequence[Change]) -> None:
    with Session(connection) as session:
        for model, number, text in changes:
            history.record(session, "answers_changed", None, model=model, version=number, text=text)
        session.flush()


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
    more = f" and {len(texts) - MOST_NAMED:,} more" if len(texts) > MOST_NAMED else ""
    return ", ".join(map(shown, texts[:MOST_NAMED])) + more
