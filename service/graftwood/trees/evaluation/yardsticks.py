"""What a tree gives up: its figures beside an additive model's and a booster's, on the same rows.

The yardsticks are fitted only to be measured, and are never stored or served.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
from scipy.special import stdtrit  # type: ignore[import-untyped]

from graftwood.trees.boosting import fit_booster
from graftwood.trees.evaluation.metrics import LEVEL, GradedCases, Metric, evaluator_for, measure
from graftwood.trees.evaluation.report import Difference, Yardsticks
from graftwood.trees.monitor import Monitor
from graftwood.trees.predictor import Predictor
from graftwood.trees.table import Floats, Table
from graftwood.trees.tree import Tree

YARDSTICKS = ("additive", "boosting")
BLOCKS = 50
"""An interval comes from leaving out each of this many blocks of the rows in turn."""

Graded = Mapping[str, GradedCases]
"""The answers of the tree and of each yardstick to the same cases."""


def on_test(tree: Tree, training: Table, test: Table, seed: int, monitor: Monitor) -> Yardsticks:
    """Fit the yardsticks to the tree's training cases, and measure all three on others."""
    graded = _grade(tree, training, test, seed, monitor.part(0, 0.8))
    return _compare(graded, seed, monitor.part(0.8, 1))


def on_folds(
    learn: Callable[[Table, Monitor], Tree], table: Table, folds: int, seed: int, monitor: Monitor
) -> Yardsticks:
    """Measure all three on each fold, having learned them from the other folds."""
    fold_of, parts = table.folds(folds, seed), []
    for fold in np.unique(fold_of).tolist():
        held, rest = (table.take(np.flatnonzero(c)) for c in (fold_of == fold, fold_of != fold))
        part = monitor.part(0, 0.9).part(fold / folds, (fold + 1) / folds)
        parts.append(_grade(learn(rest, part.part(0, 0.5)), rest, held, seed, part.part(0.5, 1)))
    pooled = {name: _joined([part[name] for part in parts]) for name in parts[0]}
    return _compare(pooled, seed, monitor.part(0.9, 1))


def paired_difference(
    before: GradedCases, after: GradedCases, metric: Metric, monitor: Monitor
) -> Difference:
    """How far `after` lies from `before` on the same cases, by any metric."""
    left_out = _jackknife({"tree": before, "other": after}, [metric], 0, monitor)
    difference = (metric.measure(after) or 0.0) - (metric.measure(before) or 0.0)
    return _with_interval(difference, (left_out["other"] - left_out["tree"])[:, 0])


def _grade(tree: Tree, training: Table, test: Table, seed: int, monitor: Monitor) -> Graded:
    """The yardsticks answer by the tree's own decision rule, so that only the models differ."""
    evaluator, own = evaluator_for(tree.target.task), Predictor(tree).predict(test.cells)
    graded = {"tree": evaluator.grade(tree, test, own)}
    for at, name in enumerate(YARDSTICKS):
        part = monitor.part(at / len(YARDSTICKS), (at + 1) / len(YARDSTICKS))
        values = fit_booster(training, seed, part, additive=name == "additive").predict(test.cells)
        answers = own._replace(labels=tree.target.choose(values), values=values)
        graded[name] = evaluator.grade(tree, test, answers)
    return graded


def _joined(parts: Sequence[GradedCases]) -> GradedCases:
    columns = [name for name, each in vars(parts[0]).items() if isinstance(each, np.ndarray)]
    joined: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts]) for name in columns
    }
    return replace(parts[-1], **joined)


def _compare(graded: Graded, seed: int, monitor: Monitor) -> Yardsticks:
    """Each model's metrics, and how far each yardstick's lie from the tree's."""
    metrics = list(evaluator_for(graded["tree"].target.task).metrics.values())
    figures = {name: measure(each, metrics) for name, each in graded.items()}
    left_out = _jackknife(graded, metrics, seed, monitor)
    found: dict[str, object] = {"tree": figures["tree"]}
    for name in YARDSTICKS:
        differences = {}
        for metric, spread in zip(metrics, (left_out[name] - left_out["tree"]).T, strict=True):
            own, other = metric.of(figures["tree"]), metric.of(figures[name])
            if own is not None and other is not None:
                differences[metric.key] = _with_interval(other - own, spread)
        found[name] = {**figures[name], "differences": differences}
    return cast(Yardsticks, found)


def _jackknife(
    graded: Graded, metrics: Sequence[Metric], seed: int, monitor: Monitor
) -> dict[str, Floats]:
    """Each model's metrics without each block: float64 (blocks, metrics), NaN where undefined."""
    units = graded["tree"].groups()
    count = int(units.max()) + 1
    blocks = min(count, BLOCKS) if count > 1 else 0
    block_of = np.random.default_rng(seed).permutation(count)[units] % BLOCKS
    found = {name: np.empty((blocks, len(metrics))) for name in graded}
    for block in range(blocks):
        monitor.report(block / blocks)
        for name, each in graded.items():
            rest = each.take(block_of != block)
            found[name][block] = np.array([metric.measure(rest) for metric in metrics], float)
    return found


def _with_interval(difference: float, left_out: Floats) -> Difference:
    if len(left_out) < 2 or np.isnan(left_out).any():
        return {"difference": difference, "interval": None}
    freedom = len(left_out) - 1
    half = float(stdtrit(freedom, (1 + LEVEL) / 2) * np.sqrt(freedom * left_out.var()))
    return {"difference": difference, "interval": [difference - half, difference + half]}
