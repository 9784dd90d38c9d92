"""Asking for an amount or a count: the task, the exposure, and one kind of target for a model."""

import numpy as np
import polars as pl
import pytest

from tests.web.api.test_evaluation import send
from tests.web.api.test_keep_together import finish


def policies(rows=600):
    random = np.random.default_rng(0)
    age, years = random.integers(18, 80, rows), random.choice([0.5, 1.0, 2.0], rows)
    price = 1000 + 500 * (age < 30) + random.integers(0, 30, rows)
    claims = random.poisson(years * np.where(age < 30, 2, 0.3))
    return pl.DataFrame({"age": age, "years": years, "claims": claims, "price": price})


ROWS = policies()
AMOUNTS = {"target": "price", "ignore": ["claims"]}
COUNTS = {"target": "claims", "exposure": "years", "ignore": ["price"]}


@pytest.fixture(scope="module")
def data(admin):
    return send(admin, ROWS)


def submitted(admin, model, data, kind="train", **body):
    return admin.post(f"/models/{model}/{kind}", json={"dataset": data["id"]} | body)


@pytest.mark.parametrize(
    ("body", "task"),
    [
        ({}, "regression"),
        ({"growth": {"min_rows": 50}, "max_leaves": 2}, "regression"),
        ({"task": "classification"}, "classification"),
        ({"growth": {"algorithm": "cart"}}, "classification"),
        ({"pruning": {"confidence": 0.1}}, "classification"),
        ({"class_weights": "balanced"}, "classification"),
        ({"target": "claims"}, "classification"),
        ({"target": "claims", "task": "regression"}, "regression"),
        (COUNTS, "poisson"),
    ],
)
def test_the_task_follows_from_the_target_and_the_options(admin, data, new_name, body, task):
    job = submitted(admin, new_name, data, **body).json()
    assert job["request"]["task"] == task
    assert admin.wait(job)["state"] == "succeeded"


@pytest.mark.parametrize("asked", [AMOUNTS, COUNTS], ids=["amount", "count"])
def test_holdouts_children_and_comparisons_keep_the_task(admin, data, new_name, asked):
    holdout = {"holdout": {"fraction": 0.3}}
    path = admin.train(new_name, data, folds=2, groups=["years"], **asked, **holdout)
    first = admin.call("GET", path)
    assert first["metrics"]["test"]["rows"] == 180
    finish(admin, f"{path}/prune", {"pruning": {}, "max_leaves": 2})
    finish(admin, f"{path}/evaluate", {"dataset": data["id"]} | holdout)
    finish(admin, f"/models/{new_name}/train", {"dataset": data["id"], "retrain": 1})
    finish(admin, f"/models/{new_name}/compare", {"dataset": data["id"], "folds": 2} | asked)
    versions = admin.call("GET", f"/models/{new_name}/versions")["items"]
    assert [each["options"]["task"] for each in versions] == [first["options"]["task"]] * 4
    assert {each["options"].get("exposure") for each in versions} == {asked.get("exposure")}


def test_an_amount_may_be_written_as_money(admin, data, new_name):
    money = send(admin, ROWS.with_columns(price=pl.Series([f"${x:,}" for x in ROWS["price"]])))
    path = admin.train(new_name, money, test_dataset=money["id"], **AMOUNTS)
    assert admin.call("GET", f"{path}/tree")["nodes"][0]["value"] == pytest.approx(
        ROWS["price"].mean()
    )
    assert admin.call("GET", path)["metrics"]["test"]["r2"] > 0.9


def test_rows_with_no_exposure_are_left_out_and_counted(admin, new_name):
    rows = ROWS.with_columns(years=pl.Series([0.0, None, *ROWS["years"][2:]]))
    rows = rows.with_columns(claims=pl.Series([3, 1, *ROWS["claims"][2:]]))
    path = admin.train(new_name, send(admin, rows), **COUNTS)
    metrics, tree = admin.call("GET", path)["metrics"], admin.call("GET", f"{path}/tree")
    assert (metrics["rows_without_exposure"], metrics["events_without_exposure"]) == (2, 4)
    assert [each["name"] for each in tree["features"]] == ["age"]
    rate = rows["claims"][2:].sum() / rows["years"][2:].sum()
    assert tree["nodes"][0]["value"] == pytest.approx(rate)
    finish(admin, f"{path}/prune", {"pruning": {}, "max_leaves": 2})


@pytest.mark.parametrize("column", ["claims", "years"])
def test_a_negative_count_or_exposure_is_refused_by_row(admin, refused, column):
    rows = ROWS.with_columns(ROWS[column].scatter(6, -1))
    refused(submitted(admin, "never", send(admin, rows), **COUNTS), 422, "Row 7", column, "-1")


@pytest.mark.parametrize(
    ("kind", "body", "words"),
    [
        ("train", COUNTS | {"task": "regression"}, "goes with the task poisson"),
        ("train", {"exposure": "price"}, "is also the target"),
        ("train", {"exposure": "yaers"}, "no column"),
        ("train", {"task": "regression", "growth": {"algorithm": "c45"}}, "c45"),
        ("compare", {"task": "regression", "metric": "auc"}, "takes rmse, mae, r2"),
    ],
)
def test_options_that_do_not_go_together_are_refused(admin, data, refused, kind, body, words):
    refused(submitted(admin, "never", data, kind, **body), 422, words)


def test_a_models_versions_share_one_kind_of_target(admin, data, refused, new_name):
    amounts = admin.call("GET", f"{admin.train(f'{new_name}-amounts', data)}/tree")
    admin.train(new_name, data, task="classification")
    refused(submitted(admin, new_name, data, task="regression"), 409, "one kind of target")
    refused(admin.post(f"/models/{new_name}/versions", json=amounts), 409, "one kind of target")
    assert admin.call("GET", admin.train(new_name, data))["options"]["task"] == "classification"
    other = admin.call("GET", admin.train(new_name, data, target="claims"))
    assert any("version 2 predicts 'price'" in each for each in other["warnings"])
