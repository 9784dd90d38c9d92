"""A model of amounts and one of counts, from their answers to a retraining on their outcomes."""

import json
import re

import numpy as np
import pytest

from tests.support.machine import wait_until
from tests.web.api.live.test_challengers import command

__all__ = ["command"]


def policies(seed, rows=600):
    random = np.random.default_rng(seed)
    age, years = random.integers(18, 80, rows), random.uniform(0.2, 1, rows).round(2)
    price = (np.where(age < 40, 3000, 1200) + random.normal(0, 100, rows)).round(2)
    claims = random.poisson(np.where(age < 40, 2.0, 0.3) * years)
    columns = age.tolist(), years.tolist(), price.tolist(), claims.tolist()
    return [
        dict(zip(("age", "years", "price", "claims"), row, strict=True))
        for row in zip(*columns, strict=True)
    ]


def as_csv(rows):
    lines = [rows[0].keys(), *(row.values() for row in rows)]
    return "".join(",".join(f'"{cell}"' for cell in line) + "\n" for line in lines).encode()


@pytest.fixture
def serve(admin, new_name):
    """Train a tree and a single leaf, make the leaf a canary, and answer 600 new rows."""

    def start(**options):
        dataset, path = admin.upload(file=("old.csv", as_csv(policies(0)))), f"/models/{new_name}"
        for leaves in (2, 1):
            admin.train(new_name, dataset, max_leaves=leaves, **options)
        admin.call("PUT", f"{path}/log", {"id_column": "policy"})
        admin.call("PUT", f"{path}/aliases/production", {"canary": {"version": 2, "share": 0.5}})
        rows = [{"policy": f"p{at}", **row} for at, row in enumerate(policies(1))]
        answers = admin.predict(new_name, [{"policy": r["policy"], "age": r["age"]} for r in rows])
        return path, rows, np.array([each["value"] for each in answers])

    return start


def text_of(admin, service, path):
    html = admin.get(service.url + path).raise_for_status().text
    return " ".join(re.sub("<[^>]*>", " ", html).split())


def test_amounts(admin, service, serve, new_name, command, refused, tmp_path):
    path, rows, values = serve(target="price", ignore=["years", "claims"])
    for bad in (
        {"class": "a"},
        {"value": "dear"},
        {"value": True},
        {"value": 1e200},
        {"value": 1, "exposure": 1},
    ):
        outcomes = [{"id": "p1", "value": 1}, {"id": "p0", **bad}]
        refused(admin.post(f"{path}/outcomes", json={"outcomes": outcomes}), 422)
    assert admin.call("GET", f"{path}/performance")["rmse"] is None

    sent = [{"id": row["policy"], "value": row["price"]} for row in rows[:200]]
    assert admin.call("POST", f"{path}/outcomes", {"outcomes": sent})["matched"] == 200
    written = [{"policy": row["policy"], "price": f"${row['price']:,.2f}"} for row in rows]
    dataset = admin.upload(file=("sold.csv", as_csv(written[200:400])))
    assert admin.call("POST", f"{path}/outcomes", {"dataset": dataset["id"]})["matched"] == 200
    (file := tmp_path / "sold.csv").write_bytes(
        as_csv([*written[400:], {"policy": "x", "price": ""}])
    )
    told = command(f"log outcomes {new_name} {file}")
    assert "200 found an entry" in told
    assert "Left out 1 row with no value for 'price'" in told

    live, errors = admin.call("GET", f"{path}/performance"), values - [r["price"] for r in rows]
    assert (live["rmse"], live["mae"]) == pytest.approx(
        (np.mean(errors**2) ** 0.5, abs(errors).mean())
    )
    assert live["canary"]["standing"] == "below"
    assert live["canary"]["rmse"] > 5 * live["canary"]["against_rmse"]
    [entry] = admin.call("GET", f"{path}/log/entries", params={"id": "p250"})["items"]
    assert (entry["value"], entry["outcome"]) == (values[250], rows[250]["price"])
    assert admin.call("GET", f"{path}/versions/2/traffic")["mean_value"] in values

    assert "It is clearly less accurate" in command(f"log performance {new_name} --leaves")
    assert "80% from" in command(f"log show {new_name} p250")
    assert re.search(
        "version 2 has an RMSE of .* unlikely to be chance", command(f"replay {new_name} 2")
    )

    made = json.loads(command(f"log dataset {new_name} --json"))
    admin.train(new_name, {"id": made["dataset"]}, max_leaves=2)
    assert json.loads(command(f"replay {new_name} 3 --json"))["held_out"] is False

    assert "had an RMSE of" in text_of(admin, service, f"{path}/performance")
    assert "would have done worse" in text_of(admin, service, f"{path}/challenger")
    assert "its range" in text_of(admin, service, f"{path}/log?id=p250")
    assert "The mean answer" in text_of(admin, service, f"{path}/versions/1/traffic/counts")


def test_counts(admin, service, serve, new_name, command, refused, tmp_path):
    path, rows, rates = serve(target="claims", exposure="years", ignore=["price"])
    for bad in ({"value": 1}, {"value": -1, "exposure": 1}, {"value": 1, "exposure": -1}):
        refused(admin.post(f"{path}/outcomes", json={"outcomes": [{"id": "p0", **bad}]}), 422)
    none = admin.call(
        "POST", f"{path}/outcomes", {"outcomes": [{"id": "p0", "value": 1, "exposure": 0}]}
    )
    assert (none["matched"], none["warnings"]) == (0, ["Left out 1 outcome with an exposure of 0."])

    (file := tmp_path / "claims.csv").write_bytes(as_csv([*rows, rows[0] | {"claims": -1}]))
    assert "Row 601" in command(f"log outcomes {new_name} {file}", 1)
    dataset = admin.upload(file=("claims.csv", as_csv(rows[:300])))
    assert admin.call("POST", f"{path}/outcomes", {"dataset": dataset["id"]})["matched"] == 300
    file.write_bytes(as_csv(rows[300:]).replace(b"years", b"held"))
    assert "300 found" in command(f"log outcomes {new_name} {file} --exposure held")

    live = admin.call("GET", f"{path}/performance")
    events, exposure = np.array([[row["claims"], row["years"]] for row in rows]).T
    assert live["actual_to_expected"] == pytest.approx(events.sum() / (rates @ exposure))
    assert live["canary"]["deviance"] > live["canary"]["against_deviance"]
    [entry] = admin.call("GET", f"{path}/log/entries", params={"id": "p5"})["items"]
    assert (entry["outcome"], entry["exposure"]) == (rows[5]["claims"], rows[5]["years"])

    assert "ACTUAL/EXPECTED" in command(f"log performance {new_name} --leaves")
    assert "over an exposure of" in command(f"log show {new_name} p5")
    assert "version 2 has a deviance of" in command(f"replay {new_name} 2")

    made = json.loads(command(f"log dataset {new_name} --json"))
    assert (made["target"], made["exposure"], made["rows"]) == ("claims", "years", 600)
    admin.train(new_name, {"id": made["dataset"]}, exposure="years", max_leaves=2)
    assert json.loads(command(f"replay {new_name} 3 --json"))["held_out"] is False
    assert admin.call("DELETE", f"{path}/log/entries", params={"id": "p5"})["erased"] == 1
    assert admin.call("GET", f"{path}/performance")["exposure"] == pytest.approx(
        exposure.sum() - exposure[5]
    )

    assert "Actual over expected" in text_of(admin, service, f"{path}/performance")
    assert "would have done worse" in text_of(admin, service, f"{path}/challenger")
    assert "was expected" in text_of(admin, service, f"{path}/log?id=p6")


def test_a_scored_file_is_logged_and_meets_the_outcomes_that_waited(admin, serve):
    path, _, _ = serve(target="price", ignore=["years", "claims"])
    rows = [{"policy": f"s{at}", **row} for at, row in enumerate(policies(2, 2500))]
    dataset = {"dataset": admin.upload(file=("many.csv", as_csv(rows)))["id"]}
    assert admin.call("POST", f"{path}/outcomes", dataset)["unmatched"] == 2500
    assert admin.wait(admin.call("POST", f"{path}/score", dataset))["state"] == "succeeded"

    def measured():
        live = admin.call("GET", f"{path}/performance")
        return live["rows_with_outcome"] == 2500 and live

    live = wait_until(measured, "the outcomes to be joined")
    assert live["actual"] == pytest.approx(np.mean([row["price"] for row in rows]))
