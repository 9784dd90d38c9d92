from contextlib import closing
from functools import partial

import pytest

from graftwood.registry.sql.database import Database
from graftwood.registry.sql.migration import migrate
from tests.registry.helpers import run


@pytest.fixture
def do(database_url):
    with closing(Database(database_url)) as database:
        migrate(database)
        yield partial(run, database)
