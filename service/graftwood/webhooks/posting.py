"""Validating a webhook's URL, and sending one POST to it within a time limit.

Private addresses are refused by default, so that a webhook cannot reach into the server's own
network. The POST uses httpx's transport without a client, which would log the URL and any token in
it. A transport follows no redirect and uses no proxy.
"""

import re
import socket
import ssl
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from functools import cache, partial
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any
from urllib.parse import urlsplit

import httpx

from graftwood.errors import InputError
from graftwood.settings import variable

# Checking the URL.

MOST_CHARACTERS = 2000
PORTS = {"http": 80, "https": 443}
HOST_NAME = re.compile(r"([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}\.?")
GLOBAL_UNICAST, NAT64 = ip_network("2000::/3"), ip_network("64:ff9b::/96")
# Some releases of Python call these global.
RESERVED = tuple(map(ip_network, ("192.0.0.0/24", "192.88.99.0/24", "3fff::/20")))


@dataclass(frozen=True)
class Destination:
    """A URL in the parts that a request needs. `target` is its path and query."""

    is_secure: bool
    host: str
    port: int
    target: str


def parse_url(url: str) -> Destination:
    """Check a URL and take it apart. No refusal repeats it, since it may hold a token."""
    if len(url) > MOST_CHARACTERS:
        raise _invalid(f"is longer than {MOST_CHARACTERS} characters")
    if not re.fullmatch("[!-~]*", url):
        raise _invalid("must be ASCII without spaces: percent-encode the rest")
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port
    except ValueError:
        raise _invalid("has a host or a port that cannot be read") from None
    if parts.scheme not in PORTS:
        raise _invalid("must start with http:// or https://")
    if "@" in parts.netloc:
        raise _invalid("may not hold a user name or password: check the signature instead")
    if port == 0 or not (HOST_NAME.fullmatch(host) or _is_ipv6(host)):
        raise _invalid("has a host or a port that cannot be read")
    target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    return Destination(parts.scheme == "https", host, port or PORTS[parts.scheme], target)


def is_public(text: str) -> bool:
    """Whether an IP address is that of one host on the internet."""
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        # These forms wrap an IPv4 address, and lead wherever that does.
        inner = address.ipv4_mapped or address.sixtofour
        if address in NAT64:
            inner = IPv4Address(address.packed[-4:])
        if inner is not None:
            return is_public(str(inner))
        if address not in GLOBAL_UNICAST:
            return False
    is_reserved = any(address in network for network in RESERVED)
    return address.is_global and not address.is_multicast and not is_reserved


def refuse_private(host: str, addresses: Iterable[str]) -> None:
    """Refuse a host unless every address that it has is public."""
    if not all(map(is_public, addresses)):
        raise InputError(
            "private_address",
            f"The host {host} has a private, loopback, link-local or reserved address. "
            f"Webhooks go to those only if {variable('webhooks_allow_private')} is true.",
        )


def allowed_addresses(destination: Destination, *, allow_private: bool) -> list[str]:
    """Look a host up, and check what is found. Connect to these, and never to the name."""
    found = socket.getaddrinfo(destination.host, destination.port, type=socket.SOCK_STREAM)
    addresses = list(dict.fromkeys(str(address[0]) for *_, address in found))
    if not allow_private:
        refuse_private(destination.host, addresses)
    return addresses


def check_url(url: str, *, allow_private: bool) -> None:
    """Refuse a URL that a delivery would be refused for."""
    destination = parse_url(url)
    if not allow_private:
        with suppress(socket.gaierror):  # the receiver may not exist yet
            allowed_addresses(destination, allow_private=False)


def _is_ipv6(host: str) -> bool:
    try:
        return IPv6Address(host).scope_id is None
    except ValueError:
        return False


def _invalid(fault: str) -> InputError:
    return InputError("invalid_url", f"`url` {fault}.")


# Sending the request.

SECONDS = 15.0
HEADERS = {"Content-Type": "application/json", "User-Agent": "Graftwood", "Connection": "close"}


@dataclass(frozen=True)
class Reply:
    """The result of a POST. `error` is None for a 2xx, and never quotes the receiver."""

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
    """Close a connection at the deadline. A socket timeout would restart with each byte."""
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
    """`Retry-After` in seconds. A date is compared with the receiver's `Date`, if it has one."""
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
