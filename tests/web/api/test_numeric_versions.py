"""A numeric version is edited, refitted, retrained and moved to another model."""

import pytest

from graftwood.cli.work.demo_table import claims_csv

HEAD, *POLICIES = claims_csv().splitlines()
ROWS = [{"age": 20, "area": "city", "years": 0.5}, {"age": 60, "area": "moon", "years": 1}]
EDITS = [
    {"op": "split", "node": 0, "feature": "age", "threshold": 25},
    {"op": "set_value", "node": 1, "value": 0.75},
]
TASKS = {"regression": {"target": "power"}, "poisson": {"exposure": "years", "ignore": ["power"]}}


def finished(admin, path, body):
    job = admin.wait(admin.call("POST", path, body))
    assert job["state"] == "succeeded", job
    return admin.call("GET", f"/models/{job['model']}/versions/{job['result']['version']}")


def answers(admin, model, number):
    path = f"/models/{model}/predict?version={number}"
    return admin.call("POST", path, {"rows": ROWS})["predictions"]


@pytest.fixture(scope="module")
def datasets(admin):
    parts = POLICIES[:2000], [*POLICIES[2000:4000], b"30,80,city,0,1"]
    return [admin.upload(file=("policies.csv", b"\n".join([HEAD, *part]))) for part in parts]


@pytest.fixture(scope="module", params=TASKS)
def edited(request, admin, datasets):
    """The name of a model whose second version has a value that was set by hand."""
    model = f"edited-{request.param}"
    first = admin.train(model, datasets[0], holdout={"fraction": 0.3}, **TASKS[request.param])
    finished(admin, f"{first}/edit", {"edits": EDITS})
    return model


def test_the_value_outlasts_refitting_and_retraining(admin, edited, datasets):
    later = datasets[1]["id"]
    refitted = finished(admin, f"/models/{edited}/versions/2/edit", {"dataset": later})
    retrained = finished(admin, f"/models/{edited}/train", {"retrain": 2, "dataset": later})
    for number in (2, refitted["version"], retrained["version"]):
        assert answers(admin, edited, number)[0]["value"] == 0.75
    if edited == "edited-poisson":
        assert answers(admin, edited, 2)[0]["expected"] == 0.375
        assert refitted["metrics"]["events_without_exposure"] == 1


@pytest.mark.parametrize("form", ["json", "bundle"])
@pytest.mark.parametrize("number", [1, 2])
def test_it_moves_whole_and_can_be_refitted(admin, edited, datasets, new_name, form, number):
    own = f"/models/{edited}/versions/{number}"
    document = admin.call("GET", f"{own}/export?format={form}")
    moved = admin.call("POST", f"/models/{new_name}/versions", document)
    assert moved["options"]["task"] == edited.removeprefix("edited-")
    assert answers(admin, new_name, 1) == answers(admin, edited, number)
    body = {"dataset": datasets[1]["id"], "edits": [{"op": "grow", "node": 0}]}
    assert finished(admin, f"/models/{new_name}/versions/1/edit", body)["metrics"]["rows"] >= 2000


def test_what_belongs_to_classes_is_refused(admin, edited, refused, new_name):
    own, decision = f"/models/{edited}/versions/2", {"class": "a", "cutoff": 0.5}
    refused(admin.post(f"{own}/edit/preview", json={"decision": decision}), 422, "`decision`")
    bundle = admin.call("GET", f"{own}/export?format=bundle")
    del bundle["options"]["task"]
    refused(admin.post(f"/models/{new_name}/versions", json=bundle), 422, "options.task")
