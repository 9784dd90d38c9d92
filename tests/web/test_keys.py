"""A key with `may_explain: false` predicts through every door, and is told no training value."""

import io
import re

import httpx
import polars as pl
import pytest

from tests.support.client import Client

MODEL = "/models/senders"
DOMAIN = "private.example"
TABLE = "sender,weight,status\n" + "".join(
    f"{name}@{DOMAIN},{weight},{'late' if name == 'ann' or weight > 40 else 'on time'}\n"
    for name in ("ann", "bob")
    for weight in (10, 15, 20, 25, 30, 35, 40, 50, 60, 70)
)
# A near miss of a value, which invites a suggestion, and a gap, which is blended over all of them.
ROWS = [{"sender": "ann@private.exampel", "weight": 10}, {"sender": None, "weight": 50}]
FRAME = pl.DataFrame(ROWS)
COLUMNS = FRAME.to_dict(as_series=False)
TENSORS = [
    {"name": name, "shape": [2], "datatype": datatype, "data": COLUMNS[name]}
    for name, datatype in (("sender", "BYTES"), ("weight", "FP64"))
]
ASKED = [{"explain": True}, {"explain_limit": 1}, {"reasons": 2}]


def written(write):
    write(body := io.BytesIO())
    return body.getvalue()


TABLES = {
    "text/csv": written(FRAME.write_csv),
    "text/csv; charset=utf-8": written(FRAME.write_csv),  # this one goes through Flask
    "application/vnd.apache.arrow.stream": written(FRAME.write_ipc_stream),
    "application/vnd.apache.arrow.file": written(FRAME.write_ipc),
}


@pytest.fixture(scope="module")
def secret(admin):
    admin.train("senders", admin.upload(file=("senders.csv", TABLE.encode())))
    body = {"name": "partner", "role": "predict", "may_explain": False}
    made = admin.call("POST", "/keys", body)
    assert made["may_explain"] is False
    return made["key"]


@pytest.fixture(scope="module")
def partner(service, secret):
    with Client(service.url, secret) as client:
        yield client


def tells_values(response):
    return DOMAIN in f"{response.headers.multi_items()}{response.text}"


def predictions(client, options):
    for body in ({"rows": ROWS}, {"columns": COLUMNS}):
        yield client.post(f"{MODEL}/predict", json=body | options)
    for media_type, content in TABLES.items():
        headers = {"Content-Type": media_type}
        yield client.post(f"{MODEL}/predict", content=content, headers=headers, params=options)


def protocols(client, url, options):
    path, csv = f"{MODEL}/invocations", {"Content-Type": "text/csv"}
    yield client.post(path, json={"dataframe_records": ROWS, "params": options})
    yield client.post(path, json={"dataframe_records": ROWS}, params=options)
    yield client.post(path, content=TABLES["text/csv"], headers=csv, params=options)
    for model in (MODEL, f"{MODEL}/versions/1"):
        yield client.post(f"{url}/v2{model}/infer", json={"inputs": TENSORS, "parameters": options})


def test_it_gets_the_same_answers_as_any_key(service, partner, admin):
    def answers(client):
        client.headers["X-Request-Id"] = "same"
        try:
            return [*predictions(client, {"explain": False}), *protocols(client, service.url, {})]
        finally:
            del client.headers["X-Request-Id"]

    for own, usual in zip(answers(partner), answers(admin), strict=True):
        assert (own.status_code, own.content) == (200, usual.content)
        assert not tells_values(own)


@pytest.mark.parametrize("options", ASKED, ids=str)
def test_explanations_are_refused_in_every_media_type(partner, callers, refused, options):
    for response in predictions(partner, options):
        assert refused(response, 403, *options, "may_explain") == "forbidden"
    assert all(each.is_success for each in predictions(callers["predict"], options))


def test_reasons_are_refused_in_every_protocol(service, partner):
    for response in protocols(partner, service.url, {"reasons": 2}):
        assert response.status_code == 403
        assert "may_explain" in response.text


def test_no_description_or_refusal_lists_a_value(service, partner, callers):
    features = partner.call("GET", f"{MODEL}/features")["features"]
    assert features[0] == {"name": "sender", "type": "categorical"}
    for path in (f"/api/v1{MODEL}/features", "/try?model=senders"):
        assert tells_values(callers["predict"].get(service.url + path))
    pages = [f"/api/v1{MODEL}/features", "/try?model=senders", f"/v2{MODEL}", "/docs"]
    for path in (*pages, "/openapi.json"):
        response = partner.get(service.url + path)
        assert response.is_success, path
        assert not tells_values(response), path
    bad = [{"sender": ["ann"]}, {"sendr": "ann"}, {"sendr": "ann", "weight": 1}, {"weight": "ann"}]
    for options in ({}, {"strict": True}, {"on_error": "row"}, {"missing": "stop"}):
        for row in bad:
            assert not tells_values(
                partner.post(f"{MODEL}/predict", json={"rows": [row]} | options)
            )


@pytest.mark.parametrize("path", ["/try?model=senders&shown=1", f"{MODEL}/versions/1/try"])
def test_a_tried_case_is_answered_without_its_path(service, secret, path):
    def token(page):
        return re.search(r'name="csrf_token" value="(.*?)"', visitor.get(page).text)[1]

    with httpx.Client(base_url=service.url, trust_env=False, verify=False) as visitor:
        visitor.post("/sign-in", data={"key": secret, "csrf_token": token("/sign-in")})
        visitor.headers["X-CSRF-Token"] = token("/try")
        for row in (*ROWS, {"weight": 10}):
            response = visitor.post(path, json={"row": row})
            assert "The answer is" in response.text
            assert not tells_values(response)
            assert not re.search("Its path|Its reasons|training cases with", response.text)


@pytest.mark.parametrize("role", ["edit", "admin"])
def test_a_role_that_reads_trees_cannot_be_kept_from_explanations(admin, refused, role):
    response = admin.post("/keys", json={"name": "x", "role": role, "may_explain": False})
    assert refused(response, 422, "may_explain", role) == "invalid_option"


def test_the_command_line_makes_such_a_key_and_predicts_with_it(service, admin, secret, tmp_path):
    made = service.invoke("keys", "create", "by hand", "--role", "predict", "--no-explain")
    with Client(service.url, made.stdout.strip()) as client:
        assert "values" not in client.get(f"{MODEL}/features").raise_for_status().text
    assert "by hand (may not explain)" in service.invoke("keys", "list").stdout

    (file := tmp_path / "senders.csv").write_text(TABLE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(service.environment, "GRAFTWOOD_KEY", secret)
        scored = service.invoke("predict", "senders", file, "--url", service.url)
    scores = pl.read_csv(scored.stdout.encode())
    assert scores["class"].to_list() == scores["status"].to_list()
