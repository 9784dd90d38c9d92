"""Requests a second from Graftwood, MLServer and bare Flask, side by side.

    python benchmarks/serving.py [--rounds 5] [--seconds 2]

Needs Linux, two cores and wrk. docs/performance.md gives the method.
"""

import argparse
import contextlib
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import httpx
import orjson
import polars as pl
import serving_peers as peers
import workloads

from graftwood.client import Client

TRAINING_ROWS = 20_000
JSON, ARROW = "application/json", "application/vnd.apache.arrow.stream"
# Ours, theirs, and the least ratio that is aimed for.
TARGETS = [
    ("1 row, Graftwood", "1 row, MLServer", 3),
    ("1 row, Graftwood", "1 row, bare Flask", 2.5),
    ("1,000 rows, JSON columns", "1,000 rows, MLServer", 1.2),
    ("1,000 rows, Arrow", "1,000 rows, MLServer", 4),
    ("1,000 rows, JSON rows", "1,000 rows, MLServer", 1),
    ("1,000 rows, CSV", "1,000 rows, MLServer", 1),
]
SCRIPT = """
wrk.method = "POST"
function init(args)
  wrk.body = io.open(args[1], "rb"):read("*a")
  wrk.headers["Content-Type"] = args[2]
  wrk.headers["Authorization"] = "Bearer " .. args[3]
  text = wrk.format()
end
function request() return text end
function done(summary, latency)
  local e = summary.errors
  print(summary.requests / summary.duration * 1e6, latency:percentile(50) / 1e3,
    latency:percentile(99) / 1e3, e.connect + e.read + e.write + e.status + e.timeout)
end
"""


class Contestant(NamedTuple):
    url: str
    content_type: str
    body: bytes


class Figures(NamedTuple):
    rate: float
    p50: float
    p99: float


def train(server: Client, table: Path) -> int:
    """Make the model `tree`, and count its leaves."""
    return server.train("tree", table).record["size"]["pruned"]["leaves"]


def contestants(ours: str, mlserver: str, flask: str) -> dict[str, Contestant]:
    many = pl.DataFrame({k: v for k, v in workloads.numeric(1000, 1).items() if k != "label"})
    one = many.head(1)

    def as_json(url: str, body: dict[str, Any]) -> Contestant:
        return Contestant(url, JSON, orjson.dumps(body))

    def as_tensor(frame: pl.DataFrame) -> Contestant:
        data = frame.to_numpy().ravel().tolist()
        tensor = {"name": "x", "shape": frame.shape, "datatype": "FP64", "data": data}
        return as_json(mlserver, {"inputs": [tensor]})

    return {
        "1 row, Graftwood": as_json(ours, {"rows": one.to_dicts()}),
        "1 row, MLServer": as_tensor(one),
        "1 row, bare Flask": as_json(flask, {"rows": one.to_dicts()}),
        "1,000 rows, JSON columns": as_json(ours, {"columns": many.to_dict(as_series=False)}),
        "1,000 rows, MLServer": as_tensor(many),
        "1,000 rows, Arrow": Contestant(ours, ARROW, many.write_ipc_stream(None).getvalue()),
        "1,000 rows, JSON rows": as_json(ours, {"rows": many.to_dicts()}),
        "1,000 rows, CSV": Contestant(ours, "text/csv", many.write_csv().encode()),
    }


def measure(contestant: Contestant, key: str, seconds: int, folder: Path) -> Figures:
    script, body = folder / "post.lua", folder / "body"
    script.write_text(SCRIPT)
    body.write_bytes(contestant.body)
    wrk = ["wrk", "-t1", "-c16", f"-d{seconds}s", "--timeout=30s", f"-s{script}", contestant.url]
    command = ["taskset", "-c", peers.CLIENT_CORE, *wrk, "--", str(body), contestant.content_type]
    output = subprocess.run([*command, key], capture_output=True, text=True, check=True).stdout
    rate, p50, p99, failures = map(float, output.splitlines()[-1].split())
    if failures:
        raise SystemExit(f"Requests to {contestant.url} failed:\n{output}")
    return Figures(rate, p50, p99)


def warm_up(contestant: Contestant, key: str) -> None:
    headers = {"Content-Type": contestant.content_type, "Authorization": f"Bearer {key}"}
    with httpx.Client(headers=headers, timeout=60, trust_env=False) as client:
        for _ in range(20):
            client.post(contestant.url, content=contestant.body).raise_for_status()


def report(runs: dict[str, list[Figures]]) -> None:
    print(f"{'':26}{'requests/s':>11}{'p50 ms':>9}{'p99 ms':>9}   requests/s in each round")
    for name, rounds in runs.items():
        rate, p50, p99 = map(median, zip(*rounds, strict=True))
        each = " ".join(f"{figures.rate:.0f}" for figures in rounds)
        print(f"{name:26}{rate:11,.0f}{p50:9.1f}{p99:9.1f}   {each}")
    print()
    for ours, theirs, target in TARGETS:
        ratio = median(a.rate / b.rate for a, b in zip(runs[ours], runs[theirs], strict=True))
        verdict = f"target {target}: {'met' if ratio >= target else 'SHORT'}"
        print(f"{ours:26}{ratio:6.2f} times {theirs:22}{verdict}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=2, help="for each contestant in a round")
    options = parser.parse_args()
    if not shutil.which("wrk") or peers.SERVER_CORE == peers.CLIENT_CORE:
        raise SystemExit("This benchmark needs wrk and two cores.")
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        admin = secrets.token_hex()
        table = folder / "numeric.csv"
        workloads.write_csv(workloads.numeric(TRAINING_ROWS), str(table))
        server = stack.enter_context(peers.graftwood(folder, admin))
        leaves = train(server, table)
        key = server.call("POST", "/keys", json={"name": "wrk", "role": "predict"})["key"]
        print(f"Trees of 20 features and {leaves:,} leaves; medians of {options.rounds} rounds.\n")
        field = contestants(
            f"{server.url}/api/v1/models/tree/predict",
            stack.enter_context(peers.mlserver(folder / "mlserver", table, leaves)),
            stack.enter_context(peers.bare_flask()),
        )
        for contestant in field.values():
            warm_up(contestant, key)
        peers.wait_for_quiet()  # The first large request set a kernel loading.
        runs: dict[str, list[Figures]] = {name: [] for name in field}
        for _ in range(options.rounds):
            for name, contestant in field.items():
                runs[name].append(measure(contestant, key, options.seconds, folder))
        report(runs)


if __name__ == "__main__":
    main()
