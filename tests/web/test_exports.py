import pytest

from graftwood.trees.exports.formats import FORMATS

ROWS = [{"weather": "storm"}, {"weather": "fog", "weight": 3}, {"weight": 45}]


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
    response = admin.post(f"/models/{new_name}/versions", json=document | {"format": 3})
    assert refused(response, 422, "Upgrade") == "newer_format"
