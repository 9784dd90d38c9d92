"""How every command comes by a database that has this release's schema."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from graftwood.registry.sql.database import Database
from graftwood.registry.sql.migration import check_migrated, migrate
from graftwood.settings import Settings


@contextmanager
def open_database(settings: Settings, *, upgrade: bool = False) -> Iterator[Database]:
    """Embedded, it is migrated as a matter of course; one that others share, only when asked."""
    with closing(Database(settings.database_url)) as database:
        if upgrade or settings.embedded:
            migrate(database)
        else:
            check_migrated(database)
        yield database
