import pytest

LIGHT = {"weather": "clear", "weight": 12}


@pytest.fixture
def post(callers, model):
    def send(rows, query="", **options):
        return callers["predict"].post(f"{model}/predict{query}", json={"rows": rows, **options})

    return send


def test_an_answer(post):
    assert post([LIGHT]).json() == {
        "model": "parcels",
        "version": 1,
        "warnings": [],
        "predictions": [
            {
                "class": "on time",
                "probabilities": {"on time": 1, "late": 0},
                "node": 2,
                "missing": [],
                "fallback": None,
            }
        ],
    }


def test_an_unseen_value_falls_back_and_is_quoted(post):
    [answer] = post([{"weather": "fog", "weight": 12}]).json()["predictions"]
    assert answer["probabilities"] == pytest.approx({"on time": 0.35, "late": 0.65})
    assert answer["fallback"] == {
        "node": 0,
        "feature": "weather",
        "value": "fog",
        "reason": "unseen_value",
        "grafted": False,
    }


def test_a_missing_value_blends_or_stops(post):
    [blend] = post([{"weight": 12}]).json()["predictions"]
    assert (blend["node"], blend["missing"], blend["fallback"]) == (None, ["weather"], None)
    assert blend["probabilities"]["late"] == pytest.approx(0.5)
    [stop] = post([{"weight": 12}], missing="stop").json()["predictions"]
    assert (stop["fallback"]["reason"], stop["fallback"]["value"]) == ("missing_value", None)


def test_explain_names_the_tests_passed(post):
    [answer] = post([LIGHT], explain=True).json()["predictions"]
    assert "weather" in str(answer["explain"])
    assert "weight" in str(answer["explain"])


def test_an_unknown_name_warns_once_or_is_refused(post, refused):
    rows = [{"weather": "clear", "wieght": 12}] * 3
    [warning] = post(rows).json()["warnings"]
    assert "wieght" in warning
    assert "weight" in warning
    refused(post(rows, strict=True), 422, "wieght")


def test_a_bad_cell_fails_the_request_or_its_row(post, refused):
    rows = [LIGHT, {"weather": "clear", "weight": "heavy"}, 5, LIGHT]
    refused(post(rows), 422, "weight", "heavy")
    first, cell, shape, last = post(rows, on_error="row").json()["predictions"]
    assert first == last
    assert "heavy" in cell["error"]["detail"]
    assert list(shape) == ["error"]


def test_no_rows_get_no_predictions(post):
    assert post([]).json()["predictions"] == []


@pytest.mark.parametrize(
    ("query", "status", "word"),
    [
        ("?verison=1", 422, "'version'"),
        ("?version=one", 422, "version"),
        ("?version=1&version=2", 422, "more than once"),
        ("?version=1&alias=latest", 422, "not both"),
        ("?version=9", 404, "9"),
        ("?alias=staging", 404, "staging"),
        ("?alias=1", 404, "alias"),
    ],
)
def test_a_bad_query_is_refused(post, refused, query, status, word):
    refused(post([LIGHT], query), status, word)


@pytest.mark.parametrize(
    "option", [{"explain": "no"}, {"missing": "zero"}, {"on_error": "skip"}, {"stritc": True}]
)
def test_a_bad_option_is_refused(post, refused, option):
    refused(post([LIGHT], **option), 422, *option)


def test_a_bad_body_is_refused(admin, model, refused):
    path, json = f"{model}/predict", {"Content-Type": "application/json"}
    refused(admin.post(path, content=b'{"rows": [', headers=json), 400, "JSON")
    refused(admin.post(path, data={"rows": "[]"}), 415, "application/json")
    refused(admin.post(path, json=[LIGHT]), 422, "object")
    refused(admin.post(path, json={"rows": LIGHT}), 422, "list")
    refused(admin.post(path, json={"rows": [{"colour": "red"}]}), 422)


def test_a_caller_can_learn_what_to_send(callers, model):
    assert callers["predict"].call("GET", f"{model}/features?alias=latest") == {
        "model": "parcels",
        "version": 1,
        "target": "status",
        "classes": ["late", "on time"],
        "features": [
            {"name": "weather", "type": "categorical", "values": ["clear", "storm"]},
            {"name": "weight", "type": "numeric"},
        ],
        "tested": ["weather", "weight"],
        "fractions": [],
        "reading": None,
        "max_bytes": 64 * 2**20,
    }
