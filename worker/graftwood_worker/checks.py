"""What a worker does on a timer while it is connected to the broker.

They run on Celery's own timer and not on a thread, so a stalled consumer also stops its heartbeat.
"""

import logging
import os
import signal
from contextlib import suppress
from typing import Any

from celery import bootsteps

from graftwood.errors import ConflictError, UnavailableError
from graftwood.jobs.heartbeat import heartbeat_file
from graftwood.registry.sql.database import Database
from graftwood.registry.sql.migration import check_migrated
from graftwood.settings import Settings

SCHEMA_SECONDS = 2.0
PATIENCE_SECONDS = 1.0
"""How long the check of the schema may take. It is short, since Celery's loop waits for it."""

log = logging.getLogger("graftwood.worker")


def checks_step(settings: Settings) -> type:
    """A step that Celery starts at each connection to the broker, and stops at each loss of it."""
    file, database = heartbeat_file(settings), Database(settings.database_url)
    database.set_deadline(PATIENCE_SECONDS)

    class Checks(bootsteps.StartStopStep):  # type: ignore[misc]
        requires = ("celery.worker.consumer.tasks:Tasks",)
        timers: tuple[Any, ...] = ()

        def start(self, consumer: Any) -> None:
            every = consumer.timer.call_repeatedly
            self.schema_timer = every(SCHEMA_SECONDS, self.check_schema)
            self.timers = self.schema_timer, every(settings.lease_seconds / 6, self.beat)
            self.beat(logging.WARNING)
            self.check_schema()

        def beat(self, level: int = logging.DEBUG) -> None:
            """Touch the file that the health check reads."""
            try:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.touch()
            except OSError as error:
                log.log(level, "The health check will fail, though jobs will run: %s", error)

        def check_schema(self) -> None:
            """Stop once a newer release has migrated the database, and leave it the messages.

            This also keeps an idle worker connected, so that `migrate` can see that it runs.
            """
            try:
                check_migrated(database)
            except UnavailableError:
                pass  # jobs report an outage
            except ConflictError as error:
                log.error("The worker is stopping. %s", error)
                self.schema_timer.cancel()
                os.kill(os.getpid(), signal.SIGTERM)

        def stop(self, consumer: Any) -> None:
            if self.timers:
                for timer in self.timers:
                    timer.cancel()
                with suppress(OSError):
                    file.unlink()

        shutdown = stop

    return Checks
