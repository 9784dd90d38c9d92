"""The prediction log under load, while server processes are killed and the database goes down."""

import itertools
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx

from graftwood.trees.document.format import to_document
from tests.drills.stack import Stack, down
from tests.support.client import PATIENCE_SECONDS, Client
from tests.support.machine import wait_until
from tests.support.servers import Postgres
from tests.trees.exports.subjects import bush


class Callers:
    """Threads that ask about new customers, and remember the answers that they receive."""

    def __init__(self, stack):
        self.received = {}  # customer -> request id
        self._stack, self._done = stack, threading.Event()

    @contextmanager
    def calling(self):
        with ThreadPoolExecutor() as pool:
            calls = [pool.submit(self._call, *each) for each in enumerate((1, 1, 1, 40))]
            try:
                yield
            finally:
                self._done.set()
        for call in calls:
            call.result()

    def wait_for_more(self, answers):
        wanted = len(self.received) + answers
        wait_until(lambda: len(self.received) >= wanted, "answers", PATIENCE_SECONDS)

    def _call(self, caller, size):
        numbers = itertools.count()
        with Client(self._stack.url, self._stack.key) as client:
            client.headers["Connection"] = "close"  # so that both processes answer
            while not self._done.is_set():
                ids = [f"{caller}-{next(numbers)}" for _ in range(size)]
                rows = [{"customer": id, "x": 1} for id in ids]
                try:
                    answer = client.post("/models/loans/predict", json={"rows": rows})
                except httpx.TransportError:
                    self._done.wait(0.05)
                    continue
                assert answer.status_code in (200, 503), answer.text
                if answer.is_success:
                    self.received.update(dict.fromkeys(ids, answer.headers["X-Request-Id"]))


def writers(stack):
    """The server processes that are writing to the spool."""
    return [
        process
        for process in stack.api.descendants()
        if process.status() != "zombie"
        and any(file.path.endswith(".entries") for file in process.open_files())
    ]


def test_kills_and_an_outage_lose_and_double_no_answer(
    tmp_path, redis_server, size, record_property
):
    with Postgres() as postgres, Stack(tmp_path, postgres, redis_server) as stack:
        stack.launch(workers=0, servers=2)
        stack.client.call("POST", "/models/loans/versions", to_document(bush(3)))
        stack.client.call("PUT", "/models/loans/log", {"id_column": "customer", "days": 7})
        with Client(stack.url, stack.key) as client:
            client.headers["Connection"] = "close"

            def both_log():
                client.predict("loans", [{"x": 1}])
                return len(stack.sql("SELECT 1 FROM spool_streams WHERE shipped > 0")) == 2

            wait_until(both_log, "both processes to log", PATIENCE_SECONDS)

        callers, answers = Callers(stack), size(500, 5000)
        with callers.calling():
            for _ in range(size(1, 8)):
                callers.wait_for_more(answers)
                wait_until(lambda: writers(stack), "a writer")[0].kill()
                callers.wait_for_more(answers)
                with down(postgres):
                    callers.wait_for_more(answers)
                callers.wait_for_more(answers)
                with down(postgres):
                    callers.wait_for_more(answers)
                    stack.api.kill()
                    assert list(tmp_path.glob("home/spool/*/*.entries"))
                stack.api = stack.serve("--workers", "2")
            callers.wait_for_more(answers)
            open_streams = "SELECT 1 FROM spool_streams WHERE is_open"
            wait_until(lambda: len(stack.sql(open_streams)) <= 2, "the dead processes' entries")
            assert stack.client.call("GET", "/models/loans/log")["gaps"] == []
            assert stack.api.stop() == 0

        logged = stack.sql("SELECT id, request_id FROM log_entries WHERE id IS NOT NULL")
        assert max(Counter(id for id, _ in logged).values()) == 1
        assert callers.received.items() - set(logged) == set()
        assert [path.name for path in tmp_path.glob("home/spool/*")] == ["installation"]
        assert stack.sql(open_streams) == stack.sql("SELECT 1 FROM log_gaps") == []
        record_property("answers received, and logged", (len(callers.received), len(logged)))
