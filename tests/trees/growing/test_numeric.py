"""The compact learner on amounts and rates, against brute force, and the rules that it keeps."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from sklearn.metrics import mean_poisson_deviance, r2_score

from graftwood.errors import InputError
from graftwood.trees.boosting import fit_booster
from graftwood.trees.document.format import to_document
from graftwood.trees.document.validate import read_untrusted
from graftwood.trees.inspection.splits import explain_split
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.predictor import Predictor
from graftwood.trees.pruning.path import pruning_path, size_path
from graftwood.trees.table import Feature, Table
from graftwood.trees.targets.numbers.target import Number, Rate
from graftwood.trees.training import grow_for, prune_again, train
from tests.trees.growing.test_compact import EveryTest, Search, every_test, searcher
from tests.trees.tables import random_table

TASKS = pytest.mark.parametrize("task", ["regression", "poisson"])


def numeric(table, task, signal, seed=0):
    """The table with a noisy amount, or a count over an exposure, that rises with `signal`."""
    rng = np.random.default_rng(seed)
    if task == "regression":
        return replace(table, target=Number("y"), y=signal + rng.normal(size=len(table)))
    exposure = rng.uniform(0.2, 2, len(table))
    y = np.column_stack([rng.poisson(np.exp(signal / 2) * exposure), exposure])
    return replace(table, target=Rate("y", "years"), y=y)


def mixed(seed, task, **shape):
    table = random_table(seed, **shape)
    effects = np.nan_to_num(np.sin(table.cells[:3] + 1), nan=0.5)
    return numeric(table, task, 2 * effects.sum(axis=0), seed)


def of_numbers(cells, task, signal):
    features = tuple(Feature(f"x{index}", "numeric") for index in range(len(cells)))
    return numeric(Table(features, cells, Number("y"), signal), task, signal)


def recipe(task, max_leaves=None, pruning=None, **growth):
    options = {"growth": growth, "max_leaves": max_leaves, "pruning": pruning}
    return parse_recipe({"task": task, **options})


def grown(table, **options):
    return train(table, recipe(table.target.task, **options)).pruned


def leaf_loss(table, rows):
    y, weights = table.y[list(rows)], table.case_weights()[list(rows)]
    if y.ndim == 1:
        return weights @ (y - np.average(y, weights=weights)) ** 2
    rate = (weights @ y[:, 0]) / (weights @ y[:, 1])
    return 2 * sum(
        w * n * math.log(n / x / rate) for w, (n, x) in zip(weights, y, strict=True) if n
    )


@TASKS
@pytest.mark.parametrize("seed", range(6))
def test_with_every_test_tried_the_search_equals_brute_force(seed, task):
    table, min_rows = mixed(seed, task, rows=9, most_values=3), 1 + seed % 2
    table = replace(table, features=table.features[:2], cells=table.cells[:2])

    @cache
    def least(rows, leaves):
        if leaves == 1:
            return leaf_loss(table, rows) if len(rows) >= min_rows else math.inf
        costs = (
            least(left, size) + least(rows - left, leaves - size)
            for _, left in every_test(table, rows)
            for size in range(1, leaves)
        )
        return min(costs, default=math.inf)

    search = searcher(EveryTest, table, min_rows=min_rows)
    search.table = table
    due = np.array([least(frozenset(range(len(table))), leaves) for leaves in range(1, 5)])
    found = np.array([plan.cost for plan in search.run(4, Monitor())])
    assert found / found[0] == pytest.approx(due[due < math.inf] / due[0])


@TASKS
@pytest.mark.parametrize("seed", range(10))
def test_the_kernel_finds_each_features_best_test(seed, task):
    table = mixed(seed, task, rows=40, most_values=5)
    splitter, rows, due = searcher(Search, table).splitter, frozenset(range(len(table))), {}
    for feature, left in every_test(table, rows):
        share = (leaf_loss(table, left) + leaf_loss(table, rows - left)) / leaf_loss(table, rows)
        due[feature] = min(share, due.get(feature, math.inf))
    root = splitter.root()
    tests, whole = (
        splitter.best_tests(root, len(table.features)),
        splitter.objective.loss(root.sums),
    )
    assert {test.feature: test.loss / whole for test in tests} == pytest.approx(due)


@TASKS
@pytest.mark.parametrize("seed", range(4))
def test_each_size_keeps_its_rules_and_true_values_in_any_order_of_rows(seed, task):
    table, min_rows = mixed(seed, task, rows=500, weighted=seed > 1), 5 + 7 * seed
    own = recipe(task, min_rows=min_rows, round=seed == 1, guided=seed % 2 == 0)
    trees = grow_for(table, own).sizes(Monitor())
    assert 1 == len(trees[0]) < len(trees[-1]) <= 23
    for tree in map(read_untrusted, map(to_document, trees)):
        ends, weights = Predictor(tree).predict(table.cells).nodes, table.case_weights()
        assert np.bincount(ends)[tree.is_leaf].min() >= min_rows
        total, over = table.y.T if task == "poisson" else (table.y, 1)
        sums, sizes = (np.bincount(ends, weights * each)[tree.is_leaf] for each in (total, over))
        assert tree.values[tree.is_leaf, 0][sums != 0] == pytest.approx((sums / sizes)[sums != 0])
    other = grow_for(table.take(np.random.default_rng(seed).permutation(len(table))), own).tree
    for name in ("parent", "feature", "threshold", "group_values", "common"):
        np.testing.assert_array_equal(getattr(trees[-1], name), getattr(other, name))


@TASKS
@pytest.mark.parametrize("guided", [True, False])
def test_leaves_that_would_only_fit_noise_are_not_used(task, guided):
    cells = np.random.default_rng(1).normal(size=(10, 3000))
    assert len(grown(of_numbers(cells, task, np.zeros(3000)), guided=guided)) == 1
    rule = 2.0 * ((cells[0] > 0) & (cells[1] > -0.5))
    assert grown(of_numbers(cells, task, rule), guided=guided).size()["leaves"] == 3


@pytest.mark.parametrize("guided", [True, False])
def test_a_small_step_beside_a_large_one_is_found_exactly(guided):
    cells = np.random.default_rng(0).integers(0, 100_000, (2, 2000)).astype(float)
    table = of_numbers(cells, "regression", np.zeros(2000))
    tree = grown(replace(table, y=100.0 * (cells[0] > 34_871) + (cells[1] > 70_003)), guided=guided)
    assert sorted(tree.values[tree.is_leaf, 0]) == [0, 1, 100, 101]


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e12, 0), (1, 1e9)])
def test_the_unit_of_an_amount_changes_nothing(scale, shift):
    table, pruning = mixed(0, "regression", rows=400), {"method": "ccp", "alpha": 0.02}
    one, other = (
        grown(each, pruning=pruning, guided=False)
        for each in (table, replace(table, y=table.y * scale + shift))
    )
    assert len(one) > 1
    np.testing.assert_array_equal(one.threshold, other.threshold)


@TASKS
@pytest.mark.parametrize("seed", range(4))
def test_monotonic_needs_no_class(seed, task):
    cells = np.random.default_rng(seed).normal(size=(3, 800))
    wavy = cells[0] + 2 * np.sin(3 * cells[0]) - cells[1] + cells[2] - 2 * seed
    rule = {"increasing": ["x0"], "decreasing": ["x1"]}
    tree = grown(of_numbers(cells, task, wavy), monotonic=rule, guided=seed % 2 == 0)
    assert (tree.feature[~tree.is_leaf] < 2).any()
    for feature, sign in ((0, 1), (1, -1)):
        asked, values = cells.copy(), []
        for asked[feature] in np.linspace(-4, 4, 41):
            values.append(Predictor(tree).predict(asked).values[:, 0])
        assert (sign * np.diff(values, axis=0) >= -1e-9).all()


@TASKS
def test_the_paths_the_figures_and_a_splits_gain(task):
    table, own = mixed(0, task, rows=500), recipe(task, guided=False)
    trained = train(table, own)
    key, figures = "rmse" if task == "regression" else "deviance", trained.metrics()["training"]
    values = Predictor(trained.pruned).predict(table.cells).values[:, 0]
    if task == "regression":
        assert figures["r2"] == pytest.approx(
            r2_score(table.y, values, sample_weight=table.weights)
        )
    else:
        rates, weights = table.y[:, 0] / table.y[:, 1], table.y[:, 1] * table.case_weights()
        assert figures[key] == pytest.approx(
            mean_poisson_deviance(rates, values, sample_weight=weights)
        )
    assert trained.target.learning.training_figures(trained.pruned, None) == pytest.approx(figures)
    for path in (size_path(trained.source, own), pruning_path(trained.source, own)):
        losses = [step[f"training_{key}"] for step in path["steps"]]
        assert (path["estimate"], losses) == ("training", sorted(losses))
        assert losses[0] == pytest.approx(figures[key], rel=0.01)
    for step in path["steps"]:
        pruned = prune_again(trained.source, recipe(task, pruning=step["pruning"])).pruned
        assert pruned.size()["leaves"] == step["leaves"]
    stump = grown(table, max_leaves=2, guided=False)
    gains = [each.gain or 0 for each in explain_split(stump, 0, table, own)["features"]]
    assert max(gains) == pytest.approx(stump.gain[0], rel=0.05)


@TASKS
def test_cross_validation_chooses_alpha(task):
    table = mixed(1, task, rows=400)
    trained = train(table, recipe(task, pruning={"method": "ccp"}, guided=False))
    errors = [row["cross_validated_error_rate"] for row in trained.pruning_record()["sequence"]]
    assert min(errors) < 0.8 < errors[-1] < 1.1
    assert len(trained.pruned) > 1


@TASKS
def test_a_booster_answers_in_the_targets_unit(task):
    cells = np.random.default_rng(1).normal(size=(2, 2000))
    values = fit_booster(of_numbers(cells, task, 3 + cells[0])).predict(cells)[:, 0]
    assert (
        r2_score(3 + cells[0] if task == "regression" else np.exp(1.5 + cells[0] / 2), values)
        > 0.85
    )


@TASKS
def test_one_value_and_one_row_give_a_leaf(task):
    table = mixed(0, task, rows=100)
    for each in (
        table.take(np.arange(1)),
        replace(table, y=table.y * (0 if table.y.ndim == 1 else [0, 1])),
    ):
        trained = train(each, recipe(task))
        assert len(trained.pruned) == 1
        assert np.isfinite(trained.pruned.values).all()
        assert trained.metrics()["training"]["cases"] > 0
    assert ("a count of 0" if task == "poisson" else "the value 0") in trained.warnings[0]


def test_counts_that_vary_less_than_poissons_get_their_leaves():
    cells = np.random.default_rng(1).normal(size=(3, 200))
    y = np.column_stack([5 + cells[0], np.ones(200)])
    tree = grown(replace(of_numbers(cells, "poisson", cells[0]), y=y))
    assert tree.size()["leaves"] > 6


@pytest.mark.parametrize(
    ("options", "name"),
    [
        *(({"growth": {"algorithm": each}}, each) for each in ("c45", "id3", "cart")),
        *(({"pruning": {"method": each}}, each) for each in ("ebp", "pep", "rep", "mep", "cvp")),
        ({"pruning": {"confidence": 0.1}}, "confidence"),
        ({"growth": {"min_cases": 3}}, "min_cases"),
        ({"growth": {"objective": "error"}}, "objective"),
        ({"growth": {"monotonic": {"class": "a", "increasing": ["x"]}}}, "monotonic.class"),
        ({"class_weights": "balanced"}, "class_weights"),
        ({"decision": {"class": "a", "cutoff": 0.5}}, "decision"),
    ],
)
def test_what_only_classes_have_is_refused_by_name(options, name):
    with pytest.raises(InputError, match=f"{name} is only for classes, and the task is poisson"):
        parse_recipe({"task": "poisson", **options})


def test_stored_options_are_accepted_again_and_a_recipe_for_classes_is_not():
    stored = recipe("regression", min_rows=5).as_dict()
    assert parse_recipe({"task": "regression", **stored}).as_dict() == stored
    with pytest.raises(InputError, match="c45 is only for classes"):
        train(mixed(0, "regression", rows=50), parse_recipe({}))
