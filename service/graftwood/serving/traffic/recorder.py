"""Adds a process's counts to the database's from a thread, so that no request waits for it."""

import logging
import threading
import time
from bisect import bisect_left
from collections import Counter, defaultdict

from graftwood.errors import UnavailableError
from graftwood.registry.log.erasure import was_erased_from
from graftwood.registry.serving import traffic
from graftwood.registry.sql.database import Database
from graftwood.serving.traffic.counter import TrafficCounter

FLUSH_SECONDS = 2.0
RESTING = 100
"""After a flush the thread rests this many times as long as it worked, to cost at most 1%."""
BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)

log = logging.getLogger(__name__)


class Recorder:
    """Gathers the versions' counts and the routes' times, and writes them every few seconds.

    What cannot be written is kept, at a bounded size, until it can be.
    """

    def __init__(self, database: Database) -> None:
        self.active: set[TrafficCounter] = set()
        self._database = database
        self._counting, self._flushing = threading.Lock(), threading.Lock()
        # By route and status: the requests in each bucket and past the last, then their seconds.
        self._requests = defaultdict[tuple[str, str], list[float]](lambda: [0] * (len(BUCKETS) + 2))
        self._unwritten: dict[tuple[str, int], traffic.Counts] = {}
        self._counters = Counter[tuple[str, ...]]()
        self._counted_since = time.time()
        self._stopping = threading.Event()
        threading.Thread(target=self._run, name="recorder", daemon=True).start()

    def count_request(self, route: str, status: str, seconds: float) -> None:
        with self._counting:
            figures = self._requests[route, status]
            figures[bisect_left(BUCKETS, seconds)] += 1
            figures[-1] += seconds

    def flush(self) -> None:
        with self._flushing:
            began = time.time()
            self._gather()
            if self._unwritten or self._counters:
                with self._database.transaction() as session:
                    traffic.add_counters(session, self._counters)
                    for (version_id, hour), counts in sorted(self._unwritten.items()):
                        # Nothing says whose a value is, so any of them may be an erased id's.
                        since = self._counted_since
                        if counts["values"] and was_erased_from(session, version_id, since):
                            counts["values"].clear()
                        traffic.add_counts(session, version_id, hour, counts)
                self._unwritten, self._counters = {}, Counter()
            self._counted_since = began

    def close(self) -> None:
        if not self._stopping.is_set():
            self._stopping.set()
            self._try_flush()

    def _gather(self) -> None:
        hour, counters = int(time.time()) // 3600, self._counters
        for _ in range(len(self.active)):
            counter = self.active.pop()
            counts = counter.take()
            traffic.merge(self._unwritten.setdefault((counter.version_id, hour), {}), counts)
            counters["rows", counter.model] += counts["totals"]["rows"]
            for key, rows in counts["fallbacks"].items():
                counters["fallbacks", counter.model, key.split()[1]] += rows
        with self._counting:
            requests = dict(self._requests)
            self._requests.clear()
        for (route, status), (*buckets, seconds) in requests.items():
            counters["requests", route, status] += int(sum(buckets))
            counters["microseconds", route] += round(seconds * 1e6)
            for edge, times in zip((*BUCKETS, "+Inf"), buckets, strict=True):
                if times:
                    counters["bucket", route, str(edge)] += int(times)

    def _run(self) -> None:
        worked = 0.0
        while not self._stopping.wait(max(FLUSH_SECONDS, min(RESTING * worked, 60))):
            began = time.thread_time()
            self._try_flush()
            worked = time.thread_time() - began

    def _try_flush(self) -> None:
        try:
            self.flush()
        except UnavailableError:
            pass  # the mirror logs the outage
        except Exception:
            log.exception("Counts could not be written.")
