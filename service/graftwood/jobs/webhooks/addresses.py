"""Where a webhook may go. A server must not be turned against the network that it stands in."""

import re
import socket
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

from graftwood.errors import InputError
from graftwood.settings import variable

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
