"""The input and the output that all pruners share."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from graftwood.trees.growing.grown import GrownTree
from graftwood.trees.kernels.constants import ACTIONS
from graftwood.trees.monitor import Monitor
from graftwood.trees.table import Flags, Floats, Ints, Table
from graftwood.trees.tree import Tree


@dataclass(frozen=True, eq=False)
class PruningProblem:
    """A grown tree to prune, and how to prune it.

    `options` are all those of the method. `holdout` has cases from another dataset.
    """

    grown: GrownTree
    options: Mapping[str, Any]
    monitor: Monitor
    holdout: Table | None = None

    @property
    def tree(self) -> Tree:
        """The tree to prune. Its counts are multiplied by the class weights."""
        return self.grown.weighted_tree


@dataclass(frozen=True, eq=False)
class PruningSteps:
    """What a pruner did and why: an entry for each test that it judged, in that order.

    pruned_node: where the outcome stands in the pruned tree, or -1 if a later step undid it.
    keep, leaf, graft: the figures compared, in the pruner's own unit; NaN where there is none.
    more: further figures by name.
    for_budget: how many of the last steps are cuts made to keep to `max_leaves`.
    """

    grown_node: Ints
    pruned_node: Ints
    action: Ints
    cases: Floats
    keep: Floats
    leaf: Floats
    graft: Floats
    more: Mapping[str, Floats] = field(default_factory=dict)
    for_budget: int = 0

    def as_rows(self, grown: Tree) -> list[dict[str, Any]]:
        """The steps as JSON, one object each."""
        names = [feature.name for feature in grown.features]
        figures = {"cases": self.cases, "keep": self.keep, "leaf": self.leaf, "graft": self.graft}
        columns: dict[str, list[Any]] = {
            "feature": [names[index] for index in grown.feature[self.grown_node].tolist()],
            **{
                name: [None if math.isnan(x) else x for x in column.tolist()]
                for name, column in {**figures, **self.more}.items()
            },
            "action": [ACTIONS[action] for action in self.action.tolist()],
            "grown_node": self.grown_node.tolist(),
            "pruned_node": [None if node < 0 else node for node in self.pruned_node.tolist()],
        }
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        for row in rows[len(rows) - self.for_budget :]:
            row["for_budget"] = True
        return rows


NO_NODES, NO_FIGURES = np.empty(0, np.int32), np.empty(0)
NO_STEPS = PruningSteps(
    NO_NODES, NO_NODES, NO_NODES, NO_FIGURES, NO_FIGURES, NO_FIGURES, NO_FIGURES
)


class NodeCosts(NamedTuple):
    """The node costs by which a pruner scores a subtree.

    The score is the sum of the leaves' `as_leaf` and the tests' `as_test`.

    All are by node. A cost divided by `unit` is a figure as the pruner's steps give it.
    """

    as_leaf: Floats
    as_test: Floats
    unit: Floats

    @classmethod
    def of(cls, as_leaf: Floats, as_test: Floats | None = None) -> Self:
        as_test = np.zeros(len(as_leaf)) if as_test is None else as_test
        return cls(as_leaf, as_test, np.ones(len(as_leaf)))

    def take(self, nodes: Flags) -> "NodeCosts":
        return NodeCosts(self.as_leaf[nodes], self.as_test[nodes], self.unit[nodes])


@dataclass(frozen=True, eq=False)
class Outcome:
    """A pruner's result.

    costs: by node of `tree`, what a budget of leaves goes by in cutting it further.
    steps: what the API calls `decisions`.
    details: what else it has to show, as JSON.
    """

    tree: Tree
    costs: NodeCosts
    steps: PruningSteps = NO_STEPS
    details: Mapping[str, Any] = field(default_factory=dict)

    def last_steps(self) -> Ints:
        """For each node of the pruned tree, the index of the last step that decided it, or -1."""
        last, stand = np.full(len(self.tree), -1), np.flatnonzero(self.steps.pruned_node >= 0)
        np.maximum.at(last, self.steps.pruned_node[stand], stand)
        return last

    def grown_nodes(self) -> Ints:
        """For each test, the node of the grown tree that it came from."""
        if not len(self.steps.grown_node):
            return np.arange(len(self.tree))
        return self.steps.grown_node[self.last_steps()]
