"""Small tables that make large trees cost what the manual says, and hold up no other model."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import psutil
import pytest

from tests.drills.ledger import SMALL
from tests.support.deployment import Deployment

MIB = 2**20
# What each step may add to memory, as a multiple of the tree's counts, and whatever its size.
TRAINING, LOADING, SPARE = 4, 2.5, 100 * MIB


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("memory"), cache_bytes=64 * MIB) as deployment:
        deployment.serve()
        deployment.client.train("small", deployment.client.upload(file=SMALL))
        yield deployment


def as_csv(columns):
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return "table.csv", "\n".join(",".join(map(str, row)) for row in [columns, *rows]).encode()


def many_classes(rows, classes=1000):
    random = np.random.default_rng(0)
    features = {f"x{at}": random.random(rows).round(6) for at in range(6)}
    return as_csv(features | {"y": random.integers(classes, size=rows)})


def many_values(rows):
    """A category with a value for every 20 rows, missing in 5% of them."""
    random = np.random.default_rng(0)
    shops = random.integers(rows // 20, size=rows)
    is_high = random.random(rows // 20)[shops] + 0.3 * random.standard_normal(rows) > 0.5
    names = np.where(random.random(rows) < 0.05, "", np.char.add("s", shops.astype(str)))
    return as_csv({"shop": names, "x": random.random(rows).round(3), "y": is_high})


def capped(deployment, cap, work):
    """Do the work while a bystander predicts. Gives its result, the growth, and their waits."""
    serve, waits, peak = deployment.processes[0], [], 0
    family = serve.family()

    def memory():
        total = 0
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                total += process.memory_info().rss
        return total

    before = memory()
    with ThreadPoolExecutor(1) as pool:
        done = pool.submit(work)
        while not waits or wait([done], 0.01).not_done:
            began = time.monotonic()
            assert deployment.client.predict("small", [{"x": 9}])[0]["class"] == "high"
            waits.append(time.monotonic() - began)
            if (peak := max(peak, memory() - before)) > cap:
                serve.kill()
                pytest.fail(f"It passed its cap, having grown by {peak // MIB} MiB")
    return done.result(), peak, waits


@pytest.mark.parametrize("times", [1, 10])
def test_a_target_of_many_values(deployment, times, size, record_property):
    client, model, rows = deployment.client, f"classes-{times}", times * size(1000, 5000)
    file = many_classes(rows)
    dataset = client.upload(file=file)
    most = 8 * rows * 1000  # a leaf has two rows or more, so there are fewer nodes than rows
    path, trained, _ = capped(
        deployment,
        TRAINING * most + SPARE,
        lambda: client.train(model, dataset, task="classification"),
    )
    answers, loaded, waits = capped(
        deployment,
        LOADING * most + SPARE,
        lambda: client.predict(model, [{"x0": 0.5}], missing="stop"),
    )
    assert sum(answers[0]["probabilities"].values()) == pytest.approx(1)
    assert np.quantile(waits, 0.99) < size(2, 0.1)
    counts = (
        8 * client.call("GET", path)["size"]["grown"]["nodes"] * len(answers[0]["probabilities"])
    )
    record_property(
        f"{rows:,} rows of 1,000 classes",
        f"file {len(file[1]) / MIB:.1f} MiB, counts {counts // MIB} MiB; training "
        f"{trained // MIB} MiB, loading {loaded // MIB} MiB; a bystander's p99 "
        f"{np.quantile(waits, 0.99) * 1000:.0f} ms, longest {max(waits) * 1000:.0f} ms",
    )


def test_versions_leave_memory_as_others_are_served_and_shown(deployment, size, record_property):
    client = deployment.client
    dataset = client.upload(file=many_classes(3000, classes=600))  # 23 MiB a tree, in use
    versions = range(1, size(10, 30) + 1)
    for _ in versions:
        client.train("many", dataset, task="classification")

    client.call("GET", "/models/small/versions/1/nodes/0/split")  # which loads the learner

    def use_each():
        for number in versions:
            body = {"rows": [{"x0": 0.5}], "missing": "stop"}
            client.call("POST", f"/models/many/predict?version={number}", body)
            client.call("GET", f"/models/many/versions/{number}/nodes/0/split")

    _, grown, _ = capped(deployment, 2 * 64 * MIB + SPARE, use_each)
    record_property(f"{len(versions)} versions, caches of 64 MiB", f"{grown // MIB} MiB")


@pytest.mark.parametrize("times", [1, 10])
def test_a_category_of_many_values_with_gaps(deployment, times, size, record_property):
    client, file = deployment.client, many_values(times * size(7000, 20_000))
    dataset = client.upload(file=file)
    job = client.call("POST", "/models/shops/train", {"dataset": dataset["id"]})
    client.post(f"/jobs/{job['id']}/cancel")
    assert len(job["warnings"]) == (times == 10)
    assert all("'shop'" in each and "most_common" in each for each in job["warnings"])
    assert client.wait(job)["warnings"] == job["warnings"]

    remedy = {"dataset": dataset["id"], "growth": {"missing": "most_common"}}
    began = time.monotonic()
    job, grown, _ = capped(
        deployment,
        30 * len(file[1]) + SPARE,
        lambda: client.wait(client.call("POST", "/models/shops/train", remedy)),
    )
    assert (job["state"], job["warnings"]) == ("succeeded", [])
    record_property(
        f"a category in {dataset['rows']:,} rows, under most_common",
        f"file {len(file[1]) / MIB:.1f} MiB; {grown // MIB} MiB, {time.monotonic() - began:.1f} s",
    )


@pytest.mark.parametrize("kind", ["train", "compare"])
def test_a_table_too_large_for_compact_is_refused_before_it_is_queued(deployment, kind):
    rows = np.arange(20_000)
    file = as_csv({"code": np.char.add("c", rows.astype(str)), "y": rows % 1000})
    form = {"types": '{"code": "categorical"}'}
    dataset = deployment.client.call("POST", "/datasets", files={"file": file}, data=form)
    compact = {"growth": {"algorithm": "compact"}}
    body = {"dataset": dataset["id"], **(compact if kind == "train" else {"candidates": [compact]})}
    response = deployment.client.post(
        f"/models/wide/{kind}", json=body | {"task": "classification"}
    )
    assert response.status_code == 413
    assert "20,001 times 1,000" in response.json()["detail"]
