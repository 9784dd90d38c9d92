"""Training: growing a tree, pruning it, and saying what came of both."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from graftwood.trees.estimate import Estimate
from graftwood.trees.growing.grow import grow
from graftwood.trees.monitor import Monitor
from graftwood.trees.options import Growth, Pruning, parse_growth, parse_pruning
from graftwood.trees.predictor import Predictor
from graftwood.trees.pruning.ebp import prune_by_errors
from graftwood.trees.pruning.outcome import Outcome
from graftwood.trees.table import Feature, Table
from graftwood.trees.tree import Tree


@dataclass(frozen=True, eq=False)
class Learned:
    grown: Tree
    outcome: Outcome
    table: Table

    @property
    def pruned(self) -> Tree:
        return self.outcome.tree

    @property
    def warnings(self) -> list[str]:
        if len(self.table) == 1:
            return ["There is only one row to learn from, so the tree is a single leaf."]
        if np.count_nonzero(self.pruned.counts[0]) == 1:
            only = self.pruned.classes[self.pruned.label[0]]
            return [f"Every row has the class {only!r}, so the tree is a single leaf."]
        return []

    def leaves(self) -> list[dict[str, Any]]:
        tree, nodes = self.pruned, np.flatnonzero(self.pruned.is_leaf)
        rate = tree.estimate.upper_error_rate
        columns = nodes.tolist(), tree.weight[nodes].tolist(), tree.errors[nodes].tolist()
        return [
            {"node": n, "cases": cases, "errors": errors, "upper_error_rate": rate(cases, errors)}
            for n, cases, errors in zip(*columns, strict=True)
        ]

    def pruning_record(self) -> dict[str, Any]:
        decisions = self.outcome.decisions.as_rows(self.grown)
        return {"decisions": decisions, "leaves": self.leaves(), **self.outcome.details}

    def metrics(self) -> dict[str, Any]:
        wrong = Predictor(self.pruned).predict(self.table.cells).labels != self.table.labels
        cases, errors = float(self.pruned.weight[0]), float(self.table.case_weights()[wrong].sum())
        estimated = sum(leaf["cases"] * leaf["upper_error_rate"] for leaf in self.leaves())
        return {
            "size": {"grown": self.grown.size(), "pruned": self.pruned.size()},
            "training": {
                "cases": cases,
                "errors": errors,
                "error_rate": errors / cases,
                "pessimistic_errors": estimated,
                "pessimistic_error_rate": estimated / cases,
            },
        }


def train(
    table: Table, growth: Growth, pruning: Pruning, seed: int = 0, monitor: Monitor | None = None
) -> Learned:
    monitor = monitor or Monitor()
    grown = grow(table, growth, monitor.part(0, 0.7))
    return prune_again(grown, table, growth, pruning, seed, monitor.part(0.7, 1))


def prune_again(
    grown: Tree,
    table: Table,
    growth: Growth,
    pruning: Pruning,
    seed: int = 0,
    monitor: Monitor | None = None,
) -> Learned:
    """`table` holds the cases that `grown` was grown on."""
    if pruning.method == "none":
        return Learned(grown, Outcome(grown), table)
    options = pruning.options
    estimate = Estimate(options["confidence"], options["bound"])
    outcome = prune_by_errors(grown, table, estimate, options["grafting"], monitor or Monitor())
    return Learned(replace(grown, estimate=estimate), outcome, table)


def warm_up() -> None:
    """Compile the kernels, or load them from the cache, so that the first job need not."""
    cells, labels = np.arange(8.0)[None], np.arange(8, dtype=np.int32) // 4
    table = Table((Feature("x", "numeric"),), cells, "y", ("a", "b"), labels)
    growth = parse_growth({})
    predictor = Predictor(train(table, growth, parse_pruning({}, growth)).pruned)
    for layout in (np.zeros((1, 2)), np.zeros((1, 4))[:, ::2]):
        predictor.predict(layout)
