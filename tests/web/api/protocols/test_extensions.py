"""MLflow's probes, Parquet and error codes, and Triton's classification extension."""

import io
import json
import random
from contextlib import closing

import numpy as np
import pandas as pd
import polars as pl
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException

from graftwood.errors import GraftwoodError, LimitError
from graftwood.ingest.requests.bodies.arrow import read_parquet

ROWS = pd.DataFrame({"weather": ["storm", "clear", "fog", None], "weight": [10, 10, 10, None]})
PARQUET = {"Content-Type": "application/vnd.apache.parquet"}


def written(frame, **options):
    frame.write_parquet(body := io.BytesIO(), **options)
    return body.getvalue()


@pytest.mark.parametrize("probe", ["ping", "health"])
def test_a_model_is_polled(callers, model, probe):
    client = callers["predict"]
    assert client.call("GET", f"{model}/{probe}") == {"status": "ok"}
    assert client.get(f"{model}/{probe}?version=9").status_code == 404


def test_a_failure_has_mlflows_code(callers, model):
    client, path = callers["predict"], f"{model}/invocations"
    for response, code in (
        (client.post(path, json={}, headers={"Authorization": ""}), "UNAUTHENTICATED"),
        (client.post("/models/none/invocations", json={}), "RESOURCE_DOES_NOT_EXIST"),
        (client.post(path, json={"inputs": [{"weight": "heavy"}]}), "BAD_REQUEST"),
        (client.post(path, content=b"weight\n1", headers=PARQUET), "BAD_REQUEST"),
    ):
        problem = response.json()
        assert (problem["error_code"], problem["message"]) == (code, problem["detail"])
    assert "error_code" not in client.get("/models/none/features").json()


@pytest.mark.parametrize(
    "write",
    [
        pd.DataFrame.to_parquet,
        lambda rows: rows.set_axis([9, 4, 7, 1]).astype({"weather": "category"}).to_parquet(),
        lambda rows: rows.to_parquet(data_page_version="2.0", row_group_size=1, compression="gzip"),
        lambda rows: written(pl.from_pandas(rows).cast({"weather": pl.Binary})),
    ],
)
def test_parquet_is_answered_as_json_is(callers, model, write):
    client, path = callers["predict"], f"{model}/invocations"
    as_json = client.post(path, json={"inputs": json.loads(ROWS.to_json(orient="records"))})
    response = client.post(path, content=write(ROWS), headers=PARQUET)
    assert response.json() == as_json.json()
    assert response.json()["predictions"][:2] == ["late", "on time"]
    assert "index" not in response.headers.get("Graftwood-Warnings", "")


def test_a_small_parquet_body_that_unpacks_to_much_is_refused():
    prefixed = pd.DataFrame({"a": [f"{'x' * 9_000}{at}" for at in range(200)]})
    for body in (
        written(pl.DataFrame({"a": [0] * 200_000})),
        written(pl.DataFrame({"a": ["x" * 2_000_000]}), statistics=False),
        pd.DataFrame({"a": ["x" * 9_000] * 200}).to_parquet(),
        prefixed.to_parquet(use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY"),
    ):
        assert len(body) < 50_000
        with pytest.raises(LimitError, match="GRAFTWOOD_MAX_PREDICT_BYTES"):
            read_parquet(body, 1_000_000, 10)


def test_damaged_parquet_is_read_or_refused():
    whole, rng, refusals = ROWS.to_parquet(), random.Random(0), 0
    for _ in range(200):
        body = bytearray(whole)
        body[rng.randrange(len(body))] = rng.randrange(256)
        try:
            read_parquet(bytes(body[: rng.choice([None, None, None, 0, 9, -3])]), 1_000_000, 10)
        except GraftwoodError:
            refusals += 1
    assert 50 < refusals < 200


@pytest.mark.parametrize("binary", [True, False])
def test_class_count_ranks_the_classes(service, callers, model, binary):
    key = {"Authorization": callers["predict"].headers["Authorization"]}
    weather = triton.InferInput("weather", [2], "BYTES")
    weight = triton.InferInput("weight", [2], "FP64")
    weather.set_data_from_numpy(np.array(["storm", "clear"], object), binary)
    weight.set_data_from_numpy(np.array([10.0, 10.0]), binary)
    with closing(triton.InferenceServerClient(f"127.0.0.1:{service.port}")) as client:

        def ranked(count, name="probabilities"):
            outputs = [triton.InferRequestedOutput(name, binary, class_count=count)]
            answer = client.infer("parcels", [weather, weight], outputs=outputs, headers=key)
            return answer.as_numpy(name).astype(str).tolist()

        assert ranked(1) == [["1.000000:0:late"], ["1.000000:1:on time"]]
        assert ranked(5)[1] == ["1.000000:1:on time", "0.000000:0:late"]
        with pytest.raises(InferenceServerException, match="to `probabilities`"):
            ranked(1, "class")
        with pytest.raises(InferenceServerException, match="whole number"):
            ranked(-1)
