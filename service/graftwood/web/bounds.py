"""Protection from overload: limits on concurrent requests, and a deadline for stalled bodies.

Each kind of work has its own limit, a bulkhead, so that a flood of one cannot starve the others. A
request gives up its place while it waits for the client to send more.
"""

import io
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import lru_cache
from types import FrameType
from typing import IO, Any

from flask import Flask, Request, g, request
from werkzeug import Response
from werkzeug.exceptions import RequestTimeout

from graftwood.errors import BusyError, GraftwoodError, UnavailableError
from graftwood.settings import Settings
from graftwood.web.access import SESSION_COOKIE


class Bulkhead:
    """Limits how many requests do one kind of work at once.

    `places` requests run while `queue` more wait for up to `seconds`, first come first served. The
    rest are refused, with a message that calls the requests `work`.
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


SMALL_BYTES = 2**14
"""A prediction request up to this size never waits behind larger ones."""

# By endpoint, or by the group that an endpoint is in. Any other route is a database route.
UNBOUNDED = {"Health", "docs", "dashboard.static_file"}
UPLOADS = {"Datasets.upload", "Datasets.read_again"}
TAKE_FILES = {"Jobs.score", "Log.send_outcomes"}  # uploads, if they are sent a form
ASK_PROVIDER = {"dashboard.signing_in.go_to_provider", "dashboard.signing_in.come_back"}
PREDICTIONS = {"Predictions", "MLflow", "Open Inference"}
HEAVY = {
    "Datasets.get_profile",
    "Datasets.list_rows",
    "Edits.preview_edit",
    "Exports",
    "Inspection.compare_versions",
    "Inspection.explain_split",
    "Inspection.get_pruning_path",
    "Inspection.preview_pruning",
    "Log.erase_entries",
    "Log.get_performance",
    "Log.list_entries",
    "Log.send_outcomes",
    "Models.get_tree",
    "dashboard.challenger",
    "dashboard.datasets.list_classes",
    "dashboard.datasets.show_dataset",
    "dashboard.log",
    "dashboard.models.show_diff",
    "dashboard.performance",
    "dashboard.version",
}


class Bulkheads:
    """One process's bulkheads, and which request uses which.

    All their places and queues together must fit well within the server's threads.
    """

    def __init__(self, settings: Settings) -> None:
        self.uploads = Bulkhead(
            "uploads", places=settings.concurrent_uploads, queue=64, seconds=120
        )
        self.heavy = Bulkhead("heavy pages and exports", places=4, queue=64, seconds=30)
        self.database = Bulkhead(
            "requests to the database", places=8, queue=128, seconds=10, refusal=UnavailableError
        )
        self._sign_ins = Bulkhead("company sign-ins", places=8, queue=32, seconds=10)
        self._batches = Bulkhead("large prediction requests", places=8, queue=128, seconds=30)
        # One for each model, so that callers who wait for a tree to load hold up no other tree's.
        self._of_model = lru_cache(4096)(_model_bulkhead)

    def for_prediction(self, model: str, size: int) -> Bulkhead:
        return self._of_model(model) if size <= SMALL_BYTES else self._batches

    def for_request(self, request: Request, size: int) -> Bulkhead | None:
        """The bulkhead for a request with a body of `size` bytes, or None if it has no limit."""
        if request.endpoint is None:
            return None
        names = {request.endpoint, request.endpoint.rpartition(".")[0]}
        if names & UNBOUNDED:
            return None
        if names & PREDICTIONS:
            model = (request.view_args or {}).get("name")
            return self.for_prediction(model, size) if model else None
        if names & UPLOADS or (request.mimetype == "multipart/form-data" and names & TAKE_FILES):
            return self.uploads
        if names & ASK_PROVIDER:
            return self._sign_ins
        return self.heavy if names & HEAVY else self.database


def _model_bulkhead(_model: str) -> Bulkhead:
    return Bulkhead("predictions from this model", places=64, queue=128, seconds=10)


PIECE_BYTES = 2**16
"""So much must arrive within the deadline. A large body may take long, but may not trickle."""
MOST_AWAITED = 256
"""Each awaited body holds a thread. Past this many, those that have stalled longest are dropped."""
GRACE_SECONDS = 1.0
"""Even then a body gets this long, since in a flood a prompt caller's thread may run late."""
CHECK_SECONDS = 0.1


class BodyWatch:
    """Reads request bodies, and hangs up on callers who stall. Granian has no such timeout."""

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
        """A clock that stops while this process cannot run, which is no caller's fault."""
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


class Turn:
    """One request's place in a bulkhead, which it gives up while it waits for more of its body."""

    def __init__(self, bulkheads: Bulkheads, watch: BodyWatch, stream: IO[bytes]) -> None:
        self._bulkheads, self._watch, self._stream = bulkheads, watch, stream
        self._held: Bulkhead | None = None
        self._received, self._has_ended = 0, False

    def take(self) -> None:
        """Wait for a place among the route's kind of work."""
        size = max(request.content_length or 0, self._received)
        self.move_to(self._bulkheads.for_request(request, size))

    def move_to(self, bulkhead: Bulkhead | None) -> None:
        if self._held:
            self._held.leave()
            self._held = None
        if bulkhead:
            bulkhead.enter()
            self._held = bulkhead

    def read_piece(self, size: int) -> bytes:
        held = self._held
        self.move_to(None)
        piece = self._watch.read(self._stream, size)
        self._received += len(piece)
        self._has_ended = not piece
        self.move_to(held)
        return piece

    def has_unread_body(self) -> bool:
        if request.content_length is not None:
            return self._received < request.content_length
        return "Transfer-Encoding" in request.headers and not self._has_ended


def say_closing(response: Response) -> Response:
    """Add `Connection: close` to a response that leaves the body unread, as granian may hang up.

    A caller that was not told would lose its next request on that connection.
    """
    response.headers["Connection"] = "close"
    return response


def take_turn() -> None:
    """Wait for a place. A view marked `takes_own_turn` calls this once it has read the body."""
    if "turn" in g:
        g.turn.take()


def bound_routes(
    app: Flask, bulkheads: Bulkheads, watch: BodyWatch, add_guard: Callable[[], None]
) -> None:
    """Make every request wait for a place in its bulkhead.

    `add_guard` registers the check of keys, which runs first so that no caller without one queues.
    """

    @app.before_request
    def begin() -> None:
        g.turn = turn = Turn(bulkheads, watch, request.environ["wsgi.input"])
        request.environ["wsgi.input"] = PiecewiseBody(turn.read_piece)
        has_session = SESSION_COOKIE in request.cookies and "Authorization" not in request.headers
        if has_session and bulkheads.for_request(request, 0):
            turn.move_to(bulkheads.database)  # where the guard looks the session up

    add_guard()

    @app.before_request
    def wait() -> None:
        g.turn.move_to(None)
        if not getattr(app.view_functions.get(request.endpoint or ""), "takes_own_turn", False):
            g.turn.take()

    @app.after_request
    def warn_of_closing(response: Response) -> Response:
        return say_closing(response) if "turn" in g and g.turn.has_unread_body() else response

    @app.teardown_request
    def end(_: BaseException | None) -> None:
        if "turn" in g:
            g.turn.move_to(None)
