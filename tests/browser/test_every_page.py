"""Every page and tab, wide and narrow, and the way through them by keyboard, on both forms."""

import re
from urllib.parse import urlsplit

import pytest
from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import expect

from graftwood.cli.work.demo_table import demo_csv
from graftwood.web.dashboard.frame import STATIC
from tests.browser.test_journey import ready

LONG_NOTE = "See https://wiki.example/" + "committee" * 40
LONG_ID = "0123456789" * 20
SERIOUS_FAULTS = """async (rules) => (await axe.run({rules, resultTypes: ["violations"]}))
    .violations
    .filter((fault) => ["serious", "critical"].includes(fault.impact))
    .map((fault) => `${fault.id}: ${fault.nodes.slice(0, 3).map((node) => node.target)}`)"""
LINKS = "(links) => links.map((link) => link.getAttribute('href'))"
NEXT_FRAME = "() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


def kind_of(path):
    """What an address has in common with all that show the same page for something else."""
    path = re.sub(r"^/(datasets|jobs)/[^/?]+|versions/\d+", r"/\1/*", path)
    return re.sub(r"(?<!tab)=[^&]*", "", path)


def faults_on(page):
    page.wait_for_load_state()
    page.evaluate(AXE_SCRIPT)
    # Contrast is the slowest rule, and the colours are the same at both widths.
    for width, rules in ((1280, {}), (390, {"color-contrast": {"enabled": False}})):
        page.set_viewport_size({"width": width, "height": 800})
        page.evaluate(NEXT_FRAME)
        if (wide := page.evaluate("document.documentElement.scrollWidth")) > width:
            yield f"at {width}, it is {wide} wide"
        yield from (f"at {width}, {fault}" for fault in page.evaluate(SERIOUS_FAULTS, rules))


@pytest.mark.timeout(900)
def test_every_page_loads_its_files_fits_and_has_no_serious_fault(sign_in, service, console):
    client = service.client
    dataset = client.upload(file=("swept.csv", b"\n".join(demo_csv().splitlines()[:60])))
    client.train("swept", dataset, folds=2)
    version = client.train("swept", dataset, folds=2, max_leaves=2)
    client.call("PUT", f"{version}/note", {"note": LONG_NOTE})
    client.call("PUT", "/models/swept/log", {"id_column": "loan"})
    [answer] = client.predict("swept", [{"loan": LONG_ID, "credit_score": 700}])
    outcomes = [{"id": LONG_ID, "class": answer["class"]}]
    client.call("POST", "/models/swept/outcomes", {"outcomes": outcomes})
    canary = {"canary": {"version": 2, "share": 0.125}, "reason": LONG_NOTE}
    client.call("PUT", "/models/swept/aliases/production", canary)
    client.wait(client.call("POST", "/models/swept/replay", {"version": 2}))
    page, seen, faults, asked = sign_in(service), set(), [], set()
    page.on("request", lambda request: asked.add(urlsplit(request.url).path))
    paths = [version, f"/datasets/{dataset['id']}", "/try?model=swept", "/sign-in"]
    paths.append(f"/models/swept/log?id={LONG_ID}")
    for path in paths:
        is_other_model = re.match(r"/models/(?!swept\b)", path)
        if kind_of(path) in seen or is_other_model or path.startswith(("/api/", "/openapi")):
            continue
        seen.add(kind_of(path))
        page.goto(path)  # A refusal shows in the console.
        if path == "/docs":
            expect(page.locator("#example")).to_contain_text("now asks")
        faults += [f"{path}: {fault}" for fault in (*faults_on(page), *console)]
        console.clear()
        links = page.locator("a[href^='/'], a[href^='?']").evaluate_all(LINKS)
        here = path.partition("?")[0]
        paths += [re.sub(r"^(?=\?)", here, link).partition("#")[0] for link in links]
    assert not faults, "\n".join(faults)
    assert {"/models/swept", "/datasets", "/jobs", "/history", "/keys", "/docs"} <= seen
    assert {f"/models/swept/{tab}" for tab in ("log?id", "performance", "challenger")} <= seen
    files = {f"/static/{file.relative_to(STATIC).as_posix()}" for file in STATIC.rglob("*.*")}
    files.remove("/static/common/signed-in.js")  # it closes its page; company sign-in tests it
    assert {path for path in asked if path.startswith("/static/")} == files


def tab_to(page, target):
    ready(target)
    for _ in range(150):
        if target.evaluate("(element) => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab never reaches {target}")


def enter(page, role, name):
    tab_to(page, page.get_by_role(role, name=name, exact=True).first)
    page.keyboard.press("Enter")


def test_from_upload_to_promotion_by_keyboard_on_a_phone(sign_in, service):
    page = sign_in(service)
    page.set_viewport_size({"width": 390, "height": 800})
    enter(page, "link", "Datasets")
    page.wait_for_url("/datasets")
    content = b"\n".join(demo_csv().splitlines()[:60])
    file = {"name": "typed.csv", "mimeType": "text/csv", "buffer": content}
    page.locator(".drop input").set_input_files(file)
    enter(page, "button", "Upload")
    expect(page.get_by_role("heading", name="typed.csv")).to_be_focused()
    dataset = {"id": page.url.rpartition("/")[2]}
    enter(page, "button", "Train")
    page.wait_for_url("/models/typed/versions/1")

    service.client.train("typed", dataset, folds=2)
    page.goto("/models/typed")
    enter(page, "button", "Promote version 2")
    with page.expect_navigation():
        enter(page, "button", "Confirm")
    expect(page.locator("main :focus")).to_have_count(1)
    assert service.client.call("GET", "/models/typed")["aliases"]["production"] == 2
    enter(page, "button", "Sign out")
    page.wait_for_url("/sign-in")
