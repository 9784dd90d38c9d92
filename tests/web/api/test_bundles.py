"""A version moves whole in a bundle, and no bundle that is accepted breaks a page."""

import copy
import json
import random

import pytest

from graftwood.cli.work.demo_table import demo_csv
from graftwood.errors import InputError
from graftwood.registry.contents import UNKNOWN_OVERLAP
from graftwood.trees.exports.formats import FORMATS, VERSION_FORMATS
from graftwood.trees.options.recipe import METHODS
from graftwood.versions.bundle import read_bundle
from graftwood.web.dashboard.version.page import TABS

SCRIPT = "\"'><script>alert(1)</script>\0"
GONE = object()
PAGES = [*(tab.path for tab in TABS.values()), "/print", "/nodes?stage=grown", "/slider"]
PAGES += ["/nodes/0", "/nodes/0?stage=grown", "/proof?report=cross_validation"]
ROUTES = ["", "/tree", "/pruning", "/evaluations"]
ROUTES += [f"/export?format={name}" for name in FORMATS | VERSION_FORMATS]


@pytest.fixture(scope="module")
def version(admin):
    """An edited version with a note, an alias and an evaluation."""
    head, *rows = demo_csv().splitlines()
    first, later = (b"\n".join([head, *part]) for part in (rows[:400], rows[400:600]))
    dataset = admin.upload(file=("first.csv", first))
    group = next(c["name"] for c in dataset["columns"] if c["type"] == "categorical")
    options = {"holdout": {"fraction": 0.3}, "groups": [group], "folds": 2, "max_leaves": 4}
    parent = admin.train("bundled", dataset, ignore=[group], **options)
    edit = {"edits": [{"op": "name", "node": 1, "text": "Prime"}], "note": "For the committee"}
    job = admin.wait(admin.call("POST", f"{parent}/edit", edit | {"promote": "staging"}))
    assert job["state"] == "succeeded", job
    body = {"dataset": admin.upload(file=("later.csv", later))["id"]}
    path = "/models/bundled/versions/2"
    assert admin.wait(admin.call("POST", f"{path}/evaluate", body))["state"] == "succeeded"
    return path


@pytest.fixture(scope="module")
def bundle(admin, version):
    return admin.call("GET", f"{version}/export?format=bundle")


@pytest.fixture(scope="module")
def fullest(admin, bundle):
    """The parent's bundle, which has folds and pruning steps, with all that only the child has."""
    parent = admin.call("GET", "/models/bundled/versions/1/export?format=bundle")
    parent["options"]["edits"] = bundle["options"]["edits"]
    assert parent["pruning"]["decisions"]
    return parent | {key: bundle[key] for key in ("origin", "note", "evaluations")}


def test_an_evaluation_with_no_overlap_is_not_called_held_out(admin, bundle, new_name):
    old = copy.deepcopy(bundle)
    report = old["evaluations"][0]["metrics"]
    del report["overlap"]  # as release 0.1.0 measured it
    assert report["held_out"]
    admin.call("POST", f"/models/{new_name}/versions", old)
    (shown,) = admin.call("GET", f"/models/{new_name}/versions/1/evaluations")["items"]
    assert (shown["metrics"]["held_out"], shown["metrics"]["overlap"]) == (False, None)
    assert shown["metrics"]["accuracy"] == report["accuracy"]
    assert shown["warnings"][-1] == UNKNOWN_OVERLAP


def test_a_version_arrives_whole_and_marked(admin, version, bundle, new_name):
    before, after = (
        admin.call("GET", version),
        admin.call("POST", f"/models/{new_name}/versions", bundle),
    )
    path = f"/models/{new_name}/versions/1"
    assert (after["options"], after["note"]) == (before["options"], "For the committee")
    assert (after["dataset"], after["parent"]) == (None, None)
    origin, test = after["metrics"]["origin"], after["metrics"]["test"]
    assert (origin["model"], origin["version"]) == ("bundled", 2)
    assert origin["lineage"][-1]["edits"] == ["Named node 1 “Prime”."]
    assert "Promoted version 2 to staging" in [each["what"] for each in origin["history"]]
    assert test.pop("origin") == {"dataset": {"name": "first.csv", "rows": 400}}
    assert test == before["metrics"]["test"]
    assert "measured elsewhere" in after["warnings"][0]
    for part in ("export?format=json", "export?format=json&stage=grown", "pruning"):
        assert admin.call("GET", f"{path}/{part}") == admin.call("GET", f"{version}/{part}")
    [evaluation] = admin.call("GET", f"{path}/evaluations")["items"]
    assert evaluation["metrics"]["origin"]["dataset"]["name"] == "later.csv"
    again = admin.call("GET", f"{path}/export?format=bundle")
    assert again["evaluations"][0]["metrics"] == bundle["evaluations"][0]["metrics"]
    assert [step["elsewhere"] for step in again["origin"]["lineage"]] == [True, True, False]
    report = admin.get(f"{path}/export?format=report").text
    for words in ("measured elsewhere", "first.csv", "later.csv", "Named node 1", "to staging"):
        assert words in report


@pytest.mark.parametrize(
    "options",
    [
        *({"pruning": {"method": method}} for method in METHODS if method != "cvp"),
        {"pruning": {"method": "cvp", "critical_value": 0.5}},
        {"growth": {"algorithm": "compact"}, "folds": 2, "class_weights": "balanced"},
        {"decision": {"costs": {"late": 3}}, "holdout": {"last": 0.3}, "max_leaves": 2},
    ],
    ids=str,
)
def test_reading_a_bundle_drops_nothing_that_was_stored(admin, parcels, new_name, options):
    version = admin.train(new_name, parcels, **options)
    bundle = admin.call("GET", f"{version}/export?format=bundle")
    assert read_bundle(copy.deepcopy(bundle)).bundle == bundle


def test_a_feature_whose_name_holds_a_nul_moves_in_a_bundle(admin, model, new_name):
    tree = json.dumps(admin.call("GET", f"{model}/versions/1/tree"))
    admin.call(
        "POST", f"/models/{new_name}/versions", json.loads(tree.replace("weight", "w\\u0000"))
    )
    bundle = admin.call("GET", f"/models/{new_name}/versions/1/export?format=bundle")
    made = admin.call("POST", f"/models/{new_name}/versions", bundle)
    assert "w\0" in [each["feature"] for each in made["metrics"]["importance"]]


def test_a_compact_version_from_before_guidance_is_not_guided(admin, parcels, new_name):
    version = admin.train(new_name, parcels, growth={"algorithm": "compact"})
    bundle = admin.call("GET", f"{version}/export?format=bundle")
    assert bundle["options"]["growth"].pop("guided")
    made = admin.call("POST", f"/models/{new_name}/versions", bundle)
    assert made["options"]["growth"]["guided"] is False


def test_a_bundle_holds_no_id_and_no_record_of_rows(admin, version, bundle):
    own, text = admin.call("GET", version), json.dumps(bundle)
    [evaluation] = admin.call("GET", f"{version}/evaluations")["items"]
    for secret in (own["dataset"], own["job"], evaluation["dataset"], '"used"', '"created_by"'):
        assert secret not in text


def test_a_dataset_id_in_a_bundle_is_not_taken_for_one_here(admin, bundle, parcels, new_name):
    given = copy.deepcopy(bundle)
    given["options"] |= {"test_dataset": parcels["id"], "pruning_dataset": parcels["id"]}
    given["metrics"]["test"]["dataset"] = parcels["id"]
    given["evaluations"][0]["metrics"]["dataset"] = parcels["id"]
    made = admin.call("POST", f"/models/{new_name}/versions", given)
    evaluations = admin.call("GET", f"/models/{new_name}/versions/1/evaluations")
    assert parcels["id"] not in json.dumps([made, evaluations])


@pytest.mark.parametrize(
    ("path", "value", "words"),
    [
        (("bundle",), 2, "Upgrade"),
        (("metrics", "test", "accuracy"), 1.5, "bundle.metrics.test.accuracy"),
        (("metrics", "test", "confusion", 0), [1], "bundle.metrics.test.confusion"),
        (("metrics", "size", "pruned", "leaves"), 99, "bundle.metrics.size"),
        (("trees", "grown", "nodes", 0, "class"), "x", "bundle.trees.grown: nodes[0].class"),
        (("options", "growth", "algorithm"), "x", "growth.algorithm"),
    ],
)
def test_a_refusal_names_its_place_and_stores_nothing(
    admin, bundle, refused, new_name, path, value, words
):
    refused(
        admin.post(f"/models/{new_name}/versions", json=changed(bundle, path, value)), 422, words
    )
    assert admin.get(f"/models/{new_name}").status_code == 404


def test_a_bundle_takes_no_option_of_a_tree(admin, version, refused):
    refused(admin.get(f"{version}/export?format=bundle&stage=grown"), 422, "stage")
    refused(admin.get(f"{version}/export?format=report&table=t"), 422, "table")


def test_the_command_line_moves_a_version(service, admin, version, new_name, tmp_path):
    server, file = ("--url", service.url), str(tmp_path / "moved.json")
    service.environment["GRAFTWOOD_KEY"] = service.key
    try:
        service.invoke("export", "bundled@staging", "--format", "bundle", "-o", file, *server)
        done = service.invoke("import", file, new_name, *server)
    finally:
        del service.environment["GRAFTWOOD_KEY"]
    assert done.returncode == 0, done.stderr
    assert admin.call("GET", f"/models/{new_name}/versions/1")["note"] == "For the committee"
    assert "--url" in service.invoke("export", file, "--format", "report").stderr


def fields(value, path=()):
    """Every field, with only the first item of each list."""
    if path:
        yield path, value
    if isinstance(value, dict):
        for key, each in value.items():
            yield from fields(each, (*path, key))
    elif isinstance(value, list) and value:
        yield from fields(value[0], (*path, 0))


def changed(document, path, value):
    document, (step, *rest) = copy.copy(document), path
    if rest:
        document[step] = changed(document[step], rest, value)
    elif value is GONE:
        del document[step]
    else:
        document[step] = value
    return document


def mutations(bundle):
    for path, value in fields(bundle):
        others = [GONE, None, SCRIPT, [], {}, -1]
        if type(value) in (int, float):
            others += [0, 1e-320, 2**62, 1e300]
        elif isinstance(value, bool):
            others.append(not value)
        yield from ((path, other) for other in others if other != value)


def test_no_accepted_bundle_breaks_a_page(service, admin, fullest, new_name, size):
    every = list(mutations(fullest))
    random.Random(0).shuffle(every)
    model, opened = f"/models/{new_name}", 0
    admin.call("POST", f"{model}/versions", fullest)
    faults = []
    for path, value in every[: size(30, None)]:
        given = changed(fullest, path, value)
        try:
            read_bundle(copy.deepcopy(given) | {"bundle": 1})
        except InputError:
            continue
        if (made := admin.post(f"{model}/versions", json=given)).status_code == 422:
            continue
        number, opened = made.json()["version"], opened + 1
        own = f"{model}/versions/{number}"
        pages = [
            *(own + page for page in PAGES),
            model,
            "/models",
            f"{model}/diff?from=1&to={number}",
        ]
        for url in [*(service.url + page for page in pages), *(own + route for route in ROUTES)]:
            answer = admin.get(url)
            is_markup = any(kind in answer.headers["Content-Type"] for kind in ("html", "xml"))
            if answer.status_code >= 500 or (is_markup and "<script>alert" in answer.text):
                faults.append((path, value, url))
        admin.delete(own)
    assert not faults, "\n".join(map(str, faults))
    assert opened > 3
