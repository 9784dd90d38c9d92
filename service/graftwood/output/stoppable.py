"""Stopping a library in the middle of writing a file."""

import io
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

from graftwood.trees.resources.monitor import Monitor, StoppedError


class _File:
    """Not a real file, or Polars would take its descriptor and write past `write`."""

    def __init__(self, file: io.BufferedWriter, check: Callable[[], None]) -> None:
        self._file, self.check = file, check
        self.seek, self.tell, self.flush = file.seek, file.tell, file.flush

    def write(self, data: Any) -> int:
        self.check()
        return self._file.write(data)


@contextmanager
def stoppable_file(path: Path, monitor: Monitor) -> Iterator[IO[bytes]]:
    """Open a file whose next write raises StoppedError once the monitor is stopped."""
    with path.open("wb") as file:
        watched = _File(file, lambda: monitor.report(0))
        try:
            yield cast(IO[bytes], watched)
        except Exception as error:
            if not monitor.stop_flag[0]:
                raise
            # An abandoned ZipFile writes its end when it is freed, so free it while that can work.
            watched.check = lambda: None
            cause: BaseException | None = error
            while cause is not None:
                traceback.clear_frames(cause.__traceback__)
                cause = cause.__context__
            raise StoppedError from None  # Polars wraps it in an error of its own
