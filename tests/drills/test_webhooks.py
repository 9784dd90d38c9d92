"""Webhooks and alerts on real servers, through the API, the command and the dashboard's pages."""

import json

import pytest

from tests.support.client import Client
from tests.support.deployment import Deployment
from tests.support.machine import wait_until
from tests.support.receiver import Receiver, is_genuine
from tests.web.conftest import PARCELS

SETTINGS = {"webhooks_allow_private": "true", "alert_seconds": 0.2, "log_format": "json"}


@pytest.fixture
def receiver():
    """It is down until it is started."""
    with Receiver() as receiver:
        yield receiver


def test_a_webhook_outlives_its_receiver_being_down_and_its_server_killed(tmp_path, receiver):
    with Deployment(tmp_path, **SETTINGS) as deployment:
        first, client = deployment.serve("--workers", "1"), deployment.client
        deployment.environment |= {"GRAFTWOOD_URL": deployment.url, "GRAFTWOOD_KEY": deployment.key}
        made = deployment.invoke(
            "webhooks", "create", f"{receiver.url}?token=hush", "--model", "post"
        )
        secret, [webhook] = made.stdout.strip(), client.call("GET", "/webhooks")["items"]
        path = f"/webhooks/{webhook['id']}"
        assert secret not in client.get(path).text + client.get("/webhooks").text

        def listed(state):
            return client.call("GET", f"{path}/deliveries", params={"state": state})["items"]

        def metrics():
            return client.get(f"{deployment.url}/metrics").text

        client.train("post", client.upload(file=("parcels.csv", PARCELS.encode())))
        client.predict("post", [{"weather": "a private word", "weight": 10}] * 100)
        refused = deployment.invoke("webhooks", "test", webhook["id"])
        assert refused.returncode == 1
        assert "Connection refused" in refused.stderr
        wait_until(lambda: sum(bool(d["attempts"]) for d in listed("pending")) == 5, "attempts")
        assert "graftwood_deliveries_pending 5.0" in metrics()
        assert len(client.call("GET", "/jobs")["items"]) == 1

        first.kill()
        second = deployment.serve("--workers", "1")
        receiver.start()
        wait_until(lambda: len(listed("delivered")) == 5, "the deliveries", 120)
        events = ["alert.fired", "alert.fired", "alias.moved", "job.succeeded", "webhook.test"]
        assert sorted(post.payload["type"] for post in receiver.posts) == events
        assert all(is_genuine(secret, post.headers, post.body) for post in receiver.posts)
        received = {post.headers["webhook-id"]: post.payload for post in receiver.posts}
        for delivery in listed("delivered"):
            assert delivery["payload"] == received[delivery["id"]]
            assert [delivery["attempts"][at]["status"] for at in (0, -1)] == [None, 204]

        logs = first.output + second.output
        assert logs.count("The fallbacks alert of post version 1 fired.") == 1
        assert not any(word in logs + json.dumps(received) for word in ("private", "hush", secret))
        assert 'graftwood_alert{kind="fallbacks",model="post",version="1"} 1.0' in metrics()
        assert "100% of 100 recent rows fell back" in deployment.invoke("alerts", "post").stdout
        limited = client.call("POST", "/keys", {"name": "a", "role": "edit", "models": ["other"]})
        with Client(deployment.url, limited["key"]) as outsider:
            for who, sees in ((client, True), (outsider, False)):
                assert ("rows fell back" in who.get(f"{deployment.url}/").text) == sees
                assert bool(who.call("GET", "/alerts")["items"]) == sees

        again = deployment.invoke("webhooks", "retry", webhook["id"], delivery["id"])
        assert (again.returncode, receiver.posts[-1].headers["webhook-id"]) == (0, delivery["id"])
        assert deployment.invoke("webhooks", "deliveries", webhook["id"]).stdout.count(" 204") == 5
        assert receiver.url in deployment.invoke("webhooks", "list").stdout
        assert deployment.invoke("webhooks", "delete", webhook["id"]).returncode == 0
        assert client.get(f"{path}/deliveries").json()["code"] == "webhook_not_found"
        history = client.call("GET", "/history")["items"]
        actions = [event["action"] for event in history if event["subject"] == webhook["id"]]
        assert actions == ["webhook_deleted", "webhook_created"]


def test_loopback_is_refused_by_default(embedded, receiver):
    for url, events, words in (
        (receiver.url, ["job.failed"], "GRAFTWOOD_WEBHOOKS_ALLOW_PRIVATE"),
        (f"http://localhost:{receiver.port}", ["job.failed"], "GRAFTWOOD_WEBHOOKS_ALLOW_PRIVATE"),
        (receiver.url.replace("http", "ftp"), ["job.failed"], "http://"),
        (receiver.url, ["job.ended"], "job.failed"),
        (receiver.url, [], "events"),
    ):
        response = embedded.client.post("/webhooks", json={"url": url, "events": events})
        assert response.status_code == 422
        assert words in response.json()["detail"]
    assert embedded.client.call("GET", "/webhooks")["items"] == []
