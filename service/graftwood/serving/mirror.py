"""A copy in memory of some state in the database, kept fresh by a thread."""

import logging
import math
import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from graftwood.errors import GraftwoodError, UnavailableError

State = TypeVar("State")

REFRESH_SECONDS = 0.25
PATIENCE_SECONDS = 5.0
"""How long a request waits for a fresh read."""
OVERDUE_SECONDS = 2.0
"""A read that has taken this long counts as failing, until it ends."""

log = logging.getLogger(__name__)


class Mirror(Generic[State]):
    """Holds the latest state that `read` gave, and calls it again several times a second.

    `read` is given the last state, so that it can return it if nothing has changed.

    Only the thread calls `read`. So reads land in order, a burst of misses shares one, and a
    database that hangs holds no request for longer than `PATIENCE_SECONDS`.
    """

    def __init__(self, read: Callable[[State], State], empty: State, stale_seconds: float) -> None:
        self._read, self._state = read, empty
        # Even a setting of zero must cover the gap between two good reads.
        self._stale_seconds = max(stale_seconds, 4 * REFRESH_SECONDS)
        self._read_at = self._tried_at = -math.inf
        self._failure: Exception | None = None  # of the latest read
        self._reading_since = math.inf
        self._stopped = False
        self._wake = threading.Event()
        self._tried = threading.Condition()
        self._thread = threading.Thread(target=self._run, name="mirror", daemon=True)

    @property
    def failure(self) -> Exception | None:
        """Why the state is not being kept fresh, if it is not."""
        if self._failure is None and time.monotonic() - self._reading_since > OVERDUE_SECONDS:
            return UnavailableError("database_unavailable", "The database is not answering.")
        return self._failure

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopped = True
        self._wake.set()
        self._thread.join(PATIENCE_SECONDS)

    def known(self) -> State:
        """The last known state, unless it is too old to trust."""
        if time.monotonic() - self._read_at > self._stale_seconds:
            return self.fresh()
        return self._state

    def fresh(self) -> State:
        """The state as it is now."""
        if self.catch_up():
            return self._state
        if isinstance(failure := self.failure, GraftwoodError):
            raise UnavailableError(failure.code, failure.detail)
        raise UnavailableError("database_unavailable", "The database cannot be read.")

    def catch_up(self) -> bool:
        """Wait for a read that starts after this call, and say whether it worked."""
        asked_at = time.monotonic()
        self._wake.set()
        # In an outage, misses must not use up the threads that could be answering from memory.
        patience = REFRESH_SECONDS if self.failure else PATIENCE_SECONDS
        with self._tried:
            self._tried.wait_for(lambda: self._tried_at >= asked_at, patience)
        return self._read_at >= asked_at

    def _run(self) -> None:
        while not self._stopped:
            self._wake.clear()
            self._refresh()
            self._wake.wait(REFRESH_SECONDS)

    def _refresh(self) -> None:
        self._reading_since = started_at = time.monotonic()
        try:
            self._state = self._read(self._state)
        except Exception as error:  # Whatever it was, the thread must live to try again.
            if not self._failure:
                log.warning("Keys and aliases are not being refreshed. %s", error)
            self._failure = error
            if isinstance(error, GraftwoodError) and error.code == "database_too_new":
                self._read_at = -math.inf  # a key may have limits that this release cannot see
        else:
            if self._failure:
                log.warning("Keys and aliases are being refreshed again.")
            self._read_at, self._failure = started_at, None
        self._reading_since = math.inf
        with self._tried:
            self._tried_at = started_at
            self._tried.notify_all()
