"""Jobs as a user sees them, on real workers."""

from contextlib import closing

import numpy as np
import polars as pl
import pytest

from graftwood.jobs.ledger import tasks_of
from graftwood.registry.sql.database import Database
from tests.registry.helpers import run
from tests.support.conformance import FOLDER


@pytest.fixture(scope="module")
def slow_table():
    """Noise over many categories: the search for subsets takes long and finds a huge tree."""
    cells = np.random.default_rng(0).integers(0, 60, (20, 60_000))
    frame = pl.DataFrame({f"c{index}": column for index, column in enumerate(cells)})
    return "noise.csv", frame.select(("v" + pl.all().cast(str)).name.keep()).write_csv().encode()


def test_a_running_job_is_cancelled_and_leaves_no_version(service, slow_table):
    client = service.client
    body = {"dataset": client.upload(file=slow_table)["id"], "growth": {"subsets": True}}
    job = client.call("POST", "/models/cancelled/train", body)
    assert client.wait(job, past=("queued",))["state"] == "running"

    client.call("POST", f"/jobs/{job['id']}/cancel")

    assert client.wait(job)["state"] == "cancelled"
    small = client.upload(file=FOLDER / "synthetic/mixed.csv")
    assert client.train("cancelled", small) == "/models/cancelled/versions/1"


def test_pruning_again_gives_the_tree_that_training_would(service):
    client = service.client
    dataset = client.upload(file=FOLDER / "synthetic/missing.csv")
    pruning = {"method": "ebp", "confidence": 0.05}
    first = client.train("repruned", dataset)
    trained = client.train("repruned", dataset, pruning=pruning)

    job = client.wait(client.call("POST", f"{first}/prune", {"pruning": pruning}))

    assert job["result"] == {"model": "repruned", "version": 3}
    tree = client.call("GET", "/models/repruned/versions/3/tree")
    assert tree == client.call("GET", f"{trained}/tree")
    assert len(tree["nodes"]) < len(client.call("GET", f"{first}/tree")["nodes"])


def test_the_folds_of_a_comparison_run_on_two_workers(full):
    cells = np.random.default_rng(0).integers(0, 9, (8, 12_000))
    frame = pl.DataFrame({f"c{index}": column for index, column in enumerate(cells)})
    client = full.client
    dataset = client.upload(file=("noise.csv", frame.write_csv().encode()))
    workers = [each for each in full.processes if "worker" in each.popen.args]
    for worker in workers:
        worker.wait_to_say("ready.")
    body = {"dataset": dataset["id"], "folds": 8, "candidates": [{}, {"growth": {"max_depth": 1}}]}

    job = client.wait(client.call("POST", "/models/compared/compare", body))

    assert (job["state"], len(job["result"]["ranking"])) == ("succeeded", 2)
    assert client.call("GET", "/jobs?model=compared")["items"] == [job]
    with closing(Database(full.environment["GRAFTWOOD_DATABASE_URL"])) as database:
        folds = run(database, tasks_of, job["id"])
    assert [(fold.state, fold.attempt) for fold in folds] == [("succeeded", 1)] * 8
    assert len({fold.worker for fold in folds}) == len(workers) == 2
