"""Stops the worker when a newer release migrates the database.

The check also keeps an idle worker connected, so that `migrate` can see that it is running.
"""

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
    """A Celery bootstep that checks the schema on a timer.

    An outdated worker must stop, or it would consume the messages meant for the new workers.
    """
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
