"""What a long prediction log costs: to write, to keep, and to ask.

    python benchmarks/log_store.py [--entries 5000000] [--days 90] [--leaves 200]
                                   [--database-url URL]

The entries are two versions' real answers, spread evenly over the days. Their ids are random, and
four in five have an outcome. docs/performance.md gives the method.
"""

import argparse
import re
import secrets
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

import httpx
import numpy as np
import orjson
import polars as pl
import serving_peers as peers
import workloads
from sqlalchemy import text

from graftwood.client import Client
from graftwood.log.store.entries import NewEntry, add_entries
from graftwood.log.store.logs import DAY_SECONDS
from graftwood.log.store.outcomes import add_outcomes
from graftwood.log.store.tallies import read_tallies
from graftwood.registry.sql.database import Database
from graftwood.settings import Settings

TRAINING_ROWS, ASKED_ROWS, BATCH = 20_000, 20_000, 5000
CLASSES = {"k0": "bad", "k1": "good", "k2": "good", "k3": "good"}
SIZE = {
    "postgresql": "SELECT pg_total_relation_size(:name)",
    "sqlite": "SELECT sum(pgsize) FROM dbstat JOIN sqlite_master USING (name) "
    "WHERE tbl_name = :name",
}


class Sample(NamedTuple):
    """An answered row, which many entries repeat."""

    row: bytes
    label: int
    probabilities: tuple[float, ...]
    node: int | None
    outcome: str


def table(rows: int, seed: int) -> pl.DataFrame:
    """The mixed workload with two classes. Its missing values make blends, which cost most."""
    columns = {name: cells.tolist() for name, cells in workloads.mixed(rows, seed).items()}
    return pl.DataFrame(columns).fill_nan(None).with_columns(pl.col("label").replace(CLASSES))


def answer(server: Client, version: int, asked: pl.DataFrame) -> Iterator[Sample]:
    for part in asked.iter_slices(1000):
        rows = part.drop("label").to_dicts()
        asking = {"params": {"version": version}, "json": {"rows": rows}}
        answers = server.call("POST", "/models/tree/predict", **asking)["predictions"]
        for row, given, outcome in zip(rows, answers, part["label"], strict=True):
            shares = given["probabilities"]
            label = list(shares).index(given["class"])
            yield Sample(orjson.dumps(row), label, tuple(shares.values()), given["node"], outcome)


@contextmanager
def timed(spent: Counter[str], what: str) -> Iterator[None]:
    """Add up microseconds: by the clock, and of this process's CPU."""
    wall, cpu = time.perf_counter_ns(), time.process_time_ns()
    yield
    spent[what] += (time.perf_counter_ns() - wall) // 1000
    spent[f"{what} CPU"] += (time.process_time_ns() - cpu) // 1000


def fill(database: Database, samples: dict[int, list[Sample]], size: int, days: int) -> list[str]:
    """Write the log as servers would, and return some of its ids."""
    rng, spent, ids = np.random.default_rng(0), Counter[str](), []
    first, step, outcomes = time.time() - days * DAY_SECONDS, days * DAY_SECONDS / size, 0
    for start in range(0, size, BATCH):
        entries, pairs = [], []
        for n, pick in enumerate(rng.integers(0, ASKED_ROWS, min(BATCH, size - start)), start):
            version = 1 if n < size / 2 else 2
            row, label, values, node, outcome = samples[version][pick]
            row_id, request = secrets.token_hex(6), secrets.token_hex(16)
            at = first + n * step
            entries.append(NewEntry(row_id, at, version, request, row, label, values, node, None))
            if n % 5:
                pairs.append((row_id, outcome))
        with timed(spent, "entry"), database.transaction() as session:
            add_entries(session, "tree", entries)
        with timed(spent, "outcome"), database.transaction() as session:
            outcomes += add_outcomes(session, "tree", pairs).matched
        ids.append(row_id)
    for what, count in (("entry", size), ("outcome", outcomes)):
        wall, cpu = spent[what] / count, spent[f"{what} CPU"] / count
        with database.transaction() as session:
            query = text(SIZE[database.engine.dialect.name])
            name = "log_entries" if what == "entry" else "log_outcomes"
            stored = session.scalar(query, {"name": name}) / count
        print(f"an {what}: {stored:.0f} bytes, {wall:.1f} µs to add, {cpu:.1f} µs of our CPU")
    return ids


def report(what: str, ask: Callable[[int], httpx.Response], times: int, target: str = "") -> None:
    taken = []
    for turn in range(-1, times):
        began = time.perf_counter()
        ask(turn).raise_for_status()
        taken.append((time.perf_counter() - began) * 1000)
    print(f"{what}: median {median(taken[1:]):.1f} ms, slowest {max(taken[1:]):.1f} ms {target}")


def sign_in(browser: httpx.Client, key: str) -> None:
    token = re.findall(r'name="csrf_token" value="(.+?)"', browser.get("/sign-in").text)[0]
    browser.post("/sign-in", data={"key": key, "csrf_token": token})


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--entries", type=int, default=5_000_000)
    parser.add_argument("--days", type=int, default=90)
    parser.add_argument("--leaves", type=int, default=200, help="the most in each version")
    parser.add_argument("--database-url", default="", help="an empty database; SQLite without")
    options, key = parser.parse_args(), secrets.token_hex()
    with (
        tempfile.TemporaryDirectory() as folder,
        peers.graftwood(Path(folder), key, options.database_url) as server,
        httpx.Client(base_url=server.url, timeout=300, trust_env=False) as browser,
        closing(
            Database(options.database_url or Settings(Path(folder, "home")).database_url)
        ) as database,
    ):
        rows = table(2 * TRAINING_ROWS + ASKED_ROWS, seed=0)
        for version in (1, 2):
            server.train("tree", rows.head(version * TRAINING_ROWS), max_leaves=options.leaves)
        samples = {n: list(answer(server, n, rows.tail(ASKED_ROWS))) for n in (1, 2)}
        width = median(len(each.row) for each in samples[1])
        blends = np.mean([each.node is None for each in samples[2]])
        print(f"{options.entries:,} entries; a row is {width:.0f} bytes; {blends:.0%} are blends")
        log = {"id_column": "id", "days": options.days + 1}
        server.ask("PUT", "/models/tree/log", json=log)
        ids = fill(database, samples, options.entries, options.days)
        with database.transaction() as session:
            print(f"{len(read_tallies(session, 'tree')):,} tallies")

        def look_up(turn: int) -> httpx.Response:
            row_id = ids[turn * 7919 % len(ids)]
            found = server.ask("GET", "/models/tree/log/entries", params={"id": row_id})
            assert found.json()["items"][0]["id"] == row_id
            return found

        sign_in(browser, key)
        report("a lookup", look_up, 100, "(target: 50 ms)")
        report("the log's page", lambda _: browser.get("/models/tree/log"), 5)
        page = "/models/tree/performance"
        report("performance in the API", lambda _: server.ask("GET", page), 5)
        report("the performance page", lambda _: browser.get(page), 5, "(target: 2,000 ms)")


if __name__ == "__main__":
    main()
