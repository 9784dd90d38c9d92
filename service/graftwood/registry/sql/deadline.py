"""A deadline on PostgreSQL's answers, kept by the client, since a frozen server keeps none."""

import time
from collections.abc import Generator
from typing import Any

import psycopg
from sqlalchemy import Engine, event

REST_SECONDS = 1.0
"""After an attempt to connect times out, others fail at once for this long."""


class ImpatientConnection(psycopg.Connection[Any]):
    """Closes itself when the server has been silent for `seconds` in the middle of a call."""

    seconds = float("inf")

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        """Every call to the server passes through here."""
        try:
            return super().wait(_within(self.seconds, gen), *arguments, **options)
        except TimeoutError:
            self.pgconn.finish()
            detail = f"PostgreSQL did not answer within {self.seconds:g} seconds."
            raise psycopg.OperationalError(detail) from None


def set_deadline(engine: Engine, seconds: float) -> None:
    """Give the deadline to each connection that the engine makes after this call."""
    rest_until = 0.0

    @event.listens_for(engine, "do_connect")
    def connect(_dialect: Any, _record: Any, arguments: Any, options: Any) -> ImpatientConnection:
        nonlocal rest_until
        # Otherwise requests that queue, as for one tree, would each wait out a timeout in turn.
        if time.monotonic() < rest_until:
            raise psycopg.OperationalError("PostgreSQL did not answer a moment ago.")
        try:
            connection = ImpatientConnection.connect(*arguments, **options)
        except psycopg.errors.ConnectionTimeout:
            rest_until = time.monotonic() + REST_SECONDS
            raise
        connection.seconds = seconds
        return connection


def _within(seconds: float, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """psycopg resumes a call's steps when its socket is ready, and with 0 at intervals if not."""
    heard_at = time.monotonic()
    try:
        wanted = next(steps)
        while True:
            if ready := (yield wanted):
                heard_at = time.monotonic()
            elif time.monotonic() - heard_at > seconds:
                raise TimeoutError
            wanted = steps.send(ready)
    except StopIteration as end:
        return end.value
