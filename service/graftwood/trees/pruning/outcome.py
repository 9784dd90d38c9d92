"""What every pruner gives: a smaller tree, and the steps that led to it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from graftwood.trees.kernels.constants import ACTIONS
from graftwood.trees.table import Floats, Ints
from graftwood.trees.tree import Tree


@dataclass(frozen=True, eq=False)
class PruningSteps:
    """What a pruner did and why: an entry for each test that it judged, in that order.

    pruned_node: where the outcome stands in the pruned tree, or -1 if a later step undid it.
    keep, leaf, graft: the figures compared, in the pruner's own unit; NaN where there is none.
    more: further figures by name.
    """

    grown_node: Ints
    pruned_node: Ints
    action: Ints
    cases: Floats
    keep: Floats
    leaf: Floats
    graft: Floats
    more: Mapping[str, Floats] = field(default_factory=dict)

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
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


NO_NODES, NO_FIGURES = np.empty(0, np.int32), np.empty(0)
NO_STEPS = PruningSteps(
    NO_NODES, NO_NODES, NO_NODES, NO_FIGURES, NO_FIGURES, NO_FIGURES, NO_FIGURES
)


@dataclass(frozen=True, eq=False)
class Outcome:
    """A pruner's result.

    decisions: its steps, under the name that they have in the API.
    details: what else it has to show, as JSON.
    """

    tree: Tree
    steps: PruningSteps = NO_STEPS
    details: Mapping[str, Any] = field(default_factory=dict)
