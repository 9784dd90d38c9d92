"""What the dashboard says of pruning agrees with the pruned tree."""

from collections import Counter

import numpy as np
import pytest

from graftwood.ingest.labelled import training_table
from graftwood.ingest.read import read_upload
from graftwood.trees.editing.steering import steer
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.training import train
from graftwood.web.dashboard.version.viewer import Outline
from graftwood.web.dashboard.wording import verdict
from tests.support.conformance import FOLDER
from tests.trees.tables import table_from

PRUNINGS = [{"method": method} for method in ("ebp", "pep", "rep", "mep")] + [
    {"confidence": 0.05},
    {"method": "ccp", "alpha": 0.005},
    {"method": "cvp", "critical_value": 0.3},
]


@pytest.mark.parametrize("pruning", PRUNINGS, ids=str)
def test_the_tests_shown_as_standing_are_those_of_the_pruned_tree(pruning):
    def tests(tree, nodes):
        return Counter((tree.feature[n], str(tree.threshold[n]), bool(g)) for n, g in nodes)

    for file in FOLDER.glob("synthetic/*.csv"):
        recipe = parse_recipe({"pruning": pruning})
        learned = train(training_table(read_upload(file, file.name)).table, recipe)
        grown, pruned, decisions = (
            learned.grown,
            learned.pruned,
            learned.pruning_record()["decisions"],
        )
        fates = Outline.of_grown(grown, decisions).fates
        standing = [n for n in np.flatnonzero(~grown.is_leaf) if fates[n] in ("", "raised")]
        assert tests(grown, ((n, fates[n]) for n in standing)) == tests(
            pruned, ((n, pruned.grafted[n]) for n in np.flatnonzero(~pruned.is_leaf))
        )
        for decision in decisions:
            opening = {"keep": "Kept", "prune": "Cut", "graft": "Grafted"}[decision["action"]]
            assert verdict(decision, recipe.pruning.method).startswith(opening)


def test_a_search_puts_an_exact_name_before_heavier_matches():
    table = table_from({"x": ["female"] * 9 + ["male"] * 3}, ["a"] * 9 + ["b"] * 3)
    outline = Outline(train(table, parse_recipe({})).pruned)
    matches, total = outline.search("MALE")
    assert [outline.describe(node)["branch"] for node in matches] == ["x = male", "x = female"]
    assert total == 2
    assert outline.search("#2") == outline.search("Node 2") == ([2], 1)
    assert outline.search("#3") == ([], 0)


def test_a_search_finds_a_label_as_it_is_drawn_or_typed():
    columns = {
        "job": ["student", "retired", "clerk", "clerk"] * 9,
        "balance": [1, 1, 1500, 2000] * 9,
    }
    table = table_from(columns, ["a", "a", "b", "c"] * 9)
    tree = train(table, parse_recipe({"growth": {"algorithm": "compact", "min_rows": 1}})).pruned
    edits = [
        {"op": "split", "node": 0, "feature": "job", "groups": [["student", "retired"], ["clerk"]]},
        {"op": "split", "node": 2, "feature": "balance", "threshold": 1500},
    ]
    outline = Outline(steer(tree, edits, table, parse_recipe({})).tree)
    for text, nodes in [
        ("job = student", [1]),
        ("Job=Clerk", [2]),
        (outline.describe(1)["branch"], [1]),
        ("1500", [3, 4]),
        ("balance <= 1,500", [3]),
        ("balance", [2]),
        ("4", [4]),
        ("job = pilot", []),
    ]:
        assert outline.search(text) == (nodes, len(nodes)), text
