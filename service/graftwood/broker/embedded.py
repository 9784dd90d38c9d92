"""kombu's `sqla+sqlite` transport, tuned to be the broker of a service on one machine.

It overrides private methods, since kombu has no options for these things. pyproject.toml therefore
caps kombu's version.
"""

import warnings
from queue import Empty
from typing import Any

from kombu.transport import sqlalchemy as sqla
from sqlalchemy import Engine
from sqlalchemy.exc import IntegrityError, SADeprecationWarning

from graftwood.registry.sql.database import create_engine

ANY_WAITING = "SELECT 1 FROM kombu_message WHERE visible LIMIT 1"


class Channel(sqla.Channel):  # type: ignore[misc]
    def _engine_from_config(self) -> Engine:
        with warnings.catch_warnings(action="ignore", category=SADeprecationWarning):
            sqla.ModelBase.registry.configure()  # kombu's tables use the deprecated `noload`
        engine = create_engine(self.connection.client.hostname)
        with engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")  # server and worker start together
            sqla.metadata.create_all(connection)
        return engine

    def _get_or_create(self, queue: str) -> Any:
        try:
            return super()._get_or_create(queue)
        except IntegrityError:  # another process made the queue first
            self.session.rollback()
            return super()._get_or_create(queue)

    def _get(self, queue: str) -> Any:
        # An idle worker asks 20 times a second. kombu's own query takes the write lock, and would
        # keep a tenth of a core busy.
        with self._open()[0].connect() as connection:
            if not connection.exec_driver_sql(ANY_WAITING).first():
                raise Empty
        return super()._get(queue)

    def _put(self, queue: str, payload: Any, **options: Any) -> None:
        # kombu would keep delivered messages for ever.
        self._query_all(queue).filter_by(visible=False).delete(synchronize_session=False)
        super()._put(queue, payload, **options)

    def close(self) -> None:
        super().close()
        if self._session is not None:
            self._session.close()  # or its connection would stay out of the pool


class Transport(sqla.Transport):  # type: ignore[misc]
    Channel = Channel
    polling_interval = 0.05  # the default is a second, and it is refused as an option

    def drain_events(self, connection: Any, timeout: float | None = None) -> None:
        # Celery asks for two seconds, and only between calls does it notice a signal, or
        # acknowledge a finished task and so make room for the next.
        super().drain_events(connection, timeout and min(timeout, self.polling_interval))


def disconnect(url: str) -> None:
    """Close the connections that kombu keeps for the life of the process."""
    if cached := Channel._engines.pop(url, None):
        cached[0].dispose()
