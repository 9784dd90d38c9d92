"""Renaming a dataset, and what depends on one."""

from tests.web.conftest import PARCELS


def test_a_new_name_does_not_change_how_the_upload_is_read(admin):
    dataset = admin.upload(file=("bare.data", b"1,2,3\n4,5,6\n7,8,9\n"))
    path = f"/datasets/{dataset['id']}"
    renamed = admin.call("PUT", f"{path}/name", {"name": "other.arff"})
    assert renamed == dataset | {"name": "other.arff"} == admin.call("GET", path)
    assert "bare.data" in admin.get(f"{path}/download").headers["Content-Disposition"]
    again = admin.call("POST", f"{path}/reread", {"format": None, "missing": ["9"]})
    assert (again["name"], again["rows"]) == ("other.arff", 3)
    origin = {"file_name": "bare.data", "parent": dataset["id"], "changes": ["“9” is missing"]}
    assert again["origin"] == origin


def test_uses_are_listed_and_only_growing_needs_force(admin, callers, parcels, new_name):
    other = admin.upload(file=("other.csv", PARCELS.replace("0,", "1,").encode()))["id"]
    options = {"test_dataset": other, "pruning_dataset": other, "pruning": {"method": "rep"}}
    admin.train(new_name, parcels, **options)
    score = admin.wait(admin.call("POST", f"/models/{new_name}/score", {"dataset": other}))
    version = [{"model": new_name, "version": 1}]
    assert callers["edit"].call("GET", f"/datasets/{other}/uses") == {
        "grown": [],
        "tested": version,
        "pruned": version,
        "scores": [{"id": score["id"], "kind": "score", "model": new_name}],
        "unfinished": [],
    }
    assert version[0] in admin.call("GET", f"/datasets/{parcels['id']}/uses")["grown"]
    assert admin.delete(f"/datasets/{other}").status_code == 204


def test_an_edit_key_is_told_what_needs_an_admin(service, admin, callers, new_name):
    def page(role, path):
        return callers[role].get(service.url + path).text

    dataset = admin.upload(file=("retry.csv", PARCELS.encode()))["id"]
    body = {"dataset": dataset, "promote": "production"}
    job = admin.call("POST", f"/models/{new_name}/compare", body)
    unfinished = admin.call("GET", f"/datasets/{dataset}/uses")["unfinished"]
    admin.call("POST", f"/jobs/{job['id']}/cancel")
    assert [each["id"] for each in unfinished] == [job["id"]]
    assert admin.wait(job)["state"] == "cancelled"
    assert ">Retry<" in page("admin", f"/jobs/{job['id']}")
    assert ">Retry<" not in page("edit", f"/jobs/{job['id']}")
    assert "Deleting needs the admin role" in page("edit", f"/datasets/{dataset}")
