from contextlib import closing

from sqlalchemy import text

from graftwood.registry import history
from graftwood.registry.sql.database import Database
from graftwood.registry.sql.migration import migrate, upgrade

BEFORE = [
    "INSERT INTO models (name, last_number, created_at) VALUES ('m', 1, 0)",
    "INSERT INTO versions (id, model, number, options, metrics, warnings, note, created_at) "
    "VALUES ('v', 'm', 1, '{}', '{}', '[]', 'second', 0)",
    "INSERT INTO events (id, action, model, version, created_at) VALUES "
    "('e1', 'noted', 'm', 1, 0), ('e2', 'noted', 'm', 1, 0), "
    "('e3', 'promoted', 'm', 1, 0), ('e4', 'noted', 'm', 2, 0)",
]


def test_a_stored_note_goes_to_the_event_that_wrote_it(database_url):
    with closing(Database(database_url)) as database:
        with database.engine.begin() as connection:
            upgrade(connection, "0001")
            for statement in BEFORE:
                connection.execute(text(statement))
        migrate(database)
        with database.transaction() as session:
            texts = [event.text for event in history.list_events(session).items]
    assert texts == [None, None, "second", None]
