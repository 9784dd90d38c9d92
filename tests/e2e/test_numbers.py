"""An amount and a claim rate, each from its upload to its retraining, on both forms."""

import json
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest

from tests.support.machine import wait_until

FEATURES = ["zone", "age"]


class Task(NamedTuple):
    options: dict
    metric: str


TASKS = {
    "regression": Task({}, "rmse"),
    "poisson": Task({"exposure": "years"}, "actual_to_expected"),
}


def policies(task, rows, seed):
    """The last column, `claimed`, is higher in town and for the young."""
    random = np.random.default_rng(seed)
    zone, age = random.choice(["town", "country"], rows), random.integers(18, 80, rows)
    level = np.where(zone == "town", 2.0, 1.0) * np.where(age < 30, 3.0, 1.0)
    table = {"policy": [f"P{seed}-{row}" for row in range(rows)], "zone": zone, "age": age}
    if task == "regression":
        return pl.DataFrame(table | {"claimed": random.normal(1000 * level, 200).round(2)})
    years = random.uniform(0.2, 1, rows).round(3)
    return pl.DataFrame(table | {"years": years, "claimed": random.poisson(0.3 * level * years)})


def values(answers):
    return np.array([answer["value"] for answer in answers])


@pytest.mark.parametrize("task", TASKS)
def test_from_upload_to_retraining(service, task, tmp_path, monkeypatch):
    client, name, is_rate = service.client, f"claims-{task}", task == "poisson"
    model = f"/models/{name}"
    past, live = policies(task, 1500, 0), policies(task, 400, 1)
    dataset = client.upload(file=("policies.csv", past.write_csv().encode()))
    version = client.train(name, dataset, **TASKS[task].options)
    assert client.call("GET", version)["options"]["task"] == task

    # Each leaf answers with the true mean, or rate, of the training rows that reach it.
    answers = client.predict(name, past.select(FEATURES).to_dicts())
    assert "class" not in answers[0]
    answered = past.with_columns(
        node=pl.Series([a["node"] for a in answers]), value=values(answers)
    )
    size = pl.sum("years") if is_rate else pl.len()
    leaves = answered.group_by("node").agg(pl.first("value"), true=pl.sum("claimed") / size)
    assert 3 <= len(leaves) <= 12
    assert leaves["value"].to_list() == pytest.approx(leaves["true"].to_list())

    client.call("PUT", f"{model}/log", {"id_column": "policy"})
    rows = live.drop("claimed").to_dicts()
    answers = client.predict(name, rows, reasons=5)
    given, actual = values(answers), live["claimed"].to_numpy()
    root = past["claimed"].sum() / (past["years"].sum() if is_rate else len(past))
    moves = [sum(reason["contribution"] for reason in answer["reasons"]) for answer in answers]
    assert moves == pytest.approx(given - root, abs=1e-6)
    if is_rate:
        expected = given * live["years"].to_numpy()
        assert [answer["expected"] for answer in answers] == pytest.approx(expected)
        figure = actual.sum() / expected.sum()
    else:
        low, high = np.array([answer["range"] for answer in answers]).T
        assert np.mean((low <= actual) & (actual <= high)) == pytest.approx(0.8, abs=0.08)
        figure = np.sqrt(np.mean((actual - given) ** 2))

    def performance():
        return client.call("GET", f"{model}/performance")

    wait_until(lambda: performance()["rows"] == len(live), "the log's entries")
    [entry] = client.call("GET", f"{model}/log/entries", params={"id": "P1-0"})["items"]
    assert entry["value"] == given[0]
    exposure = {"exposure": "years"} if is_rate else {}
    outcomes = live.select(id="policy", value="claimed", **exposure).to_dicts()
    assert client.call("POST", f"{model}/outcomes", {"outcomes": outcomes})["matched"] == len(live)
    assert performance()[TASKS[task].metric] == pytest.approx(figure, rel=1e-4)

    module = {}
    exec(client.get(f"{version}/export?format=python").raise_for_status().text, module)
    assert [module["predict"](row) for row in rows] == pytest.approx(given)
    bundle = client.call("GET", f"{version}/export?format=bundle")
    client.call("POST", f"{model}-moved/versions", bundle)
    assert client.predict(f"{name}-moved", rows, reasons=5) == answers

    # On the same rows it makes the same tree, and a tie is promoted.
    live.write_csv(tmp_path / "later.csv")
    monkeypatch.setitem(service.environment, "GRAFTWOOD_KEY", service.key)
    flags = "--dataset", dataset["id"], "--test", tmp_path / "later.csv", "--url", service.url
    done = service.invoke("retrain", name, *flags, "--json")
    assert done.returncode == 0, done.stderr
    verdict = json.loads(done.stdout)
    assert verdict["promoted"]
    assert verdict["new"]["figures"] == verdict["old"]["figures"]
    assert values(client.predict(name, rows)).tolist() == given.tolist()
