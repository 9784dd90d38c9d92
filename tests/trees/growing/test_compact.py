"""The compact learner against brute force, and the rules that its trees must keep."""

import itertools
import math
import threading
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from graftwood.trees.counting import count_rows
from graftwood.trees.document.format import to_document
from graftwood.trees.document.validate import read_untrusted
from graftwood.trees.growing.compact.bins import bin_table
from graftwood.trees.growing.compact.search import Search, Splitter
from graftwood.trees.growing.compact.search import Test as BinaryTest  # or pytest would collect it
from graftwood.trees.inspection.splits import explain_split
from graftwood.trees.monitor import Monitor, StoppedError
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.predictor import Predictor
from graftwood.trees.table import Feature, Table
from graftwood.trees.targets.classes.target import Classes
from graftwood.trees.training import grow_for, train
from tests.trees.tables import random_table


def recipe(max_leaves=None, class_weights=None, decision=None, **growth):
    options = {"max_leaves": max_leaves, "class_weights": class_weights, "decision": decision}
    return parse_recipe({"growth": {"algorithm": "compact", **growth}, **options})


def compact(table, **options):
    return train(table, recipe(**options)).pruned


def numbers(cells, labels):
    features = tuple(Feature(f"x{index}", "numeric") for index in range(len(cells)))
    return Table(
        features, np.array(cells, float), Classes("y", ("a", "b")), labels.astype(np.int32)
    )


def every_test(table, rows):
    """Each way of parting these rows by one feature, as the feature and the rows that go left."""
    for index, feature in enumerate(table.features):
        cells = {row: table.cells[index, row] for row in rows}
        gaps = {row for row in rows if math.isnan(cells[row])}
        values = sorted({cells[row] for row in rows - gaps})
        groups = [values[:size] for size in range(1, len(values) + 1)]
        if feature.type == "categorical":
            groups = [g for n in range(len(values)) for g in itertools.combinations(values, n + 1)]
        for group in groups:
            left = frozenset(row for row in rows if cells[row] in group)
            yield from ((index, side) for side in {left, left | gaps} if side != rows)


def leaf_cost(table, rows, objective):
    counts = np.bincount(table.y[list(rows)], table.case_weights()[list(rows)])
    if objective == "error":
        return counts.sum() - counts.max()
    return -sum(count * math.log(count / counts.sum()) for count in counts if count)


class EveryTest(Search):
    def tests_to_try(self, node):
        bins, tests = self.splitter.bins, []
        for feature, left in every_test(self.table, frozenset(node.rows.tolist())):
            width = bins.starts[feature + 1] - bins.starts[feature]
            goes_left, seen = (
                np.isin(np.arange(width), bins.codes[list(rows), feature])
                for rows in (left, node.rows)
            )
            if min(len(left), len(node.rows) - len(left)) >= self.splitter.rules.min_rows:
                tests.append(BinaryTest(feature, goes_left, seen, math.nan))
        return tests


def searcher(kind, table, objective="log_loss", min_rows=1):
    bins = bin_table(table, Monitor())
    measure = table.target.learning.objective(objective, None, bins)
    splitter = Splitter(bins, table, recipe(min_rows=min_rows).growth, measure)
    return kind(splitter, None)


@pytest.mark.parametrize("objective", ["log_loss", "error"])
@pytest.mark.parametrize("seed", range(8))
def test_with_every_test_tried_the_search_equals_brute_force(seed, objective):
    table, min_rows = random_table(seed, rows=9, most_values=3), 1 + seed % 2
    table = replace(table, features=table.features[:2], cells=table.cells[:2])

    @cache
    def least(rows, leaves):
        if leaves == 1:
            return leaf_cost(table, rows, objective) if len(rows) >= min_rows else math.inf
        costs = (
            least(left, size) + least(rows - left, leaves - size)
            for _, left in every_test(table, rows)
            for size in range(1, leaves)
        )
        return min(costs, default=math.inf)

    search = searcher(EveryTest, table, objective, min_rows)
    search.table = table
    due = [least(frozenset(range(len(table))), leaves) for leaves in range(1, 5)]
    found = [plan.cost for plan in search.run(4, Monitor())]
    assert found == pytest.approx([cost for cost in due if cost < math.inf], abs=1e-4)


@pytest.mark.parametrize("seed", range(30))
def test_the_kernel_finds_each_features_best_test(seed):
    table = random_table(seed, rows=40, most_values=5)
    table = replace(table, y=table.y % 2, target=Classes("y", ("a", "b")))  # then an order is exact
    splitter, rows, due = searcher(Search, table).splitter, frozenset(range(len(table))), {}
    for feature, left in every_test(table, rows):
        loss = leaf_cost(table, left, "log_loss") + leaf_cost(table, rows - left, "log_loss")
        due[feature] = min(loss, due.get(feature, math.inf))
    tests = splitter.best_tests(splitter.root(), len(table.features))
    assert {test.feature: test.loss for test in tests} == pytest.approx(due)


@pytest.mark.parametrize("seed", range(16))
def test_each_size_keeps_its_rules_and_true_counts(seed):
    table, min_rows = random_table(seed, rows=400), 5 + 3 * seed
    options = {"objective": ["log_loss", "error"][seed % 2], "round": seed % 3 == 0}
    options |= {"class_weights": "balanced" if seed % 4 == 0 else None, "max_depth": 3 + seed % 3}
    trees = grow_for(table, recipe(min_rows=min_rows, **options)).sizes(Monitor())
    leaves = [int(tree.is_leaf.sum()) for tree in trees]
    assert leaves == sorted(set(leaves))
    assert leaves[0] == 1 < leaves[-1] <= 12
    for tree in map(read_untrusted, map(to_document, trees)):
        ends = Predictor(tree).predict(table.cells, "blend").nodes
        assert tree.is_leaf[ends].all()
        assert np.bincount(ends)[tree.is_leaf].min() >= min_rows
        assert tree.depth.max() <= options["max_depth"]
        counts = np.zeros_like(tree.sums)
        np.add.at(counts, (ends, table.y), table.case_weights())
        np.testing.assert_allclose(counts[tree.is_leaf], tree.sums[tree.is_leaf])
        np.testing.assert_allclose(count_rows(tree, table).sums, tree.sums)


@pytest.mark.parametrize("seed", range(12))
def test_monotonic_holds_for_rows_that_differ_in_one_feature(seed):
    table, rng = random_table(seed, rows=600), np.random.default_rng(seed)
    wavy = rng.normal(size=(2, 600)) + np.sin(table.y * 2.0) * [[1], [-1]]
    wavy[rng.random((2, 600)) < 0.1] = np.nan
    features = (Feature("up", "numeric"), Feature("down", "numeric"), *table.features)
    table = replace(table, features=features, cells=np.vstack([wavy, table.cells]))
    rule = {"class": "k1", "increasing": ["up"], "decreasing": ["down"]}
    weights = "balanced" if seed % 2 else None
    tree = compact(table, monotonic=rule, class_weights=weights, round=seed % 3 == 0, max_leaves=16)
    assert (tree.feature[~tree.is_leaf] < 2).any()
    # Shuffled columns make rows that training never had, some of which fall back.
    rows = np.array([rng.permutation(cells) for cells in table.cells])
    for feature, sign in ((0, 1), (1, -1)):
        rates = []
        for value in np.linspace(-4, 4, 41):
            asked = rows.copy()
            asked[feature] = value
            rates.append(Predictor(tree).predict(asked).values[:, 1])
        assert (sign * np.diff(rates, axis=0) >= -1e-8).all()


@pytest.mark.parametrize("seed", range(8))
def test_the_order_of_the_rows_changes_nothing(seed):
    table = random_table(seed, rows=500, weighted=True)
    shuffled = table.take(np.random.default_rng(seed).permutation(len(table)))
    one, other = (compact(each, class_weights="balanced") for each in (table, shuffled))
    for name in ("parent", "feature", "threshold", "group_values", "common", "label"):
        np.testing.assert_array_equal(getattr(one, name), getattr(other, name))


def test_threads_that_grow_at_once_get_the_same_tree():
    table, documents = random_table(3, rows=30_000), []
    work = [
        threading.Thread(target=lambda: documents.append(to_document(compact(table)))) for _ in "ab"
    ]
    for thread in work:
        thread.start()
    for thread in work:
        thread.join()
    assert documents == [to_document(compact(table))] * 2


@pytest.mark.parametrize("objective", ["log_loss", "error"])
def test_leaves_that_would_only_fit_noise_are_not_used(objective):
    rng = np.random.default_rng(0)
    cells, chance = rng.normal(size=(10, 3000)), rng.random(3000)
    assert len(compact(numbers(cells, chance < 0.5), objective=objective)) == 1
    rule = np.where((cells[0] > 0) & (cells[1] > -0.5), 0.85, 0.15)
    assert compact(numbers(cells, chance < rule), objective=objective).size()["leaves"] == 3


def test_a_test_that_pays_only_by_those_below_is_found():
    cells = np.random.default_rng(0).integers(0, 2, (4, 800))
    tree = compact(numbers(cells, cells[1] ^ cells[2]))
    assert (tree.size()["leaves"], tree.loss[tree.is_leaf].sum()) == (4, 0)


def test_a_gap_is_a_signal():
    rng = np.random.default_rng(0)
    labels, cells = rng.random(500) < 0.3, rng.normal(size=(2, 500))
    cells[1, labels] = np.nan
    table = numbers(cells, labels)
    document = to_document(tree := compact(table))
    assert (document["format"], document["nodes"][0]["missing_child"]) == (2, 1)
    answers = Predictor(read_untrusted(document)).predict(np.array([[0, 0], [np.nan, 1e300]]))
    assert answers.labels.tolist() == [1, 0]
    split = explain_split(tree, 0, table, recipe())
    assert (split["best"], split["features"][1].missing_child) == ("x1", 1)
    assert split["features"][1].gain == pytest.approx(split["impurity"])


def test_a_threshold_is_exact_or_round_where_that_costs_next_to_nothing():
    rng = np.random.default_rng(1)
    income = rng.integers(0, 100_000, (1, 5000))
    low, high = income[income <= 34_871].max(), income[income > 34_871].min()
    sharp = numbers(income, income[0] > 34_871)
    assert compact(sharp).threshold[0] == (low + high) / 2
    assert low <= compact(sharp, round=True).threshold[0] < high
    gradual = numbers(income, income[0] + rng.normal(0, 9000, 5000) > 34_871)
    assert compact(gradual, max_leaves=2).threshold[0] % 1000 != 0
    assert compact(gradual, max_leaves=2, round=True).threshold[0] % 1000 == 0


def test_the_search_by_errors_follows_the_weights_and_the_decision():
    rng = np.random.default_rng(0)
    cells = rng.random((2, 4000))
    table = numbers(cells, rng.random(4000) < np.where(cells[0] > 0.8, 0.3, 0.02))
    assert len(compact(table, objective="error")) == 1
    for options in (
        {"class_weights": "balanced"},
        {"decision": {"class": "b", "cutoff": 0.1}},
        {"decision": {"costs": {"b": 9}}},
    ):
        assert compact(table, objective="error", **options).label.tolist()[1:] == [0, 1]
    heavy = replace(table, weights=np.where(table.y, 9.0, 1.0))
    assert compact(heavy, objective="error").label.tolist()[1:] == [0, 1]


def test_any_number_of_classes_and_the_smallest_tables():
    codes = np.repeat(np.arange(30), 20)
    feature = Feature("kind", "categorical", tuple(map(str, range(30))))
    table = Table(
        (feature,), codes[None] + 0.0, Classes("y", feature.values), codes.astype(np.int32)
    )
    tree = compact(table, max_leaves=30)
    assert (tree.size()["leaves"], tree.loss[tree.is_leaf].sum()) == (30, 0)
    for rows in ([0], [0, 1], [0, 599]):
        assert len(compact(table.take(np.array(rows)))) == 1
    assert len(compact(numbers(np.full((1, 50), np.nan), np.arange(50) % 2))) == 1


def test_it_can_be_stopped():
    monitor = Monitor()
    monitor.stop()
    with pytest.raises(StoppedError):
        train(random_table(0, rows=300), recipe(), monitor)


def test_too_few_rows_for_two_leaves_are_named_as_the_cause():
    table = numbers([range(14)], np.arange(14) // 7)
    assert "14 rows are too few for two leaves of 10" in train(table, recipe()).warnings[0]
    assert train(table, recipe(min_rows=7)).warnings == []
