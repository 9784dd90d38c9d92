"""What needs an application of its own: small limits, an added route, no worker."""

import contextlib
import io

import pytest

from graftwood.registry.sql.migration import migrate
from graftwood.settings import Settings
from graftwood.web.app import create_app


@pytest.fixture
def client(tmp_path):
    limits = {"max_predict_bytes": 100, "max_upload_bytes": 100}
    app = create_app(Settings(tmp_path, admin_key="secret", **limits))
    app.add_url_rule("/undeclared", "undeclared", lambda: {"quotient": 1 / 0})
    with contextlib.closing(app.extensions["graftwood"]) as service:
        migrate(service.backend.database)
        client = app.test_client()
        client.environ_base["HTTP_AUTHORIZATION"] = "Bearer secret"
        yield client


def upload(client, content):
    head = b'--edge\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\n'
    body = io.BytesIO(head + content + b"\r\n--edge--\r\n")
    kind = "multipart/form-data; boundary=edge"
    return client.post("/api/v1/datasets", input_stream=body, content_type=kind)


def test_a_route_that_declares_no_role_is_for_admins(client):
    key = client.post("/api/v1/keys", json={"name": "editor", "role": "edit"}).json["key"]
    assert client.get("/undeclared", headers={"Authorization": ""}).status_code == 401
    assert client.get("/undeclared", headers={"Authorization": f"Bearer {key}"}).status_code == 403


def test_a_fault_is_logged_and_not_shown(client, caplog):
    response = client.get("/undeclared")
    assert (response.status_code, response.json["code"]) == (500, "internal_error")
    assert "ZeroDivisionError" in caplog.text
    assert "zero" not in response.text.lower()


def test_a_large_prediction_request_names_the_limit(client):
    response = client.post("/api/v1/models/m/predict", json={"rows": [{"x": 1}] * 20})
    assert response.status_code == 413
    assert "GRAFTWOOD_MAX_PREDICT_BYTES" in response.json["detail"]


@pytest.mark.parametrize("rows", [30, 300_000])
def test_a_large_upload_stores_nothing(client, rows):
    assert upload(client, b"x,y\n" + b"1,a\n" * rows).status_code == 413
    assert client.get("/api/v1/datasets").json["items"] == []


def test_a_queued_job_can_be_cancelled(client):
    dataset = upload(client, b"x,y\n1,a\n2,b\n").json
    job = client.post("/api/v1/models/m/train", json={"dataset": dataset["id"]}).json
    assert job["state"] == "queued"
    assert client.post(f"/api/v1/jobs/{job['id']}/cancel").json["state"] == "cancelled"
    assert client.get("/api/v1/jobs?state=queued").json["items"] == []
    response = client.post("/api/v1/models/m/predict", json={"rows": []})
    assert "no version yet" in response.json["detail"]
