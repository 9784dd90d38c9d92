"""Reasons, canaries, replays and log datasets, through the API and the command."""

import json
import shlex

import pytest
from click.testing import CliRunner

from graftwood.cli import main

CANARY = {"version": 3, "share": 0.25}


@pytest.fixture(scope="module")
def trees(admin, model):
    """A tree that knows about parcels, and one that always answers `late`."""
    flat = admin.upload(file=("flat.csv", b"weather,weight,status\n" + b"clear,10,late\n" * 4))
    paths = (f"{model}/versions/1", admin.train("always-late", flat))
    return [admin.call("GET", f"{path}/tree") for path in paths]


@pytest.fixture
def path(admin, trees, new_name):
    """A model of three versions, whose production has gone from 1 to 2. Only 2 is a poor one."""
    path = f"/models/{new_name}"
    for tree in (*trees, trees[0]):
        admin.call("POST", f"{path}/versions", tree)
    admin.call("PUT", f"{path}/aliases/production", {"version": 2, "reason": "Simpler <b>"})
    return path


@pytest.fixture
def alias(path):
    return f"{path}/aliases/production"


@pytest.fixture
def command(service, monkeypatch):
    monkeypatch.setenv("GRAFTWOOD_KEY", service.key)
    monkeypatch.setenv("GRAFTWOOD_URL", service.url)

    def run(line, code=0):
        result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.output

    return run


def moves(admin, alias):
    events = reversed(admin.call("GET", f"{alias}/history")["items"])
    return [(each["action"], each["previous"], each["version"], each["text"]) for each in events]


def standing(admin, path):
    model = admin.call("GET", path)
    return model["aliases"].get("production"), model["canaries"].get("production")


def test_a_canary_is_started_changed_and_rolled_back(admin, path, alias):
    started = admin.call("PUT", alias, {"version": 2, "canary": CANARY, "reason": "Try it"})
    assert (started["version"], started["canary"]) == standing(admin, path) == (2, CANARY)
    for _ in range(2):  # the second changes nothing
        admin.call("PUT", alias, {"canary": CANARY | {"share": 0.5}, "expected": 2})
    assert admin.call("POST", f"{alias}/rollback", {"reason": "Complaints"})["version"] == 2
    assert standing(admin, path) == (2, None)
    assert admin.call("POST", f"{alias}/rollback", {"reason": "Too simple"})["version"] == 1
    assert admin.post(f"{alias}/rollback").status_code == 409
    assert moves(admin, alias) == [
        ("promoted", None, 1, None),
        ("promoted", 1, 2, "Simpler <b>"),
        ("canary_set", None, 3, "25% of the traffic: Try it"),
        ("canary_set", 3, 3, "50% of the traffic"),
        ("canary_ended", 3, None, "Complaints"),
        ("rolled_back", 2, 1, "Too simple"),
    ]
    history = admin.call("GET", f"{path}/versions/3/export?format=bundle")["origin"]["history"]
    assert [(act["what"], act["text"]) for act in history] == [
        ("Made version 3 the canary of production", "25% of the traffic: Try it"),
        ("Changed the share of version 3, the canary of production", "50% of the traffic"),
        ("Ended the canary of production, version 3", "Complaints"),
    ]


def test_every_promotion_ends_a_canary(admin, parcels, trees, path, alias):
    ways = [
        (lambda: admin.call("PUT", alias, {"canary": None}), 2),
        (lambda: admin.call("PUT", alias, {"version": 2}), 2),
        (lambda: admin.call("POST", f"{path}/versions?promote=production", trees[0]), 4),
        (lambda: admin.train(path.removeprefix("/models/"), parcels, promote="production"), 5),
        (lambda: admin.call("PUT", alias, {"version": 3}), 3),
    ]
    for promote, number in ways:
        admin.call("PUT", alias, {"canary": CANARY})
        promote()
        assert standing(admin, path) == (number, None)
    assert [move[0] for move in moves(admin, alias)].count("canary_ended") == len(ways)
    admin.call("PUT", alias, {"version": 1, "canary": CANARY})
    assert standing(admin, path) == (1, CANARY)
    assert admin.delete(alias).is_success
    admin.call("PUT", alias, {"version": 1})
    assert standing(admin, path) == (1, None)


def test_a_refused_change_changes_nothing(admin, callers, path, alias, refused):
    admin.call("PUT", alias, {"canary": CANARY})
    for share in (0, -0.1, 1.5, "0.5", True, None):
        refused(
            admin.put(alias, json={"canary": CANARY | {"share": share}}), 422, "canary.share must"
        )
    refused(admin.put(alias, json={"reason": "No version"}), 422, "version")
    refused(admin.put(alias, json={"canary": 3}), 422, "canary")
    for reason in ("x" * 4001, "a\0b", 7):
        refused(admin.put(alias, json={"version": 1, "reason": reason}), 422, "reason")
    assert refused(admin.put(alias, json={"version": 3, "canary": CANARY}), 422) == "invalid_canary"
    refused(admin.put(alias, json={"version": 1, "canary": CANARY | {"version": 9}}), 404, "9")
    refused(admin.put(f"{path}/aliases/staging", json={"canary": CANARY}), 404, "staging")
    refused(admin.put(alias, json={"canary": None, "expected": 1}), 409)
    refused(callers["edit"].put(alias, json={"canary": None}), 403)
    refused(admin.delete(f"{path}/versions/3", params={"force": "true"}), 409, "canary")
    assert standing(admin, path) == (2, CANARY)


def test_a_challenger_goes_from_replay_to_production(admin, callers, path, command, refused):
    name = path.removeprefix("/models/")
    assert refused(admin.post(f"{path}/replay", json={"version": 3}), 409) == "log_empty"
    admin.call("PUT", f"{path}/log", {"id_column": "parcel", "days": 30})
    rows = [{"parcel": at, "weather": "clear", "weight": 11.5 + 5 * at} for at in range(10)]
    admin.predict(name, rows)
    assert "which is right is unknown" in command(f"replay {name} 3")
    refused(admin.post(f"{path}/log/dataset"), 409, "outcome")
    known = [{"id": at, "class": "on time" if at < 6 else "late"} for at in range(10)]
    admin.call("POST", f"{path}/outcomes", {"outcomes": known})
    for route in ("replay", "log/dataset"):
        refused(callers["predict"].post(f"{path}/{route}", json={"version": 3}), 403)

    printed = command(f"replay {name} 3 --since 2020-01-01")
    assert "otherwise than version 2 on 6 of 10 logged rows" in printed
    assert "right on 100.0%, and version 2 on 40.0%" in printed
    assert "unlikely to be chance (p = 0.031)" in printed
    assert "than version 1 on 0 of 10" in command(f"replay {name} 3 --against 1")
    assert "version 9" in command(f"replay {name} 3 --against 9", 1)
    assert "until must be like" in command(f"replay {name} 3 --until soon", 1)
    assert admin.call("GET", f"{path}/log")["entries"] == 10

    made = json.loads(command(f"log dataset {name} --name Parcels --json"))
    dataset = admin.call("GET", f"/datasets/{made['dataset']}")
    assert (dataset["name"], dataset["rows"]) == ("Parcels", 10)

    command(f"canary {name} 3", 2)
    command(f"canary {name} 3 --share 10", 2)
    assert "sends 10% to version 3" in command(f"canary {name} 3 --share 0.1")
    assert "production=2 (10% to version 3)" in command("models")
    assert "stays version 2" in command(f"rollback {name}")
    command(f"canary {name} 3 --share 1")
    assert admin.call("POST", f"{path}/predict", {"rows": rows[:1]})["version"] == 3
    assert "until both have outcomes" in command(f"log performance {name}")
    command(f"canary {name} 3 --share 0.5")
    admin.predict(name, [rows[0] | {"parcel": at} for at in range(100, 200)])
    known = [{"id": at, "class": "on time"} for at in range(100, 200)]
    admin.call("POST", f"{path}/outcomes", {"outcomes": known})
    printed = command(f"log performance {name}")
    assert "right on 100.0%, and version 2 on 0.0%. It is clearly more accurate." in printed
    assert "with no canary" in command(f"canary {name} --end")
    assert "is now version 3" in command(f"promote {name} 3 --reason 'Won its replay'")
    assert moves(admin, f"{path}/aliases/production")[-1] == ("promoted", 2, 3, "Won its replay")
