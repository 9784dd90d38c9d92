from contextlib import ExitStack, closing

import pytest

from graftwood.registry.sql.database import Database
from tests.log.helpers import logged_model
from tests.log.spool.host import Host
from tests.support.schema import migrate_quickly


@pytest.fixture
def host(tmp_path, database_url):
    with ExitStack() as stack:
        database = stack.enter_context(closing(Database(database_url)))
        migrate_quickly(database)
        host = Host(tmp_path / "spool", database, stack)
        host.do(logged_model)
        yield host
