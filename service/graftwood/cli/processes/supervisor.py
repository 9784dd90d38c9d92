"""Keeps the API and the embedded worker running until a signal says to stop."""

import logging
import signal
import time
from collections.abc import Callable
from types import FrameType
from typing import Self

from graftwood.cli.processes.children import Child, python_module
from graftwood.errors import UnavailableError

log = logging.getLogger(__name__)

# A worker that dies as it starts is tried again at this pace.
RESTART_SECONDS = 3


class Supervisor:
    def __init__(self, api_command: list[str]) -> None:
        self._api_command = api_command
        self._worker: Child | None = None
        self._stopping = False

    def __enter__(self) -> Self:
        self._api = Child(self._api_command)
        return self

    def start_worker(self) -> None:
        self._worker = Child(python_module("graftwood_worker"), background=True)

    def watch_signals(self) -> None:
        """Make a signal end `run_until`, and not interrupt whatever is running."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._on_signal)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores it
            signal.signal(signal.SIGHUP, self._on_signal)

    def __exit__(self, *_: object) -> None:
        children = [child for child in (self._api, self._worker) if child]
        for child in children:
            child.ask_to_stop()
        for child in children:
            child.stop()

    def run_until(self, done: Callable[[], bool]) -> bool:
        """Watch the children until `done()`; return False if a signal comes first."""
        while not self._stopping:
            if (code := self._api.exit_code()) is not None:
                raise UnavailableError("api_stopped", f"The API stopped with exit code {code}.")
            self._replace_dead_worker()
            if done():
                return True
            time.sleep(0.1)
        return False

    def _replace_dead_worker(self) -> None:
        if self._worker is None or (code := self._worker.exit_code()) is None:
            return
        if time.monotonic() - self._worker.started >= RESTART_SECONDS:
            log.warning("The worker stopped with exit code %s. Starting another.", code)
            self._worker.stop()
            self.start_worker()

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        self._stopping = True
