"""Stratified folds for cross-validation."""

import numpy as np

from graftwood.trees.table import Ints


def stratified_folds(labels: Ints, folds: int, seed: int) -> Ints:
    """Assign each case to a fold: int32 (cases,).

    The cases are shuffled and dealt out class after class. So folds differ by one case at most,
    in all and in each class, and a class with fewer cases than folds is absent from some.
    """
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    order = shuffled[np.argsort(labels[shuffled], kind="stable")]
    fold = np.empty(len(labels), np.int32)
    fold[order] = np.arange(len(labels)) % folds
    return fold
