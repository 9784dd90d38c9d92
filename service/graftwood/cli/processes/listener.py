"""The address that the API listens on, and the HTTP server's command line."""

import errno
import resource
import socket
from contextlib import closing, suppress
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException

from graftwood.cli.processes.children import python_module
from graftwood.errors import ConflictError, InputError

MOST_CONNECTIONS = 16_384
SPARE_FILES = 1024
"""Open files kept back from connections, for uploads, storage and the database."""


@dataclass(frozen=True)
class Listener:
    address: str
    port: int

    @property
    def url(self) -> str:
        host = self._local_address
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"

    @property
    def _local_address(self) -> str:
        return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.address, self.address)

    def answers(self) -> bool:
        connection = HTTPConnection(self._local_address, self.port, timeout=1)
        with closing(connection), suppress(OSError, HTTPException):
            connection.request("GET", "/healthz")
            return connection.getresponse().status == HTTPStatus.OK
        return False

    def server_command(self, workers: int) -> list[str]:
        arguments = "graftwood.web.wsgi:app", self.address, str(self.port), str(workers)
        return python_module("graftwood.cli.processes.http_server", *arguments)


def allow_many_connections() -> None:
    """Raise the limit on open files, often 1,024, for this process and those that it starts."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MOST_CONNECTIONS + SPARE_FILES
    if hard != resource.RLIM_INFINITY:
        wanted = min(wanted, hard)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with suppress(ValueError, OSError):  # macOS may allow fewer than its hard limit says
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def most_connections() -> int:
    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if files == resource.RLIM_INFINITY:
        return MOST_CONNECTIONS
    return min(MOST_CONNECTIONS, files - min(SPARE_FILES, files // 4))


def free_listener(host: str, port: int) -> Listener:
    """The address to listen on, refused if it is in use.

    Granian binds with SO_REUSEPORT, and would silently share a port with another Graftwood.
    """
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        with socket.create_server((host, port), family=family) as probe:
            return Listener(probe.getsockname()[0], port)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise ConflictError(
                "port_in_use",
                f"Port {port} is already in use on {host}. "
                "Stop the program that has it, or choose another with --port.",
            ) from error
        raise InputError("bad_address", f"Cannot listen on {host}: {error.strerror}.") from error
