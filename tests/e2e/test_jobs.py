"""Jobs as a user sees them, on real workers."""

import numpy as np
import polars as pl
import pytest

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
