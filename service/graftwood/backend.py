"""One process's handles on the parts that hold state."""

from graftwood.broker.client import Broker
from graftwood.ingest.process import Reader
from graftwood.registry.installation import open_storage
from graftwood.registry.sql.database import Database
from graftwood.settings import Settings


class Backend:
    """The settings, database, storage, broker and file reader that a use case works with.

    Nothing connects until it is used. Threads may share one; forked processes may not.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = Database(settings.database_url)
        self.storage = open_storage(self.database, settings)
        self.broker = Broker(settings)
        self.reader = Reader()

    def close(self) -> None:
        self.reader.close()
        self.broker.close()
        self.database.close()
