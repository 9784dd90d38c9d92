"""Figures from a tree's training rows: its errors, overall and by leaf, and feature importance."""

from functools import cache

import numpy as np

from graftwood.trees.evaluation.report import Importance, LeafErrors
from graftwood.trees.predictor import Predictor
from graftwood.trees.resources import blocks
from graftwood.trees.table import Floats, Table
from graftwood.trees.tree import Tree


def training_errors(tree: Tree, table: Table) -> float:
    """Sum the weight of the misclassified cases, a block at a time to save memory."""
    predictor, parts = Predictor(tree), blocks(len(table), len(tree.classes))
    labels = np.concatenate([predictor.predict(table.cells[:, rows]).labels for rows in parts])
    return float(table.case_weights()[labels != table.labels].sum())


def leaf_error_bounds(tree: Tree) -> Floats:
    """Each leaf's upper error rate: float64 (leaves,)."""
    upper_error_rate = cache(tree.estimate.upper_error_rate)  # many leaves have the same counts
    weights, errors = tree.weight[tree.is_leaf].tolist(), tree.errors[tree.is_leaf].tolist()
    return np.array(list(map(upper_error_rate, weights, errors)))


def leaf_records(tree: Tree, bounds: Floats) -> list[LeafErrors]:
    """The `leaves` of a pruning record. `bounds` are the tree's `leaf_error_bounds`."""
    nodes = np.flatnonzero(tree.is_leaf)
    columns = nodes, tree.weight[nodes], tree.errors[nodes], bounds
    return [
        {"node": node, "cases": cases, "errors": errors, "upper_error_rate": rate}
        for node, cases, errors, rate in zip(*(c.tolist() for c in columns), strict=True)
    ]


NOISE = 1e-12


def feature_importance(tree: Tree) -> list[Importance]:
    """The tested features, the most important first.

    `importance` is a feature's share of the Gini impurity that the tests remove. It comes from
    the counts, not from the recorded gains, which a graft leaves out of date. `usage` is the
    share of the training cases that meet a test of the feature.
    """
    weight, removed = _removed_impurity(tree)
    removed = np.where(tree.is_leaf | (removed < NOISE * weight), 0.0, removed)
    total = removed.sum() or 1.0
    rows: list[Importance] = []
    for feature in np.unique(tree.feature[~tree.is_leaf]).tolist():
        tests = tree.feature == feature
        first = tests & (tree.tests_above(tests) == 0)
        rows.append(
            {
                "feature": tree.features[feature].name,
                "importance": float(removed[tests].sum() / total),
                "usage": min(float(tree.weight[first].sum() / tree.weight[0]), 1.0),
                "tests": int(tests.sum()),
            }
        )
    return sorted(rows, key=lambda row: -row["importance"])


def _removed_impurity(tree: Tree) -> tuple[Floats, Floats]:
    """Each node's weight, and the Gini impurity that its test removes, times that weight."""
    # Each holds two sums over the classes, by node: of the weights, and of their squares.
    own, passed = np.zeros((2, len(tree))), np.zeros((2, len(tree)))
    for classes in blocks(len(tree.classes), len(tree)):
        counts = tree.counts[:, classes]
        if tree.class_weights is not None:
            counts = counts * tree.class_weights[classes]
        # Cases that stop at a test reach no child, and the test does nothing for them.
        passed_on = np.zeros(counts.shape)
        np.add.at(passed_on, tree.parent[1:], counts[1:])
        own += counts.sum(axis=1), np.square(counts).sum(axis=1)
        passed += passed_on.sum(axis=1), np.square(passed_on).sum(axis=1)
    below = np.bincount(tree.parent[1:], _impurity(*own)[1:], len(tree))
    return own[0], _impurity(*passed) - below


def _impurity(weight: Floats, squares: Floats) -> Floats:
    return weight - squares / np.where(weight > 0, weight, 1.0)
