"""Counting rows down a structure gives what filtering them one by one gives."""

from dataclasses import replace

import numpy as np
import pytest

from graftwood.trees.conditions import condition_of
from graftwood.trees.counting import cases_at, count_rows
from graftwood.trees.kernels.constants import LEAF, THRESHOLD
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.table import UNSEEN, Feature, Table
from graftwood.trees.targets.classes.target import Classes
from graftwood.trees.training import train
from graftwood.trees.tree import Tree
from tests.trees.tables import random_table, table_from

GROWTHS = [{}, {"subsets": True}, {"algorithm": "cart"}, {"missing": "most_common"}]


def learn(table, seed=0):
    weights = "balanced" if seed % 3 == 2 else None
    options = {"growth": GROWTHS[seed % 4], "class_weights": weights, "pruning": {"method": "ebp"}}
    return train(table, parse_recipe(options))


def blank(tree):
    return replace(tree, sums=np.zeros_like(tree.sums))


def meets(condition, cell):
    if condition.values is not None:
        return cell >= 0 and condition.feature.values[int(cell)] in condition.values
    return cell <= condition.up_to if condition.above is None else cell > condition.above


def naive_counts(tree, table):
    scale = (
        np.ones(len(tree.target.classes)) if tree.target.weights is None else tree.target.weights
    )
    counts, at = np.zeros_like(tree.sums), {0: dict(enumerate(table.case_weights()))}
    for node in range(len(tree)):
        for row, weight in at[node].items():
            counts[node, table.y[row]] += weight
        cells, children, known = table.cells[tree.feature[node]], tree.children(node), {}
        for child in children:
            condition = condition_of(tree, child)
            at[child] = {row: w for row, w in at[node].items() if meets(condition, cells[row])}
            known[child] = sum(w * scale[table.y[row]] for row, w in at[child].items())
        for child in children:
            share = known[child] / sum(known.values()) if any(known.values()) else 1 / len(known)
            if tree.common[children].any():
                share = tree.common[child]
            at[child] |= {row: w * share for row, w in at[node].items() if np.isnan(cells[row])}
    return counts


@pytest.mark.parametrize("seed", range(36))
def test_a_tree_recounted_on_its_own_rows_has_its_counts(seed):
    table = random_table(seed)
    learned = learn(table, seed)
    for tree in (learned.grown, learned.pruned):
        np.testing.assert_allclose(count_rows(blank(tree), table).sums, tree.sums, atol=1e-9)


@pytest.mark.parametrize("seed", range(24))
def test_other_rows_are_counted_as_a_naive_filter_counts_them(seed):
    table, rng = random_table(seed), np.random.default_rng(seed)
    tree = learn(table, seed).grown
    cells = rng.permuted(table.cells, axis=1)
    cells[rng.random(cells.shape) < 0.1] = np.nan
    cells[rng.random(cells.shape) < 0.05] = UNSEEN
    other = replace(table, cells=cells).take(np.arange(len(table) // 2))
    counted = count_rows(tree, other)
    np.testing.assert_allclose(counted.sums, naive_counts(tree, other), atol=1e-9)
    assert counted.label.tolist() == tree.label.tolist()
    scale = 1 if tree.target.weights is None else tree.target.weights
    for node in range(len(tree)):
        arrived = cases_at(tree, node, other).sums()
        np.testing.assert_allclose(arrived, counted.sums[node] * scale, atol=1e-9)


@pytest.mark.parametrize(
    ("cells", "missing", "weights"),
    [
        ([0, 0, 0, UNSEEN], "blend", [4, 3, 0]),
        ([0, 1, 1, 1, np.nan], "blend", [5, 1.25, 3.75]),
        ([0, 1, 1, 1, np.nan], "most_common", [5, 1, 4]),
        ([np.nan], "blend", [1, 0.5, 0.5]),
        ([], "blend", [0, 0, 0]),
    ],
)
def test_rows_with_no_branch_or_no_value(cells, missing, weights):
    table = table_from({"c": list("ppqq")}, list("aabb"))
    tree = replace(learn(table).grown, missing=missing)
    rows = replace(table, cells=np.array([cells], float), y=np.zeros(len(cells), np.int32))
    assert count_rows(tree, rows).weight.tolist() == weights


def test_a_table_that_is_coded_otherwise_is_refused():
    tree = learn(table_from({"c": list("ppqq")}, list("aabb"))).grown
    with pytest.raises(ValueError, match="the tree's features"):
        count_rows(tree, table_from({"c": list("qqpp")}, list("aabb")))


def ladder(tests):
    """Test i sends x <= i to a leaf, and the rest to the next test."""
    ids = np.arange(2 * tests + 1)
    is_test = (ids % 2 == 0) & (ids < 2 * tests)
    return Tree(
        features=(Feature("x", "numeric"),),
        target=Classes("y", ("a",)),
        parent=np.maximum((ids - 1) // 2 * 2, -1),
        test=np.where(is_test, THRESHOLD, LEAF),
        feature=np.where(is_test, 0, -1),
        threshold=np.where(is_test, ids // 2, np.nan),
        gain=np.full(len(ids), np.nan),
        label=np.zeros_like(ids),
        sums=np.zeros((len(ids), 1)),
        grafted=np.zeros(len(ids), bool),
        common=np.zeros(len(ids), bool),
        group_start=np.zeros(len(ids) + 1, int),
        group_values=np.zeros(0, np.int32),
    )


def test_depth_is_no_limit():
    tree, cells = ladder(3_000), np.arange(3_001.0)[None]
    counted = count_rows(
        tree, Table(tree.features, cells, Classes("y", ("a",)), np.zeros(3_001, np.int32))
    )
    assert (counted.weight[tree.is_leaf] == 1).all()
    assert counted.weight[~tree.is_leaf].tolist() == list(range(3_001, 1, -1))
