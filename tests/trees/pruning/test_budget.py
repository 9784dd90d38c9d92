"""`max_leaves` after a classic pruner: against brute force, in the record, and on the path."""

import numpy as np
import pytest

from graftwood.trees.evaluation.validation import cross_validate
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.pruning.path import pruning_path, size_path
from graftwood.trees.pruning.pruners import errors_by_node
from graftwood.trees.training import grow_for, prune_again, train
from tests.trees.pruning.test_pruners import METHODS, small_tree, subtrees
from tests.trees.tables import random_table, table_from


def recipe(pruning, max_leaves=None, **more):
    return parse_recipe({"pruning": pruning, "max_leaves": max_leaves, **more})


def estimate(tree, method, options):
    """A tree's cost, worked out afresh from what each method says that it is."""
    leaf, weight, errors = tree.is_leaf, tree.weight, tree.loss
    if method == "ebp":
        return sum(
            w * tree.estimate.upper_error_rate(w, e)
            for w, e in zip(weight[leaf], errors[leaf], strict=True)
        )
    if method == "rep":
        _, wrong, stopped = errors_by_node(tree, options["holdout"], Monitor())
        return wrong[leaf].sum() + stopped[~leaf].sum()
    if method == "mep":
        right = (tree.sums + 2 * tree.values[0]).max(axis=1) / (weight + 2)
        return ((1 - right) * weight)[leaf].sum()
    if method == "cvp":
        return -(tree.gain * weight)[~leaf].sum()
    price = {"pep": 0.5, "ccp": options.get("alpha", 0) * weight[0], "none": 0}[method]
    return (errors + price)[leaf].sum()


@pytest.mark.parametrize("pruning", METHODS, ids=str)
def test_the_budget_keeps_the_best_subtree_and_records_its_cuts(pruning):
    method, tried = pruning["method"], 0
    for seed in range(12):
        grown = small_tree(seed, "rep" if method == "rep" else "none")
        whole = prune_again(grown, recipe(pruning))
        options = {**whole.outcome.details, "holdout": grown.set_aside}
        tree, earlier = whole.pruned, whole.pruning_record()["decisions"]
        cuts = [np.isin(np.arange(len(tree)), each) & ~tree.is_leaf for each in subtrees(tree)]
        smaller = [tree.cut(each)[0] for each in cuts]
        costs = [(each.is_leaf.sum(), estimate(each, method, options)) for each in smaller]
        for budget in range(1, tree.is_leaf.sum()):
            learned, tried = prune_again(grown, recipe(pruning, budget)), tried + 1
            least = min(cost for leaves, cost in costs if leaves <= budget)
            assert estimate(learned.pruned, method, options) == pytest.approx(least)
            fewest = min(leaves for leaves, cost in costs if cost <= least + 1e-9)
            assert learned.pruned.is_leaf.sum() == fewest
            check_record(learned, earlier)
        fits = prune_again(grown, recipe(pruning, int(tree.is_leaf.sum())))
        assert fits.pruning_record() == whole.pruning_record()
    assert tried >= 10


def check_record(learned, earlier):
    steps, tree = learned.pruning_record()["decisions"], learned.pruned
    own, added = steps[: len(earlier)], steps[len(earlier) :]
    assert [s | {"pruned_node": 0} for s in own] == [s | {"pruned_node": 0} for s in earlier]
    assert added
    for step in added:
        assert (step["action"], step["for_budget"]) == ("prune", True)
        assert tree.is_leaf[step["pruned_node"]]
        assert tree.weight[step["pruned_node"]] == pytest.approx(step["cases"])
    for step in own:
        if step["action"] == "keep" and step["pruned_node"] is not None:
            assert tree.features[tree.feature[step["pruned_node"]]].name == step["feature"]
            assert not tree.is_leaf[step["pruned_node"]]


def test_a_chain_deeper_than_the_stack_is_cut():
    table = table_from({"x": list(range(1500))}, ["a", "b"] * 750)
    learned = train(table, recipe({"method": "none"}, 1000, growth={"algorithm": "cart"}))
    assert learned.grown.size()["leaves"] == 1500
    assert learned.pruned.size()["leaves"] == 1000


def test_cross_validation_keeps_to_the_budget():
    report = cross_validate(random_table(0, rows=300), recipe({}, 4), 3)
    assert all(1 < fold["leaves"] <= 4 for fold in report["per_fold"])
    assert "by_size" not in report


@pytest.mark.parametrize("pruning", [{"method": "ebp"}, {"method": "ccp", "alpha": 0.001}])
def test_every_step_of_a_path_is_what_its_options_give(pruning):
    own = recipe(pruning, 5, growth={"algorithm": "cart"})
    grown = grow_for(random_table(0, rows=300), own)
    by_size = size_path(grown, own)["steps"]
    assert by_size[0]["leaves"] > 5 > by_size[-1]["leaves"] == 1
    assert 5 in [step["max_leaves"] for step in by_size]
    for step in by_size + pruning_path(grown, own)["steps"]:
        metrics = prune_again(grown, recipe(step["pruning"], step.get("max_leaves", 5))).metrics()
        assert metrics["size"]["pruned"]["leaves"] == step["leaves"] <= step.get("max_leaves", 5)
