from contextlib import closing
from functools import partial

import pytest

from graftwood.registry.sql.database import Database
from tests.registry.helpers import run
from tests.support.schema import migrate_quickly


@pytest.fixture
def do(database_url):
    with closing(Database(database_url)) as database:
        migrate_quickly(database)
        yield partial(run, database)
