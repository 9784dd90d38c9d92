"""A protected column is never a feature, and always a group."""

import numpy as np
import polars as pl
import pytest

from tests.web.api.test_evaluation import send
from tests.web.api.test_keep_together import finish


def applicants(rows=400):
    """The column `race` all but decides the answer."""
    random = np.random.default_rng(0)
    race, debt = random.choice(["a", "b"], rows), random.random(rows).round(3)
    return pl.DataFrame(
        {"race": race, "debt": debt, "deny": 1 * (debt + (race == "b") * 0.6 > 0.8)}
    )


ROWS = applicants()
ASKED = {"protected": ["race"], "favourable": "0"}


@pytest.fixture(scope="module")
def data(admin):
    return send(admin, ROWS)


def groups_in(report):
    return [each["column"] for each in report["groups"]]


def test_every_descendant_keeps_it_out_of_the_features(admin, data, new_name):
    model = f"/models/{new_name}"
    path = admin.train(new_name, data, **ASKED)
    assert groups_in(admin.call("GET", path)["metrics"]["cross_validation"]) == ["race"]
    finish(admin, f"{path}/prune", {"pruning": {"confidence": 0.1}})
    finish(admin, f"{path}/edit", {"edits": [{"op": "name", "node": 1, "text": "low debt"}]})
    for rows in (ROWS.reverse(), ROWS.rename({"race": "Race"})):
        for number in (1, 3):
            finish(admin, f"{model}/train", {"dataset": send(admin, rows)["id"], "retrain": number})
    body = {"dataset": data["id"], "folds": 2, "candidates": [{"growth": {"algorithm": "compact"}}]}
    finish(admin, f"{model}/compare", body | ASKED)
    admin.call("POST", f"{model}/versions", admin.call("GET", f"{path}/export?format=bundle"))
    versions = admin.call("GET", f"{model}/versions")["items"]
    assert len(versions) == 9
    for version in versions:
        options = version["options"]
        assert options["protected"] == ["Race" if version["version"] in (6, 7) else "race"]
        assert options["favourable"] == "0"
        tree = admin.call("GET", f"{model}/versions/{version['version']}/tree")
        assert [each["name"] for each in tree["features"]] == ["debt"]

    finish(admin, f"{path}/evaluate", {"dataset": data["id"]})
    [evaluation] = admin.call("GET", f"{path}/evaluations")["items"]
    assert groups_in(evaluation["metrics"]) == ["race"]

    split = {"edits": [{"op": "split", "node": 1, "feature": "race"}]}
    answer = admin.post(f"{path}/edit", json=split)
    assert answer.status_code == 422 or admin.wait(answer.json())["state"] == "failed"


def test_retraining_is_refused_if_a_protected_column_is_gone(admin, data, new_name, refused):
    admin.train(new_name, data, folds=2, promote="production", **ASKED)
    for rows in (ROWS.drop("race"), ROWS.rename({"race": "origin"})):
        dataset = {"dataset": send(admin, rows)["id"]}
        for kind, body in (("train", {"retrain": 1}), ("retrain", {"holdout": {"last": 0.3}})):
            answer = admin.post(f"/models/{new_name}/{kind}", json=dataset | body)
            refused(answer, 422, "lacks 'race', which version 1 protects")


def test_a_tree_that_tests_one_of_its_groups_says_so(admin, data, new_name):
    def says_so(path):
        return any("tests 'race'" in each for each in admin.call("GET", path)["warnings"])

    path = admin.train(new_name, data, groups=["race"], folds=2)
    assert says_so(path)
    for number, edit in ((2, {"op": "name", "text": "all"}), (3, {"op": "prune"})):
        finish(admin, f"{path}/edit", {"edits": [edit | {"node": 0}]})
        assert says_so(f"/models/{new_name}/versions/{number}") == (edit["op"] == "name")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"protected": ["rcae"]}, "`protected`: the dataset has no column"),
        ({"protected": ["deny"]}, "is the target"),
        ({"favourable": "approved"}, "not a class"),
        ({"favourable": "0", "task": "regression"}, "only for classes"),
    ],
)
def test_a_name_that_does_not_fit_is_refused(admin, data, refused, body, words):
    refused(admin.post("/models/never/train", json={"dataset": data["id"]} | body), 422, words)
