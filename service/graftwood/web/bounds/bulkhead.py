"""A bound on how many requests do one kind of work at once."""

import threading
from collections import deque

from graftwood.errors import BusyError, GraftwoodError


class Bulkhead:
    """`places` requests work while `queue` more wait up to `seconds`, first come first served.

    `work` names the requests in a refusal.
    """

    def __init__(
        self,
        work: str,
        *,
        places: int,
        queue: int,
        seconds: float,
        refusal: type[GraftwoodError] = BusyError,
    ) -> None:
        self._free, self._queue, self._seconds = places, queue, seconds
        self._refusal = refusal
        self._detail = f"The server is busy with {work}, of which it takes {places} at once."
        self._lock, self._waiting = threading.Lock(), deque[threading.Event]()

    def enter(self) -> None:
        """Take a place, which `leave` must give back, or raise the refusal."""
        with self._lock:
            if self._free:
                self._free -= 1
                return
            if len(self._waiting) >= self._queue:
                raise self._busy()
            self._waiting.append(called := threading.Event())
        called.wait(self._seconds)
        with self._lock:
            if not called.is_set():
                self._waiting.remove(called)
                raise self._busy()

    def leave(self) -> None:
        with self._lock:
            if self._waiting:
                self._waiting.popleft().set()
            else:
                self._free += 1

    def _busy(self) -> GraftwoodError:
        return self._refusal("server_busy", f"{self._detail} Try again shortly.")
