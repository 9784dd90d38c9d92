"""Promoting, rolling back, comparing, retrying and deleting."""

from functools import partial

import pytest

from tests.registry.helpers import race


@pytest.fixture
def path(admin, parcels, new_name):
    """A model with three versions: whole, one test deep, and a lone leaf."""
    for depth in (None, 1, 0):
        admin.train(new_name, parcels, growth={"max_depth": depth})
    return f"/models/{new_name}"


def test_rolling_back_undoes_promotions_in_turn_and_passes_over_deleted_ones(admin, path, refused):
    alias = f"{path}/aliases/production"
    for number in (2, 3, 3):
        admin.call("PUT", alias, {"version": number})
    assert admin.call("POST", f"{alias}/rollback")["version"] == 2
    assert admin.call("GET", f"{path}/features")["version"] == 2
    admin.call("PUT", alias, {"version": 3})
    assert admin.delete(f"{path}/versions/2").status_code == 204
    assert admin.call("POST", f"{alias}/rollback", {"expected": 3})["version"] == 1
    assert refused(admin.post(f"{alias}/rollback"), 409) == "nothing_to_roll_back"
    moves = admin.call("GET", f"{alias}/history")["items"]
    assert [(move["previous"], move["version"]) for move in moves] == [
        (3, 1), (2, 3), (3, 2), (2, 3), (1, 2), (None, 1)
    ]  # fmt: skip


def test_of_racing_promotions_that_expect_one_version_one_wins(admin, path, refused):
    put = partial(admin.put, f"{path}/aliases/production")
    answers = race(*(partial(put, json={"version": 2 + n % 2, "expected": 1}) for n in range(6)))
    assert sorted(answer.status_code for answer in answers) == [200] + [409] * 5
    assert refused(put(json={"version": 1, "expected": None}), 409, "moved") == "alias_moved"


def test_no_number_is_used_again(admin, parcels, path, new_name, refused):
    refused(admin.delete(f"{path}/versions/1"), 409, "production")
    refused(admin.delete(path), 409, "production")
    assert admin.delete(f"{path}/aliases/production").is_success
    assert admin.delete(path).status_code == 204
    refused(admin.get(path), 404)
    assert refused(admin.get(f"{path}/features?version=3"), 404) == "model_not_found"
    assert admin.call("GET", f"/history?model={new_name}")["items"][0]["action"] == "model_deleted"
    assert admin.train(new_name, parcels) == f"{path}/versions/4"
    assert admin.call("GET", path)["aliases"] == {"production": 4, "latest": 4}


def test_two_versions_side_by_side(admin, parcels, path):
    diff = admin.call("GET", f"{path}/diff?from=1&to=2&dataset={parcels['id']}&limit=2")
    assert diff["options"] == [{"name": "growth.max_depth", "from": None, "to": 1}]
    assert {"name": "leaves", "from": 3, "to": 2} in diff["metrics"]
    [change] = diff["structure"]["changes"]
    assert (change["change"], change["path"]) == ("pruned", ["weather = clear"])
    assert diff["structure"]["features_dropped"] == ["weight"]
    rows = diff["rows"]
    assert rows["moves"] == [{"from": "late", "to": "on time", "rows": 3}]
    assert ([item["row"] for item in rows["items"]], rows["next"]) == ([8, 9], "2")


def test_a_failed_job_is_retried_with_its_request(admin, parcels, new_name, refused):
    bad = admin.upload(file=("bad.csv", b"weather,weight,status\nclear,heavy,late\n"))
    body = {"dataset": parcels["id"], "test_dataset": bad["id"], "growth": {"algorithm": "cart"}}
    job = admin.wait(admin.call("POST", f"/models/{new_name}/train", body))
    again = admin.call("POST", f"/jobs/{job['id']}/retry")
    assert (job["state"], again["request"]) == ("failed", job["request"])
    assert again["id"] != job["id"]
    done = admin.wait(admin.call("POST", f"/models/{new_name}/train", {"dataset": parcels["id"]}))
    refused(admin.post(f"/jobs/{done['id']}/retry"), 409, "succeeded")
