"""Signing a message, and posting it to a receiver of the test's own."""

import socket
import ssl
import subprocess
import time
from contextlib import suppress

import pytest

from graftwood.webhooks import posting
from graftwood.webhooks.posting import Reply, post
from graftwood.webhooks.subscriptions import new_secret, signed_headers
from tests.support.machine import program
from tests.support.receiver import Receiver, is_genuine


@pytest.fixture
def receiver():
    with Receiver().start() as receiver:
        yield receiver


def send(url, **options):
    return post(url, {}, b"{}", allow_private=True, **options)


def test_the_published_example_of_standard_webhooks_is_signed_alike():
    secret, message_id = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", "msg_p5jXN8AQM9LWM0D4loKWxJek"
    assert signed_headers(secret, message_id, 1614265330, b'{"test": 2432232314}') == {
        "webhook-id": message_id,
        "webhook-timestamp": "1614265330",
        "webhook-signature": "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=",
    }


def test_the_manuals_check_refuses_what_is_changed_or_old():
    secret, now = new_secret(), int(time.time())
    headers = signed_headers(secret, "msg_1", now, b"{}")
    assert is_genuine(secret, headers, b"{}")
    assert not is_genuine(secret, headers, b"{ }")
    assert not is_genuine(new_secret(), headers, b"{}")
    assert not is_genuine(secret, signed_headers(secret, "msg_1", now - 3600, b"{}"), b"{}")


def test_a_redirect_is_not_followed(receiver):
    receiver.answers += [(status, {"Location": "/other"}) for status in (302, 307)]
    assert send(receiver.url).status == 302
    assert "redirects are not followed" in send(receiver.url).error
    assert [each.path for each in receiver.posts] == ["/hook", "/hook"]


def test_no_proxy_is_taken_from_the_environment(receiver, monkeypatch):
    with Receiver().start() as proxy:
        for name in ("http_proxy", "all_proxy", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.port}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        assert send(f"{receiver.url}?a=b") == Reply(204, None)
    assert ([each.path for each in receiver.posts], proxy.posts) == (["/hook?a=b"], [])


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_loopback_is_refused_before_any_connection(receiver, host):
    reply = post(f"http://{host}:{receiver.port}/", {}, b"{}", allow_private=False)
    assert "GRAFTWOOD_WEBHOOKS_ALLOW_PRIVATE" in reply.error
    assert receiver.posts == []


def test_a_name_is_looked_up_once_so_its_answer_cannot_change(receiver, monkeypatch):
    asked, look_up = [], socket.getaddrinfo

    def resolver(host, *arguments, **options):
        asked.append(host)
        return look_up("127.0.0.1", *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolver)
    assert send(f"http://hooks.example:{receiver.port}/").status == 204
    assert asked == ["hooks.example", "127.0.0.1"]
    assert receiver.posts[0].headers["Host"] == f"hooks.example:{receiver.port}"


def endlessly(start, more):
    def answer(handler):
        with suppress(OSError):
            handler.wfile.write(start)
            while True:
                handler.wfile.write(more)
                time.sleep(0.01)

    return answer


def test_an_answer_that_trickles_is_cut_off(receiver):
    receiver.answers.append(endlessly(b"", b"H"))
    assert "within 0.3 seconds" in send(receiver.url, seconds=0.3).error


def test_an_answers_body_is_never_read_and_its_headers_are_bounded(receiver):
    receiver.answers.append(endlessly(b"HTTP/1.1 200 OK\r\n\r\n", b"body"))
    assert send(receiver.url) == Reply(200, None)
    receiver.answers.append(endlessly(b"HTTP/1.1 200 OK\r\n", b"A: b\r\n" * 5000))
    assert "too large" in send(receiver.url).error


def test_interim_answers_are_passed_over_but_do_not_put_off_the_deadline(receiver):
    interim = b"HTTP/1.1 102 Processing\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"
    receiver.answers.append(lambda to: to.wfile.write(interim + b"HTTP/1.1 200 OK\r\n\r\n"))
    assert send(receiver.url) == Reply(200, None)
    receiver.answers.append(endlessly(b"", interim))
    assert "within 0.3 seconds" in send(receiver.url, seconds=0.3).error


@pytest.mark.parametrize(
    ("date", "seconds"),
    [
        ("Sun, 06 Nov 1994 08:51:00 GMT", 120),
        ("Sunday, 06-Nov-94 08:51:00 GMT", 120),
        ("Sun Nov  6 08:51:00 1994", 120),
        ("Sun, 06 Nov 1994 08:00:00 GMT", 0),
        (f"Sun, 06 Nov {10**20} 08:00:00 GMT", 0),
    ],
)
def test_retry_after_may_be_a_date_by_the_receivers_clock(receiver, date, seconds):
    head = f"HTTP/1.1 429 Slow\r\nDate: Sun, 06 Nov 1994 08:49:00 GMT\r\nRetry-After: {date}"
    receiver.answers.append(lambda to: to.wfile.write(f"{head}\r\n\r\n".encode()))
    assert send(receiver.url).retry_after == seconds


def test_the_next_address_is_tried_and_the_path_is_sent_as_given(receiver, monkeypatch, caplog):
    # The receiver holds the port on one address, and this socket refuses on another.
    with socket.socket() as deaf, caplog.at_level("DEBUG"):
        deaf.bind(("127.0.0.2", receiver.port))
        monkeypatch.setattr(posting, "allowed_addresses", lambda *_, **__: addresses)
        addresses = ["127.0.0.2", "127.0.0.1"]
        assert send(f"http://hooks.example:{receiver.port}/a/../b?token={{x}}").status == 204
    assert [each.path for each in receiver.posts] == ["/a/../b?token={x}"]
    assert "token" not in caplog.text


def test_each_failure_says_what_happened(receiver):
    receiver.answers += [(503, {"Retry-After": "120"}), (500, {"Retry-After": "soon"})]
    receiver.answers += [lambda handler: None, lambda handler: handler.wfile.write(b"mine\n")]
    assert send(receiver.url) == Reply(503, "The receiver answered 503.", 120)
    assert send(receiver.url) == Reply(500, "The receiver answered 500.", 0)
    assert "closed without an answer" in send(receiver.url).error
    assert "not HTTP" in send(receiver.url).error
    with Receiver() as down:
        assert send(down.url) == Reply(None, "The connection failed: Connection refused.")


def test_tls_checks_the_certificate_against_the_name(tmp_path, monkeypatch, request):
    command = [program("openssl"), "req", "-x509", "-nodes", "-newkey", "ed25519", "-subj", "/CN=a"]
    command += ["-addext", "subjectAltName=DNS:localhost", "-keyout", "key", "-out", "certificate"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "certificate", tmp_path / "key")
    request.addfinalizer(posting._tls.cache_clear)
    with Receiver(tls).start() as receiver:
        assert "certificate was refused" in send(f"https://localhost:{receiver.port}").error
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "certificate"))
        posting._tls.cache_clear()
        assert send(f"https://localhost:{receiver.port}") == Reply(204, None)
        assert "mismatch" in send(f"https://127.0.0.1:{receiver.port}").error
    assert len(receiver.posts) == 1
