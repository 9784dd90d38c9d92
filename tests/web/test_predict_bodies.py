import json

import polars as pl
import pytest

FRAME = pl.DataFrame({"weather": ["clear", "storm"], "weight": [12, 12], "naïve\r\n": [1, 2]})
STREAM, FILE = "application/vnd.apache.arrow.stream", "application/vnd.apache.arrow.file"


# With a parameter on its type, a request goes through Flask and not the shortcut.
@pytest.fixture(params=["", "; charset=utf-8"], ids=["shortcut", "flask"])
def post(request, callers, model):
    def send(kind, content, query="", **headers):
        headers["Content-Type"] = kind + request.param
        return callers["predict"].post(f"{model}/predict{query}", content=content, headers=headers)

    return send


def test_columns_are_answered_by_column(post):
    body = json.dumps(
        {"columns": {"weather": ["clear", "storm"], "weight": [12, "x"]}, "on_error": "row"}
    )
    columns = post("application/json", body).json()["columns"]
    assert [error and error["code"] for error in columns.pop("error")] == [None, "invalid_cell"]
    assert columns == {
        "class": ["on time", None],
        "probabilities": {"late": [0, None], "on time": [1, None]},
        "node": [2, None],
        "missing": [[], None],
        "fallback": [None, None],
    }


@pytest.mark.parametrize(
    ("kind", "write", "read"),
    [
        ("text/csv", lambda frame: frame.write_csv(), pl.read_csv),
        (STREAM, lambda frame: frame.write_ipc_stream(None).getvalue(), pl.read_ipc_stream),
        (FILE, lambda frame: frame.write_ipc(None).getvalue(), pl.read_ipc),
    ],
)
def test_a_table_is_answered_in_kind(post, refused, kind, write, read):
    response = post(kind, write(FRAME), "?version=1&explain=true")
    assert response.headers["Content-Type"].startswith(kind)
    assert response.headers["Graftwood-Version"] == "1"
    assert "naïve" in json.loads(response.headers["Graftwood-Warnings"])[0]
    table = read(response.content)
    assert table["class"].to_list() == ["on time", "late"]
    assert json.loads(table["explain"][0])["path"]
    assert read(post(kind, write(FRAME.clear())).content).is_empty()
    assert read(post(kind, write(pl.concat([FRAME] * 20_000))).content).height == 40_000
    refused(post(kind, write(FRAME), "?strict=true"), 422, "naïve")


@pytest.mark.parametrize(
    ("kind", "content", "query", "status", "word"),
    [
        (STREAM, b"weather,weight\n", "", 400, "Arrow"),
        (STREAM, b"", "", 400, "Arrow"),
        (FILE, b"ARROW1", "", 400, "Arrow"),
        ("text/csv", b"weather\nclear\0\n", "", 400, "not text"),
        ("text/csv", b"", "", 422, "empty"),
        ("text/csv", b"weather,weight\nclear\n", "", 422, "short"),
        ("text/csv", b"weight,weather\n1,clear\n\nMore\nweight,x\n2,y\n", "", 422, "lines 4, 5"),
        ("text/csv", b"weight\n1\n", "?strict=maybe", 422, "strict"),
        ("text/csv", b"weight\n1\n", "?on_eror=row", 422, "on_error"),
        ("application/json", b'{"rows": []}', "?strict=true", 422, "in the body"),
        ("application/json", b'{"rows": [], "columns": {}}', "", 422, "either"),
        ("application/json", b'{"columns": []}', "", 422, "object of lists"),
    ],
)
def test_a_bad_request_is_refused(post, refused, kind, content, query, status, word):
    refused(post(kind, content, query), status, word)


def test_a_key_is_needed(post, refused):
    response = post("text/csv", b"weight\n1\n", Authorization="Bearer wrong")
    assert refused(response, 401) == "invalid_key"
    assert response.headers["WWW-Authenticate"] == "Bearer"


def test_a_body_may_come_in_chunks(post):
    assert "late" in post("text/csv", iter([b"weather\n", b"storm\n"])).text.splitlines()[1]
