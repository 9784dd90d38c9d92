"""How every command comes by a database that has this release's schema."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from graftwood.cli.terminal import note, warn
from graftwood.errors import ConflictError, NotFoundError
from graftwood.registry.datasets import without_cells
from graftwood.registry.sql.database import Database
from graftwood.registry.sql.migration import check_migrated, migrate
from graftwood.settings import Settings


@contextmanager
def open_database(settings: Settings, *, upgrade: bool = False) -> Iterator[Database]:
    """Embedded, it is migrated as a matter of course; one that others share, only when asked."""
    with closing(Database(settings.database_url)) as database:
        if upgrade or settings.embedded:
            migrate(database)
            migrate_datasets(database, settings)
        else:
            check_migrated(database)
        yield database


def migrate_datasets(database: Database, settings: Settings) -> None:
    """Store the cells of earlier releases' datasets, one by one, so that it may be interrupted."""
    with database.transaction() as session:
        waiting = without_cells(session)
    if not waiting:
        return
    # These are slow to import, and most commands have no other need of them.
    from graftwood.datasets.migration import store_cells
    from graftwood.registry.files.storage import Storage

    note(f"Datasets to migrate: {len(waiting):,}.")
    storage = Storage(settings.storage_url)
    for dataset in waiting:
        try:
            store_cells(database, storage, dataset)
        except (ConflictError, NotFoundError) as error:
            warn([f"{dataset.name} ({dataset.id}) is not migrated. {error.detail}"])
