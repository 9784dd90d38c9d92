import io
import json

import polars as pl
import pytest
from click.testing import CliRunner

from graftwood.cli.commands.trees import predict

COLUMNS = {"weather": ["clear", "storm", None, "fog"], "weight": [60, 12, 12, 12]}
FRAME = pl.DataFrame(COLUMNS)
ARROW = {"Content-Type": "application/vnd.apache.arrow.stream"}


@pytest.fixture(scope="module")
def due(admin, model):
    return [each["reasons"] for each in admin.predict("parcels", FRAME.to_dicts(), reasons=2)]


def test_reasons_are_ranked_and_worded(due):
    heavy, storm, blend, fog = due
    assert [each["feature"] for each in heavy] == ["weight", "weather"]
    assert heavy[1]["text"] == "weather is clear (counts against this answer)"
    assert storm == [{"feature": "weather", "text": "weather is storm", "contribution": 0.35}]
    assert "weather is missing, so its branches were blended" in [each["text"] for each in blend]
    assert "never seen in training" in fog[0]["text"]


def test_every_body_gives_the_same_reasons(admin, model, due):
    path = f"{model}/predict"
    assert admin.call("POST", path, {"columns": COLUMNS, "reasons": 2})["columns"]["reasons"] == due
    text = admin.post(
        f"{path}?reasons=2", content=FRAME.write_csv(), headers={"Content-Type": "text/csv"}
    )
    assert list(map(json.loads, pl.read_csv(text.content)["reasons"])) == due
    body = FRAME.write_ipc_stream(None).getvalue()
    arrow = admin.post(f"{path}?reasons=2", content=body, headers=ARROW)
    assert pl.read_ipc_stream(arrow.content)["reasons"].to_list() == due


def test_the_protocols_give_them_too(service, admin, model, due):
    for form in ({"inputs": COLUMNS}, {"dataframe_records": FRAME.to_dicts()}):
        body = form | {"params": {"reasons": 2}}
        assert admin.call("POST", f"{model}/invocations", body)["reasons"] == due
    inputs = [
        {"name": name, "datatype": kind, "shape": [2], "data": COLUMNS[name][:2]}
        for name, kind in (("weather", "BYTES"), ("weight", "FP64"))
    ]
    url = f"{service.url}/v2{model}/infer"
    answer = admin.call("POST", url, {"inputs": inputs, "parameters": {"reasons": 2}})
    assert list(map(json.loads, answer["outputs"][2]["data"])) == due[:2]
    answer = admin.call("POST", url, {"inputs": inputs, "outputs": [{"name": "segment"}]})
    assert answer["outputs"][0]["data"] == ["", ""]
    unasked = admin.post(url, json={"inputs": inputs, "outputs": [{"name": "reasons"}]})
    assert "needs the parameter" in unasked.json()["error"]


def test_a_failed_row_has_none(admin, model, due):
    bad = pl.DataFrame({"weather": ["clear", "clear"], "weight": ["60", "heavy"]})
    rows = admin.predict("parcels", bad.to_dicts(), reasons=2, on_error="row")
    assert (rows[0]["reasons"], list(rows[1])) == (due[0], ["error"])
    body = bad.write_ipc_stream(None).getvalue()
    arrow = admin.post(f"{model}/predict?reasons=2&on_error=row", content=body, headers=ARROW)
    assert pl.read_ipc_stream(arrow.content)["reasons"].to_list() == [due[0], None]


@pytest.mark.parametrize("option", ["reasons", "explain_limit"])
@pytest.mark.parametrize("count", [0, True, 1.5, "2"])
def test_a_count_must_be_one(admin, model, refused, option, count):
    refused(admin.post(f"{model}/predict", json={"columns": COLUMNS, option: count}), 422, option)


def test_explain_limit_says_what_it_left_out(admin, model):
    [answer] = admin.predict("parcels", [{"weather": None, "weight": None}], explain_limit=1)
    assert answer["explain"]["left_out"] == pytest.approx({"nodes": 2, "share": 0.5})


def test_a_score_job_and_the_command_give_the_same_columns(service, admin, model, due, tmp_path):
    FRAME.write_csv(file := tmp_path / "new.csv")
    body = {"dataset": admin.upload(file=file)["id"], "reasons": 2, "node": True, "segment": True}
    files = {}
    for form in ("csv", "parquet", "xlsx"):
        job = admin.wait(admin.call("POST", f"{model}/score", body | {"format": form}))
        assert job["state"] == "succeeded", job
        files[form] = admin.get(f"/jobs/{job['id']}/download").content
    scores = pl.read_parquet(io.BytesIO(files["parquet"]))
    assert scores["reason_1"].to_list() == [each[0]["text"] for each in due]
    assert scores["reason_2_feature"].to_list()[:2] == ["weather", None]
    assert (scores["node"].null_count(), scores["segment"].null_count()) == (1, 4)
    flags = ["--reasons", "2", "--node", "--segment", "--url", service.url]
    key = admin.headers["Authorization"].removeprefix("Bearer ")
    done = CliRunner().invoke(
        predict, ["parcels", str(file), *flags], env={"GRAFTWOOD_KEY": key}, catch_exceptions=False
    )
    assert done.stdout == files["csv"].decode("utf-8-sig")


def test_trying_a_case_shows_its_reasons(service, admin, model):
    row = {"weather": "storm", "weight": "12"}
    page = admin.post(f"{service.url}{model}/versions/1/try", json={"row": row}).text
    assert "<li>weather is storm" in page
    assert "+35.0 points" in page
