"""S3 that fails, hangs or denies, played by a proxy in front of SeaweedFS."""

import http.client
import threading
import time
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from graftwood.datasets import stored
from graftwood.errors import UnavailableError
from graftwood.registry.files.storage import Storage
from tests.jobs.helpers import open_backend, upload
from tests.support.servers import SeaweedFS

CODES = {500: "InternalError", 503: "SlowDown", 403: "AccessDenied"}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        if self.server.is_hung:  # as a frozen process is: it sends not even `100 Continue`
            self.server.closing.wait()
            return
        with suppress(ConnectionError):
            super().handle()

    def handle_any(self):
        fault = self.server.fault(self.command, self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if fault:
            content = f"<Error><Code>{CODES[fault]}</Code><Message>No</Message></Error>".encode()
            self.reply(fault, [("Content-Length", len(content))], content)
            return
        headers = {name: value for name, value in self.headers.items() if name != "Expect"}
        with closing(http.client.HTTPConnection("127.0.0.1", self.server.bucket_port)) as upstream:
            upstream.request(self.command, self.path, body, headers)
            answer = upstream.getresponse()
            headers = [pair for pair in answer.getheaders() if pair[0] != "Transfer-Encoding"]
            self.reply(answer.status, headers, answer.read())

    do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = handle_any

    def reply(self, status, headers, content):
        self.send_response_only(status)
        for name, value in [*headers, ("Connection", "close")]:
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)


@pytest.fixture(scope="module")
def bucket():
    with SeaweedFS() as server:
        yield server


@pytest.fixture
def proxy(bucket, monkeypatch):
    """Set its `fault` to a function of the method and path, which gives a status or None."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.bucket_port, proxy.closing = bucket.port, threading.Event()
        proxy.fault, proxy.is_hung = lambda *_: None, False
        endpoint = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{proxy.server_port}"}
        for name, value in (bucket.variables | endpoint).items():
            monkeypatch.setenv(name, value)
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        yield proxy
        proxy.closing.set()
        proxy.shutdown()


@pytest.fixture
def url(tmp_path):
    return f"s3://graftwood/{tmp_path.name}"


@pytest.mark.parametrize("status", [500, 503])
def test_a_passing_error_is_retried(proxy, url, tmp_path, status):
    failed = set()

    def fail_each_once(*request):
        if request not in failed:
            failed.add(request)
            return status
        return None

    proxy.fault, storage = fail_each_once, Storage(url)
    (file := tmp_path / "file").write_text("rows")
    digest = storage.put(file)
    assert storage.has(digest)
    with storage.open(digest) as fetched:
        assert fetched.read() == b"rows"
    storage.remove(digest)
    assert not storage.has(digest)
    assert {method for method, _ in failed} == {"PUT", "HEAD", "GET", "DELETE"}


def test_a_hung_endpoint_is_given_up_on(proxy, url, tmp_path, record_property):
    storage, seconds = Storage(url), {}
    (small := tmp_path / "small").write_text("rows")
    (large := tmp_path / "large").write_bytes(bytes(40 * 2**20))  # more than sockets buffer
    digest = storage.put(small)
    calls = {
        "has": lambda: storage.has(digest),
        "open": lambda: storage.open(digest),
        "put": lambda: storage.put(small),
        "put a large file": lambda: storage.put(large),
        "remove": lambda: storage.remove(digest),
        "clear": storage.clear,
    }

    def give_up(name):
        began = time.monotonic()
        with pytest.raises(UnavailableError):
            calls[name]()
        seconds[name] = round(time.monotonic() - began, 1)

    proxy.is_hung = True
    threads = [threading.Thread(target=give_up, args=[name], daemon=True) for name in calls]
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + 25
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    record_property("seconds to give up on a hung bucket", seconds)
    assert seconds.keys() == calls.keys()


@pytest.mark.parametrize("denied", ["/scores/", ""])
def test_a_denied_delete_is_reported_and_can_be_repeated(proxy, url, tmp_path, denied):
    with open_backend(home=tmp_path, storage_url=url) as backend:
        dataset = upload(backend)
        if denied:
            backend.storage.scores_of(dataset.id).put(tmp_path / "upload")
        files = list(backend.storage.files())
        proxy.fault = lambda method, path: 403 if method == "DELETE" and denied in path else None
        with pytest.raises(UnavailableError, match="Permission denied"):
            stored.delete_dataset(backend, dataset.id, force=True)
        assert stored.find(backend, dataset.id)
        assert list(backend.storage.files()) == files
        proxy.fault = lambda *_: None
        stored.delete_dataset(backend, dataset.id, force=True)
        assert list(backend.storage.files()) == []
