"""A client-side timeout on calls to PostgreSQL, since a frozen server enforces none itself."""

import math
import time
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from typing import Any

import psycopg
from sqlalchemy import Engine, event

REST_SECONDS = 1.0
"""After an attempt to connect times out, others fail at once for this long."""

# A pooler gives its clients fake process ids, so behind one the call is assumed to be running.
IS_WORKING = """
SELECT pg_backend_pid() <> %(asker)s OR EXISTS (
    SELECT FROM pg_stat_activity WHERE pid = %(pid)s AND wait_event_type IS DISTINCT FROM 'Client'
)"""
END_TRANSACTION = """
SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE pid = %(pid)s AND usename = session_user AND xact_start < now() - %(seconds)s * interval '1 s'
"""


class NoAnswerError(psycopg.OperationalError):
    """The deadline has passed, and the connection is closed."""


class ImpatientConnection(psycopg.Connection[Any]):
    """A connection that closes when the server is silent for `seconds` during a call."""

    seconds = math.inf
    connect_again: Callable[[], "ImpatientConnection"] | None = None
    """If set, opens a second connection to ask whether the call is merely slow."""

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        """Every call to the server passes through here."""
        try:
            return super().wait(self._within_deadline(gen), *arguments, **options)
        except TimeoutError:
            self.pgconn.finish()
            detail = f"PostgreSQL did not answer within {self.seconds:g} seconds."
            raise NoAnswerError(detail) from None

    def _within_deadline(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """Wrap psycopg's generator for a call, and raise TimeoutError after a long silence.

        psycopg resumes the generator when the socket is ready, and at intervals with 0.
        """
        heard_at = time.monotonic()
        try:
            wanted = next(steps)
            while True:
                ready = yield wanted
                if ready:
                    heard_at = time.monotonic()
                elif time.monotonic() - heard_at > self.seconds:
                    # The answer may have come while the server was being asked.
                    if not (self._is_server_working() or (ready := (yield wanted))):
                        raise TimeoutError
                    heard_at = time.monotonic()
                wanted = steps.send(ready)
        except StopIteration as end:
            return end.value

    def _is_server_working(self) -> bool:
        """Whether this call is still running there. If not, the locks that it left are freed."""
        if self.connect_again is None:
            return False
        try:
            with closing(self.connect_again()) as asker:
                asker.seconds = self.seconds
                values = {
                    "asker": asker.info.backend_pid,
                    "pid": self.info.backend_pid,
                    "seconds": self.seconds,
                }
                if asker.execute(IS_WORKING, values).fetchone() == (True,):
                    return True
                asker.execute(END_TRANSACTION, values)
                return False
        except (NoAnswerError, psycopg.errors.ConnectionTimeout):
            return False
        except psycopg.OperationalError:  # A refusal, as of one connection too many, tells nothing.
            return True


def set_deadline(engine: Engine, seconds: float, *, allow_long_statements: bool = False) -> None:
    """Give the deadline to each connection that the engine makes after this call."""
    fail_fast_until = 0.0

    @event.listens_for(engine, "do_connect")
    def connect(_dialect: Any, _record: Any, arguments: Any, options: Any) -> ImpatientConnection:
        nonlocal fail_fast_until
        # Otherwise requests that queue, as for one tree, would each wait out a timeout in turn.
        if time.monotonic() < fail_fast_until:
            raise psycopg.OperationalError("PostgreSQL did not answer a moment ago.")
        try:
            connection = ImpatientConnection.connect(*arguments, **options)
        except psycopg.errors.ConnectionTimeout:
            fail_fast_until = time.monotonic() + REST_SECONDS
            raise
        connection.seconds = seconds
        if allow_long_statements:
            options = options | {"connect_timeout": math.ceil(seconds)}
            connection.connect_again = partial(ImpatientConnection.connect, *arguments, **options)
        return connection
