"""Repeating a piece of work on a background thread. Every such loop of a server is one of these."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from graftwood.errors import GraftwoodError, UnavailableError

REMIND_SECONDS = 60.0
"""How often a failure that goes on is logged again."""

log = logging.getLogger(__name__)


class Periodic:
    """Calls `work` from `start` until `stop`, with a pause of `seconds` between the rounds.

    `work` may return another length for the next pause. A round that fails is logged after the
    sentence `on_failure`, and the loop goes on.

    at_once: the first round comes before the first pause.
    at_end: called on the thread after the last round.
    logs_outages: false if another loop of the same process already says that the database is down.
    """

    def __init__(
        self,
        name: str,
        work: Callable[[], float | None],
        seconds: float,
        on_failure: str,
        *,
        at_once: bool = False,
        at_end: Callable[[], None] | None = None,
        logs_outages: bool = True,
    ) -> None:
        self.is_stopping = False
        self._work, self._seconds, self._at_once, self._at_end = work, seconds, at_once, at_end
        self._on_failure, self._logs_outages = on_failure, logs_outages
        self._logged_at: dict[object, float] = {}  # by the kind of failure
        self._is_failing = False
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        """End the pause. During a round, it makes another follow at once."""
        self._wake.set()

    def stop(self, patience: float | None = None) -> None:
        """Begin no more rounds, and wait up to `patience` seconds for the thread to end."""
        self.is_stopping = True
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join(patience)

    @contextmanager
    def surviving(self, kind: type[Exception] = Exception) -> Iterator[None]:
        """Log an error as a failed round's is, for a step that must not end the whole round."""
        try:
            yield
        except kind as error:
            self._log_failure(error)

    def _run(self) -> None:
        pause: float | None = 0 if self._at_once else None
        while True:
            self._wake.wait(self._seconds if pause is None else pause)
            self._wake.clear()
            if self.is_stopping:
                break
            pause = self._round()
        if self._at_end:
            with self.surviving():
                self._at_end()

    def _round(self) -> float | None:
        try:
            pause = self._work()
        except Exception as error:  # Whatever it was, the thread must live to try again.
            self._is_failing |= self._log_failure(error)
            return None
        if self._is_failing:
            self._is_failing = False
            log.warning("The %s thread is working again.", self._thread.name)
        return pause

    def _log_failure(self, error: Exception) -> bool:
        """Log an error unless its like has just been logged, and say whether it was."""
        if isinstance(error, UnavailableError) and not self._logs_outages:
            return False
        kind = error.code if isinstance(error, GraftwoodError) else type(error)
        if (now := time.monotonic()) - self._logged_at.get(kind, -math.inf) < REMIND_SECONDS:
            return False
        self._logged_at[kind] = now
        if isinstance(error, GraftwoodError):
            cause = f" ({error.__cause__})" if error.__cause__ else ""
            log.warning("%s %s%s", self._on_failure, error, cause)
        else:
            log.error("%s %s", self._on_failure, error, exc_info=error)
        return True
