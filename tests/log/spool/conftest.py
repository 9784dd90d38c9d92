from contextlib import ExitStack, closing

import pytest

from graftwood.registry.sql.database import Database
from graftwood.registry.sql.migration import migrate
from tests.log.helpers import logged_model
from tests.log.spool.host import Host


@pytest.fixture
def host(tmp_path, database_url):
    with ExitStack() as stack:
        database = stack.enter_context(closing(Database(database_url)))
        migrate(database)
        host = Host(tmp_path / "spool", database, stack)
        host.do(logged_model)
        yield host
