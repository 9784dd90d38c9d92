"""A key limited to one model works with it, and learns nothing of another's."""

import re
from types import SimpleNamespace

import httpx
import pytest

from tests.support.client import Client
from tests.web.conftest import PARCELS

OWN, OTHER = "/models/ours", "/models/hidden-model"
ROW = {"weather": "clear", "weight": 10}


def file(name):
    return name, PARCELS.encode()  # the same bytes, so that storage alone keeps nothing apart


@pytest.fixture(scope="module")
def make_key(service, admin):
    clients = []

    def make(role="edit", **limits):
        made = admin.call("POST", "/keys", {"name": "limited", "role": role, **limits})
        clients.append(Client(service.url, made["key"]))
        return clients[-1]

    yield make
    for client in clients:
        client.close()


@pytest.fixture(scope="module")
def world(admin):
    """Two models. Both were measured on `shared`, which was read again from a hidden dataset."""
    hidden = admin.upload(file=file("hidden-rows.csv"))
    shared = admin.call("POST", f"/datasets/{hidden['id']}/reread", {"name": "shared.csv"})
    admin.train("hidden-model", hidden, test_dataset=shared["id"])
    admin.train("ours", shared)
    job = admin.wait(admin.call("POST", f"{OTHER}/score", {"dataset": shared["id"]}))
    return SimpleNamespace(hidden=hidden["id"], shared=shared["id"], job=job["id"])


@pytest.fixture(scope="module")
def key(make_key, world):
    return make_key(models=["ours", "not-yet"])


def listed(client, path, field="id"):
    return {each[field] for each in client.call("GET", path, params={"limit": 1000})["items"]}


def test_a_key_shows_its_limits(admin):
    body = {"name": "ci", "role": "edit", "models": ["b", "a", "b"], "may_promote": True}
    made = admin.call("POST", "/keys", body)
    [found] = [each for each in admin.call("GET", "/keys")["items"] if each["id"] == made["id"]]
    assert (made["models"], made["may_promote"]) == (["a", "b"], True)
    assert found.items() <= made.items()
    for role in ("predict", "edit", "admin"):
        plain = admin.call("POST", "/keys", {"name": "plain", "role": role})
        assert (plain["models"], plain["may_promote"]) == (None, role == "admin")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"role": "admin", "models": ["a"]}, "cannot limit the role 'admin'"),
        ({"role": "admin", "may_promote": False}, "cannot be turned off"),
        ({"role": "predict", "may_promote": True}, "needs the role 'edit'"),
        ({"role": "edit", "may_promote": "yes"}, "true or false"),
        ({"role": "edit", "models": []}, "Leave it out"),
        ({"role": "edit", "models": "a"}, "models"),
        ({"role": "edit", "models": ["loans-*"]}, "'loans-*' cannot name a model"),
    ],
)
def test_a_limit_that_would_not_hold_is_refused(admin, refused, body, words):
    refused(admin.post("/keys", json={"name": "odd", **body}), 422, words)


@pytest.mark.parametrize("role", ["predict", "edit"])
def test_every_door_answers_for_its_own_model_alone(service, make_key, world, role):
    client = make_key(role, models=["ours"])
    tensors = [
        {"name": name, "shape": [1], "datatype": datatype, "data": [ROW[name]]}
        for name, datatype in (("weather", "BYTES"), ("weight", "FP64"))
    ]
    for name, status in (("ours", 200), ("hidden-model", 403), ("absent", 403)):
        path = f"/models/{name}"
        answers = [
            client.post(f"{path}/predict", json={"rows": [ROW]}),
            *(
                client.post(f"{path}/predict", content=PARCELS, headers={"Content-Type": kind})
                for kind in ("text/csv", "text/csv; charset=utf-8")  # past Flask, and through it
            ),
            client.post(f"{path}/invocations", json={"dataframe_records": [ROW]}),
            client.post(f"{service.url}/v2{path}/infer", json={"inputs": tensors}),
            client.get(f"{service.url}/try", params={"model": f" {name}"}),
            client.post(f"{service.url}/try?model={name}&shown=1", json={"row": ROW}),
        ]
        assert [each.status_code for each in answers] == [status] * len(answers)


def test_lists_hold_what_is_its_own_and_other_keys_still_see_all(make_key, world, admin):
    key, twin = make_key(models=["ours"]), make_key(models=["ours"])
    mine = key.upload(file=file("mine.csv"))["id"]
    assert listed(key, "/models", "name") == listed(key, "/jobs", "model") == {"ours"}
    assert listed(key, "/datasets") - listed(twin, "/datasets") == {mine}
    assert world.shared in listed(twin, "/datasets")
    events = key.call("GET", "/history")["items"]
    assert {each["model"] or each["subject"] for each in events} == {"ours", "mine.csv"}
    assert {mine, world.hidden} <= listed(admin, "/datasets")
    assert world.job in listed(admin, "/jobs")

    key.wait(key.call("POST", f"{OWN}/versions/1/evaluate", {"dataset": mine}))
    assert twin.get(f"/datasets/{mine}/rows").status_code == 200  # so that a key can be replaced


def test_another_models_dataset_and_job_are_as_if_absent(key, world, service):
    reads = ["", "/profile", "/rows", "/download", "/uses"]
    requests = {
        world.hidden: [
            *(("GET", f"/api/v1/datasets/ID{end}", None) for end in reads),
            ("POST", "/api/v1/datasets/ID/reread", {}),
            ("PUT", "/api/v1/datasets/ID/name", {"name": "taken"}),
            ("GET", "/datasets/ID", None),
            ("GET", "/datasets/ID/classes", None),
        ],
        world.job: [
            *(("GET", f"/api/v1/jobs/ID{end}", None) for end in ("", "/download")),
            *(("POST", f"/api/v1/jobs/ID{end}", None) for end in ("/cancel", "/retry")),
            ("GET", "/jobs/ID", None),
        ],
    }
    for real, asked in requests.items():
        for method, path, body in asked:
            found, absent = (
                key.request(method, service.url + path.replace("ID", each), json=body)
                for each in (real, "absent_id")
            )
            assert found.status_code == 404, path
            assert found.text.replace(real, "absent_id") == absent.text


def test_another_models_dataset_cannot_be_named_in_a_request(key, admin, world, refused):
    theirs, ours, version = world.hidden, world.shared, f"{OWN}/versions/1"
    by_rows = {"pruning": {"method": "rep"}, "pruning_dataset": theirs}
    admin.call("PUT", f"{OWN}/log", {"id_column": "id", "days": 1})
    for path, body in [
        (f"{OWN}/train", {"dataset": theirs}),
        (f"{OWN}/train", {"dataset": ours, "test_dataset": theirs}),
        (f"{OWN}/train", {"dataset": ours, **by_rows}),
        (f"{OWN}/compare", {"dataset": theirs}),
        (f"{OWN}/score", {"dataset": theirs}),
        (f"{OWN}/outcomes", {"dataset": theirs}),
        (f"{version}/evaluate", {"dataset": theirs}),
        (f"{version}/prune", by_rows),
        (f"{version}/prune", {"pruning": {}, "test_dataset": theirs}),
        (f"{version}/edit", {"dataset": theirs}),
        (f"{version}/edit/preview", {"dataset": theirs}),
        (f"{version}/edit/preview", {"test_dataset": theirs}),
    ]:
        assert refused(key.post(path, json=body), 404) == "dataset_not_found", (path, body)
    admin.delete(f"{OWN}/log")
    refused(key.get(f"{OWN}/diff", params={"from": 1, "to": 1, "dataset": theirs}), 404)


def test_writing_a_datasets_id_somewhere_does_not_reveal_it(key, world):
    edit = {"edits": [{"op": "prune", "node": 0}], "note": world.hidden}
    assert key.wait(key.call("POST", f"{OWN}/versions/1/edit", edit))["state"] == "succeeded"
    bundle = key.call("GET", f"{OWN}/versions/1/export", params={"format": "bundle"})
    bundle["options"]["test_dataset"] = world.hidden
    key.call("POST", f"{OWN}/versions", bundle)
    assert key.get(f"/datasets/{world.hidden}").status_code == 404
    assert world.hidden not in listed(key, "/datasets")


def test_a_shared_dataset_shows_only_its_own_uses_and_keeps_its_name(key, world, refused):
    uses = key.call("GET", f"/datasets/{world.shared}/uses")
    assert {use["model"] for kind in uses.values() for use in kind} == {"ours"}
    refused(key.put(f"/datasets/{world.shared}/name", json={"name": "x"}), 403, "that it made")
    again = key.call("POST", f"/datasets/{world.shared}/reread", {})
    assert key.call("PUT", f"/datasets/{again['id']}/name", {"name": "x"})["name"] == "x"


def test_no_page_names_another_model_or_leads_to_a_refusal(key, world, service):
    token = {"Authorization": key.headers["Authorization"], "Accept": "text/html"}
    waiting, seen = ["/", f"{OWN}/diff?from=1&to=1&dataset={world.hidden}"], {}
    with httpx.Client(base_url=service.url, headers=token, trust_env=False) as browser:
        while waiting:
            path = waiting.pop()
            # One page of each kind, but for the shared dataset's own.
            kind = path if world.shared in path else re.sub(r"_\w+|\d+|\?.*", "", path)
            if kind not in seen:
                seen[kind] = page = browser.get(path, follow_redirects=True)
                assert page.status_code == 200, path
                assert not re.search("hidden-(model|rows)", page.text), path
                links = re.findall(r'<a [^>]*href="(/(?!api/|docs)[^"#]*)', page.text)
                waiting += [link.replace("&amp;", "&") for link in links]
    assert {"/datasets", "/jobs", "/history", OWN, f"/datasets/{world.shared}"} <= seen.keys()


def test_it_makes_a_model_that_it_names_and_idempotency_keys_are_its_own(key, admin, world):
    body, headers = {"dataset": world.shared}, {"Idempotency-Key": "nightly"}
    theirs = admin.call("POST", f"{OTHER}/train", body, headers=headers)
    ours = key.call("POST", "/models/not-yet/train", body, headers=headers)
    assert ours["id"] != theirs["id"]
    assert key.wait(ours)["result"] == {"model": "not-yet", "version": 1}


def test_may_promote_moves_production_and_gives_nothing_else(make_key, world, refused):
    plain = make_key(models=["promoted"])
    promoter = make_key(models=["promoted"], may_promote=True)
    path, dataset = "/models/promoted", promoter.upload(file=file("ci.csv"))
    promoter.train("promoted", dataset)
    promoter.train("promoted", dataset, promote="production")
    alias = f"{path}/aliases/production"
    canary = {"canary": {"version": 2, "share": 0.1}}
    for response in (
        plain.put(alias, json={"version": 1}),
        plain.put(alias, json=canary),
        plain.post(f"{alias}/rollback"),
    ):
        refused(response, 403, "may_promote")
    assert promoter.call("POST", f"{alias}/rollback")["version"] == 1
    promoter.call("PUT", alias, canary)
    assert promoter.call("GET", path)["canaries"] == {"production": canary["canary"]}
    assert promoter.call("PUT", alias, {"version": 2})["version"] == 2
    refused(promoter.delete(alias), 403, "admin")
    refused(promoter.delete(f"{path}/versions/1"), 403, "admin")
    refused(promoter.put(f"{OTHER}/aliases/production", json={"version": 1}), 403, "limited")
