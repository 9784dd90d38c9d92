"""Making Flask's requests take turns. None holds a place while it waits for its caller."""

from collections.abc import Callable
from typing import IO

from flask import Flask, g, request
from werkzeug import Response

from graftwood.web.access import SESSION_COOKIE
from graftwood.web.bounds.bodies import BodyWatch, PiecewiseBody
from graftwood.web.bounds.bulkhead import Bulkhead
from graftwood.web.bounds.kinds import Bulkheads


class Turn:
    """One request's place in a bulkhead, and its body."""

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
    """For an answer that leaves the body unread, after which granian may hang up.

    A caller that was not told would lose its next request on that connection.
    """
    response.headers["Connection"] = "close"
    return response


def take_turn() -> None:
    """For a view marked `takes_own_turn` to call, once it has read the body."""
    if "turn" in g:
        g.turn.take()


def bound_routes(
    app: Flask, bulkheads: Bulkheads, watch: BodyWatch, add_guard: Callable[[], None]
) -> None:
    """`add_guard` registers the check of keys, so that no caller without one waits for a turn."""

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
