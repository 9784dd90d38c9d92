import re

import pytest

from tests.support.machine import REPO

ROWS = {"rows": [{"weather": "clear", "weight": 12}]}


def test_a_dataset_is_described(admin, parcels):
    assert parcels["rows"] == 20
    assert [(c["name"], c["type"], c["missing"]) for c in parcels["columns"]] == [
        ("weather", "categorical", 0),
        ("weight", "numeric", 0),
        ("status", "categorical", 0),
    ]
    assert admin.call("GET", f"/datasets/{parcels['id']}") == parcels


def test_a_bad_upload_is_refused(admin, refused):
    file = {"file": ("a.csv", b"a,b\n1,x\n")}
    refused(admin.post("/datasets", files={"file": ("a.csv", b"")}), 422, "empty")
    refused(admin.post("/datasets", files=file, data={"colour": "red"}), 422, "colour")
    refused(admin.post("/datasets", files={"file": (None, "a.csv")}), 422, "file=@")
    refused(admin.post("/datasets", json={}), 415, "multipart/form-data")


def test_pages_hold_each_item_once(admin, refused):
    for n in range(5):
        admin.upload(file=(f"{n}.csv", f"a,b\n{n},x\n".encode()))
    seen, query = [], {"limit": 2}
    while query.get("cursor", True):
        page = admin.call("GET", "/datasets", params=query)
        assert 1 <= len(page["items"]) <= 2
        seen += page["items"]
        query["cursor"] = page["next"]
    assert seen == admin.call("GET", "/datasets")["items"]
    refused(admin.get("/datasets?cursor=no+sense"), 422, "cursor")
    refused(admin.get("/datasets?limit=0"), 422, "limit")


def test_from_training_to_promotion(admin, parcels, new_name, refused):
    model = f"/models/{new_name}"

    def serving(query=""):
        return admin.call("POST", f"{model}/predict{query}", ROWS)["version"]

    refused(admin.post(f"{model}/predict", json=ROWS), 404, new_name)
    first = admin.train(new_name, parcels)
    assert serving() == 1

    body = {"pruning": {"method": "none"}, "promote": "staging"}
    job = admin.wait(admin.call("POST", f"{first}/prune", body))
    assert job["result"] == {"model": new_name, "version": 2}
    assert (serving(), serving("?alias=staging"), serving("?alias=latest")) == (1, 2, 2)

    admin.call("PUT", f"{model}/aliases/production", {"version": 2})
    assert (serving(), serving("?version=1")) == (2, 1)
    assert admin.delete(f"{model}/aliases/staging").status_code == 204
    refused(admin.post(f"{model}/predict?alias=staging", json=ROWS), 404, "staging")

    assert admin.call("GET", model)["aliases"] == {"production": 2, "latest": 2}
    second, _ = admin.call("GET", f"{model}/versions")["items"]
    assert second == admin.call("GET", f"{model}/versions/2")
    assert (second["parent"], second["dataset"]) == (1, parcels["id"])
    assert second["options"]["pruning"]["method"] == "none"
    assert len(admin.call("GET", f"/jobs?model={new_name}")["items"]) == 2


def test_a_version_shows_its_trees_and_pruning(admin, model):
    for query in ("", "?stage=grown"):
        assert admin.call("GET", f"{model}/versions/1/tree{query}")["nodes"][0]["counts"] == [13, 7]
    decisions = admin.call("GET", f"{model}/versions/1/pruning")["decisions"]
    assert [decision["action"] for decision in decisions] == ["keep", "keep"]


@pytest.mark.parametrize(
    ("options", "word"),
    [
        ({"target": "colour"}, "colour"),
        ({"pruning": {"confidence": 7}}, "confidence"),
        ({"growth": {"min_case": 2}}, "min_case"),
        ({"growth": 3}, "growth"),
        ({"ignore": "weight"}, "ignore"),
        ({"seed": 1.5}, "seed"),
        ({"promote": "latest"}, "latest"),
        ({"promote": "No Good"}, "No Good"),
    ],
)
def test_bad_options_queue_nothing(admin, parcels, new_name, refused, options, word):
    body = {"dataset": parcels["id"], **options}
    refused(admin.post(f"/models/{new_name}/train", json=body), 422, word)
    assert admin.call("GET", f"/jobs?model={new_name}")["items"] == []


def test_a_repeated_submission_makes_one_job(admin, parcels, new_name, refused):
    path, once = f"/models/{new_name}/train", {"Idempotency-Key": new_name}
    body = {"dataset": parcels["id"]}
    first, again = (admin.post(path, json=body, headers=once) for _ in range(2))
    assert (first.status_code, again.status_code) == (202, 202)
    assert first.json()["id"] == again.json()["id"]
    assert first.headers["Location"] == f"/api/v1/jobs/{first.json()['id']}"
    refused(admin.post(path, json={**body, "seed": 1}, headers=once), 409, "Idempotency-Key")


@pytest.mark.parametrize(
    "path",
    [
        "/datasets/none",
        "/datasets/a%00b",
        "/jobs/none",
        "/models/none",
        "/models/none/versions",
        "/models/parcels/versions/2/tree",
        "/models/parcels/versions/99999999999999999999",
        "/nowhere",
    ],
)
def test_what_is_absent_gets_404(admin, model, refused, path):
    refused(admin.get(path), 404)


def test_a_wrong_method_lists_the_right_ones(admin, model, refused):
    response = admin.get(f"{model}/predict")
    refused(response, 405, "POST")
    assert "POST" in response.headers["Allow"]


def test_the_docs_come_wholly_from_the_service(service, admin):
    links = re.findall(r'(?:href|src|data-url)="(.*?)"', admin.get(f"{service.url}/docs").text)
    assert "/openapi.json" in links
    for link in links:
        assert link.startswith("/")
        assert admin.get(service.url + link, headers={"Authorization": ""}).status_code == 200


def test_every_reference_in_the_document_resolves(service, admin):
    response = admin.get(f"{service.url}/openapi.json")
    references = set(re.findall(r'"#/components/(\w+)/(\w+)"', response.text))
    assert ("schemas", "Job") in references
    for kind, name in references:
        assert name in response.json()["components"][kind]


def test_the_manual_lists_every_route(service, admin):
    manual = "".join((REPO / f"docs/{page}.md").read_text() for page in ("api", "predicting"))
    for path, item in admin.get(f"{service.url}/openapi.json").json()["paths"].items():
        for method in item.keys() - {"parameters"}:
            assert f"`{method.upper()} {path.removeprefix('/api/v1')}`" in manual
