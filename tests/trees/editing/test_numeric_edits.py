"""Steering, refitting and retraining a tree whose target is a number or a rate."""

from dataclasses import replace

import numpy as np
import pytest

from graftwood.errors import InputError
from graftwood.trees.document.format import to_document
from graftwood.trees.document.validate import read_untrusted
from graftwood.trees.editing.edits import describe_edit, parse_edits
from graftwood.trees.editing.regrowing import regrow
from graftwood.trees.editing.steering import default_recipe, steer
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.predictor import Predictor
from graftwood.trees.table import Feature, Table
from graftwood.trees.targets.numbers.target import Number, Rate
from graftwood.trees.training import GrownTree, prune_again, train

FEATURES = Feature("age", "numeric"), Feature("area", "categorical", ("a", "b", "c"))
CUT = {"op": "split", "node": 0, "feature": "age", "threshold": 40}
SET = {"op": "set_value", "node": 1, "value": 1234.5}


def policies(task, seed=0):
    chance = np.random.default_rng(seed)
    age, area = chance.integers(18, 80, 3000), chance.integers(0, 3, 3000)
    cells, mean = np.array([age, area], float), 1.0 + 2 * (age > 50) + 2 * (area == 1)
    if task == "regression":
        return Table(FEATURES, cells, Number("y"), chance.normal(mean))
    years = chance.uniform(0.1, 1, 3000)
    y = np.column_stack([chance.poisson(mean * years), years])
    return Table(FEATURES, cells, Rate("y", "years"), y)


def true_value(table, rows):
    y = table.y[rows]
    return y.mean() if y.ndim == 1 else y[:, 0].sum() / y[:, 1].sum()


@pytest.fixture(params=["regression", "poisson"])
def task(request):
    return request.param


@pytest.fixture
def edit(task):
    table, recipe = policies(task), parse_recipe({"task": task})
    start = read_untrusted(to_document(train(table, recipe).pruned))

    def edit(*edits, tree=start, table=table, recipe=recipe, refit=False):
        made = steer(tree, parse_edits(list(edits)), table, recipe, refit=refit).tree
        return read_untrusted(to_document(made))

    return edit


def test_after_any_edit_each_leaf_has_the_value_of_its_rows(task, edit):
    table = policies(task)
    tree = edit(CUT, {"op": "split", "node": 2, "feature": "area"}, {"op": "grow", "node": 1})
    nodes = Predictor(tree).predict_each(table.cells).nodes
    assert tree.is_leaf.sum() >= 4
    for leaf in np.flatnonzero(tree.is_leaf):
        assert tree.values[leaf, 0] == pytest.approx(true_value(table, nodes == leaf))
        if task == "regression":
            assert tree.values[leaf, 1:] == pytest.approx(
                np.percentile(table.y[nodes == leaf], [10, 90])
            )


def test_a_value_set_by_hand_is_answered_and_can_be_taken_back(edit):
    plain, tree = edit(CUT), edit(CUT, SET)
    assert Predictor(tree).predict_row([20, 0]).values == (1234.5, *plain.values[1, 1:])
    assert (tree.title(1), describe_edit(SET)) == ("1,234.5", "Made node 1 answer 1,234.5.")
    assert tree.sums == pytest.approx(plain.sums)
    back = edit(SET | {"value": None}, tree=tree)
    assert (back.answer_set, back.values.tolist()) == (set(), plain.values.tolist())


def test_it_outlasts_refitting_pruning_and_retraining(task, edit):
    tree, other, recipe = edit(CUT, SET), policies(task, 1), parse_recipe({"task": task})
    refitted = edit(tree=tree, table=other, refit=True)
    assert refitted.values[1:, 0] == pytest.approx([1234.5, true_value(other, other.cells[0] > 40)])
    grown = GrownTree.from_edited(refitted, other, recipe, np.arange(len(other)))
    assert prune_again(grown, recipe).pruned.values[1, 0] == 1234.5
    retrained = regrow(tree, other, recipe)
    assert (retrained.threshold[0], retrained.values[1, 0], retrained.answer_set) == (
        40,
        1234.5,
        {1},
    )
    assert retrained.is_leaf.sum() > 2


def test_what_does_not_suit_the_target_is_refused(task, edit):
    faults = [
        ({"op": "set_class", "node": 1, "class": "a"}, "Use `set_value`"),
        (SET | {"node": 0}, "only a leaf's value"),
        (SET | {"value": 1e300 if task == "regression" else 0}, "`value`"),
    ]
    for faulty, detail in faults:
        with pytest.raises(InputError, match=detail) as refusal:
            edit(CUT, faulty)
        assert refusal.value.code == "invalid_edit"


def test_a_value_set_by_hand_must_keep_to_monotonic(task, edit):
    recipe = parse_recipe({"task": task, "growth": {"monotonic": {"increasing": ["age"]}}})
    with pytest.raises(InputError, match="may not fall as 'age' rises"):
        edit(CUT, SET, recipe=recipe)


def test_an_imported_tree_is_grown_further_by_the_learner_of_its_task(edit):
    tree = replace(edit(CUT), missing="blend")
    assert edit({"op": "grow", "node": 2}, tree=tree, recipe=default_recipe(tree)).is_leaf.sum() > 2
