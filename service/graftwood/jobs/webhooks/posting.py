"""One POST to a receiver, bounded in time, to an address that was checked.

It uses httpx's transport without a client, which would log the URL and any token in it. A
transport follows no redirect and knows no proxy.
"""

import socket
import ssl
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from functools import cache, partial
from typing import Any

import httpx

from graftwood.errors import InputError
from graftwood.jobs.webhooks.addresses import Destination, allowed_addresses, parse_url

SECONDS = 15.0
HEADERS = {"Content-Type": "application/json", "User-Agent": "Graftwood", "Connection": "close"}


@dataclass(frozen=True)
class Reply:
    """What came of a POST. `error` is None for a 2xx, and never repeats the receiver's words."""

    status: int | None
    error: str | None
    retry_after: float = 0  # the seconds for which the receiver asked to be left alone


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
        exchange = partial(_exchange, destination, headers, body, deadline)
        for index, address in enumerate(addresses[:-1]):
            with suppress(httpx.ConnectError, httpx.ConnectTimeout):  # nothing was sent
                return exchange(address, _left(deadline) / (len(addresses) - index))
        return exchange(addresses[-1], _left(deadline))
    except InputError as error:
        return Reply(None, error.detail)
    except (OSError, httpx.TransportError, httpx.InvalidURL) as error:
        if isinstance(error, httpx.TimeoutException) or time.monotonic() >= deadline:
            return Reply(None, f"The receiver did not answer within {seconds:g} seconds.")
        return Reply(None, _describe(error))


def _exchange(
    destination: Destination,
    headers: Mapping[str, str],
    body: bytes,
    deadline: float,
    address: str,
    connect_seconds: float,
) -> Reply:
    """Connect to `address`. The host's name goes only into `Host` and the TLS handshake."""
    scheme = "https" if destination.is_secure else "http"
    named = httpx.URL(scheme=scheme, host=destination.host, port=destination.port)
    with httpx.HTTPTransport(verify=_tls()) as transport, ExitStack() as stack:

        def trace(event: str, info: Mapping[str, Any]) -> None:
            if event == "connection.connect_tcp.complete":
                connection = info["return_value"].get_extra_info("socket")
                stack.enter_context(_cut_off(connection, deadline))

        request = httpx.Request(
            "POST",
            named.copy_with(host=address),
            headers={"Host": named.netloc.decode(), **HEADERS, **headers},
            content=body,
            extensions={
                "target": destination.target.encode(),  # as it was given, not normalised
                "sni_hostname": destination.host.rstrip("."),
                "timeout": {"connect": connect_seconds},
                "trace": trace,
            },
        )
        response = transport.handle_request(request)
        response.close()
    if response.is_success:
        return Reply(response.status_code, None)
    note = ", and redirects are not followed" if response.is_redirect else ""
    error = f"The receiver answered {response.status_code}{note}."
    return Reply(response.status_code, error, _retry_after(response.headers))


@contextmanager
def _cut_off(connection: socket.socket, deadline: float) -> Iterator[None]:
    """End a connection at the deadline. A timeout would start afresh with each byte that came."""
    with connection.dup() as handle:  # TLS takes the original over

        def cut() -> None:
            with suppress(OSError):
                handle.shutdown(socket.SHUT_RDWR)

        timer = threading.Timer(deadline - time.monotonic(), cut)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()


def _retry_after(headers: httpx.Headers) -> float:
    """`Retry-After` in seconds. A date is held against the receiver's clock, if it gives that."""
    wait = headers.get("Retry-After", "")
    if wait.isdecimal():
        return float(wait)
    now = _moment(headers.get("Date", "")) or time.time()
    return max((_moment(wait) or now) - now, 0)


def _moment(date: str) -> float | None:
    with suppress(OverflowError, ValueError):
        if parts := parsedate_tz(date):
            return float(mktime_tz(parts))
    return None


@cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()


def _left(deadline: float) -> float:
    if (seconds := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return seconds


def _describe(error: BaseException) -> str:
    cause = error
    while not isinstance(cause, OSError) and (inner := cause.__cause__ or cause.__context__):
        cause = inner
    if isinstance(cause, socket.gaierror) or isinstance(error, httpx.InvalidURL):
        return "The host's name was not found."
    if isinstance(cause, ssl.SSLCertVerificationError):
        return f"The receiver's certificate was refused: {cause.verify_message.rstrip('.')}."
    if isinstance(cause, ssl.SSLError):
        return "No TLS connection could be made."
    if isinstance(cause, OSError):
        return f"The connection failed: {cause.strerror or 'it was closed'}."
    return "The receiver closed without an answer, or its answer was not HTTP or was too large."
