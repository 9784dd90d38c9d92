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
    """A command and all that it starts, in a process group of their own.

    Ctrl-C therefore reaches the parent alone, which stops each child once and in order. They stay
    in its session, since Linux may share the processors equally between sessions, whatever the
    priorities within them. A `background` child runs at low priority.
    """

    def __init__(self, command: list[str], *, background: bool = False) -> None:
        flags = ["--background"] if background else []
        self.started = time.monotonic()
        self._tether = subprocess.Popen(
            python_module("graftwood.cli.processes.tether", *flags, *command),
            stdin=subprocess.PIPE,
            process_group=0,
        )

    def exit_code(self) -> int | None:
        return self._tether.poll()

    def ask_to_stop(self) -> None:
        assert self._tether.stdin is not None
        self._tether.stdin.close()

    def stop(self) -> None:
        """Give the command `tether.GRACE_SECONDS` to stop, then kill what is left of its group."""
        self.ask_to_stop()
        self._tether.wait()
        # macOS answers EPERM for a group of zombies.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._tether.pid, signal.SIGKILL)
