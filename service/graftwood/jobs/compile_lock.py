"""Whether the kernels are being compiled on this machine. Cheap to import, and to ask."""

import fcntl
import hashlib
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import platformdirs


def is_compiling() -> bool:
    """True while a process of this installation compiles what it needs to start training."""
    try:
        with _lock_file().open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


@contextmanager
def compile_lock() -> Iterator[None]:
    """Wait until no other process compiles. The system frees the lock if its holder dies."""
    path = _lock_file()
    with ExitStack() as stack:
        with suppress(OSError):  # without a lock, the worst is that work is done twice
            path.parent.mkdir(parents=True, exist_ok=True)
            fcntl.flock(stack.enter_context(path.open("ab")), fcntl.LOCK_EX)
        yield


def cache_folder() -> Path:
    return Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("graftwood"))


def _lock_file() -> Path:
    # Numba keeps the kernels of each installation apart, so each has its own lock.
    installation = hashlib.sha256(os.fsencode(__file__)).hexdigest()[:16]
    return cache_folder() / f"compiling-{installation}.lock"
