"""How much each feature does in a tree."""

import numpy as np

from graftwood.trees.evaluation.report import Importance
from graftwood.trees.resources.blocks import blocks
from graftwood.trees.table import Floats
from graftwood.trees.tree import Tree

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
    """Each node's weight, and the Gini impurity that its children lack, times that weight."""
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
