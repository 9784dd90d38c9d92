"""Keeps even an idle worker connected, for `migrate` to see, and stops it at a newer schema."""

import logging
import os
import signal
from typing import Any

from celery import bootsteps

from graftwood.errors import ConflictError, UnavailableError
from graftwood.registry.sql.database import Database
from graftwood.registry.sql.migration import check_migrated
from graftwood.settings import Settings

CHECK_SECONDS = 2.0
PATIENCE_SECONDS = 1.0
"""Short, since Celery's loop waits for the check."""

log = logging.getLogger("graftwood.worker")


def schema_step(settings: Settings) -> type:
    """A step of Celery's consumer. A worker that stayed would use up the newer ones' messages."""
    database = Database(settings.database_url)
    database.set_deadline(PATIENCE_SECONDS)

    class SchemaCheck(bootsteps.StartStopStep):  # type: ignore[misc]
        requires = ("celery.worker.consumer.tasks:Tasks",)
        timer: Any = None

        def start(self, consumer: Any) -> None:
            self.timer = consumer.timer.call_repeatedly(CHECK_SECONDS, self.check)
            self.check()

        def check(self) -> None:
            try:
                check_migrated(database)
            except UnavailableError:
                pass  # jobs report an outage
            except ConflictError as error:
                log.error("The worker is stopping. %s", error)
                self.timer.cancel()
                os.kill(os.getpid(), signal.SIGTERM)

        def stop(self, consumer: Any) -> None:
            if self.timer is not None:
                self.timer.cancel()

        shutdown = stop

    return SchemaCheck
