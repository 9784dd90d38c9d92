"""A protected column's figures reach the API, the report and a bundle."""

import numpy as np
import polars as pl

from tests.web.api.test_evaluation import send
from tests.web.api.test_kept_proof import report_of


def applications(rows=600):
    """`debt` decides, and is higher in the smaller group."""
    random = np.random.default_rng(5)
    few = random.random(rows) < 0.3
    debt = (random.normal(size=rows) + 1.5 * few).round(2)
    denied = debt + random.normal(0, 0.5, rows) > 1.3
    race, answer = np.where(few, "few", "most"), np.where(denied, "deny", "approve")
    return pl.DataFrame({"debt": debt, "race": race, "answer": answer})


def test_groups_are_compared_by_the_favourable_class_and_proxies_are_named(admin, new_name):
    options = {"protected": ["race"], "favourable": "approve", "holdout": {"fraction": 0.4}}
    path = admin.train(new_name, send(admin, applications()), folds=2, **options)
    metrics = admin.call("GET", path)["metrics"]
    for source in ("test", "cross_validation"):
        [race] = metrics[source]["groups"]
        [proxy] = race["proxies"]
        assert (proxy["feature"], proxy["group"]) == ("debt", "few")
        assert proxy["interval"][0] > 0.7
    few = metrics["test"]["groups"][0]["groups"][0]
    [approved] = (each for each in few["per_class"] if each["class"] == "approve")
    low, high = approved["ratio_interval"]
    assert low < approved["ratio"] < high < 0.8
    report = report_of(admin, path)
    assert f"{approved['ratio']:.3f}<small>{low:.3f} to {high:.3f}" in report
    assert "these best predict <bdi>race</bdi>" in report
    bundle = admin.call("GET", f"{path}/export", params={"format": "bundle"})
    imported = admin.call("POST", f"/models/{new_name}/versions", bundle)
    assert imported["metrics"]["test"]["groups"] == metrics["test"]["groups"]
