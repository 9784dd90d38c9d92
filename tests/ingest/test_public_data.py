"""The conformance tables read to the classes, values and order that their trees were built on."""

import json
import math
from functools import cache

import numpy as np
import pytest

from graftwood.ingest.labelled import labelled_like, training_table
from graftwood.ingest.read import read_upload
from graftwood.ingest.requests.rows import RowReader
from graftwood.trees.table import UNSEEN
from tests.support.machine import NO_SHARED, REPO

OWN = REPO / "tests" / "conformance"
SHARED = REPO.parent / "shared" / "conformance"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason=NO_SHARED)


@cache
def read(root, file, names=None):
    return read_upload(root / file, file, names and root / names)


@pytest.mark.parametrize("root", [OWN, pytest.param(SHARED, marks=needs_shared)])
def test_tables_agree_with_the_expected_trees(root):
    paths = sorted(root.glob("cases/*.json"))
    assert paths
    for path in paths:
        case = json.loads(path.read_text("utf-8"))
        dataset = read(root, **case["files"])
        table = training_table(dataset).table
        assert dataset.warnings == (), path
        assert list(table.target.classes) == case["classes"], path
        assert table.sums().tolist() == case["grown"][0]["counts"], path
        position = {feature.name: i for i, feature in enumerate(table.features)}
        for node in case["grown"]:
            if "threshold" in node:
                assert node["threshold"] in table.cells[position[node["feature"]]], path
            elif node.get("test") == "value":
                values = table.features[position[node["feature"]]].values
                order = [values.index(value) for (value,) in node["groups"]]
                assert order == sorted(order), path
        rows = [probe["row"] for probe in case["probes"]]
        answer = RowReader(table.features).read(rows)
        assert answer.warnings == []
        for row, cells in zip(rows, answer.cells, strict=True):
            for feature, cell in zip(table.features, cells, strict=True):
                value = row.get(feature.name)
                if value is None:
                    assert math.isnan(cell)
                elif feature.type == "numeric":
                    assert cell == value
                else:
                    known = value in feature.values
                    assert cell == (feature.values.index(value) if known else UNSEEN)


@needs_shared
@pytest.mark.parametrize(
    ("name", "rows"),
    [("vote", 135), ("crx", 200), ("hypo", 1258), ("labor-neg", 17), ("adult", 16281)],
)
def test_test_files_read_by_the_training_types(name, rows):
    train = training_table(read(SHARED, f"data/{name}.data", f"data/{name}.names")).table
    dataset = read(SHARED, f"data/{name}.test", f"data/{name}.names")
    test = labelled_like(dataset, train.features, train.target).table
    assert (len(test), test.target.classes) == (rows, train.target.classes)
    np.testing.assert_array_equal(test.cells, training_table(dataset).table.cells)
