"""Each limit is passed, under a cap on memory and time. The refusal names it, and nothing dies."""

import gzip
import socket
import time
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from tests.drills.ledger import SMALL
from tests.support.deployment import Deployment

MIB = 2**20
JSON = {"Content-Type": "application/json"}
DEEP = b"[" * 100_000 + b"]" * 100_000
# The deepest that the JSON parser accepts, which is past Python's limit on recursion.
NEARLY_DEEP = b"[" * 1015 + b"]" * 1015


@pytest.fixture(scope="module")
def limits(size):
    quick = {"max_upload_bytes": 8 * MIB, "max_unpacked_bytes": 32 * MIB, "max_rows": 200_000}
    return size(
        quick, {"max_upload_bytes": 2**30, "max_unpacked_bytes": 2**32, "max_rows": 20_000_000}
    )


@pytest.fixture(scope="module")
def deployment(tmp_path_factory, limits):
    with Deployment(tmp_path_factory.mktemp("limits"), **limits) as deployment:
        deployment.serve()
        deployment.client.train("small", deployment.client.upload(file=SMALL))
        yield deployment


@pytest.fixture
def capped(deployment, size, record_property):
    """Sends a request, and kills the service if it takes too long or grows too much."""
    serve = deployment.processes[0]

    def send(what, path, **options):
        before, peak, began = serve.memory(), 0, time.monotonic()
        with ThreadPoolExecutor(1) as pool:
            answer = pool.submit(deployment.client.post, path, **options)
            while wait([answer], 0.02).not_done:
                peak = max(peak, serve.memory() - before)
                if peak > size(1024, 2048) * MIB or time.monotonic() - began > 60:
                    serve.kill()
                    pytest.fail(f"{what} passed its cap, having grown by {peak // MIB} MiB")
        if what:
            record_property(what, f"{time.monotonic() - began:.1f} s, {peak // MIB} MiB more")
        return answer.result()

    yield send
    assert deployment.client.predict("small", [{"x": 9}])[0]["class"] == "high"
    assert "stopped" not in serve.output


def test_each_limit_on_a_table(capped, deployment, limits):
    blank = gzip.compress(b"1,a\n" * (MIB // 4))
    files = {
        "unpacked bytes": gzip.compress(b"x,y\n") + blank * (limits["max_unpacked_bytes"] // MIB),
        "rows": b"x,y\n" + b"1,a\n" * (limits["max_rows"] + 1),
        "columns": b",".join(b"c%d" % n for n in range(5001)) + b"\n" + b"1," * 5000 + b"1\n",
    }
    for limit, content in files.items():
        response = capped(limit, "/datasets", files={"file": ("table.csv", content)})
        assert response.status_code == 413
        assert limit in response.json()["detail"]
    table = b"x,y\n" + b"".join(b"1,c%d\n" % (n // 3) for n in range(3003))
    body = {"dataset": deployment.client.upload(file=("classes.csv", table))["id"]}
    assert "1,000 classes" in capped("classes", "/models/m/train", json=body).json()["detail"]


def test_a_body_that_says_it_is_too_large_is_not_read(deployment, limits):
    for path, kind, length in [
        ("datasets", "multipart/form-data; boundary=b", limits["max_upload_bytes"] + 2 * MIB),
        ("models/small/predict", "application/json", 64 * MIB + 1),
    ]:
        head = f"POST /api/v1/{path} HTTP/1.1\r\nHost: drill\r\nContent-Type: {kind}\r\n"
        head += f"Authorization: Bearer {deployment.key}\r\nContent-Length: {length}\r\n\r\n"
        with socket.create_connection(("127.0.0.1", deployment.port), timeout=30) as caller:
            caller.sendall(head.encode())
            assert caller.recv(10_000).startswith(b"HTTP/1.1 413")


def test_a_small_body_cannot_name_too_many_rows(capped):
    for kind, body in [
        ("application/json", b'{"columns": {"x": [' + b"1," * 12_000_000 + b"1]}}"),
        ("text/csv", b"x\n" + b"1\n" * 12_000_000),
    ]:
        options = {"content": body, "headers": {"Content-Type": kind}}
        response = capped(f"prediction rows as {kind}", "/models/small/predict", **options)
        assert "GRAFTWOOD_MAX_PREDICT_BYTES" in response.json()["detail"]


@pytest.mark.parametrize("deep", [DEEP, NEARLY_DEEP], ids=["deep", "nearly"])
def test_deep_json_is_refused_everywhere(capped, deployment, deep):
    dataset = deployment.client.upload(file=SMALL)["id"].encode()
    tensor = b'{"name": "x", "shape": [1], "datatype": "FP64", "data": @}'
    train = [b'"growth": {"min_cases": @}', b'"decision": {"costs": @}', b'"class_weights": @']
    bodies = [
        ("/models/small/predict", b'{"rows": [{"x": @}]}'),
        ("/models/small/predict", b'{"columns": {"x": @}}'),
        ("/models/small/invocations", b'{"instances": @}'),
        (f"{deployment.url}/v2/models/small/infer", b'{"inputs": [%s]}' % tensor),
        ("/models/small/versions", b'{"format": 1, "classes": @}'),
        ("/models/small/compare", b'{"dataset": "%s", "candidates": @}' % dataset),
        *(("/models/small/train", b'{"dataset": "%s", %s}' % (dataset, each)) for each in train),
        (f"/datasets/{dataset.decode()}/reread", b'{"header": @}'),
    ]
    for path, body in bodies:
        response = capped("", path, content=body.replace(b"@", deep), headers=JSON)
        assert response.status_code in (400, 422), (path, body, response.text)
    for content in (deep, b'[{"x": %s, "y": 1}]' % deep, b'{"x": %s}\n' % deep * 2):
        assert capped("", "/datasets", files={"file": ("a.json", content)}).status_code < 500
    form = {"files": {"file": SMALL}, "data": {"missing": deep.decode()}}
    assert capped("", "/datasets", **form).status_code == 422


@pytest.mark.parametrize("name", ["../../escaped.csv", "{folder}/escaped.csv", "..\\escaped.csv"])
def test_a_file_name_reaches_no_path(deployment, name):
    name = name.format(folder=deployment.folder)
    dataset = deployment.client.upload(file=(name, SMALL[1]))
    download = deployment.client.get(f"/datasets/{dataset['id']}/download")
    assert download.content == SMALL[1]
    assert not {"/", "\\"} & set(download.headers["Content-Disposition"])
    assert not list(deployment.folder.parent.rglob("*escaped*"))
