"""The deadline on request bodies, which granian does not have."""

import io
import sys
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import IO, Any

from werkzeug.exceptions import RequestTimeout

PIECE_BYTES = 2**16
"""So much must arrive within the deadline. A large body may take long, but may not trickle."""
MOST_AWAITED = 256
"""Each awaited body holds a thread. Past this many, those that have stalled longest are dropped."""
GRACE_SECONDS = 1.0
"""No body is dropped for that sooner: in a flood, a prompt caller's thread may be slow to run."""
CHECK_SECONDS = 0.1


class BodyWatch:
    """Reads bodies, while a thread of its own hangs up on the callers who stall."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._reads: dict[tuple[float, int], bool] = {}  # by their start and their thread
        self._held_up = 0.0
        self._lock, self._stopped = threading.Lock(), threading.Event()
        threading.Thread(target=self._run, name="bodies", daemon=True).start()

    def close(self) -> None:
        self._stopped.set()

    def read(self, stream: IO[bytes], size: int) -> bytes:
        """The next piece of a body, of at most `size` bytes."""
        read = self._now(), threading.get_ident()
        self._reads[read] = True
        try:
            piece = stream.read(min(size, PIECE_BYTES))
        finally:
            # Before the lock, or the wait for that would count as the caller's stalling.
            if was_dropped := not self._reads.pop(read, False):
                with self._lock:  # so as not to be hung up on in another caller's request
                    pass
        if was_dropped:
            raise RequestTimeout("The body stopped arriving.")
        return piece

    def _now(self) -> float:
        """A clock that stands still while this process cannot run, which is no caller's fault."""
        return time.monotonic() - self._held_up

    def _run(self) -> None:
        checked_at = time.monotonic()
        while not self._stopped.wait(CHECK_SECONDS):
            now = time.monotonic()
            self._held_up += max(0.0, now - checked_at - 2 * CHECK_SECONDS)
            checked_at = now
            if stalled := self._stalled():
                with self._lock:
                    frames = sys._current_frames()
                    for since, thread in stalled:
                        if self._reads.pop((since, thread), False):
                            _hang_up(frames.get(thread))
                    del frames  # they hold the bodies of requests

    def _stalled(self) -> list[tuple[float, int]]:
        now, newest_first = self._now(), sorted(self._reads.copy(), reverse=True)
        return [
            (since, thread)
            for place, (since, thread) in enumerate(newest_first)
            if now - since > (self._seconds if place < MOST_AWAITED else GRACE_SECONDS)
        ]


def _hang_up(frame: FrameType | None) -> None:
    """Close the connection of the request that `frame` is serving, which ends its read.

    WSGI has no way to do so, and granian shows neither the socket nor the caller's port. But it
    drops a connection whose answer is shorter than promised, so this begins such an answer through
    granian's own handle on the request. Other servers are left to their own timeouts.
    """
    while frame:
        if frame.f_globals.get("__name__") == "granian.wsgi":
            nothing = (piece for piece in list[bytes]())  # granian needs it to have `close`
            frame.f_locals["proto"].response_iter(408, [("Content-Length", "1")], nothing)
            return
        frame = frame.f_back


class PiecewiseBody(io.RawIOBase):
    """A `wsgi.input` that gets its bytes from `read_piece`, which is told the most to return."""

    def __init__(self, read_piece: Callable[[int], bytes]) -> None:
        self._read_piece = read_piece

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        filled = 0
        while filled < len(buffer) and (piece := self._read_piece(len(buffer) - filled)):
            buffer[filled : filled + len(piece)] = piece
            filled += len(piece)
        return filled
