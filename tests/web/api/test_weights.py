"""A `weight` column's scale, in new versions and in those stored without `scales_weights`."""

from dataclasses import replace

import numpy as np
import pytest

from graftwood.ingest.labelled import LabelledRows
from graftwood.versions.cases import to_learn_from
from tests.trees.tables import random_table


def weighted(admin, scale):
    rng = np.random.default_rng(0)
    x, weights = rng.random(200).round(3), rng.lognormal(size=200) * scale
    late = x + rng.normal(size=200) / 8 > 0.6
    rows = "".join(f"{a},{w},{y}\n" for a, w, y in zip(x, weights, late, strict=True))
    return admin.upload(file=("weighted.csv", f"x,w,y\n{rows}".encode()))


def test_a_column_of_shares_gives_one_tree_at_any_scale(admin, new_name):
    small, large = (weighted(admin, scale) for scale in (1e-4, 300))
    first, second = (admin.train(new_name, data, weight="w") for data in (small, large))
    for action, body in (("prune", {"pruning": {}}), ("edit", {"dataset": large["id"]})):
        assert admin.wait(admin.call("POST", f"{first}/{action}", body))["state"] == "succeeded"
    wanted = admin.call("GET", f"{first}/tree")["nodes"]
    assert len(wanted) > 1
    assert sum(wanted[0]["counts"]) == pytest.approx(200)
    for path in (second, *(f"/models/{new_name}/versions/{number}" for number in (3, 4))):
        counts = [node["counts"] for node in admin.call("GET", f"{path}/tree")["nodes"]]
        assert np.array(counts) == pytest.approx(np.array([node["counts"] for node in wanted]))


def test_a_version_stored_without_the_option_keeps_its_weights():
    table = replace(random_table(0, rows=20), weights=np.full(20, 0.25))
    rows, options = LabelledRows(table, np.arange(20), 0, []), {"target": "y", "weight": "w"}
    assert to_learn_from(rows, options).table.weights.sum() == 5
    assert to_learn_from(rows, options | {"scales_weights": True}).table.weights.sum() == 20
