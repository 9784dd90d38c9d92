"""Reading a large upload in a child process, which runs this module.

There it cannot hold the server's GIL, or take the server down if memory runs out.
"""

import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from graftwood import errors
from graftwood.priority import lower_priority

if TYPE_CHECKING:
    from graftwood.ingest.stored import Description, ReadRequest

# A smaller file is read in a fraction of the time that it takes to start a process.
LARGE_BYTES = 1 << 19
# After a file this large the process is ended, so that all of its memory is returned.
HUGE_BYTES = 1 << 26
# The system kills a process that takes too much, and Polars aborts when it is refused memory.
OUT_OF_MEMORY = (-signal.SIGKILL, -signal.SIGABRT)


class Reader:
    """Turns uploads into Parquet files, with a process kept warm. Threads may share a Reader."""

    def __init__(self) -> None:
        self._spare: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def expect(self, size: int | None) -> None:
        """Start the child early, so that it loads its libraries while a large file arrives."""
        if size is None or size >= LARGE_BYTES:
            with self._lock:
                self._spare = self._spare or _start()

    def read(self, request: "ReadRequest") -> "Description":
        paths = [Path(path) for path in (request["path"], request["names_path"]) if path]
        size = sum(path.stat().st_size for path in paths)
        if size < LARGE_BYTES and not any(map(_is_packed, paths)):
            from graftwood.ingest.stored import write_parquet

            return write_parquet(request)
        process, answer = self._take_spare() or _start(), None
        try:
            answer = _ask(process, request)
        finally:
            if answer is None or size >= HUGE_BYTES or not self._keep(process):
                _end(process)
        if refusal := answer.get("refusal"):
            raise getattr(errors, refusal)(answer["code"], answer["detail"])
        return cast("Description", answer)

    def close(self) -> None:
        if spare := self._take_spare():
            _end(spare)

    def _keep(self, process: subprocess.Popen[bytes]) -> bool:
        with self._lock:
            self._spare = self._spare or process
            return self._spare is process

    def _take_spare(self) -> subprocess.Popen[bytes] | None:
        with self._lock:
            spare = self._spare
            if spare is not None and spare.poll() is not None:
                _end(spare)
                spare = None
            self._spare = None
        return spare


def _is_packed(path: Path) -> bool:
    """A small gzip file, workbook or Parquet file may unpack to gigabytes."""
    with path.open("rb") as file:
        return file.read(4).startswith((b"\x1f\x8b", b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"))


def _ask(process: subprocess.Popen[bytes], request: "ReadRequest") -> dict[str, Any]:
    """A request and its answer are each one line of JSON."""
    assert process.stdin is not None
    assert process.stdout is not None
    with suppress(BrokenPipeError):  # its exit code says why
        process.stdin.write(json.dumps(request).encode() + b"\n")
        process.stdin.flush()
    if (line := process.stdout.readline()).endswith(b"\n"):
        return dict(json.loads(line))
    if process.wait() in OUT_OF_MEMORY:
        raise _out_of_memory()
    raise RuntimeError(f"The reader stopped with exit code {process.returncode}.")


def _end(process: subprocess.Popen[bytes]) -> None:
    with suppress(BrokenPipeError), process:  # leaving closes its pipes and collects it
        process.kill()


def _start() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # its idle threads spin as NumPy loads
    )


def _out_of_memory() -> errors.LimitError:
    detail = "The server ran out of memory reading the file. Send fewer rows or columns."
    return errors.LimitError("out_of_memory", detail)


def _refusal(error: errors.GraftwoodError) -> dict[str, str]:
    kind = next(kind for kind in type(error).__mro__ if kind.__module__ == errors.__name__)
    return {"refusal": kind.__name__, "code": error.code, "detail": error.detail}


def main() -> None:
    lower_priority()
    from graftwood.ingest.stored import write_parquet  # late, so its threads get that priority

    answer: object
    for line in sys.stdin:  # ends when the server does
        try:
            answer = write_parquet(json.loads(line))
        except errors.GraftwoodError as error:
            answer = _refusal(error)
        except MemoryError:
            answer = _refusal(_out_of_memory())
        except Exception as error:
            if (full := errors.out_of_room(error)) is None:
                raise
            answer = _refusal(full)
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
