"""Slowing those who send wrong keys. A good key never comes here, so none is ever locked out."""

import threading
import time
from collections import Counter

FREE_TRIES, WINDOW_SECONDS, HOLD_SECONDS = 10, 60, 0.5
# A held request takes a thread from the callers with good keys, so few are held at once.
MOST_HELD, MOST_ADDRESSES = 2, 10_000


class Throttle:
    """One process's count of wrong keys from each address in the present minute."""

    def __init__(self) -> None:
        self._lock, self._places = threading.Lock(), threading.Semaphore(MOST_HELD)
        self._tries, self._since = Counter[str](), time.monotonic()

    def is_due(self, address: str) -> bool:
        with self._lock:
            if time.monotonic() - self._since > WINDOW_SECONDS:
                self._tries, self._since = Counter(), time.monotonic()
            return self._tries[self._known_as(address)] >= FREE_TRIES

    def count(self, address: str) -> None:
        with self._lock:
            self._tries[self._known_as(address)] += 1

    def hold(self) -> None:
        if self._places.acquire(blocking=False):
            time.sleep(HOLD_SECONDS)
            self._places.release()

    def _known_as(self, address: str) -> str:
        """Past the bound on memory, new addresses share one count."""
        return address if address in self._tries or len(self._tries) < MOST_ADDRESSES else ""
