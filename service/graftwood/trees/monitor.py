"""How a caller on another thread watches and stops a long computation."""

import numpy as np


class StoppedError(Exception):
    """The computation ended early because `Monitor.stop` was called."""


class Monitor:
    """Carries progress out of a computation, and a request to stop into it.

    `progress` rises from 0 to 1. `stop` may be called from any thread.
    """

    def __init__(self) -> None:
        # An array, so that a running kernel can poll it without the interpreter.
        self.stop_flag = np.zeros(1, np.uint8)
        self._progress = [0.0]
        self._start, self._width = 0.0, 1.0

    @property
    def progress(self) -> float:
        return self._progress[0]

    def stop(self) -> None:
        self.stop_flag[0] = 1

    def report(self, done: float) -> None:
        """Note the share of this part that is done, and raise if a stop was asked for."""
        if self.stop_flag[0]:
            raise StoppedError
        self._progress[0] = max(self.progress, self._start + self._width * min(done, 1.0))

    def part(self, start: float, end: float) -> "Monitor":
        """A monitor for a step that takes this one's progress from `start` to `end`."""
        part = Monitor()
        part.stop_flag, part._progress = self.stop_flag, self._progress
        part._start, part._width = self._start + self._width * start, self._width * (end - start)
        return part
