"""The values of a column that no tree tests reach no `predict` key, and are in no export."""

import json

import pandas as pd
import pytest

from graftwood.cli.work.database import open_database
from graftwood.estimator import TreeClassifier
from graftwood.registry.keys import create_key, get_key, limit_demo_key
from graftwood.settings import Settings
from graftwood.trees.exports.formats import FORMATS, VERSION_FORMATS
from tests.web.conftest import PARCELS

DOMAIN = "private.example"
HEAD, *LINES = PARCELS.splitlines()
# Each sender has sent one parcel of every kind, so the column says nothing.
TABLE = f"sender,{HEAD}\n" + "".join(f"{who}@{DOMAIN},{line}\n" for who in "abc" for line in LINES)
ROWS = [
    {"sender": "a@private.exampel", "weather": "storm", "weight": 10},
    {"sender": None, "weather": "fog", "weight": None},
]


@pytest.fixture(scope="module")
def dataset(admin):
    return admin.upload(file=("mailed.csv", TABLE.encode()))


@pytest.fixture(scope="module")
def version(admin, dataset):
    path = admin.train("mailed", dataset, folds=2)
    assert DOMAIN in admin.get(f"{path}/tree").text  # as every release has stored it
    return path


def exported(admin, version, format, **options):
    response = admin.get(f"{version}/export", params={"format": format, **options})
    assert response.status_code == 200, response.text
    return response.content


def run(admin, path, body):
    job = admin.wait(admin.call("POST", path, body))
    assert job["state"] == "succeeded", job
    return job["result"]


def test_no_route_gives_them_to_a_predict_key(service, admin, callers, version):
    client, model = callers["predict"], "/models/mailed"
    features = client.call("GET", f"{model}/features")["features"]
    assert [each.get("values") for each in features] == [[], ["clear", "storm"], None]
    assert DOMAIN in callers["edit"].get(f"{model}/features").text
    responses = [
        client.get(f"{service.url}{path}")
        for path in ("/try?model=mailed", "/docs", "/openapi.json", "/v2/models/mailed")
    ]
    responses += [
        client.post(f"{model}/predict", json={"rows": ROWS, "explain": True, "reasons": 3}),
        client.post(f"{model}/invocations", json={"inputs": ROWS, "params": {"reasons": 3}}),
        client.post(f"{service.url}{version}/try", json={"row": ROWS[0]}),
    ]
    assert all(each.status_code == 200 for each in responses)
    responses += [
        client.post(f"{model}/predict", json={"rows": [row], "strict": True})
        for row in (*ROWS, {"sender": [1]}, {"sendr": "a"})
    ]
    assert not any(DOMAIN in f"{each.headers.multi_items()}{each.text}" for each in responses)


@pytest.mark.parametrize("format", [*FORMATS, *VERSION_FORMATS])
def test_no_export_holds_them(admin, version, format):
    assert DOMAIN.encode() not in exported(admin, version, format)


@pytest.mark.parametrize("format", ["json", "bundle"])
def test_an_export_still_serves_evaluates_and_refits(admin, dataset, version, new_name, format):
    document = json.loads(exported(admin, version, format))
    admin.call("POST", f"/models/{new_name}/versions", document, params={"promote": "production"})
    rows = [*ROWS, {"sender": f"a@{DOMAIN}", "weather": "clear", "weight": 50}]
    options = {"explain": True, "reasons": 3}
    assert admin.predict(new_name, rows, **options) == admin.predict("mailed", rows, **options)

    found, on_rows = [], {"dataset": dataset["id"]}
    for name in ("mailed", new_name):
        path = f"/models/{name}/versions"
        run(admin, f"{path}/1/evaluate", on_rows)
        figures = admin.call("GET", f"{path}/1/evaluations")["items"][0]["metrics"]
        split = {"op": "split", "node": 0, "feature": "sender"}
        number = run(admin, f"{path}/1/edit", on_rows | {"edits": [split]})["version"]
        found.append((figures["accuracy"], admin.call("GET", f"{path}/{number}/tree")))
    assert found[0] == found[1]


def test_a_column_that_only_the_grown_tree_tests(admin, dataset, version):
    """The pruner undoes a split on it, and the edit's words do not give the values away."""
    groups = [[f"a@{DOMAIN}"], [f"b@{DOMAIN}", f"c@{DOMAIN}"]]
    split = {"op": "split", "node": 0, "feature": "sender", "groups": groups}

    def child(parent, kind, body):
        return f"/models/mailed/versions/{run(admin, f'{parent}/{kind}', body)['version']}"

    edited = child(version, "edit", {"edits": [split]})
    pruned = child(edited, "prune", {"pruning": {"method": "ebp"}})
    for format in ("json", "pmml", "report"):
        assert DOMAIN.encode() in exported(admin, edited, format)
        assert DOMAIN.encode() not in exported(admin, pruned, format)
    assert DOMAIN.encode() in exported(admin, pruned, "json", stage="grown")
    admin.call("POST", "/models/regrown/versions", json.loads(exported(admin, pruned, "bundle")))

    undone = exported(
        admin, child(edited, "edit", {"edits": [{"op": "prune", "node": 0}]}), "bundle"
    )
    assert DOMAIN.encode() not in undone
    admin.call("POST", "/models/undone/versions", json.loads(undone))


def test_a_saved_tree_holds_none(service, tmp_path):
    (table := tmp_path / "mailed.csv").write_text(TABLE)
    done = service.invoke("train", str(table), "--json", "-o", str(tmp_path / "tree.json"))
    assert json.loads(done.stdout)["tree"]["features"][0]["values"] == []
    assert DOMAIN not in done.stdout + (tmp_path / "tree.json").read_text()
    frame = pd.read_csv(table)
    fitted = TreeClassifier().fit(frame.drop(columns="status"), frame.status)
    assert DOMAIN not in json.dumps(fitted.to_document())


def test_an_older_demo_key_is_limited_and_its_namesake_is_not(tmp_path):
    with open_database(Settings(tmp_path)) as database:
        with database.transaction() as session:
            (demos, secret), (other, _) = (create_key(session, "demo", "predict") for _ in range(2))
        (tmp_path / "demo.key").write_text(secret)
        limit_demo_key(database, tmp_path)
        with database.transaction() as session:
            limits = [get_key(session, key.id).models for key in (demos, other)]
    assert limits == [["synthetic-loans"], None]
