"""Other servers' protocols, called by their own clients."""

import json
import os
import subprocess
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
import tritonclient.http as triton

from tests.support.machine import REPO

KSERVE = """
import asyncio, json, os, sys
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig

async def main(url):
    client = InferenceRESTClient(RESTConfig(protocol="v2"))
    key = {"Authorization": "Bearer " + os.environ["KEY"]}
    inputs = [
        InferInput("weather", [3], "BYTES", ["storm", "clear", "fog"]),
        InferInput("weight", [3], "FP64", [10.0, 10.0, 10.0]),
    ]
    answer = await client.infer(url, InferRequest("parcels", inputs), "parcels", headers=dict(key))
    print(json.dumps({
        "live": await client.is_server_live(url, headers=key),
        "ready": await client.is_server_ready(url, headers=key),
        "model": await client.is_model_ready(url, "parcels", headers=key),
        **{output.name: output.as_numpy().tolist() for output in answer.outputs},
    }))

asyncio.run(main(sys.argv[1]))
"""
ROWS = pd.DataFrame({"weather": ["storm", "clear", "fog", "clear"], "weight": [10, 10, 10, None]})


@pytest.fixture(scope="module")
def expected(admin, model):
    return admin.predict("parcels", json.loads(ROWS.to_json(orient="records")))


@pytest.fixture
def client(service):
    with closing(triton.InferenceServerClient(f"127.0.0.1:{service.port}")) as client:
        yield client


@pytest.fixture
def key(callers):
    return {"Authorization": callers["predict"].headers["Authorization"]}


def tensor(name, datatype, values):
    made = triton.InferInput(name, list(values.shape), datatype)
    return made.set_data_from_numpy(values, binary_data=False)


def test_tritons_client(client, key, expected):
    assert client.is_server_live(key) and client.is_server_ready(key)  # noqa: PT018
    assert client.get_server_metadata(key)["name"] == "graftwood"
    assert client.is_model_ready("parcels", "1", key)
    assert not client.is_model_ready("parcels", "9", key)
    about = client.get_model_metadata("parcels", headers=key)
    assert about["versions"] == ["1"]
    assert [each["datatype"] for each in about["inputs"]] == ["BYTES", "FP64"]

    inputs = [
        tensor("weight", "FP64", ROWS.weight.to_numpy()),
        tensor("weather", "BYTES", ROWS.weather.to_numpy(object)),
    ]
    for version in ("", "1", "production"):
        answer = client.infer("parcels", inputs, version, request_id="mine", headers=key)
        assert answer.get_response()["id"] == "mine"
        assert answer.as_numpy("class").tolist() == [each["class"] for each in expected]
        shares = [list(each["probabilities"].values()) for each in expected]
        assert answer.as_numpy("probabilities").tolist() == shares
    with pytest.raises(triton.InferenceServerException, match="No model is named 'absent'"):
        client.infer("absent", inputs, headers=key)


def test_one_tensor_serves_a_numeric_model_and_a_narrow_float_keeps_its_side(admin, client, key):
    table = "a,b,y\n" + "0.1,1,low\n0.2,1,high\n" * 4
    admin.train("narrow", admin.upload(file=("narrow.csv", table.encode())))
    rows = tensor("input-0", "FP32", np.array([[0.1, 1], [0.2, 1]], np.float32))
    assert client.infer("narrow", [rows], headers=key).as_numpy("class").tolist() == ["low", "high"]


def test_kserves_client(service, expected):
    python = REPO / ".venv/kserve/bin/python"
    if not python.exists():
        pytest.skip("`make test` installs KServe's client")
    environment = os.environ | {"KEY": service.key, "no_proxy": "127.0.0.1"}
    output = subprocess.check_output([python, "-c", KSERVE, service.url], env=environment)
    assert json.loads(output) == {
        "live": True,
        "ready": True,
        "model": True,
        "class": [each["class"] for each in expected[:3]],
        "probabilities": [list(each["probabilities"].values()) for each in expected[:3]],
    }


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"shape": [2]}, "do not fit its shape"),
        ({"data": ["heavy"]}, "heavy"),
        ({"datatype": "FP128"}, "datatype"),
        ({"name": "height"}, "none of the features"),
        ({"shape": [1, 2], "data": [1, 2]}, "one input for each"),
    ],
)
def test_a_bad_tensor_is_refused_in_the_protocols_shape(service, admin, model, change, words):
    given = {"name": "weight", "shape": [1], "datatype": "FP64", "data": [None]}
    url = f"{service.url}/v2/models/parcels/infer"
    assert admin.post(url, json={"inputs": [given]}).status_code == 200
    response = admin.post(url, json={"inputs": [given | change]})
    assert (response.status_code, list(response.json())) == (400, ["error"])
    assert words in response.json()["error"]


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("application/json", json.dumps({"dataframe_records": ROWS.to_dict("records")})),
        ("application/json", json.dumps({"dataframe_split": ROWS.to_dict("split")})),
        ("application/json", json.dumps({"inputs": ROWS.to_dict("list"), "params": {}})),
        ("application/json", json.dumps({"instances": ROWS.to_numpy().tolist()})),
        ("text/csv", ROWS.to_csv(index=False)),
    ],
    ids=["records", "split", "inputs", "instances", "csv"],
)
def test_mlflows_bodies(callers, model, expected, kind, body):
    options = {"content": body, "headers": {"Content-Type": kind}}
    answer = callers["predict"].call("POST", f"{model}/invocations", **options)
    assert answer == {"predictions": [each["class"] for each in expected]}


def test_a_csv_body_is_warned_of_as_when_predicting(admin, model):
    options = {"content": "weather,weight,\nstorm,1,x\n", "headers": {"Content-Type": "text/csv"}}
    invoked, predicted = (
        admin.post(f"{model}/{route}", **options).headers["Graftwood-Warnings"]
        for route in ("invocations", "predict")
    )
    assert "has no name" in invoked
    assert invoked == predicted


def test_a_short_row_is_named(admin, model, refused):
    body = {"dataframe_split": {"columns": ["weather", "weight"], "data": [["storm", 1], [2]]}}
    refused(admin.post(f"{model}/invocations", json=body), 422, "Row 2")
