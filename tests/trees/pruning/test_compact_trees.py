"""Every pruner keeps what the compact learner promises, and each size has its own figures."""

from dataclasses import replace

import numpy as np
import pytest

from graftwood.trees.counting import count_rows
from graftwood.trees.decision import decide
from graftwood.trees.document.format import from_document, to_document
from graftwood.trees.evaluation.validation import cross_validate
from graftwood.trees.monotonic import directions_of, keeps_sides_apart
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.predictor import Predictor
from graftwood.trees.training import GrownTree, grow_for, prune_again
from tests.trees.pruning.test_pruners import METHODS
from tests.trees.tables import random_table, table_from


def recipe(growth=None, **more):
    return parse_recipe({"growth": {"algorithm": "compact", **(growth or {})}, **more})


def check_promises(learned, own):
    tree, table = from_document(to_document(learned.pruned)), learned.source.grown_on
    assert tree.sums == pytest.approx(count_rows(tree, table).sums)
    ends = Predictor(tree).predict(table.cells).nodes
    rows = np.bincount(ends, minlength=len(tree))[tree.is_leaf]
    assert rows.sum() == len(table)
    assert rows.min() >= own.growth.min_rows
    whole = np.bincount(ends, table.case_weights(), len(tree))
    assert tree.weight[tree.is_leaf] == pytest.approx(whole[tree.is_leaf])
    assert len(tree) == 2 * len(rows) - 1 <= 2 * own.max_leaves - 1
    label, directions = directions_of(own.growth.monotonic, tree.features, tree.target)
    assert keeps_sides_apart(tree, directions, tree.values[None, tree.is_leaf, label])


@pytest.mark.parametrize("seed", range(6))
def test_every_pruner_keeps_the_promises(seed):
    table = random_table(seed, rows=300, missing=0.1)
    numeric = [feature.name for feature in table.features if feature.type == "numeric"]
    rule = {"class": "k0", "decreasing": numeric} if numeric and seed % 2 else None
    growth = {"min_rows": 4, "monotonic": rule}
    options = {"max_leaves": 9, "class_weights": "balanced" if seed % 3 else None}
    grown = grow_for(table, recipe(growth, pruning={"method": "rep"}, **options))
    for pruning in METHODS:
        if pruning != {"method": "ccp"} or seed == 0:  # it searches ten times more
            own = recipe(growth, pruning=pruning, **options)
            check_promises(prune_again(grown, own), own)


def graftable(test, table, own):
    """A root test that does nothing, whose larger branch has this test."""
    leaf = {"class": "a", "counts": [1] * len(table.target.classes)}
    root = {"feature": "z", "test": "threshold", "threshold": 0.5, "children": [1, 4]}
    nodes = [leaf | root | {"missing_child": 0}, leaf | test | {"children": [2, 3]}, *[leaf] * 3]
    document = to_document(grow_for(table, own).tree) | {"nodes": nodes, "format": 2}
    tree = count_rows(from_document(document), table)
    return GrownTree(replace(tree, label=decide(tree.sums)), table, np.arange(len(table)), own)


@pytest.mark.parametrize(
    ("cells", "strangers", "test"),
    [
        ([1, 2], [None], {"test": "threshold", "threshold": 1.5}),
        (["p", "q"], [None], {"test": "subset", "groups": [["p"], ["q"]]}),
        (["p", "q"], ["r"], {"test": "subset", "groups": [["p"], ["q"]]}),
        (["p", "q"], ["p"], {"test": "subset", "groups": [["p"], ["q"]]}),
    ],
)
def test_a_graft_sends_new_values_whole_to_the_heavier_branch(cells, strangers, test):
    x = cells[:1] * 30 + cells[1:] * 20 + strangers * 3
    table = table_from({"z": [0] * 50 + [1] * 3, "x": x}, ["a"] * 30 + ["b"] * 20 + ["a"] * 3)
    own = recipe({"min_rows": 3}, pruning={"method": "ebp"})
    learned = prune_again(graftable({"feature": "x", **test}, table, own), own)
    check_promises(learned, own)
    root = to_document(learned.pruned)["nodes"][0]
    assert (root["feature"], root["grafted"]) == ("x", True)
    assert root.get("missing_child") == (0 if strangers == [None] else None)
    assert learned.pruned.sums.tolist() == [[33, 20], [33, 0], [0, 20]]


def test_a_graft_that_would_break_the_order_is_withheld():
    # With z at 0, the rate of c rises with x. The rows with z at 1 turn that round.
    rows = [(0, 1, "a")] * 30 + [(0, 2, "b")] * 20 + [(0, 2, "c")]
    rows += [(1, 1, "a")] * 4 + [(1, 1, "c")] * 3
    z, x, labels = zip(*rows, strict=True)
    table = table_from({"z": z, "x": x}, labels)
    test = {"feature": "x", "test": "threshold", "threshold": 1.5}
    for rule in (None, {"class": "c", "increasing": ["x"]}):
        own = recipe({"min_rows": 3, "monotonic": rule}, pruning={"method": "ebp"})
        learned = prune_again(graftable(test, table, own), own)
        check_promises(learned, own)
        assert learned.pruned.grafted.any() == (rule is None)
    assert learned.pruning_record()["grafts_withheld"] == "monotonic"


@pytest.mark.parametrize("method", ["none", "ebp"])
def test_each_size_is_validated_as_it_would_be_alone(method):
    table, pruning = random_table(4, rows=300), {"method": method}
    by_size = cross_validate(table, recipe(pruning=pruning, max_leaves=5), 2)["by_size"]
    assert [each["max_leaves"] for each in by_size] == list(range(1, 13))
    assert by_size[3]["error_rate"] < by_size[0]["error_rate"]
    for each in (by_size[1], by_size[4], by_size[11]):
        alone = cross_validate(table, recipe(pruning=pruning, max_leaves=each["max_leaves"]), 2)
        for figure in ("error_rate", "auc", "log_loss"):
            assert each[figure] == pytest.approx(alone[figure])
