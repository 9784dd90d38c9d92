"""One-row requests a second with the prediction log off and on, in one server process.

    python benchmarks/logged_serving.py [--rounds 5] [--seconds 5] [--database-url URL]

Needs Linux, two cores and wrk. A round with the log on lasts until its entries are in the
database, so the shipper's work is counted. docs/performance.md gives the method.
"""

import argparse
import secrets
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

import orjson
import psutil
import serving
import serving_peers as peers
import workloads

from graftwood.client import Client

TARGET = 0.65
ID_PLACE = "XXXXXXXXXXXX"
# Each request has an id of its own, in no order, which is the hardest case for the id's index.
SCRIPT = f"""
wrk.method, wrk.headers["Content-Type"] = "POST", "application/json"
function init(args)
  wrk.body, wrk.headers["Authorization"] = args[1], "Bearer " .. args[2]
  before, after = wrk.format():match("(.*){ID_PLACE}(.*)")
  math.randomseed(os.time())
end
function request() return before .. string.format("%012d", math.random(1e11)) .. after end
function done(summary)
  local e = summary.errors
  print(summary.requests, summary.duration / 1e6,
    e.connect + e.read + e.write + e.status + e.timeout)
end
"""


class Figures(NamedTuple):
    rate: float
    microseconds: float  # of the server's processor time for a request


def processor_seconds() -> float:
    servers = psutil.Process().children(recursive=True)
    return float(sum(each.cpu_times().user + each.cpu_times().system for each in servers))


def measure(server: Client, script: Path, key: str, seconds: int, logged: bool) -> Figures:
    table = workloads.numeric(1000, 1)
    row: dict[str, float | str] = {name: float(table[name][0]) for name in table if name != "label"}
    if logged:
        row["customer"] = ID_PLACE
        server.ask("PUT", "/models/tree/log", json={"id_column": "customer", "days": 1})
    else:
        server.ask("DELETE", "/models/tree/log")
    # Without an id, the place goes in a header, so that wrk has the same work to do.
    header = [] if logged else [f"-HX-Customer: {ID_PLACE}"]
    url = f"{server.url}/api/v1/models/tree/predict"
    body = orjson.dumps({"rows": [row]}).decode()
    wrk = ["wrk", "-t1", "-c16", f"-d{seconds}s", "--timeout=30s", f"-s{script}", *header, url]

    def entries() -> int:
        return int(server.call("GET", "/models/tree/log")["entries"])

    earlier, began = entries(), processor_seconds()
    command = ["taskset", "-c", peers.CLIENT_CORE, *wrk, "--", body, key]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    requests, lasted, failures = map(float, output.splitlines()[-1].split())
    if failures:
        raise SystemExit(f"Requests failed:\n{output}")
    if logged:
        ended = time.monotonic()
        peers.wait_until(lambda: entries() >= earlier + requests, "the entries")
        lasted += time.monotonic() - ended
    return Figures(requests / lasted, (processor_seconds() - began) / requests * 1e6)


def report(off: list[Figures], on: list[Figures]) -> None:
    print(f"{'':8}{'requests/s':>11}{'processor µs':>14}   requests/s in each round")
    for name, rounds in (("log off", off), ("log on", on)):
        rate, microseconds = map(median, zip(*rounds, strict=True))
        each = " ".join(f"{figures.rate:.0f}" for figures in rounds)
        print(f"{name:8}{rate:11,.0f}{microseconds:14.1f}   {each}")
    ratio = median(b.rate / a.rate for a, b in zip(off, on, strict=True))
    verdict = "met" if ratio >= TARGET else "SHORT"
    print(f"\nWith the log on, {ratio:.0%} of the rate; target {TARGET:.0%}: {verdict}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=5, help="for each side of a round")
    parser.add_argument("--database-url", default="", help="an empty database; SQLite without")
    options = parser.parse_args()
    if not shutil.which("wrk") or peers.SERVER_CORE == peers.CLIENT_CORE:
        raise SystemExit("This benchmark needs wrk and two cores.")
    admin = secrets.token_hex()
    with (
        tempfile.TemporaryDirectory() as folder,
        peers.graftwood(Path(folder), admin, options.database_url) as server,
    ):
        table, script = Path(folder, "numeric.csv"), Path(folder, "post.lua")
        workloads.write_csv(workloads.numeric(serving.TRAINING_ROWS), str(table))
        script.write_text(SCRIPT)
        leaves = serving.train(server, table)
        key = server.call("POST", "/keys", json={"name": "wrk", "role": "predict"})["key"]
        print(f"A tree of 20 features and {leaves:,} leaves; medians of {options.rounds} rounds.\n")
        measure(server, script, key, 1, logged=True)  # to warm up
        peers.wait_for_quiet()
        off, on = [], []
        for _ in range(options.rounds):
            off.append(measure(server, script, key, options.seconds, logged=False))
            on.append(measure(server, script, key, options.seconds, logged=True))
        report(off, on)


if __name__ == "__main__":
    main()
