"""The kernels give the trees that the plain definitions give."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import xlogy

from graftwood.trees.document.format import to_document
from graftwood.trees.estimate import Estimate
from graftwood.trees.growing.greedy import grow
from graftwood.trees.kernels.constants import ACTIONS, TESTS
from graftwood.trees.kernels.growing.entries import sort_entries
from graftwood.trees.kernels.growing.state import CASE_MASK, CLASS_BITS, RANK_SHIFT, UNKNOWN_ENTRY
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.recipe import parse_growth
from graftwood.trees.pruning.ebp import prune_by_errors
from graftwood.trees.table import Feature, Table
from graftwood.trees.targets.classes.target import Classes
from tests.trees.kernels import naive_ebp, naive_grow
from tests.trees.tables import random_table

GROWTHS = [
    {},
    {"criterion": "gain", "min_cases": 1},
    {"subsets": True},
    {"subsets": True, "criterion": "gain", "missing": "most_common"},
    {"missing": "most_common", "thresholds": "midpoint"},
    {"algorithm": "id3", "min_gain": 0.05},
    {"algorithm": "cart", "max_depth": 4},
    {"algorithm": "cart", "min_cases": 3, "missing": "most_common"},
]


def assert_same(tree, root):
    nodes = list(root.walk())
    assert [TESTS[test] for test in tree.test] == [node.test for node in nodes]
    assert tree.feature.tolist() == [node.feature for node in nodes]
    assert tree.label.tolist() == [node.label for node in nodes]
    assert tree.grafted.tolist() == [node.grafted for node in nodes]
    np.testing.assert_array_equal(tree.threshold, [node.threshold for node in nodes])
    np.testing.assert_allclose(tree.sums, [node.counts for node in nodes], atol=1e-9)
    for index, node in enumerate(nodes):
        children = tree.children(index)
        assert tree.common[children].tolist() == [c is node.common for c in node.children]
        if node.groups:
            assert [tree.group(child).tolist() for child in children] == node.groups


def check(table, growth, estimate, grafting=True, threads=1):
    grown, root = grow(table, growth), naive_grow.grow(table, growth)
    assert_same(grown, root)
    outcome, wanted = prune_by_errors(grown, table, estimate, grafting, Monitor(), threads), []
    cases = list(enumerate(table.case_weights()))
    naive_ebp.prune(table, root, cases, estimate, grafting, wanted)
    assert_same(outcome.tree, root)
    got = outcome.steps
    assert [ACTIONS[action] for action in got.action] == [row[0] for row in wanted]
    figures = np.column_stack([got.keep, got.leaf, np.fmin(got.graft, np.inf)])
    np.testing.assert_allclose(figures.ravel(), np.ravel([row[1:] for row in wanted]), atol=1e-7)


@pytest.mark.parametrize("variant", range(len(GROWTHS)))
def test_growing_and_pruning(variant):
    for seed in range(25):
        estimate = Estimate(
            [0.25, 0.05, 0.6][seed % 3], ["c45", "c45", "exact", "wilson"][seed % 4]
        )
        table = random_table(100 * variant + seed)
        check(
            table,
            parse_growth(GROWTHS[variant]),
            estimate,
            grafting=seed % 7 > 0,
            threads=1 + seed % 2,
        )


@pytest.mark.parametrize("options", [{}, {"min_cases": 30}, {"algorithm": "cart", "max_depth": 2}])
def test_larger_nodes_and_wide_categories(options):
    for seed in range(4):
        table = random_table(seed, rows=560, missing=[0, 0.3][seed % 2], most_values=70)
        check(table, parse_growth(options), Estimate())


@pytest.mark.parametrize("seed", range(4))
def test_neither_threads_nor_row_order_change_the_tree(seed):
    table, growth = random_table(seed, rows=30_000, missing=0.03 * seed), parse_growth({})

    def learned(table, threads):
        grown = grow(table, growth, threads=threads)
        outcome = prune_by_errors(grown, table, Estimate(), True, Monitor(), threads)
        return (grown, outcome.tree), outcome.steps.as_rows(grown)

    (alone, steps), (together, their_steps) = learned(table, 1), learned(table, 5)
    assert [*map(to_document, alone)] == [*map(to_document, together)]
    assert steps == their_steps
    shuffled, _ = learned(table.take(np.random.default_rng(seed).permutation(len(table))), 2)
    for a, b in zip(alone, shuffled, strict=True):
        np.testing.assert_allclose(a.sums, b.sums, atol=1e-7)
        assert to_document(replace(b, sums=a.sums, gain=a.gain)) == to_document(a)


@pytest.mark.parametrize("seed", range(30))
def test_the_sort_ranks_as_numpy_does(seed):
    rng, size = np.random.default_rng(seed), [1, 2, 500][min(seed, 2)]
    odd = [0.0, -0.0, 5e-324, -5e-324, 1e300, -1e300, np.nan, -np.nan]
    column = rng.choice([1.0, -3.0]) + rng.integers(200, size=size) * 10.0 ** -rng.integers(17)
    column = np.where(rng.random(size) < seed % 3 / 10, rng.choice(odd, size), column)
    entries, spare = np.empty((2, size), np.int64)
    sort_entries(column, np.zeros(size, np.int32), entries, spare)
    cases, known = entries >> CLASS_BITS & CASE_MASK, entries < UNKNOWN_ENTRY
    assert sorted(cases) == list(range(size))
    np.testing.assert_array_equal(column[cases], np.sort(column))
    assert (known == ~np.isnan(column[cases])).all()
    ranks = np.unique(column[cases[known]], return_inverse=True)[1]
    assert (entries[known] >> RANK_SHIFT == ranks).all()


@pytest.mark.parametrize("seed", range(60))
def test_the_bounded_scan_finds_the_cut_that_scoring_all_finds(seed):
    rng, size, classes = np.random.default_rng(seed), 5_000, [2, 2, 3, 7, 20][seed % 5]
    x = rng.normal(size=size).round(rng.choice([1, 6]))
    score = rng.choice([0.1, 0.5, 30]) * np.sin(x * rng.choice([1, 4])) + rng.normal(size=size)
    labels = np.searchsorted(np.quantile(score, np.sort(rng.random(classes - 1))), score)
    weights = 10 ** rng.uniform(-4, 0.5, size) if seed % 2 else np.ones(size)
    names, algorithm = tuple(map(str, range(classes))), "cart" if seed % 3 == 0 else "id3"
    table = Table(
        (Feature("x", "numeric"),), x[None], Classes("y", names), labels.astype(np.int32), weights
    )
    growth = parse_growth({"algorithm": algorithm, "max_depth": 1, "thresholds": "observed"})

    def impurity(counts):
        shares = counts / counts.sum(axis=-1, keepdims=True)
        return (counts * (1 - shares) if algorithm == "cart" else -xlogy(counts, shares)).sum(-1)

    values, rank = np.unique(x, return_inverse=True)
    by_value = np.zeros((len(values), classes))
    np.add.at(by_value, (rank, labels), weights)
    left, right = by_value.cumsum(axis=0)[:-1], by_value[::-1].cumsum(axis=0)[::-1][1:]
    allowed = np.minimum(left.sum(axis=1), right.sum(axis=1)) >= 1
    left_over = np.where(allowed, impurity(left) + impurity(right), np.inf) / weights.sum()
    assert grow(table, growth).threshold[0] == values[naive_grow.first_best(-left_over)]
