"""Detecting drift: branches that live rows take more or less often than the training cases did."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from graftwood.trees.table import Ints
from graftwood.trees.tree import Tree

# A departure needs this many rows at the test, this large a shift, and this many standard errors.
FEWEST_ROWS, LEAST_SHIFT, LEAST_STANDARD_ERRORS = 30, 0.1, 3.5


def arrivals(tree: Tree, ends: Mapping[str, int]) -> Ints:
    """Count the rows that reached each node, from those that ended at each: int64 (nodes,)."""
    ended = np.zeros(len(tree) + 1, np.int64)
    ended[[int(node) + 1 for node in ends]] = list(ends.values())
    before = np.cumsum(ended)
    return before[tree.end] - before[:-1]


def departures(
    tree: Tree, arrived: Ints, fell_back: Mapping[int, int] | None = None, strictness: float = 1.0
) -> list[dict[str, Any]]:
    """Branches whose share of their test's rows has shifted, those that affect most rows first.

    A test's rows took one of its branches, or are among those that `fell_back` there, by node.
    Blended rows are left out: they are shared as the training cases were, so they show no shift.
    `strictness` multiplies each threshold.
    """
    parent, weight = tree.parent[1:], tree.weight[1:]
    tested = np.bincount(parent, arrived[1:], len(tree))
    for node, fallen in (fell_back or {}).items():
        # Part of a row that was blended above can fall back at a test where it never arrived.
        tested[node] = min(tested[node] + fallen, arrived[node])
    rows = tested[parent]
    cases = np.bincount(parent, weight, len(tree))[parent]
    live, trained = arrived[1:] / np.maximum(rows, 1), weight / cases
    # The training shares are a sample too, so this is the test of two proportions.
    pooled = (arrived[1:] + weight) / (rows + cases)
    error = np.sqrt(np.maximum(pooled * (1 - pooled), 0) * (1 / np.maximum(rows, 1) + 1 / cases))
    shift = np.abs(live - trained)
    least_shift = np.maximum(LEAST_SHIFT, LEAST_STANDARD_ERRORS * error)
    found = np.flatnonzero((rows >= FEWEST_ROWS * strictness) & (shift >= least_shift * strictness))
    return [
        {
            "node": at + 1,
            "rows": int(arrived[at + 1]),
            "share": float(live[at]),
            "training_share": float(trained[at]),
        }
        for at in found[np.argsort(-(shift * rows)[found].round(6), kind="stable")].tolist()
    ]
