"""Sending the messages that wake workers. Each is a job's id, and may be lost or come twice."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from celery import Celery

from graftwood.broker import embedded
from graftwood.broker.tls import certificate_refusal, with_verification
from graftwood.errors import UnavailableError
from graftwood.settings import Settings, sqlite_url

TASK = "graftwood.run_job"
QUEUE = "graftwood"
PATIENCE_SECONDS = 1


def celery_app(settings: Settings) -> Any:
    """An app with what publishers and workers must agree on."""
    app = Celery("graftwood", set_as_current=False, fixups=[])
    url = settings.broker_url or sqlite_url(settings.home / "broker.db")
    if not settings.embedded:  # kombu takes several URLs, to fail over between
        url = ";".join(with_verification(each, settings) for each in url.split(";"))
    app.conf.update(
        # Unlike `broker_url`, these do not yield to another program's CELERY_BROKER_URL.
        broker_read_url=url,
        broker_write_url=url,
        broker_transport="graftwood.broker.embedded:Transport" if settings.embedded else None,
        task_default_queue=QUEUE,
        task_serializer="json",
        accept_content=["json"],
        task_ignore_result=True,
    )
    return app


class Broker:
    """Publishes job ids. Each method raises UnavailableError promptly if the broker is down."""

    def __init__(self, settings: Settings) -> None:
        self._app = celery_app(settings)

    def publish(self, *job_ids: str) -> None:
        with self._connection() as connection:
            for job_id in job_ids:
                self._app.send_task(
                    TASK, [job_id], connection=connection, retry=False, ignore_result=True
                )

    def waiting(self) -> int:
        """How many messages no worker has taken. It also shows that the broker answers."""
        with self._connection() as connection:
            return int(connection.default_channel.queue_declare(QUEUE).message_count)

    def close(self) -> None:
        self._app.close()
        embedded.disconnect(self._app.conf.broker_write_url)

    @contextmanager
    def _connection(self) -> Iterator[Any]:
        # Jobs are rare beside the cost of connecting, and a new connection is never stale.
        options = {
            "max_retries": 0,
            "socket_timeout": PATIENCE_SECONDS,
            "socket_connect_timeout": PATIENCE_SECONDS,
        }
        try:
            with self._app.connection_for_write(transport_options=options) as connection:
                yield connection
        except Exception as error:  # each transport has errors of its own
            outage = UnavailableError("broker_unavailable", "The broker cannot be reached.")
            raise certificate_refusal(error) or outage from error
