"""One POST to a receiver, bounded in time, to an address that was checked.

`http.client` is used because it follows no redirect, knows no proxy, and takes a ready socket.
"""

import socket
import ssl
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from http.client import HTTPConnection, HTTPException, HTTPSConnection

from graftwood.errors import InputError
from graftwood.jobs.webhooks.addresses import Destination, allowed_addresses, parse_url

SECONDS = 15.0
HEADERS = {"Content-Type": "application/json", "User-Agent": "Graftwood", "Connection": "close"}


@dataclass(frozen=True)
class Reply:
    """What came of a POST. `error` is None for a 2xx, and never repeats the receiver's words."""

    status: int | None
    error: str | None
    retry_after: int = 0  # the seconds for which the receiver asked to be left alone


def post(
    url: str,
    headers: Mapping[str, str],
    body: bytes,
    *,
    allow_private: bool,
    seconds: float = SECONDS,
) -> Reply:
    """Send a body. Of the answer, only the status and the headers are read."""
    deadline = time.monotonic() + seconds
    try:
        destination = parse_url(url)
        addresses = allowed_addresses(destination, allow_private=allow_private)
        with _connect(addresses, destination.port, deadline) as plain, _cut_off(plain, deadline):
            return _exchange(plain, destination, headers, body)
    except InputError as error:
        return Reply(None, error.detail)
    except (OSError, HTTPException) as error:
        if isinstance(error, TimeoutError) or time.monotonic() >= deadline:
            return Reply(None, f"The receiver did not answer within {seconds:g} seconds.")
        return Reply(None, _describe(error))


def _connect(addresses: Sequence[str], port: int, deadline: float) -> socket.socket:
    """Try each address in turn, with a share of the time that is left."""
    for index, address in enumerate(addresses[:-1]):
        with suppress(OSError):
            share = _left(deadline) / (len(addresses) - index)
            return socket.create_connection((address, port), share)
    return socket.create_connection((addresses[-1], port), _left(deadline))


@contextmanager
def _cut_off(connection: socket.socket, deadline: float) -> Iterator[None]:
    """End a connection at the deadline. A timeout would start afresh with each byte that came."""
    connection.settimeout(_left(deadline))
    with connection.dup() as handle:  # TLS takes the original over

        def cut() -> None:
            with suppress(OSError):
                handle.shutdown(socket.SHUT_RDWR)

        timer = threading.Timer(_left(deadline), cut)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()


def _exchange(
    plain: socket.socket, destination: Destination, headers: Mapping[str, str], body: bytes
) -> Reply:
    connection: HTTPConnection
    if destination.is_secure:
        connection = HTTPSConnection(destination.host, destination.port, context=_tls())
        connection.sock = _tls().wrap_socket(plain, server_hostname=destination.host.rstrip("."))
    else:
        connection = HTTPConnection(destination.host, destination.port)
        connection.sock = plain
    with closing(connection):
        connection.request("POST", destination.target, body, {**HEADERS, **headers})
        with connection.getresponse() as response:
            status, wait = response.status, response.getheader("Retry-After", "").strip()
    if 200 <= status < 300:
        return Reply(status, None)
    note = ", and redirects are not followed" if 300 <= status < 400 else ""
    retry_after = int(wait) if wait.isdecimal() and len(wait) < 10 else 0
    return Reply(status, f"The receiver answered {status}{note}.", retry_after)


@cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()


def _left(deadline: float) -> float:
    if (seconds := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return seconds


def _describe(error: OSError | HTTPException) -> str:
    if isinstance(error, socket.gaierror):
        return "The host's name was not found."
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"The receiver's certificate was refused: {error.verify_message.rstrip('.')}."
    if isinstance(error, ssl.SSLError):
        return "No TLS connection could be made."
    if isinstance(error, OSError):
        return f"The connection failed: {error.strerror or 'it was closed without an answer'}."
    return "The receiver's answer was not HTTP, or its headers were too large."
