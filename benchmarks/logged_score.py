"""What a logged score job costs, and how long it makes other writers wait.

    python benchmarks/logged_score.py [--rows 1000000] [--rounds 3] [--database-url URL]

A file with random ids is scored without the log and then with it, each time by a new process.
Meanwhile this one promotes, makes keys, predicts and sends outcomes, for the scored model and for
another. Each round has a new model.
"""

import argparse
import io
import multiprocessing
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import polars as pl
from flask.testing import FlaskClient

from graftwood.backend import Backend
from graftwood.jobs.runner import run_job
from graftwood.registry.sql.migration import migrate
from graftwood.settings import Settings
from graftwood.web.app import create_app

TARGET = 3
NUMBERS, REGIONS = [f"x{n}" for n in range(8)], ["north", "east", "south", "west"]
TREE = {
    "format": 1,
    "target": "status",
    "missing": "blend",
    "decision": None,
    "estimate": {"confidence": 0.25, "bound": "c45"},
    "classes": ["bad", "good"],
    "features": [
        *({"name": name, "type": "numeric"} for name in NUMBERS),
        {"name": "region", "type": "categorical", "values": REGIONS},
    ],
    "nodes": [
        {"class": "good", "counts": [5, 6], "feature": "x0", "test": "threshold",
         "threshold": 0.5, "children": [1, 2]},
        {"class": "good", "counts": [1, 5]},
        {"class": "bad", "counts": [4, 1]},
    ],
}  # fmt: skip


def call(api: FlaskClient, method: str, path: str, **request: Any) -> Any:
    response = api.open(f"/api/v1{path}", method=method, **request)
    if response.status_code >= 300:
        raise SystemExit(f"{method} {path}: {response.text}")
    return response.json


def file_of(rows: int) -> bytes:
    rng = np.random.default_rng(0)
    numbers = {name: rng.random(rows).round(3) for name in NUMBERS}
    frame = pl.DataFrame({"id": rng.permutation(rows), **numbers})
    regions = pl.Series(REGIONS).gather(rng.integers(0, len(REGIONS), rows))
    return frame.with_columns(id=pl.format("C-{}", "id"), region=regions).write_csv().encode()


def work(settings: Settings, job: str) -> float:
    """Run a job, with its tidying afterwards, and return the seconds that it took."""
    with closing(Backend(settings)) as backend:
        began = time.monotonic()
        run_job(backend, job)
        return time.monotonic() - began


def writes(api: FlaskClient, model: str, turn: int) -> dict[str, Callable[[], Any]]:
    post, put = partial(call, api, "POST"), partial(call, api, "PUT")
    outcomes = {"outcomes": [{"id": f"C-{turn}", "class": "bad"}]}
    rows = {"rows": [{"id": f"C-{turn}", "x0": 0.1}]}
    return {
        "promotion": partial(
            put, "/models/other/aliases/production", json={"version": 1 + turn % 2}
        ),
        "key": partial(post, "/keys", json={"name": f"key-{time.time_ns()}", "role": "predict"}),
        "prediction": partial(post, "/models/other/predict", json=rows),
        "shipping, and another model's outcome": partial(
            post, "/models/other/outcomes", json=outcomes
        ),
        "this model's outcome": partial(post, f"/models/{model}/outcomes", json=outcomes),
    }


def add_model(api: FlaskClient, model: str) -> None:
    for _ in range(2):
        call(api, "POST", f"/models/{model}/versions", json=TREE)
    call(api, "PUT", f"/models/{model}/aliases/production", json={"version": 1})
    call(api, "PUT", f"/models/{model}/log", json={"id_column": "id"})


def score(
    api: FlaskClient, settings: Settings, model: str, body: Any, longest: dict[str, float]
) -> float:
    """The seconds that a job takes. `longest` gains the longest time of each write beside it."""
    job, turn = call(api, "POST", f"/models/{model}/score", json=body)["id"], 0
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
        seconds = worker.submit(work, settings, job)
        while not seconds.done():
            for name, write in writes(api, model, turn := turn + 1).items():
                began = time.monotonic()
                write()
                longest[name] = max(longest[name], time.monotonic() - began)
            wait([seconds], 0.5)
    if (state := call(api, "GET", f"/jobs/{job}")["state"]) != "succeeded":
        raise SystemExit(f"The job is {state}.")
    return seconds.result()


def measure(api: FlaskClient, settings: Settings, rows: int, rounds: int) -> None:
    add_model(api, "other")
    dataset = call(api, "POST", "/datasets", data={"file": (io.BytesIO(file_of(rows)), "rows.csv")})
    off, on = list[float](), list[float]()
    waits_off, waits_on = defaultdict[str, float](float), defaultdict[str, float](float)
    for model in (f"scored-{number}" for number in range(rounds)):
        add_model(api, model)
        off.append(score(api, settings, model, {"dataset": dataset["id"], "log": False}, waits_off))
        on.append(score(api, settings, model, {"dataset": dataset["id"], "log": True}, waits_on))
        log = call(api, "GET", f"/models/{model}/log")
        if log["entries"] != rows or log["gaps"]:
            raise SystemExit(f"The log is not whole: {log}")
    print(f"{'seconds':46}{'log off':>9}{'log on':>9}")
    for number, (without, logged) in enumerate(zip(off, on, strict=True), 1):
        print(f"{f'scoring {rows:,} rows, round {number}':46}{without:9.2f}{logged:9.2f}")
    for name in waits_on:
        print(f"{f'longest {name}':46}{waits_off[name]:9.2f}{waits_on[name]:9.2f}")
    ratio = median(logged / without for without, logged in zip(off, on, strict=True))
    verdict = "met" if ratio <= TARGET else "SHORT"
    print(f"\nWith the log on, {ratio:.1f} times as long; target {TARGET}: {verdict}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--database-url", help="An empty database. By default, SQLite.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        given = {"database_url": options.database_url} if options.database_url else {}
        settings = Settings(Path(home), admin_key="benchmark", **given)
        with closing(Backend(settings)) as backend:
            migrate(backend.database)
        app = create_app(settings)
        with closing(app.extensions["graftwood"]):
            api = app.test_client()
            api.environ_base["HTTP_AUTHORIZATION"] = "Bearer benchmark"
            measure(api, settings, options.rows, options.rounds)


if __name__ == "__main__":
    main()
