"""What a logged score job costs, and how long it makes other writers wait.

    python benchmarks/logged_score.py [--rows 1000000] [--database-url URL]

A file with random ids is scored without the log and then with it, by a second process. Meanwhile
this one promotes, makes keys, predicts and sends outcomes, for the scored model and for another.
"""

import argparse
import io
import multiprocessing
import resource
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from flask.testing import FlaskClient

from graftwood.backend import Backend
from graftwood.jobs.runner import run_job
from graftwood.registry.sql.migration import migrate
from graftwood.settings import Settings
from graftwood.web.app import create_app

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


def work(settings: Settings, job: str) -> None:
    with closing(Backend(settings)) as backend:
        began, before = time.monotonic(), resource.getrusage(resource.RUSAGE_SELF)
        run_job(backend, job)
        after = resource.getrusage(resource.RUSAGE_SELF)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"  {time.monotonic() - began:.1f} s, and {cpu:.1f} s of the worker's CPU", flush=True)


def writes(api: FlaskClient, turn: int) -> dict[str, Callable[[], Any]]:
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
        "this model's outcome": partial(post, "/models/scored/outcomes", json=outcomes),
    }


def measure(api: FlaskClient, settings: Settings, rows: int) -> None:
    for model in ("scored", "other"):
        for _ in range(2):
            call(api, "POST", f"/models/{model}/versions", json=TREE)
        call(api, "PUT", f"/models/{model}/aliases/production", json={"version": 1})
        call(api, "PUT", f"/models/{model}/log", json={"id_column": "id"})
    dataset = call(api, "POST", "/datasets", data={"file": (io.BytesIO(file_of(rows)), "rows.csv")})
    for log in (False, True):
        print("logged" if log else "not logged", flush=True)
        job = call(api, "POST", "/models/scored/score", json={"dataset": dataset["id"], "log": log})
        worker = multiprocessing.get_context("spawn").Process(
            target=work, args=(settings, job["id"])
        )
        worker.start()
        longest, turn = defaultdict[str, float](float), 0
        while worker.is_alive():
            for name, write in writes(api, turn := turn + 1).items():
                began = time.monotonic()
                write()
                longest[name] = max(longest[name], time.monotonic() - began)
            worker.join(0.5)
        for name, seconds in longest.items():
            print(f"  longest {name}: {seconds:.2f} s")
        state = call(api, "GET", f"/jobs/{job['id']}")["state"]
        logs = [call(api, "GET", f"/models/{model}/log") for model in ("scored", "other")]
        gaps = sum(len(each["gaps"]) for each in logs)
        print(f"  {state}: {logs[0]['entries']:,} entries, {gaps} gaps, {turn} rounds", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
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
            measure(api, settings, options.rows)


if __name__ == "__main__":
    main()
