"""A saved cutoff keeps its parent's proof, and old customers are told from new ones."""

import re

import numpy as np
import polars as pl
import pytest

from tests.web.api.test_evaluation import loans, run, send


def save(admin, path, **body):
    result = run(admin, f"{path}/edit", **body)
    return f"/models/{result['model']}/versions/{result['version']}"


def report_of(admin, path):
    return admin.get(f"{path}/export", params={"format": "report"}).text


def assert_has_figures_of(row, report):
    assert report["confusion"][0][1] == row["false_positives"]
    assert report["confusion"][1][0] == row["false_negatives"]


@pytest.mark.parametrize(
    "options",
    [
        {"growth": {"algorithm": "cart"}, "pruning": {"method": "none"}, "max_leaves": 6},
        {"growth": {"algorithm": "compact", "objective": "error"}, "class_weights": "balanced"},
    ],
)
def test_a_cutoff_picked_on_folds_has_that_rows_figures(admin, new_name, options):
    path = admin.train(new_name, send(admin, loans(0)), folds=3, groups=["region"], **options)
    first = admin.call("GET", path)["metrics"]["cross_validation"]
    rows = first["per_class"][1]["cutoffs"]
    for row in (rows[len(rows) // 2], rows[0]):  # the second is saved from the first
        path = save(admin, path, decision={"class": "1", "cutoff": row["cutoff"]})
        version = admin.call("GET", path)
        folds = version["metrics"]["cross_validation"]
        assert_has_figures_of(row, folds)
        assert (folds["auc"], folds["groups"][0]["column"]) == (first["auc"], "region")
        assert version["held_out"]["source"] == "cross_validation"
    bundle = admin.call("GET", f"{path}/export", params={"format": "bundle"})
    assert admin.call("POST", f"/models/{new_name}/versions", bundle)["held_out"]
    cut = save(admin, path, edits=[{"op": "prune", "node": 0}])
    assert admin.call("GET", cut)["metrics"]["cross_validation"] is None


def test_evaluations_are_repeated_and_the_report_marks_the_cutoff(admin, new_name):
    options = {"growth": {"algorithm": "cart"}, "pruning": {"method": "none"}, "max_leaves": 6}
    path = admin.train(new_name, send(admin, loans(0)), **options)
    later, gone = send(admin, loans(2, 300)), send(admin, loans(3, 50))
    run(admin, f"{path}/evaluate", dataset=gone["id"])
    run(admin, f"{path}/evaluate", dataset=later["id"], holdout={"fraction": 0.5})
    run(admin, f"{path}/evaluate", dataset=later["id"], groups=["region"])
    admin.delete(f"/datasets/{gone['id']}", params={"force": "true"}).raise_for_status()
    whole, half, _ = admin.call("GET", f"{path}/evaluations")["items"]
    row = whole["metrics"]["per_class"][1]["cutoffs"][1]
    child = save(admin, path, decision={"class": "1", "cutoff": row["cutoff"]})
    ours, our_half = (e["metrics"] for e in admin.call("GET", f"{child}/evaluations")["items"])
    assert_has_figures_of(row, ours)
    assert (ours["held_out"], ours["groups"][0]["column"]) == (True, "region")
    assert (our_half["holdout"], our_half["auc"]) == (
        half["metrics"]["holdout"],
        half["metrics"]["auc"],
    )
    assert any("1 report of version 1" in each for each in admin.call("GET", child)["warnings"])

    for cutoff in (row["cutoff"], 0.123456):  # the second is in no table until it is saved
        report = report_of(admin, save(admin, path, decision={"class": "1", "cutoff": cutoff}))
        assert re.findall(r'class="own" data-cutoff="([^"]+)"', report) == [str(cutoff)]
        assert "every mistake costs 1" in report
    priced = report_of(admin, save(admin, path, decision={"costs": {"1": 5}}))
    assert "own costs apply: missing 1 costs 5" in priced


def orders(customers, months):
    """Each customer has a height of their own, and a label that is pure chance."""
    random = np.random.default_rng(0)
    height, label = random.permutation(300) + 100.0, random.choice(["no", "yes"], 300)
    return pl.DataFrame(
        {"customer": f"C{at}", "month": month, "height": height[at], "y": label[at]}
        for at in customers
        for month in months
    )


def test_old_customers_are_measured_apart_from_new_ones(admin, new_name):
    early, late = orders(range(200), range(1, 5)), orders(range(100, 300), [5])
    options = {"keep_together": "customer", "ignore": ["month"], "pruning": {"method": "none"}}
    options["growth"] = {"algorithm": "cart"}
    data = send(admin, pl.concat([early, late]))
    dated = admin.train(new_name, data, holdout={"column": "month", "from": 5}, **options)
    met = admin.call("GET", dated)["metrics"]["test"]["returning"]
    assert (met["column"], met["rows"], met["share"]) == ("customer", 100, 0.5)
    assert (met["old"]["accuracy"], met["new"]["rows"], met["new"]["distinct"]) == (1, 100, 100)
    assert met["new"]["accuracy"] < 0.65
    assert "100 of these 200 rows (50.0%)" in report_of(admin, dated)

    other = send(admin, late)["id"]
    tested = admin.train(new_name, send(admin, early), test_dataset=other, **options)
    run(admin, f"{tested}/evaluate", dataset=other)
    [evaluation] = admin.call("GET", f"{tested}/evaluations")["items"]
    assert admin.call("GET", tested)["metrics"]["test"]["returning"] == met
    assert evaluation["metrics"]["returning"] == met
    assert any("100.0% on those" in each for each in evaluation["warnings"])
    child = save(admin, dated, decision={"class": "yes", "cutoff": 0.5})
    assert admin.call("GET", child)["metrics"]["test"]["returning"]["rows"] == 100
    shuffled = admin.train(new_name, data, holdout={"fraction": 0.3}, **options)
    assert "returning" not in admin.call("GET", shuffled)["metrics"]["test"]
