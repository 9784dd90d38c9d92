import sqlite3
from contextlib import closing

import pytest

from graftwood.trees.exports.formats import FORMATS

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


def test_with_no_options_the_sql_gives_the_services_class(admin, new_name):
    admin.train(new_name, admin.upload(file=("gaps.csv", GAPS.encode())))
    rows = [{"a": a or None, "b": b} for a, b, _ in (x.split(",") for x in GAPS.split()[1:])]
    found = []
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE data (a, b)")
        database.executemany("INSERT INTO data VALUES (:a, :b)", rows)
        for options in ({}, {"missing": "stop"}):
            path = f"/models/{new_name}/versions/1/export"
            query = admin.get(path, params={"format": "sql", **options}).text
            found.append([row[-1] for row in database.execute(query)])
            assert found[-1] == [x["class"] for x in admin.predict(new_name, rows, **options)]
    assert found[0] != found[1]


def test_the_sqls_answer_is_named_apart_from_a_column_that_is_no_feature(admin, new_name):
    content = GAPS.replace("\n", ",old\n").replace("y,old", "y,Prediction", 1)
    dataset = admin.upload(file=("gaps.csv", content.encode()))
    admin.train(new_name, dataset, target="y", ignore=["Prediction"])
    query = admin.get(f"/models/{new_name}/versions/1/export?format=sql").text
    assert 'AS "predicted_prediction"' in query


def test_a_bundle_that_counts_changed_rows_still_imports(admin, model, new_name):
    bundle = admin.call("GET", f"{model}/versions/1/export?format=bundle")
    count = {"rows": 63, "changed": 3}
    bundle["metrics"]["stopping"] = {"grown": count, "pruned": count}
    assert "stopping" not in admin.call("POST", f"/models/{new_name}/versions", bundle)["metrics"]


def test_a_saved_tree_that_counts_changed_rows_still_imports(admin, document, new_name):
    saved = document | {"stopping": {"rows": 63, "changed": 3, "checksum": "0123456789abcdef"}}
    assert "stopping" not in admin.call("POST", f"/models/{new_name}/versions", saved)["metrics"]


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
