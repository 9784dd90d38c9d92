"""How well a class's probabilities rank the cases, and how true they are."""

import numpy as np

from graftwood.trees.evaluation.graded import GradedCases
from graftwood.trees.evaluation.performance import wilson_interval
from graftwood.trees.evaluation.report import CalibrationBin, Gain

BINS = 10
FEW_CLASSES = 6
"""With no more than these, gains go in twentieths rather than tenths."""


def gains(graded: GradedCases, label: int) -> list[Gain] | None:
    """How much of a class is among the likeliest cases, or None if it has no case.

    Where a step falls among equal probabilities, it takes the same part of each such case.
    """
    positive = graded.actual == label
    if not positive.any():
        return None
    _, level = np.unique(-graded.probabilities[:, label], return_inverse=True)
    taken, found = (
        np.concatenate(([0.0], np.bincount(level, weights).cumsum()))
        for weights in (graded.weights, graded.weights * positive)
    )
    steps = 20 if graded.probabilities.shape[1] <= FEW_CLASSES else 10
    shares = np.arange(1, steps + 1) / steps
    captured = np.interp(shares, taken / taken[-1], found / found[-1])
    return [
        {"share": share, "captured": part, "lift": part / share}
        for share, part in zip(shares.tolist(), captured.tolist(), strict=True)
    ]


def calibration(graded: GradedCases, label: int) -> list[CalibrationBin]:
    """The class's true rate in each tenth of the probabilities that has a case."""
    given, weights = graded.probabilities[:, label], graded.weights / graded.weights.max()
    bins = np.searchsorted(np.linspace(0, 1, BINS + 1)[1:-1], given)
    parts = (None, weights, weights**2, weights * given, weights * (graded.actual == label))
    sums = (np.bincount(bins, part).tolist() for part in parts)
    return [
        {
            "rows": rows,
            "predicted": expected / cases,
            "observed": found / cases,
            "interval": wilson_interval(found / cases, cases**2 / squares if squares else rows),
        }
        for rows, cases, squares, expected, found in zip(*sums, strict=True)
        if cases
    ]
