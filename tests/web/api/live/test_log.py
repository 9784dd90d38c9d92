"""Turning the prediction log on, looking an id up, and erasing it."""

import pytest

STORM, LIGHT = {"weather": "storm", "weight": 10}, {"weather": "clear", "weight": 10}


def entries(client, logged, **query):
    return client.call("GET", f"/models/{logged}/log/entries", params=query)["items"]


def test_the_log_is_off_until_it_is_turned_on_and_keeps_its_entries_when_off(admin, unlogged):
    log = f"/models/{unlogged}/log"
    admin.predict(unlogged, [STORM])
    off = {"on": False, "id_column": None, "days": None, "entries": 0, "waiting_outcomes": 0}
    assert admin.call("GET", log) == {"model": unlogged, **off, "gaps": []}

    assert admin.call("PUT", log, {"id_column": "parcel"})["days"] == 90
    assert admin.call("PUT", log, {"id_column": "parcel", "days": 400})["days"] == 400
    admin.predict(unlogged, [{"parcel": "a", **STORM}])
    assert admin.delete(log).status_code == 204
    admin.predict(unlogged, [{"parcel": "b", **STORM}])
    state = admin.call("GET", log)
    assert (state["on"], state["entries"]) == (False, 1)
    assert [entry["id"] for entry in entries(admin, unlogged)] == ["a"]
    assert admin.call("PUT", log, {"id_column": "code"})["days"] == 400  # so nothing expires early


@pytest.mark.parametrize(
    "body",
    [
        {},
        {"id_column": " "},
        {"id_column": "a\0"},
        *({"id_column": "a", "days": d} for d in (0, 1.5)),
    ],
)
def test_a_bad_setting_is_refused(admin, model, refused, body):
    refused(admin.put(f"{model}/log", json=body), 422)
    assert not admin.call("GET", f"{model}/log")["on"]


@pytest.mark.parametrize("missing", [None, "stop", "most_common"])
def test_an_entry_is_the_answer_as_it_was_given(admin, parcels, logged, missing):
    rows = [STORM, LIGHT, {"weight": 10, "weather": None}, {"weather": "fog", "weight": 55.5}]
    sent = [{"parcel": at, **row} for at, row in enumerate(rows)]
    body = {"rows": sent, "missing": missing, "reasons": 5, "explain_limit": 12}
    response = admin.post(f"/models/{logged}/predict", json=body)
    for at, answer in enumerate(response.json()["predictions"]):
        [entry] = entries(admin, logged, id=at)
        assert {name: entry[name] for name in answer} == answer
        assert entry["path"] == answer["explain"]["path"]
        assert (entry["id"], entry["row"], entry["version"]) == (str(at), rows[at], 1)
        assert (entry["request_id"], entry["outcome"]) == (response.headers["X-Request-Id"], None)


def test_an_entry_is_explained_by_its_own_version_while_that_exists(admin, parcels, logged):
    admin.predict(logged, [{"parcel": "a", **STORM}])
    [before] = entries(admin, logged, id="a")
    admin.train(logged, parcels, ignore=["weather"], promote="production")
    admin.predict(logged, [{"parcel": "a", "weight": 10}])
    newer, older = entries(admin, logged, id="a")
    assert (older, newer["version"]) == (before, 2)
    assert older["path"][-1]["text"] == "weather = storm"

    assert admin.delete(f"/models/{logged}/versions/1", params={"force": "true"}).is_success
    newer, older = entries(admin, logged, id="a")
    assert older == before | {"path": None, "reasons": None, "explain": None}
    assert newer["path"] is not None
    versions = admin.call("GET", f"/models/{logged}/performance")["versions"]
    assert [(each["version"], each["deleted"]) for each in versions] == [(2, False), (1, True)]


def test_entries_come_in_pages_newest_first(admin, logged):
    for weight in (10, 20, 30):
        admin.predict(logged, [{"parcel": "a", "weather": "clear", "weight": weight}])
    path, query = f"/models/{logged}/log/entries", {"id": " a ", "limit": 2}
    first = admin.call("GET", path, params=query)
    second = admin.call("GET", path, params=query | {"cursor": first["next"]})
    assert [each["row"]["weight"] for each in first["items"] + second["items"]] == [30, 20, 10]
    assert second["next"] is None


def test_erasing_an_id_leaves_nothing_of_it(admin, logged):
    secret = "ann@example.com/1 & co"
    admin.predict(logged, [{"parcel": each, **STORM} for each in (secret, secret, "b")])
    admin.call(
        "POST", f"/models/{logged}/outcomes", {"outcomes": [{"id": secret, "class": "late"}]}
    )
    path = f"/models/{logged}/log/entries"
    assert admin.call("DELETE", path, params={"id": secret}) == {"erased": 2, "copies": []}
    assert admin.call("DELETE", path, params={"id": secret}) == {"erased": 0, "copies": []}
    assert [entry["id"] for entry in entries(admin, logged)] == ["b"]
    report = admin.call("GET", f"/models/{logged}/performance")
    assert (report["rows"], report["rows_with_outcome"]) == (1, 0)
    assert "ann@" not in admin.get("/history", params={"model": logged}).text


@pytest.mark.parametrize("method", ["GET", "DELETE"])
@pytest.mark.parametrize("given", ["", " ", "a\0", "a" * 201])
def test_an_id_that_cannot_be_one_is_refused(admin, model, refused, method, given):
    refused(admin.request(method, f"{model}/log/entries", params={"id": given}), 422)


def test_erasing_needs_an_id(admin, model, refused):
    refused(admin.delete(f"{model}/log/entries"), 422, "id")


def test_an_unknown_model_has_no_log(admin, refused):
    for path in ("log", "log/entries", "performance"):
        assert refused(admin.get(f"/models/nobody/{path}"), 404) == "model_not_found"
    refused(admin.put("/models/nobody/log", json={"id_column": "a"}), 404)
    refused(admin.post("/models/nobody/outcomes", json={"outcomes": []}), 404)
