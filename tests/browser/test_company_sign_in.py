"""Signing in through a real OpenID provider, whose accounts are in `openid_provider.py`."""

import json
import re
from contextlib import ExitStack
from urllib.parse import parse_qsl, urlsplit

import pytest
from playwright.sync_api import expect

from graftwood.trees.document.format import to_document
from tests.browser.test_every_page import faults_on
from tests.support.deployment import Deployment
from tests.support.servers import OpenIDProvider
from tests.trees.exports.subjects import bush

ADA = "Ada Løvlie (ada@example.com)"


@pytest.fixture(scope="module")
def company(tmp_path_factory):
    provider = OpenIDProvider()
    settings = {
        "oidc_issuer": provider.issuer,
        "oidc_client_id": "graftwood",
        "oidc_client_secret": "hunter2",
        "oidc_roles": json.dumps({"analysts": "edit", "model-risk": "admin"}),
    }
    with Deployment(tmp_path_factory.mktemp("company"), **settings) as deployment:
        deployment.serve()  # before its provider, which it must not need to start
        with provider.serving(deployment.url):
            yield deployment


@pytest.fixture
def visit(browser, company):
    """Opens a page in a browser that nobody has signed in with."""
    with ExitStack() as stack:

        def opened(path="/"):
            size = {"width": 1024, "height": 768}
            context = browser.new_context(base_url=company.url, viewport=size)
            page = stack.enter_context(context).new_page()
            page.goto(path)
            return page

        yield opened


def log_in(page, account, link="Sign in with your company account"):
    """Returns the browser's request that brought the code back."""
    page.get_by_role("link", name=link).press("Enter")
    page.wait_for_url(re.compile("/accounts/login/"))
    page.get_by_label("Username").press_sequentially(account)
    page.get_by_label("Password").press_sequentially("correct horse")
    with page.expect_request(lambda sent: urlsplit(sent.url).path == "/sign-in/callback") as back:
        page.keyboard.press("Enter")
    return back.value


def expect_refusal(page, words):
    expect(page.get_by_role("alert")).to_contain_text(words)
    assert "graftwood_session" not in {cookie["name"] for cookie in page.context.cookies()}
    assert page.request.get("/api/v1/models").status == 401


def test_an_approval_names_the_person_who_gave_it(visit, company):
    for _ in range(2):
        company.client.call("POST", "/models/loans/versions", to_document(bush(3)))
    analyst = visit("/models/loans/versions/2")
    log_in(analyst, "bo")
    expect(analyst.locator(".who")).to_have_text("Bo Chen (bo@example.com) · edit")
    assert analyst.request.get("/api/v1/keys").status == 403

    page = visit("/models/loans/versions/2")
    assert not list(faults_on(page))
    log_in(page, "ada")
    page.wait_for_url("/models/loans/versions/2")
    page.get_by_role("button", name="Promote").first.click()
    page.get_by_role("button", name="Confirm").click()
    expect(page.locator("main .tag.good").first).to_have_text("production")
    page.wait_for_load_state()
    assert not list(faults_on(page))
    page.goto("/history")
    expect(page.get_by_role("row").filter(has_text=ADA)).to_contain_text("production")
    report = page.request.get("/api/v1/models/loans/versions/2/export?format=report").text()
    reader = page.context.new_page()
    reader.set_content(report)
    expect(reader.get_by_role("row").filter(has_text=ADA)).to_contain_text("Promoted version 2")

    page.get_by_role("button", name="Sign out").click()
    page.wait_for_url("/sign-in")
    assert page.request.get("/api/v1/models").status == 401


@pytest.mark.parametrize(
    ("account", "words"),
    [
        ("cy", "Cy <b>Okafor</b> (cy@example.com) has no role"),
        ("wrong-issuer", "comes from another issuer"),
        ("wrong-audience", "is meant for another application"),
        ("wrong-nonce", "belongs to another sign-in"),
        ("expired", "ID token has expired"),
    ],
)
def test_no_role_or_a_faulty_token_gets_in_nowhere(visit, account, words):
    page = visit()
    log_in(page, account)
    expect_refusal(page, words)


def test_someone_who_used_the_wrong_account_can_use_another(visit):
    page = visit("/jobs")
    log_in(page, "cy")
    log_in(page, "bo", link="Use another company account")
    page.wait_for_url("/jobs")
    expect(page.locator(".who")).to_contain_text("Bo Chen")


def test_a_code_works_once_and_only_in_the_browser_that_asked(visit, company):
    page = visit()
    back = log_in(page, "ada")
    expect(page.locator(".who")).to_contain_text(ADA)
    page.goto(back.url)
    expect(page.get_by_role("alert")).to_contain_text("has expired or has been used")
    other = visit(back.url)
    expect_refusal(other, "has expired or has been used")

    # Even with the cookie of that attempt, the provider will not redeem its code again.
    name, value = re.search(
        r"(graftwood_attempt_\w+)=([^;]+)", back.header_value("cookie")
    ).groups()
    other.context.add_cookies([{"name": name, "value": value, "url": company.url}])
    other.goto(back.url)
    expect_refusal(other, "would not accept the code")
    code = dict(parse_qsl(urlsplit(back.url).query))["code"]
    assert not re.search(f"{code}|hunter2", company.processes[0].output)


def test_keys_and_the_link_work_beside_it(visit, company, sign_in):
    link = re.search(r"/sign-in\?token=[\w-]+", company.processes[0].output)[0]
    for page in (visit(link), sign_in(company)):
        expect(page.locator(".who")).to_have_text("GRAFTWOOD_ADMIN_KEY · admin")


def test_a_deep_link_outlasts_the_provider(visit):
    page = visit(link := "/history?model=ann@example.com#main")
    log_in(page, "bo")
    expect(page).to_have_url(link)


def test_an_ended_session_is_renewed_in_a_tab_that_then_gives_way(visit):
    page = visit("/keys")
    log_in(page, "ada")
    page.wait_for_url("/keys")
    page.locator("[name=name]").press_sequentially("typed before")
    page.context.clear_cookies()
    page.keyboard.press("Enter")
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Sign in with your company account").click()
    tab = opened.value
    tab.get_by_label("Username").press_sequentially("ada")
    tab.get_by_label("Password").press_sequentially("correct horse")
    with tab.expect_event("close"):
        tab.get_by_role("button").click()
    expect(page.locator("#secret")).to_contain_text("gw_")
    expect(page.locator(".who")).to_contain_text(ADA)
    assert [key["name"] for key in page.request.get("/api/v1/keys").json()["items"]] == [
        "typed before"
    ]
