"""Editing, pausing and resuming a webhook, through the API and the command."""

import json
from contextlib import closing
from functools import partial

from graftwood.cli.work.database import open_database
from graftwood.settings import Settings
from graftwood.web.app import create_app
from graftwood.webhooks.subscriptions import create_webhook
from tests.support.deployment import Deployment
from tests.support.receiver import Receiver, is_genuine


def test_a_webhook_is_paused_moved_and_resumed(tmp_path, refused):
    settings = {"webhooks_allow_private": "true"}
    with Receiver().start() as receiver, Deployment(tmp_path, **settings) as deployment:
        deployment.serve("--workers", "1")
        deployment.environment |= {"GRAFTWOOD_URL": deployment.url, "GRAFTWOOD_KEY": deployment.key}
        client, body = deployment.client, {"url": receiver.url, "events": ["job.failed"]}
        made = client.call("POST", "/webhooks", body | {"model": "post"})
        path, moved = f"/webhooks/{made['id']}", f"{receiver.url}?token=hush"

        assert " paused " in deployment.run("webhooks", "pause", made["id"]).stdout
        assert "waits until it is resumed" in deployment.run("webhooks", "test", made["id"]).stderr
        flags = ["--receiver", moved, "--event", "alert.fired", "--every-model", "--json"]
        edited = json.loads(deployment.run("webhooks", "edit", made["id"], *flags).stdout)
        assert (edited["url"], edited["events"], edited["model"]) == (moved, ["alert.fired"], None)

        for bad in (
            {"url": receiver.url.replace("http", "ftp")},
            {"url": None},
            {"events": []},
            {"events": ["job.ended"]},
            {"model": "no name"},
            {"paused": "yes"},
            {"secret": "mine"},
        ):
            refused(client.patch(path, json={"paused": False} | bad), 422)
        refused(client.patch("/webhooks/none", json={}), 404)
        assert client.call("PATCH", path, {"paused": True, "url": moved}) == edited
        assert receiver.posts == []

        assert " on " in deployment.run("webhooks", "resume", made["id"]).stdout
        [post] = receiver.wait_for("webhook.test")
        assert post.path == "/hook?token=hush"
        assert is_genuine(made["secret"], post.headers, post.body)
        history = client.call("GET", "/history")["items"][:3]
        assert [(each["action"], each["text"]) for each in history] == [
            ("webhook_resumed", None),
            ("webhook_edited", "Changed: url, events, model."),
            ("webhook_paused", None),
        ]


def test_an_edit_is_held_to_the_rule_on_addresses(tmp_path):
    """No server runs, so nothing is posted."""
    settings = Settings(tmp_path, admin_key="k" * 40)
    with open_database(settings) as database, database.transaction() as session:
        webhook = create_webhook(session, "http://127.0.0.1/stored", ["job.failed"])
    app, path = create_app(settings), f"/api/v1/webhooks/{webhook.id}"
    with closing(app.extensions["graftwood"]):
        edit = partial(
            app.test_client().patch, path, headers={"Authorization": f"Bearer {'k' * 40}"}
        )
        assert edit(json={"url": "http://127.0.0.1/other"}).json["code"] == "private_address"
        assert edit(json={"paused": True}).json["url"] == webhook.url
