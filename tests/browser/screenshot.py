"""Photographs a small, steered tree for the README: python -m tests.browser.screenshot FILE"""

import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from graftwood.cli.work.demo_table import EXAMPLE, tutorial_csv
from tests.support.client import Client
from tests.support.deployment import Deployment
from tests.support.machine import program

TRAINING = {
    "growth": {"algorithm": "compact", "guided": False},  # the edits name its nodes
    "max_leaves": 6,
    "ignore": ["applied", "region"],
    "holdout": {"column": "applied", "from": "2025-10-01"},
}
STEERING = {
    "edits": [
        {"op": "retest", "node": 0, "threshold": 620},
        {"op": "name", "node": 1, "text": "Below policy"},
    ],
    "note": "Follow the credit policy's line at 620",
    "promote": "production",
}


def steer_a_tree(client):
    dataset = client.upload(file=("loans.csv", tutorial_csv()))
    version = client.train("lending", dataset, **TRAINING)
    job = client.wait(client.call("POST", f"{version}/edit", STEERING))
    assert job["state"] == "succeeded", job


def photograph(url, key, picture):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        page = browser.new_page(
            viewport={"width": 1400, "height": 1060},
            extra_http_headers={"Authorization": f"Bearer {key}"},
        )
        page.goto(f"{url}/models/lending/versions/2")
        page.get_by_text("edits by hand").click()  # folds their list
        for field in page.locator("#try [data-key]").all():
            field.fill(str(EXAMPLE[field.get_attribute("data-key")]))
        page.get_by_role("button", name="Predict").click()
        page.wait_for_selector("#pruned .lit")
        page.get_by_role("button", name="Fit").click()
        page.mouse.move(0, 0)
        page.evaluate("scrollTo(0, 0)")
        page.screenshot(path=picture, full_page=True)


def main(picture):
    with tempfile.TemporaryDirectory() as folder, Deployment(Path(folder)) as deployment:
        deployment.serve()
        key = deployment.client.call("POST", "/keys", {"name": "credit team", "role": "admin"})[
            "key"
        ]
        with Client(deployment.url, key) as client:
            steer_a_tree(client)
        photograph(deployment.url, key, picture)


if __name__ == "__main__":
    main(sys.argv[1])
