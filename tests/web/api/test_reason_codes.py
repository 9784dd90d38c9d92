"""A version's reason codes: setting them, inheriting them, and taking them elsewhere."""

import json

import pytest

from graftwood.trees.document.format import read_pieces, write_pieces
from graftwood.trees.document.validate import read_untrusted
from tests.cli.test_trees import run

STORM = {
    "code": "W1",
    "text": "Storms on the route",
    "missing": {"code": "W2", "text": "No forecast"},
}
HEAVY = {"code": "K1", "text": "<b>Over</b> the weight limit"}
CODES = {"weather": STORM, "weight": HEAVY}


def made(admin, path, body):
    job = admin.wait(admin.call("POST", path, body))
    assert job["state"] == "succeeded", job
    return f"/models/{job['model']}/versions/{job['result']['version']}"


def codes_of(admin, version):
    return admin.call("GET", f"{version}/tree").get("reason_codes")


@pytest.fixture(scope="module")
def coded(admin, parcels):
    return made(admin, f"{admin.train('coded', parcels, folds=2)}/edit", {"reason_codes": CODES})


def test_codes_change_nothing_else(admin, coded):
    before, after = (admin.call("GET", f"/models/coded/versions/{n}/tree") for n in (1, 2))
    assert (after["format"], after["reason_codes"], before["format"]) == (3, CODES, 1)
    assert [each["counts"] for each in after["nodes"]] == [
        each["counts"] for each in before["nodes"]
    ]
    assert admin.call("GET", coded)["metrics"]["cross_validation"]["folds"] == 2
    assert read_pieces(write_pieces(read_untrusted(after))).reason_codes == CODES


def test_an_edit_adds_to_them_and_null_takes_away(admin, coded):
    def previewed(codes):
        return admin.call("POST", f"{coded}/edit/preview", {"reason_codes": codes})

    assert previewed({"weather": HEAVY})["tree"]["reason_codes"] == CODES | {"weather": HEAVY}
    fewer = previewed({"weight": None})
    assert fewer["tree"]["reason_codes"] == {"weather": STORM}
    assert "The tree tests features that have no reason code yet: 'weight'." in fewer["warnings"]
    assert previewed(None)["tree"]["format"] == 1


def test_children_and_retrained_versions_inherit_them(admin, coded, parcels):
    edited = made(admin, f"{coded}/edit", {"edits": [{"op": "name", "node": 1, "text": "A"}]})
    versions = [edited, made(admin, f"{coded}/prune", {"pruning": {"confidence": 0.1}})]
    for number in (2, int(edited.rpartition("/")[2])):
        body = {"retrain": number, "dataset": parcels["id"]}
        versions.append(retrained := made(admin, "/models/coded/train", body))
        versions.append(made(admin, f"{retrained}/prune", {"pruning": {"confidence": 0.1}}))
    assert [codes_of(admin, each) for each in versions] == [CODES] * 6


@pytest.mark.parametrize("form", ["json", "bundle"])
def test_they_travel_and_can_be_changed_without_rows(admin, coded, new_name, form):
    admin.call(
        "POST", f"/models/{new_name}/versions", admin.call("GET", f"{coded}/export?format={form}")
    )
    moved = f"/models/{new_name}/versions/1"
    assert codes_of(admin, moved) == CODES
    child = made(admin, f"{moved}/edit", {"reason_codes": {"weather": None}})
    assert codes_of(admin, child) == {"weight": HEAVY}


def test_the_report_lists_them_as_text(admin, coded):
    report = admin.get(f"{coded}/export?format=report").text
    assert "No forecast" in report
    assert "&lt;b&gt;Over&lt;/b&gt;" in report


@pytest.mark.parametrize(
    ("codes", "words"),
    [
        ({"colour": HEAVY}, "no feature 'colour'"),
        ({"weight": {"code": "K1"}}, "text must be given"),
        ({"weight": HEAVY | {"code": " "}}, "one line"),
        ({"weight": HEAVY | {"text": "a\nb"}}, "one line"),
    ],
)
def test_a_faulty_code_is_refused(admin, coded, refused, new_name, codes, words):
    refused(admin.post(f"{coded}/edit", json={"reason_codes": codes}), 422, words)
    document = admin.call("GET", f"{coded}/tree") | {"reason_codes": codes}
    refused(admin.post(f"/models/{new_name}/versions", json=document), 422, "reason_codes")


def test_the_command_sets_them_in_a_file_or_on_a_server(service, coded, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GRAFTWOOD_KEY", service.key)
    (tmp_path / "codes.json").write_text(json.dumps(CODES))
    (tmp_path / "tree.json").write_text(service.client.get("/models/coded/versions/1/tree").text)
    for tree in ("tree.json", f"coded@1 --url {service.url}"):
        printed = run(f"edit {tree} --reason-codes codes.json --json").stdout
        assert json.loads(printed)["tree"]["reason_codes"] == CODES
