"""The expected trees, decisions and predictions, checked in process."""

import json
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from graftwood.ingest.labelled import training_table
from graftwood.ingest.read import read_upload
from graftwood.ingest.requests.rows import RowReader
from graftwood.trees.document.format import from_document, to_document
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.predictor import Predictor
from graftwood.trees.training import train

OWN = Path(__file__).parents[1] / "conformance"
PUBLIC = Path(__file__).parents[3] / "shared" / "conformance"
CASES = {path.stem: path for root in (PUBLIC, OWN) for path in sorted(root.glob("cases/*.json"))}


@cache
def table_of(file, names):
    return training_table(read_upload(file, file.name, names)).table


def assert_same_nodes(got, wanted):
    assert len(got) == len(wanted)
    for index, (a, b) in enumerate(zip(got, wanted, strict=True)):
        for key in ("class", "feature", "test", "threshold", "children"):
            assert a.get(key) == b.get(key), (index, key)
        assert a.get("grafted", False) == b.get("grafted", False), index
        assert [*map(sorted, a.get("groups", []))] == [*map(sorted, b.get("groups", []))], index
    assert np.allclose([n["counts"] for n in got], [n["counts"] for n in wanted], atol=1e-3)


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    case, root = json.loads(CASES[name].read_text("utf-8")), CASES[name].parents[1]
    files = {field: root / path for field, path in case["files"].items()}
    table = table_of(files["file"], files.get("names"))
    learned = train(table, parse_recipe(case))

    assert_same_nodes(to_document(learned.grown)["nodes"], case["grown"])
    document = to_document(learned.pruned)
    assert_same_nodes(document["nodes"], case["pruned"])
    actions = Counter(each["action"] for each in learned.pruning_record()["decisions"])
    assert actions == Counter(case["actions"])

    predictor = Predictor(from_document(document))
    rows = RowReader(table.features).read([probe["row"] for probe in case["probes"]]).cells
    for row, probe in zip(rows, case["probes"], strict=True):
        answer = predictor.predict_row(row)
        assert answer.values == pytest.approx(probe["probabilities"], abs=1e-5)
        assert (answer.node, bool(answer.fallback)) == (probe.get("node"), probe["fallback"])
        if "reason" in probe:
            assert answer.fallback.reason == probe["reason"]
