"""Compare a running service with a stored case: both trees, the pruning, and predictions."""

import json
import uuid
from collections import Counter

import pytest

from tests.support.machine import REPO

FOLDER = REPO / "tests" / "conformance"
CASES = sorted(FOLDER.glob("cases/*.json"))


def check_case(client, path):
    case = json.loads(path.read_text())
    model = f"case-{uuid.uuid4().hex}"
    dataset = client.upload(file=FOLDER / case["files"]["file"])
    version = client.train(model, dataset, growth=case["growth"], pruning=case["pruning"])

    for stage in ("grown", "pruned"):
        tree = client.call("GET", f"{version}/tree", params={"stage": stage})
        assert tree["classes"] == case["classes"]
        for index, (got, wanted) in enumerate(zip(tree["nodes"], case[stage], strict=True)):
            assert _shape(got) == _shape(wanted), f"{stage} node {index}"
            assert got["counts"] == pytest.approx(wanted["counts"], abs=1e-3)

    decisions = client.call("GET", f"{version}/pruning")["decisions"]
    assert Counter(decision["action"] for decision in decisions) == Counter(case["actions"])

    predictions = client.predict(model, [probe["row"] for probe in case["probes"]])
    for got, probe in zip(predictions, case["probes"], strict=True):
        wanted = dict(zip(case["classes"], probe["probabilities"], strict=True))
        assert got["probabilities"] == pytest.approx(wanted, abs=1e-5)
        assert wanted[got["class"]] == pytest.approx(max(wanted.values()), abs=1e-5)
        assert got["node"] == probe.get("node")
        assert (got["fallback"] is not None) == probe["fallback"]
        if "reason" in probe:
            for field in ("node", "reason", "grafted"):
                assert got["fallback"][field] == probe[field]


def _shape(node):
    return {
        **{key: node.get(key) for key in ("class", "feature", "test", "threshold", "children")},
        "groups": [set(group) for group in node.get("groups", [])],
        "grafted": node.get("grafted", False),
    }
