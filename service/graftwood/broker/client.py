"""Sending the messages that wake workers. Each is a job's id, and may be lost or come twice."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import parse_qs, urlencode, urlsplit

from celery import Celery

from graftwood.broker import embedded
from graftwood.errors import InputError, UnavailableError
from graftwood.settings import Settings, sqlite_url

# Verifying a `rediss://` broker's certificate, which kombu does not do unless it is asked to.


class UntrustedBrokerError(UnavailableError):
    """The broker answers, but its certificate is refused. Waiting will not mend that."""


def with_verification(url: str, settings: Settings) -> str:
    """Add to a URL the TLS options that it lacks.

    They go in the URL because kombu drops `broker_use_ssl` whole if the URL has one `ssl_` option.
    """
    if not url.startswith("rediss://"):
        return url
    query = urlsplit(url).query
    given = parse_qs(query)
    options = {name: value for name, value in _options(settings).items() if name not in given}
    return f"{url.removesuffix('?')}{'&' if query else '?'}{urlencode(options)}" if options else url


def certificate_refusal(error: BaseException | None) -> UntrustedBrokerError | None:
    """The error to give for a failure to connect, if the certificate caused it."""
    while error is not None:
        if isinstance(error, ssl.SSLCertVerificationError):
            return UntrustedBrokerError(
                "broker_unavailable",
                f"The broker's certificate was refused: {error.verify_message.rstrip('.')}. "
                "Use the host name that it was issued for, and set GRAFTWOOD_BROKER_CA to the "
                "file of the authority that signed it. To connect without verifying, set "
                "GRAFTWOOD_BROKER_VERIFY=false. `ssl_` options in the URL override both.",
            )
        error = error.__cause__ or error.__context__
    return None


def _options(settings: Settings) -> dict[str, str]:
    if not settings.broker_verify:
        return {"ssl_cert_reqs": "none"}
    options = {"ssl_cert_reqs": "required", "ssl_check_hostname": "true"}
    if settings.broker_ca is None:
        return options
    try:
        ssl.create_default_context(cafile=settings.broker_ca)
    except OSError as error:
        detail = f"GRAFTWOOD_BROKER_CA must name a PEM file of certificates: {error.strerror}."
        raise InputError("invalid_setting", detail) from error
    return options | {"ssl_ca_certs": str(settings.broker_ca)}


TASK = "graftwood.run_job"
QUEUE = "graftwood"
PATIENCE_SECONDS = 1


def celery_app(settings: Settings) -> Any:
    """A Celery app with the settings that publishers and workers share."""
    app = Celery("graftwood", set_as_current=False, fixups=[])
    url = settings.broker_url or sqlite_url(settings.home / "broker.db")
    if not settings.embedded:  # kombu takes several URLs, to fail over between
        url = ";".join(with_verification(each, settings) for each in url.split(";"))
    app.conf.update(
        # Unlike `broker_url`, these are not overridden by another program's CELERY_BROKER_URL.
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
        # Connect each time: jobs are rare enough to afford it, and a new connection is never stale.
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
