import gzip
import json
from zipfile import ZipFile

import pytest

from graftwood.trees.exports.formats import FORMATS, STOPPING
from tests.support.client import Client
from tests.support.deployment import Deployment
from tests.support.machine import REPO

ROWS = [{"weather": "storm"}, {"weather": "fog", "weight": 3}, {"weight": 45}]
# The root tests a and answers no, but with b = q a blend of its branches answers yes.
GAPS = (
    "a,b,y\n"
    + "u,p,no\n" * 10
    + "u,q,yes\n" * 25
    + "v,p,no\n" * 5
    + "v,q,no\n" * 20
    + ",q,yes\n" * 3
)


@pytest.fixture
def document(admin, model):
    return admin.call("GET", f"{model}/versions/1/export?format=json")


@pytest.mark.parametrize("form", FORMATS)
def test_each_format_is_a_download(admin, model, form):
    response = admin.get(f"{model}/versions/1/export", params={"format": form})
    assert response.headers["Content-Type"].startswith(FORMATS[form].media_type)
    assert response.headers["Content-Disposition"].startswith("attachment; filename=parcels")
    assert b"on time" in response.content


def test_sqls_options_go_with_sql_alone(admin, model, refused):
    path = f"{model}/versions/1/export"
    assert '"a""b" AS t' in admin.get(path, params={"format": "sql", "table": 'a"b'}).text
    refused(admin.get(path, params={"format": "dot", "table": "t"}), 422, "table", "sql")


def test_an_export_that_stops_counts_the_rows_that_it_changes(service, admin, new_name):
    dataset = admin.upload(file=("gaps.csv", GAPS.encode()))
    admin.train(new_name, dataset)
    rows = [{"a": a or None, "b": b} for a, b, _ in (x.split(",") for x in GAPS.split()[1:])]
    usual, stopped = (admin.predict(new_name, rows, missing=rule) for rule in ("blend", "stop"))
    assert sum(x["class"] != y["class"] for x, y in zip(usual, stopped, strict=True)) == 3
    assert admin.delete(f"/datasets/{dataset['id']}?force=true").status_code == 204

    path, words = f"/models/{new_name}/versions/1", "3 of 63 training rows get another class."
    for form in STOPPING:
        response = admin.get(f"{path}/export", params={"format": form})
        assert json.loads(response.headers["Graftwood-Warnings"])[0].endswith(words)
        assert words.encode() in response.content.replace(b"\n--", b"")
    assert words in admin.get(f"{service.url}{path}/use").text
    for query in ("format=python", "format=sql&missing=blend&dialect=duckdb"):
        assert admin.get(f"{path}/export?{query}").headers["Graftwood-Warnings"] == "[]"


def test_a_version_from_before_the_count_is_counted_from_its_dataset(tmp_path):
    release, path = REPO / "tests/releases/0.1.0", "/models/loans/versions"
    with ZipFile(release / "home.zip") as archive:
        archive.extractall(tmp_path / "home")
    key = json.loads(gzip.decompress((release / "answers.json.gz").read_bytes()))["key"]
    with Deployment(tmp_path) as deployment, Client(deployment.url, key) as client:
        deployment.serve()

        def warning(number):
            return client.get(f"{path}/{number}/export?format=sql").headers["Graftwood-Warnings"]

        client.wait(client.call("POST", f"{path}/1/prune", {"pruning": {}}))  # the same tree, as 4
        assert "training rows get another class." in warning(1)
        assert warning(1) == warning(4)
        dataset = client.call("GET", f"{path}/2")["dataset"]
        assert client.delete(f"/datasets/{dataset}?force=true").status_code == 204
        assert "is unknown" in warning(2)


def test_without_its_rows_the_count_is_unknown(admin, document, new_name):
    admin.call("POST", f"/models/{new_name}/versions", document)
    response = admin.get(f"/models/{new_name}/versions/1/export?format=sql")
    assert "is unknown" in response.headers["Graftwood-Warnings"]


def test_an_imported_tree_answers_alike(service, admin, document, parcels, new_name, refused):
    version = admin.call("POST", f"/models/{new_name}/versions", document)
    assert (version["dataset"], version["aliases"]) == (None, ["production", "latest"])
    assert admin.predict(new_name, ROWS, explain=True) == admin.predict(
        "parcels", ROWS, explain=True
    )
    path = f"/models/{new_name}/versions/1"
    assert admin.call("GET", f"{path}/export?format=json") == document
    for page in (path, f"/models/{new_name}", f"/models/{new_name}/diff?from=1&to=1"):
        assert admin.get(service.url + page).status_code == 200
    refused(admin.post(f"{path}/prune", json={"pruning": {}}), 409, "imported")
    job = admin.call("POST", f"{path}/evaluate", {"dataset": parcels["id"]})
    assert admin.wait(job)["state"] == "succeeded"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"children": [0, 1]}, "nodes[1]"),
        ({"counts": [-1, 2]}, "nodes[0].counts"),
        ({"feature": "height"}, "nodes[0].feature"),
        ({"class": "lost"}, "nodes[0].class"),
    ],
)
def test_a_broken_tree_is_refused_by_place(admin, document, new_name, refused, change, words):
    document["nodes"][0] |= change
    refused(admin.post(f"/models/{new_name}/versions", json=document), 422, words)
    assert admin.get(f"/models/{new_name}").status_code == 404


def test_a_tree_from_a_newer_release_is_refused(admin, document, new_name, refused):
    response = admin.post(f"/models/{new_name}/versions", json=document | {"format": 4})
    assert refused(response, 422, "Upgrade") == "newer_format"
