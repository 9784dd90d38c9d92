"""The rule on addresses, as pure functions. Nothing here connects or looks up a name."""

import pytest

from graftwood.errors import InputError
from graftwood.webhooks.posting import Destination, is_public, parse_url, refuse_private

NOT_PUBLIC = {
    "loopback": "127.0.0.1 127.255.255.254 ::1",
    "private": "10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 fc00::1 fdff::1 fec0::1",
    "link-local": "169.254.0.1 169.254.255.254 fe80::1 fe80::1%eth0",
    "unspecified": "0.0.0.0 0.1.2.3 ::",
    "shared by carriers": "100.64.0.1 100.127.255.255",
    "many hosts": "224.0.0.1 239.1.1.1 255.255.255.255 ff02::1 ff0e::1",
    "reserved": "192.0.0.100 192.0.2.1 198.18.0.1 240.0.0.1 2001:db8::1 3fff::1 100::1",
    "wrapped": "::ffff:127.0.0.1 ::10.0.0.1 2002:a00:1:: 64:ff9b::a00:1 64:ff9b:1::1 2001::1",
}


@pytest.mark.parametrize("kind", NOT_PUBLIC)
def test_what_is_not_on_the_internet_is_not_public(kind):
    assert [address for address in NOT_PUBLIC[kind].split() if is_public(address)] == []


def test_their_neighbours_are_public():
    public = "11.0.0.1 172.32.0.1 100.128.0.1 169.255.0.1 2a00::1 ::ffff:11.0.0.1 64:ff9b::b00:1"
    assert [address for address in public.split() if not is_public(address)] == []


def test_one_private_address_refuses_its_host():
    refuse_private("hooks.example", ["11.0.0.1", "2a00::1"])
    with pytest.raises(InputError, match=r"hooks\.example .* GRAFTWOOD_WEBHOOKS_ALLOW_PRIVATE"):
        refuse_private("hooks.example", ["11.0.0.1", "10.0.0.1"])


@pytest.mark.parametrize(
    ("url", "parts"),
    [
        ("https://Hooks.Example", (True, "hooks.example", 443, "/")),
        ("http://hooks.example:81/a%20b?c=d#e", (False, "hooks.example", 81, "/a%20b?c=d")),
        ("HTTP://[2001:db8::1]/x", (False, "2001:db8::1", 80, "/x")),
    ],
)
def test_a_url_is_taken_apart(url, parts):
    assert parse_url(url) == Destination(*parts)


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("", "must start with"),
        ("hooks.example/token", "must start with"),
        ("ftp://hooks.example/token", "must start with"),
        ("https://me:token@hooks.example", "password"),
        ("https:///token", "host"),
        ("https://a..example/token", "host"),
        (f"https://{'a' * 64}.example/token", "host"),
        ("https://a.example\\b/token", "host"),
        ("https://[fe80::1%25eth0]/token", "host"),
        ("https://[token", "host"),
        ("https://hooks.example:0/token", "port"),
        ("https://hooks.example:65536/token", "port"),
        ("https://hooks.example/token\r\nX: y", "ASCII"),
        ("https://hooks.example/token/é", "ASCII"),
        ("https://hooks.example/" + "token" * 400, "2000"),
    ],
    ids=lambda text: text[:32],
)
def test_a_bad_url_is_refused_without_being_repeated(url, words):
    with pytest.raises(InputError, match=words) as refusal:
        parse_url(url)
    assert "token" not in refusal.value.detail
