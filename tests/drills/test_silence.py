"""Connections that stay open and say nothing hold up neither jobs nor predictions."""

import resource
import select
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, suppress
from http.client import HTTPResponse

import pytest
from sqlalchemy import text

from graftwood.broker.client import Broker
from graftwood.cli.processes.http_server import IDLE_SECONDS
from graftwood.errors import UnavailableError
from graftwood.registry.sql.database import Database
from graftwood.settings import Settings
from graftwood.trees.document.format import to_document
from tests.drills.ledger import Ledger
from tests.drills.stack import Stack
from tests.support.deployment import GRAFTWOOD, Deployment, Process
from tests.support.machine import program, wait_until
from tests.support.servers import PgBouncer
from tests.trees.exports.subjects import bush


class Firewall:
    """Passes connections on to a server, until it forgets them and tells neither end."""

    def __init__(self, server):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._server_port, self._sockets, self._remembered = server.port, [], set()
        self.passes_new = True
        threading.Thread(target=self._accept, daemon=True).start()

    def before(self, url):
        return url.replace(f":{self._server_port}/", f":{self._listener.getsockname()[1]}/")

    def forget(self):
        self._remembered.clear()

    def close(self):
        for each in (self._listener, *self._sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                caller, _ = self._listener.accept()
                server = socket.create_connection(("127.0.0.1", self._server_port))
                self._sockets += caller, server
                if self.passes_new:
                    self._remembered |= {caller, server}
                for ends in ((caller, server), (server, caller)):
                    threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _pass_on(self, source, target):
        with suppress(OSError):
            while (data := source.recv(2**16)) and source in self._remembered:
                target.sendall(data)
            if source in self._remembered:
                target.shutdown(socket.SHUT_WR)


class Crowd:
    """A connection that has been used, and then 1,000 that send nothing."""

    def __init__(self, deployment, stack):
        self._deployment, self._stack = deployment, stack
        self.used = self.connect()
        self.predict(self.used)
        self.idle_seconds = stack.enter_context(ThreadPoolExecutor(1)).submit(self._time_idling)
        stack.callback(deployment.processes[0].kill)  # which ends that wait
        self.silent = [self.connect() for _ in range(1000)]

    def _time_idling(self):
        began = time.monotonic()
        self.used.settimeout(None)
        self.used.recv(1)
        return time.monotonic() - began

    def connect(self):
        address = "127.0.0.1", self._deployment.port
        return self._stack.enter_context(socket.create_connection(address, 30))

    def predict(self, connection):
        connection.sendall(
            "POST /api/v1/models/small/predict HTTP/1.1\r\nHost: drill\r\n"
            f"Authorization: Bearer {self._deployment.key}\r\nContent-Type: application/json\r\n"
            'Content-Length: 20\r\n\r\n{"rows": [{"x": 1}]}'.encode()
        )
        with closing(HTTPResponse(connection)) as answer:
            answer.begin()
            assert answer.status == 200
            assert b"predictions" in answer.read()


def count_closed(connections):
    poll = select.poll()
    for each in connections:
        poll.register(each, select.POLLIN)
    return len(poll.poll(0))


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    """Around a server that may open 1,024 files. It idles while the tests between its two run."""
    with Deployment(tmp_path_factory.mktemp("crowd")) as deployment, ExitStack() as stack:
        soft, hard = limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        command = [program("prlimit"), "--nofile=1024", GRAFTWOOD, "serve"]
        command += ["--port", str(deployment.port)]
        serve = Process(command, deployment.environment, deployment.folder / "serve.log")
        deployment.processes.append(serve)
        serve.wait_for(deployment.is_ready, "it was ready")
        deployment.client.call("POST", "/models/small/versions", to_document(bush(3)))
        yield Crowd(deployment, stack)


def test_connections_that_send_nothing_make_room_for_predictions(crowd):
    crowd.predict(crowd.connect())
    assert count_closed(crowd.silent)
    assert not count_closed([crowd.used])
    crowd.silent.append(crowd.connect())


def test_a_worker_takes_jobs_again_after_its_connections_die(
    tmp_path, postgres_server, redis_server
):
    settings = {"lease_seconds": 3, "database_seconds": 3}
    with (
        closing(Firewall(redis_server)) as to_redis,
        closing(Firewall(postgres_server)) as to_postgres,
        Stack(tmp_path, postgres_server, redis_server, **settings) as stack,
    ):
        stack.launch(workers=0)
        stack.add_worker(
            GRAFTWOOD_BROKER_URL=to_redis.before(stack.broker_url),
            GRAFTWOOD_DATABASE_URL=to_postgres.before(stack.database_url),
        )
        stack.wait_for_workers()
        ledger = Ledger(stack.client)
        stack.client.wait(ledger.submit())
        for firewall in (to_redis, to_postgres):
            firewall.forget()  # while it is idle
            stack.client.wait(ledger.submit())
        ledger.under_way()
        to_redis.forget()  # and while it has a message to acknowledge
        ledger.submit()
        assert ledger.audit() == {"succeeded": 5}


def test_publishing_gives_up_on_a_silent_broker_and_resumes(redis_server):
    with closing(Firewall(redis_server)) as firewall:
        url = firewall.before(redis_server.new_database())
        with closing(Broker(Settings(broker_url=url))) as broker:
            broker.publish("job_1")
            firewall.forget()
            firewall.passes_new, began = False, time.monotonic()
            with pytest.raises(UnavailableError):
                broker.publish("job_2")
            assert time.monotonic() - began < 10
            firewall.passes_new = True
            broker.publish("job_3")
            assert broker.waiting() == 2


def as_a_worker(url):
    database = Database(url)
    database.set_deadline(2, allow_long_statements=True)
    return closing(database)


def test_a_long_statement_outlasts_a_workers_deadline(postgres_server):
    def sleep(server):
        with as_a_worker(server.new_database()) as database, database.transaction() as session:
            return session.scalar(text("SELECT 7 FROM pg_sleep(5)"))

    with PgBouncer(postgres_server) as pooler, ThreadPoolExecutor() as pool:
        assert list(pool.map(sleep, (postgres_server, pooler))) == [7, 7]


@pytest.mark.parametrize("passes_new", [True, False])
def test_a_workers_dead_connection_is_given_up(postgres_server, passes_new):
    lock = text("SELECT pg_try_advisory_xact_lock(1)")
    with (
        closing(Firewall(postgres_server)) as firewall,
        as_a_worker(firewall.before(postgres_server.new_database())) as database,
    ):

        def is_free():
            with database.transaction() as session:
                return session.scalar(lock)

        def lose_the_lock():
            with database.transaction() as session:
                assert session.scalar(lock)
                firewall.forget()
                firewall.passes_new = passes_new
                session.scalar(lock)

        with pytest.raises(UnavailableError):
            lose_the_lock()
        if passes_new:
            wait_until(is_free, "the lost transaction's lock")


def test_an_idle_connection_outlasts_a_load_balancers(crowd, size):
    wait([crowd.idle_seconds], size(0, 2 * IDLE_SECONDS))
    if size(crowd.idle_seconds.done(), True):
        assert crowd.idle_seconds.result(0) > 65
        wait_until(lambda: count_closed(crowd.silent) == len(crowd.silent), "their deadline")
    else:
        assert not count_closed([crowd.used])
