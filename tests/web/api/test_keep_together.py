"""Rows of one customer stay on one side of every random split."""

import numpy as np
import polars as pl
import pytest

from graftwood.estimator import AutoTreeClassifier
from tests.support.machine import REPO
from tests.web.api.test_evaluation import send


def visits(customers=150):
    """Each customer has a random class, and a height that tells who it is."""
    random = np.random.default_rng(0)
    who = random.permutation(np.repeat(np.arange(customers), random.integers(3, 9, customers)))
    return pl.DataFrame(
        {
            "who": who,
            "month": random.integers(1, 11, len(who)),
            "height": random.normal(170, 10, customers).round(3)[who],
            "y": random.choice(["no", "yes"], customers)[who],
        }
    )


ROWS = visits()
MEMORISE = {"growth": {"algorithm": "cart"}, "pruning": {"method": "none"}, "folds": 5}


@pytest.fixture(scope="module")
def data(admin):
    return send(admin, ROWS)


def finish(admin, path, body):
    job = admin.wait(admin.call("POST", path, body))
    assert job["state"] == "succeeded", job["error"]
    return job["result"]


def accuracies(version):
    return [version["metrics"][name]["accuracy"] for name in ("test", "cross_validation")]


def test_a_random_label_is_not_learned_and_children_inherit_the_column(admin, data, new_name):
    asked = MEMORISE | {"holdout": {"fraction": 0.3}}
    path = admin.train(new_name, data, keep_together="who", **asked)
    finish(admin, f"{path}/prune", {"pruning": {"method": "ccp"}})
    again = {"dataset": data["id"], "retrain": 1, "holdout": asked["holdout"]}
    finish(admin, f"/models/{new_name}/train", again)
    for number in (1, 2, 3):
        version = admin.call("GET", f"/models/{new_name}/versions/{number}")
        assert version["options"]["keep_together"] == "who"
        assert max(accuracies(version)) < 0.7
        assert version["metrics"]["test"]["rows"] == pytest.approx(0.3 * len(ROWS), rel=0.1)
    features = admin.call("GET", f"{path}/tree")["features"]
    assert [each["name"] for each in features] == ["month", "height"]

    finish(admin, f"{path}/evaluate", {"dataset": data["id"], "holdout": asked["holdout"]})
    [evaluation] = admin.call("GET", f"{path}/evaluations")["items"]
    assert evaluation["metrics"]["accuracy"] == accuracies(admin.call("GET", path))[0]

    leaky = admin.call("GET", admin.train(new_name, data, keep_together=False, **asked))
    assert leaky["options"]["keep_together"] is False
    assert min(accuracies(leaky)) > 0.8


def test_a_repeated_identifier_is_kept_together_by_default(admin, new_name):
    content = (REPO / "tests/faults/repeat-customers.csv").read_bytes()
    data = admin.upload(file=("customers.csv", content))
    version = admin.call("GET", admin.train(new_name, data, holdout={"fraction": 0.3}, folds=5))
    assert version["options"]["keep_together"] == "customer_id"
    assert any("`keep_together`" in warning for warning in version["warnings"])
    assert max(accuracies(version)) < 0.7
    low, high = version["metrics"]["test"]["accuracy_interval"]
    assert high - low > 0.25  # it rests on 30 customers, not on 240 rows


def test_retraining_warns_if_the_column_is_gone(admin, data, new_name):
    admin.train(new_name, data, keep_together="who")
    body = {"dataset": send(admin, ROWS.drop("who"))["id"], "retrain": 1}
    job = admin.wait(admin.call("POST", f"/models/{new_name}/train", body))
    assert (job["state"], job["request"]["keep_together"]) == ("succeeded", None)
    assert "kept rows together by 'who'" in job["warnings"][0]


def test_a_comparison_keeps_them_together(admin, data, new_name):
    candidates = [{name: MEMORISE[name] for name in ("growth", "pruning")}]
    body = {"dataset": data["id"], "keep_together": "who", "candidates": candidates, "folds": 3}
    assert finish(admin, f"/models/{new_name}/compare", body)["ranking"][0]["error_rate"] > 0.3


def test_an_estimator_takes_groups():
    X, y = ROWS.select("height"), ROWS["y"]
    apart, together = (AutoTreeClassifier(folds=2).fit(X, y, groups=g) for g in (None, ROWS["who"]))
    assert min(each["error_rate"] for each in apart.ranking_) < 0.25
    assert min(each["error_rate"] for each in together.ranking_) > 0.3


@pytest.mark.parametrize(
    ("given", "words"), [("y", "is the target"), ("whom", "no column"), (True, "name or false")]
)
def test_a_bad_column_is_refused(admin, data, refused, given, words):
    body = {"dataset": data["id"], "keep_together": given}
    refused(admin.post("/models/never/train", json=body), 422, words)


def test_the_latest_rows_by_a_column_are_held_out(admin, data, new_name):
    holdout = {"column": "month", "last": 0.22}
    test = admin.call("GET", admin.train(new_name, data, holdout=holdout))["metrics"]["test"]
    assert (test["rows"], test["holdout"]) == ((ROWS["month"] >= 9).sum(), holdout)
