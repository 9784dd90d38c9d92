import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

from graftwood.errors import InputError
from graftwood.trees.counting import feature_importance
from graftwood.trees.evaluation.proof import evaluate
from graftwood.trees.evaluation.validation import cross_validate
from graftwood.trees.monitor import Monitor, StoppedError
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.training import train
from tests.trees.tables import random_table, table_from

DEFAULT = parse_recipe({}, None)


@pytest.mark.parametrize("seed", range(6))
def test_cross_validation_pools_the_folds(seed):
    table, recipe = random_table(seed), parse_recipe({"seed": seed}, None)
    fold_of, confusion = table.folds(4, seed), 0
    for fold in range(4):
        tree = train(table.take(np.flatnonzero(fold_of != fold)), recipe).pruned
        test = table.take(np.flatnonzero(fold_of == fold))
        confusion = confusion + np.array(evaluate(tree, test)["confusion"])
    got = cross_validate(table, recipe, 4)
    assert np.allclose(got["confusion"], confusion)
    assert (got["method"], got["folds"], got["rows"]) == ("cross_validation", 4, len(table))
    assert json.loads(json.dumps(got, allow_nan=False)) == got


def test_noise_that_the_tree_learns_by_heart_scores_as_chance():
    rng = np.random.default_rng(0)
    table = table_from({"x": rng.random(400).tolist()}, rng.choice(["a", "b"], 400).tolist())
    recipe = parse_recipe({"growth": {"algorithm": "cart"}, "pruning": {"method": "none"}}, None)
    assert evaluate(train(table, recipe).pruned, table)["accuracy"] == 1
    assert cross_validate(table, recipe, 10)["accuracy"] == pytest.approx(0.5, abs=0.07)


def test_fewer_rows_than_folds_and_a_class_of_one_row():
    table = table_from({"x": [1, 2, 3, 4, 5, 6, 7]}, list("aaabbbc"))
    got = cross_validate(table, DEFAULT, 10)
    assert (got["folds"], got["per_class"][2]["recall"]) == (7, 0)
    with pytest.raises(InputError, match="at least 2 rows"):
        cross_validate(table.take(np.array([0])), DEFAULT, 10)


def test_a_class_new_in_the_test_data_counts_as_errors():
    table = table_from({"x": [1, 2, 3, 4, 5, 6]}, list("aaabbb"))
    test = table_from({"x": [1, 6, 6]}, list("abc"))
    got = evaluate(train(table, DEFAULT).pruned, test)
    assert (got["method"], got["errors"]) == ("test_dataset", 1)
    assert got["confusion"] == [[1, 0, 0], [0, 1, 0], [0, 1, 0]]
    json.dumps(got, allow_nan=False)


def test_cross_validation_can_be_stopped():
    monitor = Monitor()
    monitor.stop()
    with pytest.raises(StoppedError):
        cross_validate(random_table(0), DEFAULT, 3, monitor)


def test_importance_equals_scikit_learns_on_the_same_tree():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(500, 4)).astype(np.float32)
    labels = np.where(rows @ [3, 2, 1, 0] + rng.normal(size=500) > 0, "a", "b")
    table = table_from({str(i): rows[:, i].tolist() for i in range(4)}, labels.tolist())
    growth = {"algorithm": "cart", "max_depth": 3, "min_cases": 20}
    tree = train(
        table, parse_recipe({"growth": growth, "pruning": {"method": "none"}}, None)
    ).pruned
    model = DecisionTreeClassifier(max_depth=3, min_samples_leaf=20, random_state=0)
    wanted = {str(i): v for i, v in enumerate(model.fit(rows, labels).feature_importances_) if v}
    got = feature_importance(tree)
    assert {row["feature"]: row["importance"] for row in got} == pytest.approx(wanted)
    assert (got[0]["feature"], got[0]["usage"]) == ("0", 1)


def test_a_single_leaf_has_no_important_feature():
    table = replace(random_table(0, rows=20), y=np.zeros(20, np.int32))
    assert feature_importance(train(table, DEFAULT).pruned) == []
