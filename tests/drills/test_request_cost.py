"""The costliest prediction requests stay within the memory that docs/reliability.md states."""

import time
from concurrent.futures import ThreadPoolExecutor, wait

import orjson
import polars as pl
import pytest

from tests.support.deployment import Deployment

MIB = 2**20
TIMES_BODY, TIMES_ANSWER, BYTES_A_CELL, FIXED = 60, 6, 12, 64 * MIB
WIDTH = 4  # two features and two classes
TABLE = b"kind,x,y\n" + b"a,1,no\nb,1,no\na,9,yes\nb,9,no\nb,1,no\nc,1,yes\nc,9,yes\n" * 20
JSON, CSV, ARROW = "application/json", "text/csv", "application/vnd.apache.arrow.stream"
PREDICT, BY_ROW = "/api/v1/models/m/predict", "/api/v1/models/m/predict?on_error=row"


def costly_requests(rows):
    """Each is a name, a path, a media type and a body."""
    unseen, by_row = [f"z{n}" for n in range(rows)], {"on_error": "row"}
    records = [{"kind": value} for value in unseen]
    tensor = {"name": "kind", "shape": [rows], "datatype": "BYTES", "data": unseen}
    yield "CSV, unseen", PREDICT, CSV, b"kind\n" + b"z\n" * rows
    yield "CSV, unreadable", BY_ROW, CSV, b"x\n" + b"z\n" * rows
    yield "CSV, missing", PREDICT + "?reasons=1", CSV, b"kind,x\n" + b",\n" * rows
    for name, path, column in [("unseen", PREDICT, "kind"), ("unreadable", BY_ROW, "x")]:
        stream = pl.DataFrame({column: unseen}).write_ipc_stream(None)
        yield f"Arrow, {name}", path, ARROW, stream.getvalue()
    for name, path, body in [
        ("rows, unseen", PREDICT, {"rows": records}),
        ("rows, empty", PREDICT, {"rows": [{}] * rows} | by_row),
        ("rows, missing", PREDICT, {"rows": [{"x": None}] * rows}),
        ("columns, unseen", PREDICT, {"columns": {"kind": unseen}}),
        ("columns, unreadable", PREDICT, {"columns": {"x": [[]] * rows}} | by_row),
        ("MLflow, unseen", "/api/v1/models/m/invocations", {"dataframe_records": records}),
        ("Open Inference, unseen", "/v2/models/m/infer", {"inputs": [tensor]}),
    ]:
        yield name, path, JSON, orjson.dumps(body)


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("cost")) as deployment:
        deployment.serve()
        deployment.client.train("m", deployment.client.upload(file=("table.csv", TABLE)))
        for _, *request in costly_requests(1):  # These load the libraries.
            send(deployment, *request)
        yield deployment


def send(deployment, path, kind, body):
    headers = {"Content-Type": kind}
    response = deployment.client.post(
        deployment.url + path, content=body, headers=headers, timeout=300
    )
    assert response.status_code == 200, response.text
    return len(response.content)


def peak_while(serve, pending, cap):
    """The most memory that the service holds. Past the cap, it is killed."""
    peak = 0
    while wait([pending], 0.02).not_done:
        if (peak := max(peak, serve.memory())) > cap:
            serve.kill()
            pytest.fail(f"The service passed its cap, with {peak // MIB} MiB.")
    return max(peak, serve.memory())


@pytest.fixture(scope="module")
def loaded(deployment):
    """The first batch loads the kernel, whose memory is the process's and not a request's."""
    serve, before = deployment.processes[0], 0
    send(deployment, PREDICT, CSV, b"x\n" + b"1\n" * 100)
    while abs((now := serve.memory()) - before) > MIB // 4:
        before = now
        time.sleep(1)
    return serve


@pytest.mark.parametrize("times", [1, 10])
def test_memory_is_a_multiple_of_body_and_answer(deployment, loaded, times, size, record_property):
    rows = times * size(2_000, 100_000)
    for name, path, kind, body in costly_requests(rows):
        before = loaded.memory()
        with ThreadPoolExecutor(1) as pool:
            pending = pool.submit(send, deployment, path, kind, body)
            growth = peak_while(loaded, pending, before + size(512, 2048) * MIB) - before
        answer = pending.result()
        stated = TIMES_BODY * len(body) + TIMES_ANSWER * answer + BYTES_A_CELL * rows * WIDTH
        record_property(f"{name}, {rows:,} rows", f"{growth // MIB} of {stated // MIB} MiB")
        assert growth <= stated + FIXED, name
