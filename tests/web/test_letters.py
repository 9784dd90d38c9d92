"""`reasons_for` gives what moved a row towards one class, in the approved wording."""

import io
import json
from dataclasses import replace

import polars as pl
import pytest
from click.testing import CliRunner

from graftwood.cli.commands.trees import predict
from graftwood.errors import InputError
from graftwood.serving.answerer import Answerer
from graftwood.serving.routing import LoadedVersion
from graftwood.trees.exports.formats import export
from graftwood.web.predicting import ARROW_STREAM
from tests.serving.answering.test_batches import TREE
from tests.serving.answering.test_numbers import TREES
from tests.serving.answering.test_quick_ways import handler_for
from tests.web.test_reasons import ARROW, COLUMNS, FRAME

CODES = {
    "weather": {"code": "W1", "text": "Bad weather", "missing": {"code": "W0", "text": "No report"}}
}


@pytest.fixture(scope="module")
def coded(admin, parcels):
    path = admin.train("letters", parcels)
    job = admin.wait(
        admin.call("POST", f"{path}/edit", {"reason_codes": CODES, "promote": "production"})
    )
    assert job["state"] == "succeeded", job
    return "/models/letters"


@pytest.fixture(scope="module")
def due(admin, coded):
    return [a["reasons"] for a in admin.predict("letters", FRAME.to_dicts(), reasons_for="late")]


def test_only_what_points_to_the_class_is_given_in_its_wording(admin, due):
    heavy, storm, blend, fog = due
    assert [(each["code"], each["text"]) for each in heavy] == [(None, "weight is more than 40")]
    assert storm == [
        {"feature": "weather", "text": "Bad weather", "contribution": 0.35, "code": "W1"}
    ]
    assert blend == fog == []
    [light] = admin.predict("letters", [{"weather": "clear", "weight": 12}], reasons=2)
    assert ("W1", "weather is clear") in [(each["code"], each["text"]) for each in light["reasons"]]


def test_every_door_gives_the_same(service, admin, coded, due, tmp_path):
    path, asked = f"{coded}/predict", {"reasons_for": "late"}
    assert admin.call("POST", path, {"columns": COLUMNS} | asked)["columns"]["reasons"] == due
    csv = {"Content-Type": "text/csv"}
    text = admin.post(path, params=asked, content=FRAME.write_csv(), headers=csv).content
    assert list(map(json.loads, pl.read_csv(text)["reasons"])) == due
    body = FRAME.write_ipc_stream(None).getvalue()
    arrow = admin.post(path, params=asked, content=body, headers=ARROW).content
    assert pl.read_ipc_stream(arrow)["reasons"].to_list() == due
    assert (
        admin.call("POST", f"{coded}/invocations", {"inputs": COLUMNS, "params": asked})["reasons"]
        == due
    )
    inputs = [
        {"name": name, "datatype": kind, "shape": [2], "data": COLUMNS[name][:2]}
        for name, kind in (("weather", "BYTES"), ("weight", "FP64"))
    ]
    answer = admin.call(
        "POST", f"{service.url}/v2{coded}/infer", {"inputs": inputs, "parameters": asked}
    )
    assert list(map(json.loads, answer["outputs"][2]["data"])) == due[:2]

    FRAME.write_csv(file := tmp_path / "new.csv")
    job = admin.wait(
        admin.call("POST", f"{coded}/score", {"dataset": admin.upload(file=file)["id"]} | asked)
    )
    scores = admin.get(f"/jobs/{job['id']}/download").content
    assert pl.read_csv(scores)["reason_1_code"].to_list() == [None, "W1", None, None]
    assert pl.read_csv(scores).columns[-1] == "reason_4_code"
    key = admin.headers["Authorization"].removeprefix("Bearer ")
    flags = ["letters", str(file), "--reasons-for", "late", "--url", service.url]
    done = CliRunner().invoke(predict, flags, env={"GRAFTWOOD_KEY": key}, catch_exceptions=False)
    assert done.stdout == scores.decode("utf-8-sig")

    trial = {"row": {"weather": "storm"}} | asked
    page = admin.post(f"{service.url}{coded}/versions/2/try", json=trial).text
    assert "W1</span> Bad weather" in page


def test_a_class_must_be_one_of_the_trees(admin, coded, parcels, refused):
    body = {"columns": COLUMNS, "reasons_for": "lost"}
    refused(admin.post(f"{coded}/predict", json=body), 422, "'lost'", "'late'")
    body = {"dataset": parcels["id"], "reasons_for": "lost"}
    refused(admin.post(f"{coded}/score", json=body), 422, "not a class")
    with pytest.raises(InputError, match="regression tree has none"):
        Answerer(TREES["amounts"]).answer([{"age": 1}], reasons_for="late")


def test_a_key_without_explanations_gets_none(service, admin, coded, refused):
    key = admin.call("POST", "/keys", {"name": "blind", "role": "predict", "may_explain": False})
    body, headers = (
        {"columns": COLUMNS, "reasons_for": "late"},
        {"Authorization": f"Bearer {key['key']}"},
    )
    refused(admin.post(f"{coded}/predict", json=body, headers=headers), 403, "reasons_for")


def test_a_missing_value_has_its_own_code_and_the_codes_are_exported():
    gap = {"code": "K0", "text": "No kind"}
    codes = {"kind": {"code": "K1", "text": "Wrong kind", "missing": gap}}
    tree = replace(TREE, reason_codes=codes)
    rows = [{"kind": kind, "^size$": 1} for kind in (None, "a")]
    answers, _ = Answerer(tree).answer(rows, reasons_for="=1+1", missing="most_common")
    assert [each["reasons"][0]["code"] for each in answers] == ["K0", "K1"]
    exec(export(tree, "python"), module := {})
    assert module["REASON_CODES"] == codes
    assert b'"K0", if it is missing: "No kind"' in export(tree, "rules")


def test_a_missing_value_never_gets_the_wording_for_a_known_one():
    tree = replace(TREE, reason_codes={"kind": {"code": "K1", "text": "Wrong kind"}})
    rows = [{"kind": kind, "^size$": 1} for kind in (None, "a")]
    answers, _ = Answerer(tree).answer(rows, reasons_for="=1+1", missing="most_common")
    assert [(each["reasons"][0]["code"], each["reasons"][0]["text"]) for each in answers] == [
        ("K1", "kind is missing, so the commonest branch was taken"),
        ("K1", "Wrong kind"),
    ]


def test_a_canary_with_codes_gives_both_versions_the_field():
    handler = handler_for(TREE)
    plan, other = handler._catalog.routing_plan(), {"kind": {"code": "K1", "text": "Wrong kind"}}
    plan.canary = LoadedVersion(2, "other", Answerer(replace(TREE, reason_codes=other)))
    plan.share = 0.5
    body = pl.DataFrame({"kind": "true", "^size$": range(30)}).write_ipc_stream(None).getvalue()
    table = pl.read_ipc_stream(
        io.BytesIO(handler.reply("m", {"reasons": 1}, ARROW_STREAM, body)[0])
    )
    codes = {
        (version, reasons[0]["code"]) for version, reasons in table["version", "reasons"].rows()
    }
    assert codes == {(1, None), (2, "K1")}
