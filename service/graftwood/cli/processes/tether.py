"""Run a command for as long as standard input stays open: `python -m ...tether COMMAND...`.

The system closes a dead parent's pipes however it died, so this outlasts even SIGKILL of the
parent, which no signal handler could. It must be started as the leader of a process group.
With `--background` first, the command runs at low priority.
"""

import contextlib
import os
import signal
import subprocess
import sys
import threading

from graftwood.priority import lower_priority

GRACE_SECONDS = 28
"""Just over what the HTTP server allows itself for stopping."""
BACKGROUND_GRACE_SECONDS = 10


def main(command: list[str]) -> int:
    grace = GRACE_SECONDS
    if command[0] == "--background":
        lower_priority()
        command, grace = command[1:], BACKGROUND_GRACE_SECONDS
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # or `stty tostop` would halt a child that logs
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    released = threading.Event()

    def stop_on_release() -> None:
        os.read(sys.stdin.fileno(), 1)
        released.set()
        child.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(grace)
        os.killpg(os.getpid(), signal.SIGKILL)  # also whatever the command left behind

    watcher = threading.Thread(target=stop_on_release, daemon=True)
    watcher.start()
    code = child.wait()
    if released.is_set():
        watcher.join()
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
