"""Other tests get their schema from `migrate_quickly`, so it must be the one that users get."""

from contextlib import closing

import pytest
from sqlalchemy import MetaData, select
from sqlalchemy.schema import CreateIndex, CreateTable

from graftwood.registry.sql.database import Database
from graftwood.registry.sql.migration import migrate
from tests.support.schema import migrate_quickly


def made_by(migration, url):
    with closing(Database(url)) as database:
        migration(database)
        (schema := MetaData()).reflect(database.engine)
        with database.engine.connect() as connection:
            found = {
                name: (
                    sorted(str(CreateTable(table).compile(connection)).replace(",", "").split()),
                    {str(CreateIndex(index).compile(connection)) for index in table.indexes},
                    connection.execute(select(table)).all(),
                )
                for name, table in schema.tables.items()
            }
    [(installation, predecessors)] = found["installation"][2]
    found["installation"][2][:] = [predecessors]
    return installation, found


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_only_the_installation_differs(kind, tmp_path, postgres_server):
    ids, schemas = set(), []
    for at, migration in enumerate([migrate, migrate_quickly, migrate_quickly]):
        url = (
            f"sqlite:///{tmp_path}/{at}.db" if kind == "sqlite" else postgres_server.new_database()
        )
        installation, schema = made_by(migration, url)
        ids.add(installation)
        schemas.append(schema)
    assert len(ids) == 3
    assert schemas == [schemas[0]] * 3
