"""Runs granian: `python -m ...http_server APP ADDRESS PORT WORKERS`.

Granian's own command keeps an idle connection for a minute at most, and has no way to make room
when it holds all the connections that it may.
"""

import gc
import signal
import socket
import struct
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from granian import Granian
from granian.constants import HTTPModes, Interfaces
from granian.http import HTTP1Settings
from granian.log import LogLevels

from graftwood.cli.processes.listener import most_connections

# A request holds a thread while it waits for its body or its turn, and `web.bounds` limits both.
# Granian starts threads only as they are needed.
THREADS = 1024
IDLE_SECONDS = 75
"""How long an idle connection stays open.

It exceeds a load balancer's usual 60, so that the balancer never reuses one just as it closes.
"""
CROWDED_SECONDS = 1.0
"""How long a new connection may stay silent when the server is near its connection limit."""
CHECK_SECONDS = 0.5
STOP_SECONDS = 25
"""The time allowed at shutdown to finish requests, and then to move the spool to the database."""
TCP_INFO = struct.Struct("52x I 72x Q")  # Linux's tcpi_last_data_recv and tcpi_bytes_received


def main(app: str, address: str, port: str, workers: str) -> None:
    server = Granian(
        app,
        interface=Interfaces.WSGI,
        address=address,
        port=int(port),
        workers=int(workers),
        blocking_threads=THREADS,
        # Granian counts idle connections against this, and accepts none past it.
        backpressure=most_connections(),
        # Left to detect the version, granian would wait for a first byte with no deadline.
        http=HTTPModes.http1,
        http1_settings=HTTP1Settings(header_read_timeout=IDLE_SECONDS * 1000),
        workers_kill_timeout=STOP_SECONDS,
        respawn_failed_workers=True,
        websockets=False,
        log_level=LogLevels.error,
    )
    server.serve(target_loader=partial(_load, app, int(port)), wrap_loader=False)


def _load(app: str, port: int) -> Any:
    """Load the application. Granian calls this in each of its worker processes."""
    # Until it serves, the process has its parent's handler, under which it would miss a stop.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if sys.platform == "linux":
        threading.Thread(target=_make_room, args=[port], name="connections", daemon=True).start()
    gc.disable()  # importing makes little garbage, and looking for it would take a fifth longer
    try:
        return resolve_name(app)
    finally:
        gc.enable()


def _make_room(port: int) -> None:
    crowd = most_connections() * 3 // 4
    while True:
        time.sleep(CHECK_SECONDS)
        with suppress(OSError):  # listing them needs a free file descriptor
            if len(files := list(Path("/proc/self/fd").iterdir())) > crowd:
                for file in files:
                    with suppress(OSError):  # it is no TCP connection, or has just closed
                        _hang_up_if_silent(int(file.name), port)


def _hang_up_if_silent(file: int, port: int) -> None:
    # Borrowed, not duplicated: closing a duplicate of SQLite's file would release its locks.
    connection = socket.socket(fileno=file)
    try:
        info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, TCP_INFO.size)
        silent_ms, received = TCP_INFO.unpack(info)
        is_silent = not received and silent_ms > CROWDED_SECONDS * 1000
        # The listening socket has no peer, and raises.
        if is_silent and connection.getpeername() and connection.getsockname()[1] == port:
            connection.shutdown(socket.SHUT_RDWR)
    finally:
        connection.detach()


if __name__ == "__main__":
    main(*sys.argv[1:])
