"""Editing, refitting and pruning again, through the API and a real worker."""

import json

import pytest

from tests.web.conftest import PARCELS

FORCED = [
    {"op": "split", "node": 0, "feature": "weight", "threshold": 30},
    {"op": "split", "node": 1, "feature": "weather"},
    {"op": "name", "node": 4, "text": "Heavy"},
    {"op": "set_class", "node": 4, "class": "on time"},
]
CUTOFF = {"class": "late", "cutoff": 0.9}


def child(client, version, job="edit", **body):
    done = client.wait(client.call("POST", f"{version}/{job}", body))
    assert done["state"] == "succeeded", done
    return f"{version.rpartition('/')[0]}/{done['result']['version']}"


def imported(admin, model, name):
    document = admin.call("GET", f"{model}/versions/1/tree")
    admin.call("POST", f"/models/{name}/versions", document)
    return f"/models/{name}/versions/1"


@pytest.mark.parametrize("growth", [{}, {"algorithm": "compact", "min_rows": 2}])
def test_an_edit_is_previewed_stored_served_and_pruned(admin, parcels, new_name, refused, growth):
    parent = admin.train(new_name, parcels, folds=2, growth=growth)
    preview = admin.call("POST", f"{parent}/edit/preview", {"edits": FORCED})
    edited = child(admin, parent, edits=FORCED, note="Policy", promote="staging")
    version, tree = admin.call("GET", edited), admin.call("GET", f"{edited}/tree")
    assert tree == preview["tree"]
    assert (version["parent"], version["note"], version["aliases"].count("staging")) == (
        1,
        "Policy",
        1,
    )
    assert version["options"]["edits"] == preview["edits"]
    assert version["metrics"]["training"] == preview["metrics"]["training"]
    assert version["metrics"]["cross_validation"] is None
    heavy = {"class": "on time", "counts": [8, 2], "name": "Heavy", "edited": True}
    heavy["own_class"] = True
    assert tree["nodes"][4] == heavy
    rows = {"rows": [{"weather": "storm", "weight": 70}]}
    [answer] = admin.call("POST", f"/models/{new_name}/predict?version=2", rows)["predictions"]
    assert answer["class"] == "on time"

    assert admin.call("GET", f"{edited}/nodes/0/split")["outcome"] == "edited"
    assert admin.call("GET", f"{edited}/pruning/path?method=size")["steps"][0]["leaves"] == 3
    slid = admin.call("GET", f"{edited}/pruning/preview?max_leaves=3")["tree"]
    assert slid["nodes"] == tree["nodes"]
    pruned = child(
        admin, edited, "prune", pruning={"method": "ebp"}, decision=CUTOFF | {"cutoff": 0.6}
    )
    for stage in ("pruned", "grown"):
        nodes = admin.call("GET", f"{pruned}/tree?stage={stage}")["nodes"]
        assert nodes[4] == heavy
    for body in ({"pruning": {"method": "ccp"}}, {"pruning": {}, "folds": 2}):
        refused(admin.post(f"{edited}/prune", json=body), 422, "edit")


def test_a_holdout_is_measured_anew_and_never_counted(admin, parcels, new_name):
    parent = admin.train(new_name, parcels, holdout={"fraction": 0.25})
    edited = child(admin, parent, edits=[{"op": "prune", "node": 0}])
    before, after = (admin.call("GET", each)["metrics"] for each in (parent, edited))
    assert after["training"]["cases"] == before["training"]["cases"] < 20
    assert (after["test"]["held_out"], len(after["test"]["leaves"])) == (True, 1)


def test_an_imported_tree_takes_a_decision_and_is_refitted(admin, model, new_name, refused):
    version = imported(admin, model, new_name)
    decided = child(admin, version, decision=CUTOFF)
    assert admin.call("GET", f"{decided}/tree")["decision"] == CUTOFF
    refused(admin.post(f"{version}/edit", json={"edits": FORCED}), 409, "`dataset`")

    text = PARCELS + "fog,10,late\n"
    turned = "\n".join(",".join(line.split(",")[::-1]) for line in text.splitlines())
    dataset = admin.upload(file=("next.csv", turned.encode()))["id"]
    refitted = child(admin, version, dataset=dataset, test_dataset=dataset)
    stored = admin.call("GET", refitted)
    assert any("no branch for 'fog'" in warning for warning in stored["warnings"])
    assert (stored["metrics"]["rows"], stored["metrics"]["test"]["held_out"]) == (21, False)
    groups = [["clear"], ["storm", "fog"]]
    mended = child(admin, refitted, edits=[{"op": "retest", "node": 0, "groups": groups}])
    pruned = child(admin, mended, "prune", pruning={"method": "ebp"})
    assert admin.call("GET", f"{pruned}/tree")["nodes"][-1]["counts"] == [11, 0]


def test_a_refit_names_a_new_class_and_the_edits_for_empty_branches(admin, model, refused):
    def preview(text, edits=()):
        dataset = admin.upload(file=("other.csv", text.encode()))["id"]
        body = {"dataset": dataset, "edits": list(edits)}
        return admin.post(f"{model}/versions/1/edit/preview", json=body)

    assert refused(preview(PARCELS + "clear,1,lost\n"), 422, "lost") == "unknown_class"
    calm = PARCELS.partition("storm")[0]
    answer = preview(calm)
    assert refused(answer, 422, "weather = storm") == "empty_branch"
    edits = json.loads(answer.json()["detail"].partition("Add these edits: ")[2])
    assert preview(calm, edits).json()["tree"]["nodes"][0]["counts"] == [3, 7]


@pytest.mark.parametrize(
    "edits",
    [
        "prune",
        [None],
        [{"op": ["prune"], "node": 0}],
        [{"op": "prune", "node": True}],
        [{"op": "prune", "node": 99}],
        [{"op": "prune", "node": 0, "child": 1}],
        [{"op": "merge", "node": 0, "children": [1, 1]}],
        [{"op": "name", "node": 0, "text": "two\nlines"}],
        [{"op": "name", "node": 0, "text": "x"}] * 201,
    ],
)
def test_a_misshapen_edit_is_refused_before_it_is_queued(admin, model, refused, edits):
    for route in ("edit", "edit/preview"):
        answer = admin.post(f"{model}/versions/1/{route}", json={"edits": edits})
        assert refused(answer, 422, "edits") == "invalid_edit"


def test_an_empty_branch_fails_the_job_and_production_needs_an_admin(callers, model, refused):
    editor, path = callers["edit"], f"{model}/versions/1/edit"
    job = editor.wait(editor.call("POST", path, {"edits": [FORCED[0] | {"threshold": 99}]}))
    assert job["error"]["code"] == "empty_branch"
    refused(editor.post(path, json={"edits": FORCED, "promote": "production"}), 403)
    refused(editor.post(path, json={"edits": []}), 422, "nothing to change")
