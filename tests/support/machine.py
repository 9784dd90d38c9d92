"""What tests need of the machine: programs, folders, ports, and patience."""

import os
import shutil
import socket
import time
from pathlib import Path

import psutil
import pytest

REPO = Path(__file__).parents[2]
NO_SHARED = "../shared is absent"


def shared(path):
    """A path under ../shared, which holds public data that the project may not contain."""
    found = REPO.parent / "shared" / path
    if not found.exists():
        pytest.skip(f"{NO_SHARED}, and this test reads its {path}", allow_module_level=True)
    return found


def program(name, *folders):
    """The program's path, looking in `folders` after PATH; skips the test without it."""
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, folders)]))
    if found is None:
        pytest.skip(f"{name} is not installed")
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(check, what, seconds=60):
    """Poll `check` and return its first true result."""
    began = time.monotonic()
    while not (result := check()):
        if (waited := time.monotonic() - began) > seconds:
            pytest.fail(f"Waited {seconds} s for {what}")
        time.sleep(min(0.02 + waited / 10, 0.15))  # asking takes time from what is awaited
    return result


def wait_for_exit(processes):
    """A zombie counts as gone: in a container, nothing may be there to collect it."""

    def gone(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(map(gone, processes)), f"the end of {processes}", 30)
