"""Times a real `graftwood serve`: python benchmarks/service.py [start] [upload] [latency] [cold]

Without names it runs all four. It needs the development dependencies.
"""

import itertools
import os
import secrets
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import orjson
import workloads

GRAFTWOOD = Path(sys.executable).with_name("graftwood")
ROWS, RUNS = 200_000, 5
REQUESTS_A_SECOND, IDLE_SECONDS, PATIENCE_SECONDS = 200, 3, 300
ONE_ROW = {"rows": [{f"x{j}": 0.1 * j - 1 for j in range(20)}]}


@dataclass(frozen=True)
class Server:
    port: int
    key: str
    started: float

    def client(self) -> httpx.Client:
        return httpx.Client(
            base_url=f"http://127.0.0.1:{self.port}",
            headers={"Authorization": f"Bearer {self.key}"},
            timeout=PATIENCE_SECONDS,
            trust_env=False,
            verify=False,  # plain HTTP; loading certificates is slow
        )

    def seconds_until(self, check: Callable[[httpx.Client], bool]) -> float:
        """Counted from the start of the command."""
        with self.client() as client:
            while (seconds := time.perf_counter() - self.started) < PATIENCE_SECONDS:
                with suppress(httpx.TransportError):
                    if check(client):
                        return time.perf_counter() - self.started
                time.sleep(0.02)
        raise TimeoutError(f"The server was not there after {seconds:.0f} s.")


@contextmanager
def serve(folder: Path, **variables: str) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = Server(port, secrets.token_urlsafe(32), time.perf_counter())
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("GRAFTWOOD_")}
    variables = inherited | variables
    variables |= {"GRAFTWOOD_HOME": str(folder / "home"), "GRAFTWOOD_ADMIN_KEY": server.key}
    command = [str(GRAFTWOOD), "serve", "--port", str(port)]
    with subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL) as process:
        try:
            yield server
        finally:
            process.terminate()


def post(client: httpx.Client, path: str, **content: Any) -> Any:
    return client.post(f"/api/v1{path}", **content).raise_for_status().json()


def table(folder: Path, extra: int = 0, rows: int = ROWS) -> Path:
    """The last row is repeated `extra` times, to make a file that storage does not yet hold."""
    base, path = folder / f"numeric-{rows}.csv", folder / f"numeric-{rows}-{extra}.csv"
    if not base.exists():
        workloads.write_csv(workloads.numeric(rows), str(base))
    content = base.read_bytes()
    path.write_bytes(content + content[content.rindex(b"\n", 0, -1) + 1 :] * extra)
    return path


def upload_and_train(server: Server, path: Path, model: str) -> list[float]:
    """The clock at the start, and after uploading, training and the first prediction."""
    with server.client() as client, path.open("rb") as file:
        marks = [time.perf_counter()]
        dataset = post(client, "/datasets", files={"file": file})
        marks.append(time.perf_counter())
        job = post(client, f"/models/{model}/train", json={"dataset": dataset["id"]})
        while job["state"] in ("queued", "running"):
            time.sleep(0.03)
            job = client.get(f"/api/v1/jobs/{job['id']}").json()
        marks.append(time.perf_counter())
        post(client, f"/models/{model}/predict", json=ONE_ROW)
        return [*marks, time.perf_counter()]


@contextmanager
def serve_a_model(folder: Path) -> Iterator[Server]:
    """Once the model `small` is trained, the worker is known to be up and its kernels cached."""
    with serve(folder) as server:
        server.seconds_until(lambda client: client.get("/readyz").is_success)
        upload_and_train(server, table(folder, rows=2_000), "small")
        yield server


def report(what: str, seconds: list[float]) -> None:
    spread = f"{min(seconds):.2f} to {max(seconds):.2f}"
    print(f"{what:44}{statistics.median(seconds):6.2f} s  ({spread}, {len(seconds)} runs)")


def start(folder: Path) -> None:
    def predicts(client: httpx.Client) -> bool:
        return client.post("/api/v1/models/small/predict", json=ONE_ROW).is_success

    with serve_a_model(folder):
        pass
    helps, starts = [], []
    for _ in range(RUNS):
        began = time.perf_counter()
        subprocess.run([GRAFTWOOD, "--help"], stdout=subprocess.DEVNULL, check=True)
        helps.append(time.perf_counter() - began)
        with serve(folder) as server:
            starts.append(server.seconds_until(predicts))
    report("graftwood --help", helps)
    report("warm start to first prediction", starts)


def upload(folder: Path) -> None:
    with serve_a_model(folder) as server:
        runs = [upload_and_train(server, table(folder, n), f"big-{n}") for n in range(RUNS)]
    report("upload to first prediction", [marks[-1] - marks[0] for marks in runs])
    report("  the first, which starts the reader", [runs[0][-1] - runs[0][0]])
    for step, seconds in zip(("upload", "train", "predict"), np.diff(runs).T, strict=True):
        report(f"  {step}", seconds.tolist())


def probe(server: Server, done: Callable[[], bool]) -> list[tuple[float, float]]:
    """When each prediction was due, and how long after that it was answered."""
    connection, body = HTTPConnection("127.0.0.1", server.port), orjson.dumps(ONE_ROW)
    headers = {"Authorization": f"Bearer {server.key}", "Content-Type": "application/json"}
    samples, began = [], time.perf_counter()
    for number in itertools.count():
        if done():
            break
        due = began + number / REQUESTS_A_SECOND
        if (early := due - time.perf_counter()) > 0:
            time.sleep(early)
            due = time.perf_counter()  # oversleeping is not the server's doing
        connection.request("POST", "/api/v1/models/small/predict", body, headers)
        response = connection.getresponse()
        answer = response.read()
        if response.status != 200:
            raise RuntimeError(answer)
        samples.append((due, time.perf_counter() - due))
    connection.close()
    return samples


def latency(folder: Path) -> None:
    # The uploading client has a process of its own, so that it cannot hold up the probe.
    with serve_a_model(folder) as server, ProcessPoolExecutor(1) as pool:
        end = time.perf_counter() + IDLE_SECONDS
        idle = probe(server, lambda: time.perf_counter() > end)
        phases = {"idle": [took for _, took in idle], "upload": [], "training": []}
        for n in range(RUNS):
            load = pool.submit(upload_and_train, server, table(folder, RUNS + n), f"load-{n}")
            samples, marks = probe(server, load.done), load.result()
            for phase, first, last in zip(("upload", "training"), marks, marks[1:], strict=False):
                phases[phase] += [took for due, took in samples if first <= due < last]
    for phase, seconds in phases.items():
        p50, p99, worst = np.percentile(seconds, [50, 99, 100]) * 1000
        figures = f"p50 {p50:.1f} ms, p99 {p99:.1f} ms, worst {worst:.0f} ms"
        print(f"{'one-row predictions, ' + phase:44}{figures}  ({len(seconds)} requests)")


def cold(folder: Path) -> None:
    def says(status: str) -> Callable[[httpx.Client], bool]:
        return lambda client: bool(client.get("/readyz").json()["status"] == status)

    with serve(folder / "cold", NUMBA_CACHE_DIR=str(folder / "kernels")) as server:
        report(
            "cold start to first page", [server.seconds_until(lambda c: c.get("/docs").is_success)]
        )
        report("  to saying that it compiles", [server.seconds_until(says("compiling"))])
        report("  to compiled", [server.seconds_until(says("ok"))])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (start, upload, latency, cold)}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory(prefix="graftwood-bench-") as temporary:
        for name in sys.argv[1:] or parts:
            parts[name](Path(temporary))
