"""The Celery app: one task, which runs the job that a message names."""

import ctypes
import logging
import multiprocessing
from functools import cache
from typing import Any

from celery import signals
from kombu.transport import redis, virtual

from graftwood.backend import Backend
from graftwood.broker.client import TASK, celery_app
from graftwood.jobs.runner import run_job
from graftwood.settings import Settings
from graftwood_worker.checks import checks_step

# A job is failed and told to stop at its limit. This much later a forked child is killed.
GRACE_SECONDS = 30
# Without these, a worker whose connection dies in silence would wait on it for ever.
REDIS_DEADLINES = {"socket_timeout": 5, "socket_connect_timeout": 5, "health_check_interval": 5}

log = logging.getLogger("graftwood.worker")


class QoS(redis.QoS):  # type: ignore[misc]
    """Frees a message's prefetch slot even if Redis is down when it is acknowledged.

    kombu leaves the slot taken. With every slot taken the worker reads nothing, so it would never
    notice the lost connection and reconnect.
    """

    def ack(self, delivery_tag: str) -> None:
        try:
            super().ack(delivery_tag)
        finally:
            virtual.QoS.ack(self, delivery_tag)

    def reject(self, delivery_tag: str, requeue: bool = False) -> None:
        try:
            super().reject(delivery_tag, requeue)
        finally:
            virtual.QoS.ack(self, delivery_tag)


def create_app(settings: Settings) -> Any:
    redis.Channel.QoS = QoS
    app = celery_app(settings)
    app.conf.update(
        # Together these keep a busy worker from holding a job that a free one could start.
        task_acks_late=True,
        worker_prefetch_multiplier=1,
        task_time_limit=settings.max_job_seconds + GRACE_SECONDS,
        broker_transport_options={} if settings.embedded else REDIS_DEADLINES,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_enable_remote_control=False,
    )
    app.steps["consumer"].add(checks_step(settings))
    # Shared memory, since the signal reaches the parent while jobs may run in forked children.
    stopping = multiprocessing.RawValue(ctypes.c_bool, False)

    def stop(**_: object) -> None:
        stopping.value = True

    @cache
    def backend() -> Backend:  # made after the fork, so that each child has its own connections
        backend = Backend(settings)
        backend.database.set_deadline(settings.database_seconds, allow_long_statements=True)
        return backend

    def run(job_id: str) -> None:
        run_job(backend(), job_id, lambda: stopping.value)

    # With a receiver here, Celery leaves logging as it finds it.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    signals.worker_ready.connect(lambda **_: log.info("The worker is ready."), weak=False)
    signals.worker_shutting_down.connect(stop, weak=False)
    app.task(name=TASK, shared=False)(run)
    return app
