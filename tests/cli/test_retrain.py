"""`graftwood retrain`, with the key that CI would hold."""

import json
import re
from pathlib import Path

import pytest

from graftwood.cli.work.demo_table import demo_csv, tutorial_csv
from tests.cli.homes import homes_csv
from tests.cli.test_trees import run
from tests.web.api.live.test_numeric_live import text_of

HEADER, *LOANS = demo_csv().decode().splitlines()


def write(name, rows, header=HEADER):
    Path(name).write_text("\n".join([header, *rows]) + "\n")


@pytest.fixture
def model(request, embedded, tmp_path, monkeypatch):
    """A name, with a key for it alone that may promote, in a folder of tables."""
    name = re.sub(r"\W", "-", request.node.name)[:60]
    body = {"name": "ci", "role": "edit", "models": [name], "may_promote": True}
    monkeypatch.setenv("GRAFTWOOD_KEY", embedded.client.call("POST", "/keys", body)["key"])
    monkeypatch.setenv("GRAFTWOOD_URL", embedded.url)
    monkeypatch.chdir(tmp_path)
    write("few.csv", LOANS[:40])
    write("all.csv", LOANS)
    Path("test.csv").write_bytes(demo_csv(1))
    return name


@pytest.fixture
def train(embedded, model):
    return lambda flags: run(f"train {flags} --folds 0 --url {embedded.url} --model {model}")


@pytest.fixture
def get(embedded, model):
    return lambda path="": embedded.client.call("GET", f"/models/{model}{path}")


def test_a_better_version_is_promoted_and_a_worse_one_is_not(model, train, get):
    train("few.csv --min-cases 5 --ignore housing --set pruning.grafting=false")
    trial = run(f"retrain {model} all.csv --test test.csv --no-promote")
    assert f"Kept: {model}@production is still version 1." in trial.stdout
    assert re.search(r"The answer changes on \d+ of [\d,]+ test rows: \d+ from ", trial.stdout)
    won = json.loads(run(f"retrain {model} all.csv --test test.csv --reason run-7 --json").stdout)
    assert (won["promoted"], won["old"]["version"], won["new"]["version"]) == (True, 1, 3)
    assert won["new"]["figures"]["error"] < won["old"]["figures"]["error"]
    first, third = (get(f"/versions/{number}")["options"] for number in (1, 3))
    assert third | {"test_dataset": None} == first
    assert get("/aliases/production/history")["items"][0]["text"] == f"run-7\n{won['summary']}"

    lost = run(f"retrain {model} few.csv --test test.csv --metric auc", 4)
    assert "Version 4 is worse than version 3: AUC" in lost.stdout
    assert get()["aliases"]["production"] == 3
    assert "Promoted" in run(f"retrain {model} few.csv --test test.csv --tolerance 0.5").stdout


@pytest.mark.parametrize("rows", ["0.3", "last:0.3", "applied>=2025-10-01"])
def test_both_versions_are_measured_on_the_rows_of_a_holdout(model, train, get, rows):
    header, *loans = tutorial_csv().decode().splitlines()
    loans[::9] = [loan.rpartition(",")[0] + "," for loan in loans[::9]]  # some have no class
    write("year.csv", loans, header)
    train(f"year.csv --holdout {rows} --set seed=5 --max-leaves 6")
    dataset = get("/versions/1")["dataset"]
    tie = json.loads(run(f"retrain {model} --dataset {dataset} --holdout {rows} --json").stdout)
    assert tie["promoted"]
    assert tie["old"] | {"version": 2} == tie["new"]
    [evaluation], own = get("/versions/1/evaluations")["items"], get("/versions/1")["metrics"]
    for field in ("rows", "confusion", "holdout", "held_out"):
        assert evaluation["metrics"][field] == own["test"][field]
    assert get("/diff?from=1&to=2")["held_out"]["same_rows"]


def test_an_evaluations_holdout_travels_in_a_bundle(model, train, get, embedded):
    train("few.csv")
    run(f"retrain {model} all.csv --holdout last:0.5")
    bundle = get("/versions/1/export?format=bundle")
    imported = embedded.client.call("POST", f"/models/{model}/versions", bundle)
    assert imported["held_out"]["holdout"] == {"last": 0.5}
    bundle["evaluations"][0]["metrics"]["holdout"] = {"last": "half"}
    assert embedded.client.post(f"/models/{model}/versions", json=bundle).status_code == 422


def test_rows_that_the_winner_learned_from_decide_nothing(model, train, get):
    train("all.csv --prune none")
    write("other.csv", demo_csv(2).decode().splitlines()[1:])
    flattered = run(f"retrain {model} other.csv --test all.csv", 1)
    assert "Version 1 learned from these test rows" in flattered.stderr
    flattered = run(f"retrain {model} test.csv --test test.csv", 1)
    assert "The new version learned from these test rows" in flattered.stderr
    assert get()["aliases"] == {"production": 1, "latest": 1}


def test_a_file_is_read_as_the_first_was_and_a_new_column_is_left_out(model, train, get):
    coded = [re.sub("^[0-9]+", "-999", loan) if n % 5 else loan for n, loan in enumerate(LOANS)]
    write("first.csv", coded[:300])
    train('first.csv --read missing=["-999"] --read types={"credit_score":"categorical"}')
    write("next.csv", [f"{x},{x.rpartition(',')[2]}" for x in coded], f"{HEADER},leak")
    told = run(f"retrain {model} next.csv --holdout last:0.3 --tolerance 1").stderr
    assert "Left out, as no feature of version 1: 'leak'." in told
    old, new = (get(f"/features?version={number}") for number in (1, 2))
    assert [f["type"] for f in new["features"]] == [f["type"] for f in old["features"]]
    assert (new["target"], new["reading"]) == ("outcome", old["reading"])

    write("short.csv", [loan.partition(",")[2] for loan in LOANS], HEADER.partition(",")[2])
    assert "no column 'income'" in run(f"retrain {model} short.csv --holdout 0.3", 1).stderr
    assert "leaves none" in run(f"retrain {model} next.csv --holdout amount>=1e9", 1).stderr
    assert (
        "needs a decision"
        in run(f"retrain {model} next.csv --test test.csv --metric cost", 1).stderr
    )
    assert get()["aliases"]["latest"] == 2


def test_an_imported_tree_is_retrained_and_judged_by_its_costs(model, get):
    costs = '{"costs":{"defaulted":5,"repaid":1}}'
    run(f"train few.csv --folds 0 --set decision={costs} -o tree.json")
    run(f"import tree.json {model}")
    result = run(f"retrain {model} all.csv --test test.csv --json")
    verdict = json.loads(result.stdout)
    assert (verdict["metric"], verdict["old"]["held_out"]) == ("cost", None)
    assert "the defaults are used" in result.stderr
    assert get("/versions/2")["options"]["decision"] == get("/versions/1")["options"]["decision"]


def test_a_key_that_may_not_promote_is_told_so(model, train, get, embedded, monkeypatch):
    train("few.csv")
    assert "no version to beat" in run(f"retrain {model} all.csv --holdout 0.3 --alias x", 1).stderr
    made = embedded.client.call("POST", "/keys", {"name": "plain", "role": "edit"})
    monkeypatch.setenv("GRAFTWOOD_KEY", made["key"])
    told = run(f"retrain {model} all.csv --test test.csv", 1).stderr
    assert "may_promote" in told
    assert get()["aliases"] == {"production": 1, "latest": 1}
    assert "Kept" in run(f"retrain {model} all.csv --test test.csv --no-promote").stdout


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--holdout 0.3", "FILE to train on or --dataset"),
        ("--dataset= --holdout 0.3", "FILE to train on or --dataset"),
        ("--dataset ds_1", "--test or --holdout"),
        ("--dataset ds_1 --holdout 0.3 --read decimal=,", "read already"),
        ("--dataset ds_1 --holdout 0.3 --tolerance nan", "finite"),
        ("--dataset ds_1 --holdout 0.3 --reason \x1b", "printable"),
    ],
)
def test_a_wrong_flag_is_named(flags, words):
    assert words in run(f"retrain loans {flags}", 2).stderr


def test_edits_and_a_cutoff_are_kept_over_a_chain_of_versions(model, train, get, embedded):
    def finish(path, body):
        job = embedded.client.wait(embedded.client.call("POST", f"/models/{model}{path}", body))
        assert job["state"] == "succeeded", job

    def retrain(flags):
        verdict = json.loads(run(f"retrain {model} {flags} --tolerance 1 --json").stdout)
        assert verdict["promoted"]
        path = f"/versions/{verdict['new']['version']}"
        return verdict["new"], get(path), get(f"{path}/tree")

    train("all.csv --set pruning.confidence=0.1")
    cutoff = {"class": "defaulted", "cutoff": 0.4}
    edits = [
        {"op": "split", "node": 0, "feature": "credit_score", "threshold": 700},
        {"op": "set_class", "node": 2, "class": "defaulted"},
        {"op": "name", "node": 2, "text": "Policy"},
        {"op": "grow", "node": 1},
    ]
    finish("/versions/1/edit", {"edits": edits, "decision": cutoff})
    finish("/versions/2/prune", {"pruning": {"method": "none"}, "promote": "production"})
    for seed, flags in enumerate(["--test test.csv", "--holdout last:0.3", "--holdout 0.3"], 2):
        Path("next.csv").write_bytes(demo_csv(seed))
        new, version, tree = retrain(f"next.csv {flags}")
        root, policy = tree["nodes"][0], tree["nodes"][-1]
        assert (root["threshold"], policy["class"], policy["name"]) == (700, "defaulted", "Policy")
        assert (tree["decision"], new["held_out"], new["leaves"] > 2) == (cutoff, True, True)
        assert version["options"]["learned_with"]["pruning"]["confidence"] == 0.1
        rows = len(LOANS) if seed == 2 else round(0.7 * len(LOANS))
        assert sum(root["counts"]) == version["metrics"]["rows"] == rows

    finish("/versions/6/edit", {"edits": [{"op": "name", "node": 1, "text": "Rest"}]})
    finish("/versions/7/prune", {"pruning": {"method": "none"}, "promote": "production"})
    assert (
        get("/versions/8")["metrics"]["test"]["confusion"]
        == (version["metrics"]["test"]["confusion"])
    )
    bundle = get("/versions/8/export?format=bundle")
    embedded.client.call("POST", f"/models/{model}/versions?promote=production", bundle)
    _, _, tree = retrain("all.csv --test test.csv")
    assert [node["name"] for node in tree["nodes"] if "name" in node] == ["Rest", "Policy"]

    at = HEADER.split(",").index("credit_score")
    write("low.csv", [loan for loan in LOANS if (loan.split(",")[at] or "9") < "7"])
    told = run(f"retrain {model} low.csv --test test.csv --tolerance 1", 1).stderr
    assert "the name “Policy” and the class “defaulted” set by hand" in told
    assert get()["aliases"] == {"production": 10, "latest": 10}


def test_a_cutoff_alone_does_not_turn_pruning_off(model, train, get, embedded):
    train("all.csv --set pruning.confidence=0.1")
    body = {"decision": {"class": "defaulted", "cutoff": 0.4}, "promote": "production"}
    embedded.client.wait(embedded.client.call("POST", f"/models/{model}/versions/1/edit", body))
    run(f"retrain {model} all.csv --test test.csv")
    first, third = get("/versions/1"), get("/versions/3")
    assert (third["size"], third["options"]["decision"]) == (first["size"], body["decision"])


def test_tests_that_both_versions_share_do_not_void_a_win(model, train, get, embedded):
    train("all.csv")
    body = {"edits": [{"op": "name", "node": 1, "text": "Low"}], "promote": "production"}
    embedded.client.wait(embedded.client.call("POST", f"/models/{model}/versions/1/edit", body))
    won = json.loads(run(f"retrain {model} all.csv --holdout 0.3 --tolerance 1 --json").stdout)
    assert (won["promoted"], won["new"]["held_out"]) == (True, False)
    told = run(f"retrain {model} test.csv --test test.csv --tolerance 1", 1).stderr
    assert "The new version learned from these test rows" in told


@pytest.mark.parametrize(
    ("flags", "metric", "heading"),
    [
        ("--target price", "rmse", "RMSE"),
        ("--target claims --exposure years", "deviance", "DEVIANCE"),
    ],
)
def test_a_numeric_model_is_retrained_by_its_own_loss(model, train, get, flags, metric, heading):
    header, *homes = homes_csv().decode().splitlines()
    write("few.csv", homes[:12] + homes[12:60:2], header)
    write("all.csv", homes[:600], header)
    write("test.csv", homes[600:], header)
    train(f"few.csv {flags}")
    verdict = json.loads(run(f"retrain {model} all.csv --test test.csv --json").stdout)
    assert (verdict["metric"], verdict["promoted"]) == (metric, True)
    assert verdict["new"]["figures"][metric] == get("/versions/2")["metrics"]["test"][metric]
    assert verdict["new"]["figures"][metric] < verdict["old"]["figures"][metric]
    assert f"HELD-OUT {heading}" in run(f"models {model}").stdout
    assert (
        "must be one of" in run(f"retrain {model} all.csv --test test.csv --metric auc", 1).stderr
    )


@pytest.mark.parametrize(
    ("table", "flags", "noun"),
    [(demo_csv, "", "class"), (homes_csv, "--target price", "value")],
)
def test_the_dashboard_offers_the_job_and_shows_its_verdict(
    model, train, get, embedded, table, flags, noun
):
    header, *rows = table().decode().splitlines()
    write("few.csv", rows[:40], header)
    write("all.csv", rows, header)
    train(f"few.csv {flags}")
    run(f"retrain {model} all.csv --holdout last:0.3 --tolerance 1e9 --no-promote")
    job = embedded.client.call("GET", f"/jobs?model={model}")["items"][0]
    assert "Retrain production" in text_of(embedded.client, embedded, f"/models/{model}/challenger")
    page = text_of(embedded.client, embedded, f"/jobs/{job['id']}")
    for words in (job["result"]["summary"], "was kept as production", f"rows that change {noun}"):
        assert words in page
