"""Holdouts, groups and knowing what is held out, through the API."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from tests.web.api.test_evaluation import prune, run, send

DEEP = {"growth": {"algorithm": "cart"}, "pruning": {"method": "none"}, "ignore": ["opened", "sex"]}


def accounts(rows=1000):
    """In order of time. The last rows have a region and a class of their own."""
    random, at = np.random.default_rng(0), np.arange(rows)
    debt = random.normal(size=rows).round(4)
    outcome = np.where(debt + random.normal(size=rows) > 0.8, "late", "paid")
    return pl.DataFrame(
        {
            "opened": [date(2020, 1, 1) + timedelta(day) for day in range(rows)],
            "debt": debt,
            "income": random.integers(0, 10**6, rows),
            "region": np.where(at >= 950, "east", random.choice(["north", "south"], rows)),
            "sex": [None if day % 10 == 0 else "fm"[day % 2] for day in range(rows)],
            "y": np.where(at >= 995, "fraud", outcome),
        }
    )


ROWS = accounts()


@pytest.fixture(scope="module")
def data(admin):
    return send(admin, ROWS)


@pytest.fixture(scope="module")
def early(admin):
    return send(admin, ROWS[:700])


@pytest.fixture(scope="module")
def late(admin):
    return send(admin, ROWS[700:])


@pytest.fixture(scope="module")
def in_two_files(admin, early, late):
    return admin.train("two-files", early, test_dataset=late["id"], folds=2, **DEEP)


def evaluated(admin, version, dataset, **body):
    result = run(admin, f"{version}/evaluate", dataset=dataset["id"], **body)
    return admin.call("GET", f"{version}/evaluations/{result['evaluation']}")


def figures(report):
    return {k: v for k, v in report.items() if k not in ("method", "dataset", "holdout")}


@pytest.mark.parametrize("holdout", [{"last": 0.3}, {"column": "opened", "from": "2021-12-01"}])
def test_a_holdout_is_as_a_separate_file(admin, data, in_two_files, new_name, holdout):
    version = admin.train(new_name, data, holdout=holdout, folds=2, **DEEP)
    assert admin.call("GET", f"{version}/tree") == admin.call("GET", f"{in_two_files}/tree")
    ours, theirs = (admin.call("GET", path)["metrics"] for path in (version, in_two_files))
    assert ours["cross_validation"] == theirs["cross_validation"]
    assert figures(ours["test"]) == figures(theirs["test"])
    assert (ours["test"]["holdout"], ours["test"]["held_out"]) == (holdout, True)
    assert ours["test"]["classes"] == ["late", "paid", "fraud"]


def test_a_random_holdout_is_stratified_and_children_keep_it(admin, data, late, new_name):
    version = admin.train(new_name, data, holdout={"fraction": 0.2}, seed=4, **DEEP)
    test = admin.call("GET", version)["metrics"]["test"]
    assert (test["rows"], test["holdout"]) == (200, {"fraction": 0.2, "seed": 4})
    for each in test["per_class"]:
        assert each["cases"] == pytest.approx((ROWS["y"] == each["class"]).sum() / 5, abs=1)
    child = prune(admin, version, pruning={"method": "none"})
    assert admin.call("GET", child)["metrics"]["test"] == test
    assert admin.call("GET", f"{child}/nodes/0/split")["cases"] == 800
    diff = admin.call("GET", f"/models/{new_name}/diff", params={"from": 1, "to": 2})
    assert diff["held_out"]["same_rows"]
    assert evaluated(admin, child, data)["metrics"]["overlap"]["rows"] == 800
    retested = admin.call("GET", prune(admin, child, pruning={}, test_dataset=late["id"]))
    assert (retested["metrics"]["rows"], retested["metrics"]["test"]["held_out"]) == (800, False)


def test_a_comparison_chooses_without_the_holdout(admin, data, early, new_name):
    candidates = [{"growth": {"max_depth": depth}} for depth in (1, 3)]
    body = {"candidates": candidates, "folds": 2, "ignore": ["opened"]}
    path = f"/models/{new_name}/compare"
    run(admin, path, dataset=data["id"], holdout={"last": 0.3}, groups=["sex"], **body)
    run(admin, path, dataset=early["id"], **body)
    ours, theirs = (
        admin.call("GET", f"/models/{new_name}/versions/{n}")["metrics"] for n in (1, 2)
    )
    assert ours["comparison"] == theirs["comparison"]
    assert (ours["test"]["rows"], ours["test"]["optimistic"]) == (300, False)
    assert ours["test"]["groups"]
    assert ours["cross_validation"]["groups"]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"holdout": 0.3}, "must be like"),
        ({"holdout": {"fraction": 0.3, "last": 0.1}}, "must be like"),
        ({"holdout": {"fraction": 30}}, "holdout.fraction"),
        ({"holdout": {"last": 0.0001}}, "to test with"),
        ({"holdout": {"last": 0.3}, "test_dataset": "ds_0"}, "not both"),
        ({"holdout": {"column": "opend", "from": 1}}, "no column"),
        ({"holdout": {"column": "region", "from": 1}}, "not a date or a number"),
        ({"holdout": {"column": "opened", "from": "2021-02-30"}}, "must be a date"),
        ({"holdout": {"column": "opened", "from": 2021}}, "must be a date"),
        ({"holdout": {"column": "debt", "from": "2021-02-03"}}, "must be a number"),
        ({"holdout": {"column": "opened", "from": "2019-01-01"}}, "runs from 2020-01-01"),
        ({"holdout": {"last": 0.3}, "decision": {"class": "fraud", "cutoff": 0.1}}, "not a class"),
        ({"groups": ["gender"]}, "`groups`"),
    ],
)
def test_what_can_be_known_is_refused_before_queueing(admin, data, refused, body, words):
    for kind in ("train", "compare"):
        refused(
            admin.post(f"/models/never/{kind}", json={"dataset": data["id"]} | body), 422, words
        )


def test_groups_without_a_report_say_so(admin, data, new_name):
    version = admin.call("GET", admin.train(new_name, data, groups=["sex"]))
    assert any("`groups` breaks down" in each for each in version["warnings"])


def test_a_file_of_mostly_training_rows_is_not_held_out(admin, in_two_files, late):
    mixed = evaluated(admin, in_two_files, send(admin, ROWS.reverse()), groups=["sex"])
    report, fair = mixed["metrics"], admin.call("GET", in_two_files)["held_out"]
    assert report["overlap"] == {"rows": 700, "share": 0.7, "expected_by_chance": 0}
    assert (report["held_out"], report["optimistic"]) == (False, True)
    assert "700 of these 1,000 rows" in mixed["warnings"][-1]
    assert "(missing)" in str(report["groups"])
    assert (fair["dataset"], fair["accuracy"] + 0.1 < report["accuracy"]) == (late["id"], True)


def test_an_imported_version_is_not_known_to_be_held_out(admin, in_two_files, early, new_name):
    tree = admin.call("GET", f"{in_two_files}/tree")
    admin.call("POST", f"/models/{new_name}/versions", tree)
    version = f"/models/{new_name}/versions/1"
    found = evaluated(admin, version, early)
    assert (found["metrics"]["held_out"], found["metrics"]["overlap"]) == (False, None)
    assert "not known" in found["warnings"][-1]
    assert admin.call("GET", version)["held_out"] is None
