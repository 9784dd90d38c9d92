"""What counting traffic costs a prediction.

    python benchmarks/monitoring.py

Needs Linux, two cores and wrk. docs/performance.md gives the method.
"""

import contextlib
import io
import secrets
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from unittest import mock

import serving
import serving_peers as peers
import workloads
from werkzeug.test import create_environ

from graftwood.serving.traffic import FLUSH_SECONDS
from graftwood.settings import Settings
from graftwood.web.app import create_app

PATH, TURNS, TURN_SECONDS = "/api/v1/models/tree/predict", 300, 0.01
REQUESTS = ("1 row, Graftwood", "1,000 rows, JSON columns", "1,000 rows, Arrow")


def timer(
    app: Callable[..., object], request: serving.Contestant, key: str
) -> Callable[..., float]:
    """A function that sends the request to the app so many times, and gives the mean seconds."""
    headers = {"Authorization": f"Bearer {key}", "Content-Type": request.content_type}
    environ = create_environ(PATH, method="POST", headers=headers, data=request.body)

    def seconds_each(times: int) -> float:
        began = time.perf_counter()
        for _ in range(times):
            environ["wsgi.input"] = io.BytesIO(request.body)
            app(environ, started)
        return (time.perf_counter() - began) / times

    def started(status: str, _: object) -> None:
        assert status == "200 OK"

    return seconds_each


def main() -> None:
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        folder, key = Path(name), secrets.token_hex()
        workloads.write_csv(workloads.numeric(serving.TRAINING_ROWS), str(folder / "table.csv"))
        server = stack.enter_context(peers.graftwood(folder, key))
        serving.train(server, folder / "table.csv")
        requests = serving.contestants(server.url + PATH, "", "")

        settings = Settings(next(folder.rglob("graftwood.db")).parent, admin_key=key)
        counting, blind = create_app(settings), create_app(settings)
        blind.extensions["graftwood"].recorder.count_request = lambda *_: None
        with mock.patch("graftwood.serving.catalog.TrafficCounter", return_value=None):
            blind.extensions["graftwood"].catalog.choose("tree", 1)
        recorder = counting.extensions["graftwood"].recorder
        for app in (counting, blind):
            stack.callback(app.extensions["graftwood"].close)

        print(f"{'':26}{'µs over HTTP':>13}{'µs to count':>13}{'to count':>10}{'to flush':>10}")
        for name in REQUESTS:
            ours, theirs = (timer(app.wsgi_app, requests[name], key) for app in (counting, blind))
            serving.warm_up(requests[name], key)
            for side in (ours, theirs):
                side(20)
            time.sleep(3)  # a large request sets a kernel loading
            peers.wait_for_quiet()
            rate = median(serving.measure(requests[name], key, 1, folder).rate for _ in range(5))
            times = max(1, int(TURN_SECONDS / theirs(20)))
            added = median(ours(times) - theirs(times) for _ in range(TURNS))
            flushes = []
            recorder.close()  # so that its thread leaves the flushing to this one
            for _ in range(5):
                ours(int(rate * FLUSH_SECONDS))
                began = time.thread_time()
                recorder.flush()
                flushes.append((time.thread_time() - began) / FLUSH_SECONDS)
            print(f"{name:26}{1e6 / rate:13.0f}{added * 1e6:13.1f}", end="")
            print(f"{added * rate:10.1%}{median(flushes):10.1%}")


if __name__ == "__main__":
    main()
