"""An admin makes a webhook, pauses, edits and tests it, and is shown an alert."""

from playwright.sync_api import expect

from tests.browser.test_every_page import enter, faults_on
from tests.support.deployment import Deployment
from tests.support.machine import wait_until
from tests.support.receiver import Receiver, is_genuine
from tests.web.conftest import PARCELS


def test_from_a_new_webhook_to_an_alert(sign_in, tmp_path):
    settings = {"webhooks_allow_private": "true", "alert_seconds": 0.2}
    with Receiver().start() as receiver, Deployment(tmp_path, **settings) as deployment:
        deployment.serve("--workers", "1")
        page, client = sign_in(deployment), deployment.client
        enter(page, "link", "Webhooks")
        page.wait_for_url("/webhooks")
        page.get_by_label("Address").press_sequentially(f"{receiver.url}?a=<b>")
        page.get_by_label("A job succeeded").press("Space")
        enter(page, "button", "Make webhook")
        expect(page.locator("#secret")).to_contain_text("whsec_")
        secret = page.locator("#secret").inner_text()
        enter(page, "link", "Done")
        expect(page.locator("#webhooks")).to_contain_text("job.failed")
        expect(page.locator("#webhooks")).not_to_contain_text("job.succeeded")
        assert list(faults_on(page)) == []

        enter(page, "link", f"{receiver.url}?a=<b>")
        page.wait_for_url("/webhooks/*")
        for button in ("Pause", "Send a test"):
            with page.expect_navigation():
                enter(page, "button", button)
        expect(page.locator(".notice")).to_contain_text("paused since")
        page.locator("#edit summary").press("Enter")
        page.get_by_label("Address").fill(f"{receiver.url}/moved")
        page.get_by_label("A job failed").press("Space")
        assert list(faults_on(page)) == []
        with page.expect_navigation():
            enter(page, "button", "Save")
        [webhook] = client.call("GET", "/webhooks")["items"]
        assert (webhook["state"], webhook["model"], receiver.posts) == ("paused", None, [])
        assert {"job.failed", "job.succeeded"}.isdisjoint(webhook["events"])
        with page.expect_navigation():
            enter(page, "button", "Resume")
        [post] = receiver.wait_for("webhook.test")
        assert post.path == "/hook/moved"
        assert is_genuine(secret, post.headers, post.body)
        client.train("post", client.upload(file=("parcels.csv", PARCELS.encode())))
        client.predict("post", [{"weather": "fog", "weight": 10}] * 100)
        receiver.wait_for("alert.fired")
        page.reload()
        expect(page.locator("#deliveries")).to_contain_text("The receiver answered 204.")
        page.locator("summary").last.press("Enter")
        assert list(faults_on(page)) == []
        enter(page, "button", "Delete")
        enter(page, "button", "Confirm")
        page.wait_for_url("/webhooks")
        assert client.call("GET", "/webhooks")["items"] == []

        wait_until(lambda: len(client.call("GET", "/alerts")["items"]) == 2, "both alerts")
        for path in ("/models/post", "/models/post/performance", "/"):
            page.goto(path)
            expect(page.locator("#alerts")).to_contain_text("100% of 100 recent rows fell back")
            expect(page.locator("#alerts")).not_to_contain_text("node")
        assert list(faults_on(page)) == []
        enter(page, "link", "post version 1")
        expect(page.get_by_role("heading", name="Where rows fell back")).to_be_visible()
        page.close()  # before its server stops
