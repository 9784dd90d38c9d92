"""Evaluating, weighting, comparing and inspecting, through the API."""

import numpy as np
import polars as pl
import pytest


def loans(seed, rows=600):
    """A rare class, 1, that is likelier with debt but nowhere the commoner."""
    random = np.random.default_rng(seed)
    debt = random.integers(0, 10, rows)
    default = random.random(rows) < np.where(debt >= 8, 0.3, 0.02)
    region, count = random.choice(["n", "s", "w"], rows), random.integers(0, 4, rows)
    return pl.DataFrame({"debt": debt, "region": region, "n": count, "y": default.astype(int)})


def send(admin, frame):
    return admin.upload(file=("loans.csv", frame.write_csv().encode()))


def run(admin, path, **body):
    job = admin.wait(admin.call("POST", path, body))
    assert job["state"] == "succeeded", job
    return job["result"]


def prune(admin, path, **body):
    result = run(admin, f"{path}/prune", **body)
    return f"/models/{result['model']}/versions/{result['version']}"


@pytest.fixture(scope="module")
def data(admin):
    return send(admin, loans(0))


@pytest.fixture(scope="module")
def other(admin):
    return send(admin, loans(1, 300))


@pytest.fixture(scope="module")
def version(admin, data, other):
    options = {"growth": {"algorithm": "cart"}, "pruning": {"confidence": 0.9, "method": "ebp"}}
    return admin.train("loans", data, folds=3, test_dataset=other["id"], **options)


def test_a_version_holds_its_evaluation(admin, version):
    metrics = admin.call("GET", version)["metrics"]
    rows = loans(1, 300)
    answers = [p["class"] for p in admin.predict("loans", rows.drop("y").to_dicts())]
    assert metrics["test"]["errors"] == (pl.Series(answers) != rows["y"].cast(str)).sum()
    assert np.sum(metrics["cross_validation"]["confusion"]) == 600
    assert metrics["test"]["held_out"]
    assert not metrics["cross_validation"]["optimistic"]
    assert sum(row["importance"] for row in metrics["importance"]) == pytest.approx(1)


def test_the_training_rows_are_never_called_held_out(admin, version, other):
    shuffled = send(admin, loans(0).reverse().select("y", "n", "region", "debt"))
    results = [run(admin, f"{version}/evaluate", dataset=d["id"]) for d in (shuffled, other)]
    fresh, same = admin.call("GET", f"{version}/evaluations")["items"]
    assert same == admin.call("GET", f"{version}/evaluations/{results[0]['evaluation']}")
    assert (same["metrics"]["held_out"], fresh["metrics"]["held_out"]) == (False, True)
    assert "own training rows" in same["warnings"][0]


@pytest.mark.parametrize("method", ["pep", "ccp", "mep", "cvp", "none"])
def test_any_pruner_prunes_again_as_training_would(admin, data, version, new_name, method):
    pruning = {"method": method} | ({"critical_value": 0.05} if method == "cvp" else {})
    child = prune(admin, version, pruning=pruning)
    trained = admin.train(new_name, data, growth={"algorithm": "cart"}, pruning=pruning, folds=3)
    assert admin.call("GET", f"{child}/tree") == admin.call("GET", f"{trained}/tree")
    ours, theirs = (admin.call("GET", path)["metrics"] for path in (child, trained))
    assert ours["cross_validation"] == theirs["cross_validation"]
    assert ours["test"]["rows"] == 300


def test_rep_needs_rows_that_the_tree_has_not_seen(admin, data, other, version, new_name, refused):
    rep = {"pruning": {"method": "rep"}}
    refused(admin.post(f"{version}/prune", json=rep), 422, "all its rows", "pruning_dataset")
    own = rep | {"pruning_dataset": data["id"]}
    refused(admin.post(f"{version}/prune", json=own), 422, "training rows")
    child = prune(admin, version, pruning_dataset=other["id"], folds=None, **rep)
    metrics = admin.call("GET", child)["metrics"]
    assert (metrics["cross_validation"], metrics["test"]["method"]) == (None, "pruning_dataset")

    first = admin.train(new_name, data, **rep)
    again = prune(admin, prune(admin, first, pruning={"method": "none"}), **rep)
    assert admin.call("GET", f"{again}/tree") == admin.call("GET", f"{first}/tree")
    assert admin.call("GET", f"{again}/nodes/0/split")["cases"] == pytest.approx(400, abs=1)


def test_class_weights_and_a_decision_find_the_rare_class(admin, data, new_name):
    plain = admin.call("GET", admin.train(f"{new_name}-plain", data, ignore=["n", "region"]))
    assert "class_weights" in plain["warnings"][0]
    path = admin.train(new_name, data, ignore=["n", "region"], class_weights="balanced")
    (answer,) = admin.predict(new_name, [{"debt": 9}])
    assert (answer["class"], answer["probabilities"]["1"] < 0.5) == ("1", True)
    prune(admin, path, pruning={}, decision={"class": "1", "cutoff": 0.9}, promote="production")
    assert admin.predict(new_name, [{"debt": 9}])[0]["class"] == "0"


def test_a_weight_counts_as_that_many_rows(admin, data, new_name):
    path = admin.train(new_name, data, weight="n", test_dataset=data["id"])
    rows, metrics = loans(0), admin.call("GET", path)["metrics"]
    assert metrics["rows_without_weight"] == (rows["n"] == 0).sum()
    assert not metrics["test"]["held_out"]
    split = admin.call("GET", f"{path}/nodes/0/split")
    assert split["cases"] == rows["n"].sum()
    assert [each["feature"] for each in split["features"]] == ["debt", "region"]


@pytest.mark.parametrize(
    ("route", "body", "status", "words"),
    [
        ("train", {"folds": 1}, 422, "folds"),
        ("train", {"weight": "region"}, 422, "not numeric"),
        ("train", {"weight": "y"}, 422, "also the `weight`"),
        ("train", {"class_weights": {"2": 5}}, 422, "not a class"),
        ("train", {"decision": {"class": "yes", "cutoff": 0.1}}, 422, "not a class"),
        ("train", {"test_dataset": "ds_0"}, 404, "test_dataset"),
        ("train", {"pruning_dataset": "ds_0"}, 422, "belongs to the method rep"),
        ("compare", {"metric": "cost"}, 422, "costs"),
        ("compare", {"metric": ["auc"]}, 422, "metric"),
        ("compare", {"max_leaves": 0}, 422, "max_leaves"),
        ("compare", {"max_leaves": 4, "candidates": [{"max_leaves": 5}]}, 422, "candidates[0]"),
        ("compare", {"candidates": []}, 422, "candidates"),
        ("compare", {"candidates": [{}, {"pruning": {"alpha": 1}}]}, 422, "candidates[1]"),
    ],
)
def test_a_bad_option_is_refused_before_queueing(admin, data, refused, route, body, status, words):
    response = admin.post(f"/models/never/{route}", json={"dataset": data["id"], **body})
    refused(response, status, words)
    assert admin.call("GET", "/jobs?model=never")["items"] == []


def test_bad_data_is_refused_before_queueing(admin, version, parcels, refused):
    negative = send(admin, loans(0, 9).with_columns(n=pl.Series([1] * 8 + [-1])))
    body = {"dataset": negative["id"], "weight": "n"}
    refused(admin.post("/models/never/train", json=body), 422, "Row 9", "-1")
    refused(admin.post(f"{version}/evaluate", json={"dataset": parcels["id"]}), 422, "'y'")


def test_a_comparison_stores_its_winner_and_calls_its_score_optimistic(admin, data, new_name):
    body = {"metric": "cost", "decision": {"costs": {"1": 10}}, "folds": 3, "promote": "best"}
    result = run(admin, f"/models/{new_name}/compare", dataset=data["id"], **body)
    path = f"/models/{new_name}/versions/{result['version']}"
    made, winner = admin.call("GET", path), result["ranking"][0]
    assert all(made["options"][key] == winner[key] for key in ("growth", "pruning"))
    assert (made["metrics"]["rows"], "best" in made["aliases"]) == (600, True)
    assert made["metrics"]["comparison"]["score"] == winner["score"]
    assert made["metrics"]["cross_validation"]["cost"] == pytest.approx(winner["score"])
    assert "optimistic" in result["note"]
    for each in (path, prune(admin, path, pruning={"method": "pep"})):
        assert admin.call("GET", each)["metrics"]["cross_validation"]["optimistic"]


def test_a_comparison_keeps_to_max_leaves_and_warns_of_a_lost_class(admin, data, new_name):
    body = {"dataset": data["id"], "metric": "auc", "folds": 2, "max_leaves": 3}
    result = run(admin, f"/models/{new_name}/compare", **body)
    assert "compact" in {each["growth"]["algorithm"] for each in result["ranking"]}
    assert max(each["leaves"] for each in result["ranking"]) <= 3
    assert result["by_size"][-1]["score"] == max(each["score"] for each in result["ranking"])
    result = run(admin, f"/models/{new_name}/compare", **body, candidates=[{"max_leaves": 1}])
    assert "never predicted" in result["warnings"][0]


@pytest.mark.parametrize("rows", [1, 3])
def test_a_comparison_takes_fewer_rows_than_folds(admin, new_name, rows):
    tiny = admin.upload(file=("t.csv", b"x,y\n" + b"1,a\n2,b\n3,a\n"[: 4 * rows]))
    assert run(admin, f"/models/{new_name}/compare", dataset=tiny["id"])["version"] == 1


@pytest.mark.parametrize("stage", ["grown", "pruned"])
def test_a_split_is_explained_from_the_nodes_own_cases(admin, version, stage, refused):
    nodes = admin.call("GET", f"{version}/tree?stage={stage}")["nodes"]
    for index in (0, len(nodes) // 2, len(nodes) - 1):
        split = admin.call("GET", f"{version}/nodes/{index}/split?stage={stage}")
        assert split["counts"] == nodes[index]["counts"]
        assert split["feature"] == nodes[index].get("feature")
    refused(admin.get(f"{version}/nodes/{len(nodes)}/split?stage={stage}"), 404, "no node")


@pytest.mark.parametrize("method", ["ebp", "ccp", "size"])
def test_a_preview_is_a_step_of_the_path_and_stores_nothing(admin, version, method):
    before = admin.call("GET", "/models/loans")
    path = admin.call("GET", f"{version}/pruning/path?method={method}")
    for step in path["steps"]:
        setting = {path["parameter"]: step[path["parameter"]]}
        preview = admin.call("GET", f"{version}/pruning/preview", params=setting)
        assert preview["size"]["pruned"]["leaves"] == step["leaves"]
    assert admin.call("GET", "/models/loans") == before
    kept = prune(admin, version, pruning=preview["pruning"], max_leaves=preview["max_leaves"])
    assert admin.call("GET", f"{kept}/tree") == preview["tree"]


@pytest.mark.parametrize(
    "query", ["", "alpha=1&confidence=0.1", "confidence=1", "alpha=nan", "max_leaves=0"]
)
def test_a_preview_needs_one_sound_setting(admin, version, refused, query):
    assert refused(admin.get(f"{version}/pruning/preview?{query}"), 422) == "invalid_option"


@pytest.mark.parametrize("weights", [None, {"1": 2}])
def test_the_grown_stage_has_the_versions_own_decision(admin, data, new_name, weights):
    options = {"growth": {"algorithm": "id3"}, "class_weights": weights}
    cutoff = {"class": "1", "cutoff": 0.1}
    plain = admin.train(f"{new_name}-plain", data, **options)
    decided = admin.train(f"{new_name}-decided", data, decision=cutoff, **options)

    def grown(version):
        tree = admin.call("GET", f"{version}/tree?stage=grown")
        assert admin.call("GET", f"{version}/export?format=json&stage=grown") == tree
        return tree

    assert grown(plain)["nodes"] != grown(decided)["nodes"]
    assert grown(prune(admin, plain, pruning={}, decision=cutoff)) == grown(decided)
    assert grown(prune(admin, decided, pruning={}, decision=None)) == grown(plain)
