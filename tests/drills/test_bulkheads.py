"""Whatever one caller or the database does, a bystander's predictions go on, and quickly."""

import io
import resource
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from types import SimpleNamespace

import numpy as np
import pytest
from werkzeug.exceptions import RequestTimeout

from graftwood.web.bounds import MOST_AWAITED, PIECE_BYTES, BodyWatch
from tests.drills.ledger import SMALL
from tests.drills.stack import paused
from tests.support.client import Client
from tests.support.deployment import Deployment
from tests.support.machine import wait_until
from tests.support.servers import PgBouncer, Postgres

MIB = 2**20
PREDICT = "/api/v1/models/small/predict"
BODIES = [  # past Flask, through Flask, an upload, options, and a form that needs no key
    (PREDICT, "application/json"),
    (PREDICT, "application/json; charset=utf-8"),
    ("/api/v1/datasets", "multipart/form-data; boundary=b"),
    ("/api/v1/models/small/train", "application/json"),
    ("/sign-in", "application/x-www-form-urlencoded"),
]


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as server:  # its own, since it is frozen
        yield server


@pytest.fixture(scope="module")
def seconds(size):
    """The deadline on bodies and on the database."""
    return size(3, 8)


@pytest.fixture(scope="module")
def deployment(tmp_path_factory, postgres, seconds):
    settings = {"body_seconds": seconds, "database_seconds": seconds}
    settings["database_url"] = postgres.new_database()
    with Deployment(tmp_path_factory.mktemp("bulkheads"), **settings) as deployment:
        deployment.serve()
        version = deployment.client.train("small", deployment.client.upload(file=SMALL))
        tree = deployment.client.call("GET", f"{version}/tree")
        deployment.client.call("POST", "/models/unloaded/versions", tree)
        deployment.client.predict("small", [{"x": 9}])
        yield deployment


@pytest.fixture
def bystander(deployment, size, record_property):
    """Predicts one row on a new connection every 10 ms, for as long as a block runs."""

    def predict_until(done):
        times = []
        with Client(deployment.url, deployment.key) as client:
            client.headers["Connection"], client.timeout = "close", 10
            while not done.wait(0.01) or len(times) < 20:
                began = time.perf_counter()
                assert client.predict("small", [{"x": 9}])[0]["class"] == "high"
                times.append(time.perf_counter() - began)
        return times

    @contextmanager
    def beside(what):
        with ThreadPoolExecutor(1) as pool:
            times = pool.submit(predict_until, done := threading.Event())
            try:
                yield
            finally:
                done.set()
        p99 = np.percentile(times.result(), 99)
        record_property(what, f"p99 {p99 * 1000:.0f} ms of {len(times.result())} predictions")
        assert p99 < size(2, 0.1)

    return beside


@pytest.fixture
def connect(deployment):
    """Opens connections to the deployment, and closes them after the test."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 8192), hard))
    with ExitStack() as stack:
        address = ("127.0.0.1", deployment.port)
        yield lambda: stack.enter_context(socket.create_connection(address, timeout=60))
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def begin_body(connection, key, path, media_type, length=1000):
    connection.sendall(
        f"POST {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {key}\r\n"
        f"Content-Type: {media_type}\r\nContent-Length: {length}\r\n\r\n ".encode()
    )
    return connection


def is_dropped(connection):
    """Whether the server has closed it, with no answer or the start of a 408."""
    with suppress(ConnectionResetError), connection.makefile("rb") as answer:
        return answer.read(1000)[:12] in (b"", b"HTTP/1.1 408")
    return True


def test_stalled_bodies_hold_no_place_and_are_dropped(deployment, bystander, connect, seconds):
    client, began = deployment.client, time.monotonic()
    with bystander("200 stalled bodies"):
        stalled = [begin_body(connect(), deployment.key, *body) for body in BODIES * 40]
        assert client.get("/jobs").is_success
        assert client.upload(file=SMALL)["rows"]
        assert is_dropped(stalled[0])
        assert time.monotonic() - began >= seconds
        assert all(map(is_dropped, stalled))


def test_more_stalled_bodies_than_threads(deployment, connect):
    stalled = [begin_body(connect(), deployment.key, *BODIES[0]) for _ in range(5 * MOST_AWAITED)]
    answer = deployment.client.post("/models/small/predict", json={"rows": [{"x": 9}]}, timeout=20)
    assert answer.is_success
    assert is_dropped(stalled[0])


def test_a_body_that_has_come_is_not_dropped_while_others_are(monkeypatch):
    hanging_up = threading.Event()

    def hang_up_slowly(_):
        hanging_up.set()
        time.sleep(2)

    monkeypatch.setattr("graftwood.web.bounds._hang_up", hang_up_slowly)
    stalled = SimpleNamespace(read=lambda _: hanging_up.wait())
    with closing(BodyWatch(1)) as watch, ThreadPoolExecutor(1) as pool:
        dropped = pool.submit(watch.read, stalled, 1)
        hanging_up.wait()
        began = time.monotonic()
        assert watch.read(io.BytesIO(b"prompt"), 10) == b"prompt"
        assert time.monotonic() - began < 1  # or it too would be past the deadline
        assert isinstance(dropped.exception(), RequestTimeout)


def test_a_caller_is_not_blamed_for_a_server_that_was_held_up(deployment, connect, seconds):
    end = b'{"rows": [{"x": 9}]}'
    callers = [begin_body(connect(), deployment.key, *BODIES[0], 1 + len(end)) for _ in range(30)]
    time.sleep(0.5)
    with paused(deployment.processes[0].family()):
        for caller in callers:
            caller.sendall(end)
        time.sleep(seconds)
    assert [caller.recv(12) for caller in callers] == [b"HTTP/1.1 200"] * len(callers)


def test_a_body_that_keeps_coming_may_outlast_the_deadline(deployment, connect, seconds):
    end = b'{"rows": [{"x": 9}]}'
    caller = begin_body(connect(), deployment.key, *BODIES[1], 1 + 3 * PIECE_BYTES + len(end))
    for _ in range(3):
        time.sleep(0.4 * seconds)
        caller.sendall(b" " * PIECE_BYTES)
    caller.sendall(end)
    assert caller.recv(1000).startswith(b"HTTP/1.1 200")


def test_idle_connections_block_no_new_one(deployment, bystander, connect, size):
    count = size(1100, 4000)
    for _ in range(count):
        connect()
    with bystander(f"{count} idle connections"):
        assert deployment.client.upload(file=SMALL)["rows"]
        time.sleep(size(0, 5))


def test_twenty_uploads_wait_their_turn(deployment, bystander, record_property):
    rows = np.random.default_rng(0).normal(size=(11_000, 10)).round(4)
    table = "\n".join(["a,b,c,d,e,f,g,h,i,j", *(",".join(map(str, row)) for row in rows)]).encode()
    serve = deployment.processes[0]
    before, peak = serve.memory(), 0
    with bystander("20 uploads"), ThreadPoolExecutor(20) as pool:
        uploads = [pool.submit(deployment.client.upload, file=("t.csv", table)) for _ in range(20)]
        while not all(upload.done() for upload in uploads):
            peak = max(peak, serve.memory() - before)
            time.sleep(0.1)
    assert [upload.result()["rows"] for upload in uploads] == [len(rows)] * 20
    record_property("20 uploads' memory", f"{peak // MIB} MiB more")
    assert peak < 600 * MIB


def test_a_frozen_database(deployment, postgres, bystander, seconds):
    client, answers = deployment.client, []

    def status():
        return client.call("GET", f"{deployment.url}/readyz")["status"]

    def ask(method, path, **options):
        with Client(deployment.url, deployment.key) as own:
            return own.request(method, path, **options)

    row = {"rows": [{"x": 9}]}
    with ThreadPoolExecutor(600) as pool, postgres.frozen(), bystander("A frozen database"):
        for _ in range(10 * seconds):
            answers.append(pool.submit(ask, "GET", "/jobs"))
            answers.append(pool.submit(ask, "POST", "/models/unloaded/predict", json=row))
            time.sleep(0.1)
        wait_until(lambda: status() == "degraded", "readiness to tell", 5)
        for answer in (each.result(60) for each in answers):
            assert answer.status_code in (429, 503), answer.text
            assert answer.headers["Retry-After"]
        assert status() == "degraded"
    wait_until(lambda: status() == "ok", "the database to be used again")
    wait_until(lambda: client.get("/jobs").is_success, "the rest after a timeout to end", 10)
    assert client.predict("unloaded", [{"x": 9}])


def test_behind_pgbouncer_in_transaction_mode(tmp_path, postgres):
    with (
        PgBouncer(postgres) as pooler,
        Deployment(tmp_path, database_url=pooler.new_database()) as deployment,
        ThreadPoolExecutor(8) as pool,
    ):
        for migration in pool.map(deployment.run, ["migrate"] * 2):
            assert migration.returncode == 0, migration.stderr
        deployment.serve()
        client = deployment.client
        client.train("small", client.upload(file=SMALL))
        answers = pool.map(client.get, ["/jobs", "/models", "/datasets", "/history"] * 50)
        assert {answer.status_code for answer in answers} == {200}
        assert client.predict("small", [{"x": 9}])[0]["class"] == "high"
        backup = deployment.run("backup", str(tmp_path / "backup.zip"))
        assert backup.returncode == 0, backup.stderr
