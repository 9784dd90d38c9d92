"""Touches a file on a timer, to show the health check that the worker is connected and alive."""

import logging
from contextlib import suppress
from typing import Any

from celery import bootsteps

from graftwood.jobs.heartbeat import heartbeat_file
from graftwood.settings import Settings

log = logging.getLogger("graftwood.worker")


def heartbeat_step(settings: Settings) -> type:
    """A step that Celery starts at each connection to the broker, and stops at each loss of it."""
    file = heartbeat_file(settings)

    def beat() -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()

    def beat_quietly() -> None:
        with suppress(OSError):
            beat()

    class Heartbeat(bootsteps.StartStopStep):  # type: ignore[misc]
        requires = ("celery.worker.consumer.tasks:Tasks",)
        timer: Any = None

        def start(self, consumer: Any) -> None:
            try:
                beat()
            except OSError as error:
                log.warning("The health check will fail, though jobs will run: %s", error)
            self.timer = consumer.timer.call_repeatedly(settings.lease_seconds / 6, beat_quietly)

        def stop(self, consumer: Any) -> None:
            if self.timer is not None:
                self.timer.cancel()
                with suppress(OSError):
                    file.unlink()

        shutdown = stop

    return Heartbeat
