from dataclasses import replace

import numpy as np
import pytest

from graftwood.errors import InputError
from graftwood.trees.document.format import from_document, to_document
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.predictor import Predictor
from graftwood.trees.table import Feature, Table
from graftwood.trees.targets.classes.target import Classes
from graftwood.trees.training import GrownTree, prune_again, train
from tests.trees.pruning.test_pruners import METHODS, varied
from tests.trees.tables import random_table


def loans(seed, rows=6_000):
    """About 3% default, and nowhere more than a fifth. No loan is ever void."""
    rng = np.random.default_rng(seed)
    cells = rng.random((2, rows))
    labels = (rng.random(rows) < np.where(cells[0] > 0.87, 0.2, 0.005)).astype(np.int32)
    features = (Feature("debt", "numeric"), Feature("age", "numeric"))
    return Table(features, cells, Classes("end", ("repaid", "default", "void")), labels)


def learn(table, **options):
    return train(table, parse_recipe(options))


def recall(tree, table):
    return Predictor(tree).predict(table.cells).labels[table.y == 1].mean()


def test_a_class_that_is_never_predicted_gets_a_warning_with_the_remedy():
    learned = learn(loans(0))
    [warning] = learned.warnings
    assert len(learned.pruned) == 1
    assert "'default'" in warning
    assert "class_weights" in warning
    assert "void" not in warning


def test_balanced_weights_find_the_rare_class_and_keep_true_rates():
    table = loans(0)
    learned = learn(table, class_weights="balanced", growth={"min_cases": 200})
    tree, totals = from_document(to_document(learned.pruned)), table.sums()
    assert tree.target.weights == pytest.approx([*(len(table) / (2 * totals[:2])), 1])
    assert recall(tree, loans(1)) > 0.7
    assert learned.warnings == []
    nodes = Predictor(tree).predict(table.cells).nodes
    for leaf in np.flatnonzero(tree.is_leaf):
        arrived = np.bincount(table.y[nodes == leaf], minlength=3)
        assert tree.sums[leaf].tolist() == arrived.tolist()


@pytest.mark.parametrize("pruning", METHODS, ids=str)
@pytest.mark.parametrize("seed", range(4))
def test_class_weights_shape_a_tree_as_case_weights_do(seed, pruning):
    table, options = random_table(seed, missing=0), {"growth": varied(seed), "pruning": pruning}
    heavier = replace(table, weights=table.case_weights() * np.where(table.y == 1, 4, 1))
    ours, wanted = learn(table, class_weights={"k1": 4}, **options), learn(heavier, **options)
    for name in ("parent", "feature", "label"):
        assert getattr(ours.pruned, name).tolist() == getattr(wanted.pruned, name).tolist()
    assert np.allclose(ours.pruned.sums * ours.pruned.target.weights, wanted.pruned.sums)


@pytest.mark.parametrize("weights", [None, "balanced"])
@pytest.mark.parametrize("decision", [None, {"costs": {"k0": 6}}, {"class": "k1", "cutoff": 0.1}])
def test_a_decision_can_be_changed_without_growing_again(weights, decision):
    table = random_table(5, rows=300, missing=0.1)
    first = learn(table, class_weights=weights, decision={"class": "k0", "cutoff": 0.01})
    wanted = parse_recipe({"class_weights": weights, "decision": decision})
    stored = GrownTree.from_stored(from_document(to_document(first.grown)), table, wanted)
    again, fresh = prune_again(stored, wanted).pruned, train(table, wanted).pruned
    assert again.target.decision == fresh.target.decision
    assert again.label.tolist() == fresh.label.tolist() != first.pruned.label.tolist()
    assert again.parent.tolist() == first.pruned.parent.tolist()


def test_a_cutoff_labels_the_leaves_that_reach_it():
    options = {"growth": {"algorithm": "cart", "max_depth": 1}, "pruning": {"method": "none"}}
    assert "cutoff" in learn(loans(0), **options).warnings[0]
    tree = learn(loans(0), decision={"class": "default", "cutoff": 0.1}, **options).pruned
    assert tree.label.tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"class_weights": "even"}, "class_weights must be"),
        ({"class_weights": [1, 2]}, "class_weights must be"),
        ({"class_weights": {"default": 0}}, r"class_weights\['default'\]"),
        ({"decision": {"class": "default", "cutoff": 2}}, "decision.cutoff"),
        ({"decision": {"costs": {"default": {"repaid": -1}}}}, "decision.costs"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_options_are_refused_before_the_classes_are_known(options, named):
    with pytest.raises(InputError, match=named):
        parse_recipe(options)


@pytest.mark.parametrize(
    "options", [{"class_weights": {"x": 2}}, {"decision": {"costs": {"x": 2}}}]
)
def test_an_unknown_class_is_refused_in_training(options):
    recipe = parse_recipe(options)
    assert parse_recipe(recipe.as_dict()) == recipe
    with pytest.raises(InputError, match="'x', which is not a class"):
        train(loans(0, rows=50), recipe)
