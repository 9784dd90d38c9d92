"""Photographs the demo for the README: python -m tests.browser.screenshot FILE"""

import re
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from graftwood.cli.work.demo import MODEL
from graftwood.cli.work.demo_table import EXAMPLE
from tests.support.deployment import Deployment
from tests.support.machine import program


def main(picture):
    with (
        tempfile.TemporaryDirectory() as folder,
        Deployment(Path(folder), admin_key=None) as deployment,
        sync_playwright() as playwright,
    ):
        server = deployment.serve("--demo")
        server.wait_to_say("Ctrl-C")
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        page = browser.new_page(viewport={"width": 1400, "height": 1060})
        page.goto(re.search(r"\S+/sign-in\S+", server.output)[0])
        page.goto(f"{deployment.url}/models/{MODEL}/versions/1")
        for field in page.locator("#try [data-key]").all():
            field.fill(str((EXAMPLE | {"credit_score": 700})[field.get_attribute("data-key")]))
        page.get_by_role("button", name="Predict").click()
        page.wait_for_selector("#pruned .lit")
        page.evaluate("scrollTo(0, 0)")
        page.screenshot(path=picture)


if __name__ == "__main__":
    main(sys.argv[1])
