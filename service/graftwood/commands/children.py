"""Child processes that end when this one does."""

import contextlib
import os
import signal
import subprocess
import sys
import time


def python_module(module: str, *arguments: str) -> list[str]:
    # -P: a file in the user's working folder must not shadow a library.
    return [sys.executable, "-P", "-m", module, *arguments]


class Child:
    """A command and all that it starts, in a session of their own.

    Ctrl-C therefore reaches the parent alone, which stops each child once and in order.
    """

    def __init__(self, command: list[str]) -> None:
        self.started = time.monotonic()
        self._tether = subprocess.Popen(
            python_module("graftwood.commands.tether", *command),
            stdin=subprocess.PIPE,
            start_new_session=True,
        )

    def exit_code(self) -> int | None:
        return self._tether.poll()

    def ask_to_stop(self) -> None:
        assert self._tether.stdin is not None
        self._tether.stdin.close()

    def stop(self) -> None:
        """Wait out the tether's grace, then kill anything that a crash orphaned."""
        self.ask_to_stop()
        self._tether.wait()
        # macOS answers EPERM for a group of zombies.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._tether.pid, signal.SIGKILL)
