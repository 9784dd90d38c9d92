"""Other servers' protocols, called by their own clients."""

import gzip
import json
import os
import struct
import subprocess
import zlib
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tritonclient.http as triton
from tritonclient.utils import triton_to_np_dtype

from graftwood.ingest.requests.bodies.tensors import DATATYPES
from graftwood.settings import Settings
from tests.support.machine import REPO

JSON_LENGTH = "Inference-Header-Content-Length"
KSERVE = """
import asyncio, json, os, sys
import numpy as np
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig

async def main(url):
    client = InferenceRESTClient(RESTConfig(protocol="v2"))
    key = {"Authorization": "Bearer " + os.environ["KEY"]}
    inputs = [
        InferInput("weather", [3], "BYTES", ["storm", "clear", "fog"]),
        InferInput("weight", [3], "FP64", [10.0, 10.0, 10.0]),
    ]
    answer = await client.infer(url, InferRequest("parcels", inputs), "parcels", headers=dict(key))
    for each, kind in zip(inputs, (object, float)):
        each.set_data_from_numpy(np.array(each.data, kind))
    request = InferRequest("parcels", inputs, parameters={"binary_data_output": True})
    binary = await client.infer(url, request, "parcels", headers=dict(key))
    print(json.dumps({
        "binary": [output.data for output in binary.outputs],
        "live": await client.is_server_live(url),
        "ready": await client.is_server_ready(url),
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
    rows.set_data_from_numpy(np.array([[0.1, 1], [0.2, 1]], np.float32))
    answer = client.infer("narrow", [rows], headers=key)
    assert answer.as_numpy("class").tolist() == [b"low", b"high"]


def test_kserves_client(service, expected):
    python = REPO / ".venv/kserve/bin/python"
    if not python.exists():
        pytest.skip("`make test` installs KServe's client")
    environment = os.environ | {"KEY": service.key, "no_proxy": "127.0.0.1"}
    output = subprocess.check_output([python, "-c", KSERVE, service.url], env=environment)
    assert json.loads(output) == {
        "binary": [
            [each["class"] for each in expected[:3]],
            [share for each in expected[:3] for share in each["probabilities"].values()],
        ],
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


def test_health_needs_no_key_but_a_models_readiness_does(client, key, model):
    assert (client.is_server_live(), client.is_server_ready()) == (True, True)
    assert not client.is_model_ready("parcels")
    assert client.get_server_metadata(key)["extensions"] == ["binary_tensor_data", "classification"]


def binary(name, datatype, values):
    return triton.InferInput(name, list(values.shape), datatype).set_data_from_numpy(values)


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_tritons_defaults(client, key, expected, compression):
    inputs = [
        binary("weather", "BYTES", ROWS.weather.to_numpy(object)),
        binary("weight", "FP64", ROWS.weight.to_numpy()),
    ]
    answer = client.infer("parcels", inputs, headers=key, request_compression_algorithm=compression)
    assert answer.as_numpy("class").tolist() == [each["class"].encode() for each in expected]
    shares = [list(each["probabilities"].values()) for each in expected]
    assert answer.as_numpy("probabilities").tolist() == shares


def test_binary_and_json_tensors_mix_both_ways(client, key):
    inputs = [
        tensor("weather", "BYTES", np.array(["clear"], object)),
        binary("weight", "INT32", np.array([70], np.int32)),
    ]
    outputs = [
        triton.InferRequestedOutput("class", binary_data=False),
        triton.InferRequestedOutput("probabilities"),
    ]
    answer = client.infer("parcels", inputs, outputs=outputs, headers=key)
    assert answer.as_numpy("class").tolist() == ["late"]
    assert answer.get_output("probabilities")["parameters"] == {"binary_data_size": 16}
    assert answer.as_numpy("probabilities").argmax() == 0


@pytest.mark.parametrize("datatype", sorted(set(DATATYPES) - {"BOOL", "BYTES"}))
def test_each_binary_number_type_is_read(client, key, model, datatype):
    weights = np.array([10, 70 if datatype[0] == "U" else -70, 41], triton_to_np_dtype(datatype))
    inputs = [binary("weather", "BYTES", np.array(["clear"] * 3, object))]
    answer = client.infer("parcels", [*inputs, binary("weight", datatype, weights)], headers=key)
    wanted = [b"late" if weight > 40 else b"on time" for weight in weights]
    assert answer.as_numpy("class").tolist() == wanted


ONE = struct.pack("<d", 1)
TEXT = {"name": "weather", "datatype": "BYTES"}


@pytest.mark.parametrize(
    ("change", "data", "words"),
    [
        ({"parameters": {"binary_data_size": 8}}, ONE[:5], "adds up to 8 bytes"),
        ({"parameters": {"binary_data_size": 8}}, ONE * 2, "has 16 after"),
        ({"parameters": {"binary_data_size": -8}}, ONE, "count of bytes"),
        ({"parameters": {"binary_data_size": "8"}}, ONE, "count of bytes"),
        ({"parameters": None}, ONE, "either data or"),
        ({"data": [1]}, ONE, "either data or"),
        ({}, ONE[:7], "whole number of FP64"),
        ({"datatype": "FP32"}, ONE, "do not fit its shape"),
        ({"shape": [2**62]}, ONE, "do not fit its shape"),
        ({}, struct.pack("<d", np.inf), "Row 1"),
        ({"datatype": "BOOL"}, b"\2", "neither 0 nor 1"),
        (TEXT, b"\6\0\0\0storm", "value 1 is cut short"),
        (TEXT, b"\5\0\0\0storm\0", "value 2 is cut short"),
        (TEXT, b"\1\0\0\0\xff", "not UTF-8"),
    ],
)
def test_a_bad_binary_tensor_is_refused(service, admin, model, change, data, words):
    given = {"name": "weight", "shape": [1], "datatype": "FP64"}
    given["parameters"] = {"binary_data_size": len(data)}
    head = json.dumps({"inputs": [given | change]}).encode()
    options = {"content": head + data, "headers": {JSON_LENGTH: str(len(head))}}
    response = admin.post(f"{service.url}/v2/models/parcels/infer", **options)
    assert response.status_code == 400
    assert words in response.json()["error"]


@pytest.mark.parametrize(
    ("header", "value", "body", "words"),
    [
        *((JSON_LENGTH, length, b"{}", JSON_LENGTH) for length in ("0", "3", "-1", "two")),
        (JSON_LENGTH, "1", b"{}", "not JSON"),
        ("Content-Encoding", "gzip", b"plain text", "damaged"),
        ("Content-Encoding", "gzip", gzip.compress(b"{}", mtime=0)[:-4], "cut short"),
        ("Content-Encoding", "deflate", zlib.compress(b"{}") + b"more", "goes on after"),
    ],
)
def test_a_body_that_belies_its_header_is_refused(
    service, admin, model, header, value, body, words
):
    url = f"{service.url}/v2/models/parcels/infer"
    response = admin.post(url, content=body, headers={header: value})
    assert response.status_code == 400
    assert words in response.json()["error"]


def test_the_limit_holds_for_what_a_body_unpacks_to(client, key, model):
    limit = Settings.max_predict_bytes
    for size, words in (limit, "unpacks to more than"), (limit // 2 + 1, "values"):
        inputs = [binary("weight", "INT8", np.zeros(size, np.int8))]
        with pytest.raises(triton.InferenceServerException, match=words) as refusal:
            client.infer("parcels", inputs, headers=key, request_compression_algorithm="gzip")
        assert refusal.value.status() == "413"
        assert "GRAFTWOOD_MAX_PREDICT_BYTES" in refusal.value.message()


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


# As mlflow-skinny 3.19.0 wrote them, but for indentation. Those whose names end in "example" are
# from `convert_input_example_to_serving_input`, and the rest from its client's `dump_input_data`.
BUILT = json.loads(Path(__file__).with_name("mlflow_bodies.json").read_text())
TABLES = {
    "lettered": "a,b,y\n" + "1,5,0\n9,5,1\n" * 4,
    "numbered": "1,0,y\n" + "5,1,False\n5,9,True\n" * 4,
    "posted": "sent,y\n" + "2024-01-05,007\n" * 6 + "2024-06-05,8\n" * 4,
    "shifted": "1,2,y\n" + "1,5,-1\n9,5,0.5\n" * 4,
}


@pytest.fixture(scope="module")
def invoke(admin, model):
    for name, table in TABLES.items():
        form = {"files": {"file": (f"{name}.csv", table.encode())}, "data": {"header": "1"}}
        admin.train(name, admin.call("POST", "/datasets", **form))

    def post(name, body, **query):
        options = {"content": BUILT[body], "headers": {"Content-Type": "application/json"}}
        return admin.post(f"/models/{name}/invocations", params=query, **options)

    return post


@pytest.mark.parametrize(
    ("name", "body", "classes"),
    [
        *(
            ("parcels", body, ["late", "on time"])
            for body in ("frame", "frame example", "records example", "arrays")
        ),
        ("parcels", "one row example", ["late"]),
        ("parcels", "arrays of no dimension", ["late"]),
        ("lettered", "array", [0, 1]),
        ("lettered", "frame from an array", [0, 1]),
        ("lettered", "frame from an array example", [0, 1]),
        ("numbered", "frame from an array", [False, True]),
        ("numbered", "numbered columns swapped", [False, True]),
        ("shifted", "array", ["-1", "0.5"]),
        ("posted", "NaT in a frame", ["007", "007", "8"]),
        ("posted", "NaT in records example", ["007", "007", "8"]),
        ("posted", "NaT in arrays", ["007", "007", "8"]),
        ("posted", "one date example", ["8"]),
        ("posted", "list of dates", ["007", "8"]),
    ],
)
def test_what_mlflows_builders_send(invoke, name, body, classes):
    response = invoke(name, body)
    assert repr(response.json()) == repr({"predictions": classes})  # since False == 0
    assert response.headers["Graftwood-Warnings"] == "[]"


def test_what_could_be_read_two_ways_is_refused(invoke, refused):
    refused(invoke("shifted", "frame from an array"), 422, "positions or names")
    refused(invoke("parcels", "list of dates"), 422, "2 features")
    refused(invoke("lettered", "typed param", typed_classes="false"), 422, "disagree")


def test_params_set_the_missing_rule_and_others_are_warned_of(admin, invoke):
    response = invoke("parcels", "foreign param example")
    assert response.json() == {"predictions": ["late", "on time"]}
    assert "'temperature' is not known" in response.headers["Graftwood-Warnings"]
    for rule, wanted in ("blend", "late"), ("most_common", "on time"):
        rows = [{"weight": 10}]
        [predicted] = admin.predict("parcels", rows, missing=rule)
        body = {"inputs": rows, "params": {"missing": rule}}
        answer = admin.call("POST", "/models/parcels/invocations", body)
        assert answer["predictions"] == [predicted["class"]] == [wanted]


@pytest.mark.parametrize(
    ("name", "body", "written"),
    [
        ("lettered", "array", "[0,1]"),
        ("numbered", "frame from an array", "[false,true]"),
        ("shifted", "array", "[-1,0.5]"),
        ("posted", "one date example", '["8"]'),
        ("parcels", "one row example", '["late"]'),
    ],
)
def test_classes_in_their_own_type(invoke, name, body, written):
    assert invoke(name, body, typed_classes="true").text == f'{{"predictions":{written}}}'


def test_classes_as_text_on_request(invoke):
    assert invoke("lettered", "array", typed_classes="false").text == '{"predictions":["0","1"]}'


def test_typed_classes_as_a_param(invoke):
    assert invoke("lettered", "typed param").text == '{"predictions":[0,1]}'


def test_a_compressed_invocation(admin, model):
    headers = {"Content-Type": "text/csv", "Content-Encoding": "gzip"}
    body = gzip.compress(b"weather,weight\nstorm,1\n")
    answer = admin.call("POST", f"{model}/invocations", content=body, headers=headers)
    assert answer == {"predictions": ["late"]}
