"""Summing up graded cases: accuracy, kappa, AUC and the rest, in all and for each class."""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from graftwood.trees.decision import Costs, Decision
from graftwood.trees.evaluation.graded import GradedCases
from graftwood.trees.evaluation.report import ClassPerformance, Performance
from graftwood.trees.evaluation.roc import MOST_POINTS
from graftwood.trees.table import Floats

LEVEL = 0.95
ALL_POINTS = 2_000
"""The curves of many classes share this many points, though each keeps at least 11."""


def measure_performance(
    graded: GradedCases, classes: Sequence[str], decision: Decision | None
) -> Performance:
    confusion, error_rate = graded.confusion(), graded.error_rate()
    total = float(confusion.sum())
    per_class = [_of_class(graded, confusion, label, name) for label, name in enumerate(classes)]
    areas = [each["auc"] for each in per_class if each["auc"] is not None]
    # Uneven weights tell less than as many even ones would: Kish's effective sample size.
    effective = 1 / float(np.square(graded.weights / total).sum())
    return {
        "rows": len(graded.actual),
        "cases": total,
        "errors": float(graded.weights[graded.actual != graded.answered].sum()),
        "error_rate": error_rate,
        "accuracy": 1 - error_rate,
        "accuracy_interval": wilson_interval(1 - error_rate, effective),
        "majority_accuracy": float(confusion.sum(axis=1).max()) / total,
        "kappa": _kappa(confusion / total),
        "log_loss": graded.log_loss(),
        "brier": graded.brier(),
        "auc": float(np.mean(areas)) if areas else None,
        "cost": graded.cost(decision) if isinstance(decision, Costs) else None,
        "classes": list(classes),
        "confusion": confusion.tolist(),
        "per_class": per_class,
    }


def wilson_interval(share: float, cases: float) -> list[float]:
    """Wilson's interval, at `LEVEL`, for a share that was seen among so many cases."""
    spread = NormalDist().inv_cdf((1 + LEVEL) / 2) ** 2 / cases
    half = math.sqrt(spread * max(share * (1 - share), 0.0) + spread**2 / 4)
    low, high = ((share + spread / 2 + side) / (1 + spread) for side in (-half, half))
    return [max(min(low, share), 0.0), min(max(high, share), 1.0)]


def _of_class(graded: GradedCases, confusion: Floats, label: int, name: str) -> ClassPerformance:
    right, actual = confusion[label, label], confusion[label].sum()
    answered, roc = confusion[:, label].sum(), graded.roc(label)
    others = graded.actual != label
    rejected = graded.weights[others & (graded.answered != label)].sum()
    points = min(max(ALL_POINTS // len(confusion), 11), MOST_POINTS)
    return {
        "class": name,
        "cases": float(actual),
        "precision": ratio_of(right, answered),
        "recall": ratio_of(right, actual),
        "specificity": ratio_of(rejected, graded.weights[others].sum()),
        "f1": ratio_of(2 * right, actual + answered),
        "auc": roc.area if roc else None,
        "roc": roc.as_dict(points) if roc else None,
        "ks": roc.ks if roc else None,
    }


def _kappa(shares: Floats) -> float | None:
    mistakes = 1 - np.eye(len(shares))
    by_chance = np.outer(shares.sum(axis=1), shares.sum(axis=0))
    ratio = ratio_of((shares * mistakes).sum(), (by_chance * mistakes).sum())
    return None if ratio is None else 1 - ratio


def ratio_of(part: float, whole: float) -> float | None:
    return float(part / whole) if whole > 0 else None
