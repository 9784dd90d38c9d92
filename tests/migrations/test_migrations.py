import subprocess
import sys
from contextlib import ExitStack, closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from graftwood.errors import ConflictError, UnavailableError
from graftwood.registry.records import Record
from graftwood.registry.sql.database import Database
from graftwood.registry.sql.migration import check_migrated, migrate
from graftwood.settings import Settings
from tests.support.machine import free_port

MIGRATE_ON_CUE = """
import sys
from graftwood.registry.sql.database import Database
from graftwood.registry.sql.migration import migrate
database = Database(sys.argv[1])
print("ready", flush=True)
sys.stdin.read()
migrate(database)
"""


@pytest.fixture
def database(database_url):
    with closing(Database(database_url)) as database:
        yield database


def test_the_migrations_build_the_schema_of_the_records(database):
    with pytest.raises(UnavailableError, match="graftwood migrate"):
        check_migrated(database)
    migrate(database)
    migrate(database)
    check_migrated(database)
    with database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Record.metadata) == []


def test_processes_may_migrate_at_once(database_url, database):
    command = [sys.executable, "-c", MIGRATE_ON_CUE, database_url]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with ExitStack() as stack:
        processes = [stack.enter_context(subprocess.Popen(command, **pipes)) for _ in range(2)]
        for process in processes:
            process.stdout.readline()
        for process in processes:
            process.stdin.close()
        assert [process.wait() for process in processes] == [0, 0]
    check_migrated(database)


def test_a_database_from_a_newer_release_is_refused(database):
    migrate(database)
    with database.engine.begin() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    for action in (migrate, check_migrated):
        with pytest.raises(ConflictError, match="newer release"):
            action(database)


def test_sqlite_uses_wal_in_a_home_of_any_name(tmp_path):
    home = tmp_path / "100% my?home #é"
    with closing(Database(Settings(home=home).database_url)) as database:
        migrate(database)
        with database.engine.connect() as connection:
            assert connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"
    assert (home / "graftwood.db").exists()


def test_a_database_that_is_down_is_unavailable():
    database = Database(f"postgresql://graftwood@127.0.0.1:{free_port()}/graftwood")
    with pytest.raises(UnavailableError, match="cannot be used"):
        check_migrated(database)
